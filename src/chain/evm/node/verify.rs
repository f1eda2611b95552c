//! Recomputes what a block's header commits to.

use alloy_primitives::{B256, Bloom, keccak256};
use alloy_trie::root::ordered_trie_root_encoded;

use super::{
    Check, Checks, Family, NodeBlock, bloom, quantity,
    reply::{Receipt, Transaction, ZERO_ADDRESS},
    rlp::{Outcome, Rlp},
    transaction,
    transaction::{envelope, number, type_of},
};
use crate::support::json::Object;

const CLASSIC_HEADER: &str = "parentHash sha3Uncles miner stateRoot transactionsRoot receiptsRoot \
                              logsBloom difficulty number gasLimit gasUsed timestamp extraData";
/// Each fork added its fields at the end.
const LATER_HEADER: [&str; 8] = [
    "baseFeePerGas",
    "withdrawalsRoot",
    "blobGasUsed",
    "excessBlobGas",
    "parentBeaconBlockRoot",
    "requestsHash",
    "blockAccessListHash",
    "slotNumber",
];
/// Polygon's typed state sync, whose fields a node does not show.
const STATE_SYNC: u64 = 0x7f;

/// Runs `checks`. An error names the check and how to turn it off.
pub fn verify(block: &NodeBlock<'_>, checks: Checks) -> Outcome {
    if let Some(hash) = block.lacking_receipts().next().filter(|_| block.has_receipts) {
        return Err(format!("transaction {hash} has no receipt"));
    }
    // A receipts root covers each receipt's bloom along with its logs, which spares hashing every
    // topic again.
    let blooms_are_proven = checks.has(Check::ReceiptsRoot);
    checks.iter().try_for_each(|check| {
        let outcome = match check {
            Check::LogsBloom if blooms_are_proven && block.has_receipts => {
                logs_bloom(block, |receipt| bloom::read(&receipt.fields))
            }
            _ => run_check(block, check),
        };
        outcome.map_err(|why| failed(check, &why))
    })
}

/// The part of [`verify`] that needs only a header.
pub fn verify_header(family: Family, header: &Object<'_>, checks: Checks) -> Outcome {
    let run = |check, outcome: &dyn Fn() -> Outcome| {
        if checks.has(check) { outcome().map_err(|why| failed(check, &why)) } else { Ok(()) }
    };
    run(Check::BlockHash, &|| block_hash(family, header))?;
    run(Check::WithdrawalsRoot, &|| withdrawals_root(header))
}

fn failed(check: Check, why: &str) -> String {
    let setting = check.setting();
    format!(
        "{setting} failed: {why}. If this chain's rules differ, set `rpc: {{{setting}: false}}` \
         on the source"
    )
}

pub fn run_check(block: &NodeBlock<'_>, check: Check) -> Outcome {
    match check {
        Check::BlockHash => block_hash(block.family, &block.header),
        Check::WithdrawalsRoot => withdrawals_root(&block.header),
        Check::TxRoot => transactions_root(block),
        Check::TxSender => senders(block),
        _ if !block.has_receipts => Ok(()),
        Check::ReceiptsRoot => {
            let encoded: Vec<_> =
                block.rooted_receipts().map(encode_receipt).collect::<Result<_, _>>()?;
            compare(&block.header, "receiptsRoot", ordered_trie_root_encoded(&encoded))
        }
        Check::LogsBloom => logs_bloom(block, |receipt| bloom::of_logs(&receipt.list)),
        Check::LogIndex => log_indexes(block),
        Check::CumulativeGasUsed => cumulative_gas(block),
    }
}

fn compare(object: &Object<'_>, field: &str, computed: B256) -> Outcome {
    let claimed = object.need(field)?;
    if claimed.parse() == Ok(computed) {
        Ok(())
    } else {
        Err(format!("the data hashes to {computed}, not to its `{field}` {claimed:.66}"))
    }
}

