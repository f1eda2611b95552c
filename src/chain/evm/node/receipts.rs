//! The encoding of a receipt, and the checks on a block's receipts.

use alloy_primitives::{Bloom, U256};
use alloy_trie::root::ordered_trie_root_encoded;

use super::{
    Family, NodeBlock, bloom,
    header::compare,
    quantity,
    reply::Receipt,
    rlp::{Outcome, Rlp},
    transaction::{envelope, number, type_of},
};

pub fn check_root(block: &NodeBlock<'_>) -> Outcome {
    let encoded: Vec<_> = block.rooted_receipts().map(encode).collect::<Result<_, _>>()?;
    compare(&block.header, "receiptsRoot", ordered_trie_root_encoded(&encoded))
}

/// What a receipt had in place of a status before Byzantium.
pub fn state_root<'a>(receipt: &Receipt<'a>) -> Option<&'a str> {
    receipt.fields.plain("root").filter(|root| root.len() == 2 + 64)
}

pub fn encode(receipt: &Receipt<'_>) -> Result<Vec<u8>, String> {
    let fields = &receipt.fields;
    let mut rlp = envelope(type_of(fields)?)?;
    rlp.list(|rlp| {
        match state_root(receipt) {
            Some(root) => rlp.bytes(root)?,
            None => rlp.fields(fields, "status")?,
        }
        rlp.fields(fields, "cumulativeGasUsed logsBloom")?;
        rlp.each(&receipt.list, |rlp, log| {
            rlp.list(|rlp| {
                rlp.bytes(log.address)?;
                rlp.each(log.topics.iter().copied(), Rlp::bytes)?;
                rlp.bytes(log.data)
            })
        })?;
        // An OP-stack deposit, from Canyon on.
        fields
            .raw("depositReceiptVersion")
            .map_or(Ok(()), |_| rlp.fields(fields, "depositNonce depositReceiptVersion"))
    })?;
    Ok(rlp.0)
}

pub fn check_bloom(
    block: &NodeBlock<'_>,
    of_receipt: impl Fn(&Receipt<'_>) -> Result<Bloom, String>,
) -> Outcome {
    let computed = block
        .rooted_receipts()
        .try_fold(block.leaked_bloom, |all, receipt| of_receipt(receipt).map(|own| all | own))?;
    if computed == bloom::read(&block.header)? {
        Ok(())
    } else {
        Err("the logs do not make the header's bloom".into())
    }
}

pub fn check_log_indexes(block: &NodeBlock<'_>) -> Outcome {
    // Such logs are numbered by their places.
    if block.family == Family::Stable || block.counts_logs_per_transaction() {
        return Ok(());
    }
    let logs = block.transactions.iter().flat_map(|transaction| {
        transaction
            .receipt
            .iter()
            .flat_map(|receipt| &receipt.list)
            .map(|log| (log, transaction.is_system))
    });
    for (due, (log, is_system)) in logs.enumerate() {
        if !is_system && quantity(log.log_index)? != due as u64 {
            return Err(format!("log {due} of the block has the index {:.20}", log.log_index));
        }
    }
    Ok(())
}

pub fn check_cumulative_gas(block: &NodeBlock<'_>) -> Outcome {
    let mut total = U256::ZERO;
    for receipt in block.rooted_receipts() {
        total = total.saturating_add(number(&receipt.fields, "gasUsed"));
        if number(&receipt.fields, "cumulativeGasUsed") != total {
            return Err(format!(
                "the gas does not add up at transaction {:.66}",
                receipt.fields.need("transactionHash")?
            ));
        }
    }
    Ok(())
}