fn block_hash(family: Family, header: &Object<'_>) -> Outcome {
    let ethereum = |rlp: &mut Rlp| {
        rlp.fields(header, CLASSIC_HEADER)?;
        match header.plain("mixHash") {
            // Gnosis before the merge.
            None if header.raw("step").is_some() => {
                rlp.fields(header, "step").and_then(|()| rlp.bytes(header.need("signature")?))?;
            }
            _ => rlp
                .bytes(header.need("mixHash")?)
                .and_then(|()| rlp.bytes(header.need("nonce")?))?,
        }
        LATER_HEADER
            .iter()
            .filter(|name| header.raw(name).is_some())
            .try_for_each(|name| rlp.fields(header, name))
    };
    let mut rlp = Rlp::default();
    rlp.list(|rlp| {
        if family != Family::Tempo {
            return ethereum(rlp);
        }
        rlp.fields(header, "mainBlockGeneralGasLimit sharedGasLimit timestampMillisPart")?;
        rlp.list(ethereum)?;
        let context: Option<Object<'_>> = header.get("consensusContext")?;
        context.map_or(Ok(()), |context| {
            rlp.list(|rlp| rlp.fields(&context, "epoch view parentView proposer"))
        })
    })?;
    compare(header, "hash", keccak256(rlp.0))
}

fn withdrawals_root(header: &Object<'_>) -> Outcome {
    let withdrawals: Vec<Object<'_>> = header.get("withdrawals")?;
    if header.raw("withdrawalsRoot").is_none() && withdrawals.is_empty() {
        return Ok(());
    }
    let encode = |withdrawal| {
        let mut rlp = Rlp::default();
        rlp.list(|rlp| rlp.fields(withdrawal, "index validatorIndex address amount"))
            .map(|()| rlp.0)
    };
    compare(
        header,
        "withdrawalsRoot",
        ordered_trie_root_encoded(&withdrawals.iter().map(encode).collect::<Result<Vec<_>, _>>()?),
    )
}

/// The receipt's type is under a root, so that a node cannot escape the checks by naming any
/// transaction so.
fn is_state_sync(block: &NodeBlock<'_>, transaction: &Transaction<'_>) -> bool {
    let receipt = transaction.receipt.iter().map(|receipt| &receipt.fields);
    block.family == Family::Polygon
        && receipt.chain([&transaction.fields]).all(|fields| type_of(fields) == Ok(STATE_SYNC))
        && transaction.fields.plain("from") == Some(ZERO_ADDRESS)
}

fn transactions_root(block: &NodeBlock<'_>) -> Outcome {
    for (position, transaction) in block.transactions.iter().enumerate() {
        if quantity(transaction.fields.need("transactionIndex")?)? != position as u64 {
            return Err(format!("transaction {:.66} has the index of another", transaction.hash()));
        }
    }
    let mut encoded = vec![];
    for transaction in block.rooted().filter(|transaction| !is_state_sync(block, transaction)) {
        let bytes = transaction::encode(&transaction.fields)?;
        compare(&transaction.fields, "hash", keccak256(&bytes)).or_else(|why| {
            let other = transaction::impersonated_hash(&transaction.fields, &bytes);
            other.and_then(|hash| compare(&transaction.fields, "hash", hash).ok()).ok_or(why)
        })?;
        encoded.push(bytes);
    }
    if encoded.len() < block.rooted().count() {
        return Ok(());
    }
    compare(&block.header, "transactionsRoot", ordered_trie_root_encoded(&encoded))
}

fn senders(block: &NodeBlock<'_>) -> Outcome {
    for transaction in block.rooted().filter(|transaction| !is_state_sync(block, transaction)) {
        let claimed = transaction.fields.need("from")?;
        if let Some(signer) = transaction::sender(&transaction.fields)?
            .filter(|signer| claimed.parse() != Ok(*signer))
        {
            return Err(format!(
                "transaction {:.66} was signed by {signer:#x}, not by {claimed:.42}",
                transaction.hash()
            ));
        }
    }
    Ok(())
}

fn encode_receipt(receipt: &Receipt<'_>) -> Result<Vec<u8>, String> {
    let fields = &receipt.fields;
    let mut rlp = envelope(type_of(fields)?);
    rlp.list(|rlp| {
        match fields.plain("root").filter(|root| root.len() == 2 + 64) {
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

fn logs_bloom(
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

fn log_indexes(block: &NodeBlock<'_>) -> Outcome {
    let logs = block.transactions.iter().flat_map(|transaction| {
        transaction
            .receipt
            .iter()
            .flat_map(|receipt| &receipt.list)
            .map(|log| (log, transaction.is_system))
    });
    for (due, (log, is_system)) in logs.enumerate().filter(|_| block.family != Family::Stable) {
        if !is_system && quantity(log.log_index)? != due as u64 {
            return Err(format!("log {due} of the block has the index {:.20}", log.log_index));
        }
    }
    Ok(())
}

fn cumulative_gas(block: &NodeBlock<'_>) -> Outcome {
    let mut total = alloy_primitives::U256::ZERO;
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
