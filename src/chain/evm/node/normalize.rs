//! A node's headers, transactions, receipts and logs as a Portal's items.

use std::sync::LazyLock;

use super::{Family, Log, NodeBlock, quantity, reply::Transaction, tempo, transaction};
use crate::{
    chain::{
        BlockBuilder, Fields, HEADER, ItemWriter, Query,
        evm::{EVM, LOGS, TRANSACTIONS},
    },
    support::json::Object,
};

/// A Portal leaves out a chain id that JavaScript cannot hold.
const MAX_CHAIN_ID: u64 = 1 << 53;

static FROM_RECEIPT: LazyLock<Fields> = LazyLock::new(|| {
    EVM.kinds[TRANSACTIONS].named(
        "status contractAddress logsBloom gasUsed cumulativeGasUsed effectiveGasPrice blobGasUsed \
         blobGasPrice l1Fee l1GasPrice l1GasUsed l1BlobBaseFee l1FeeScalar l1BaseFeeScalar \
         l1BlobBaseFeeScalar",
    )
});
static LOG_FIELDS: LazyLock<[usize; 6]> = LazyLock::new(|| {
    ["logIndex", "transactionIndex", "transactionHash", "address", "data", "topic0"]
        .map(|name| EVM.kinds[LOGS].field(name))
});

/// What traces and state diffs are matched against.
#[derive(Clone, Debug)]
pub struct Sent {
    pub index: String,
    pub hash: String,
    pub from: String,
    pub to: Option<String>,
    pub is_system: bool,
}

pub fn needs_receipts(query: &Query) -> bool {
    query.brings(LOGS)
        || (query.brings(TRANSACTIONS) && query.fields[TRANSACTIONS].intersects(*FROM_RECEIPT))
}

pub fn write_header(
    out: &mut BlockBuilder,
    query: &Query,
    header: &Object<'_>,
) -> Result<(), String> {
    out.add(HEADER).fill(header, query.fields[HEADER])
}

/// Writes every item of the kinds that the query can bring. Its filters are run later, on the
/// result.
pub fn write_block(
    out: &mut BlockBuilder,
    query: &Query,
    block: &NodeBlock<'_>,
) -> Result<Vec<Sent>, String> {
    write_header(out, query, &block.header)?;
    let (with_transactions, with_logs) = (query.brings(TRANSACTIONS), query.brings(LOGS));
    let (mut sent, mut logs) = (vec![], 0);
    let mut loose = block.loose_logs.iter().filter(|_| with_logs).peekable();
    for (position, transaction) in block.transactions.iter().enumerate() {
        let index = if block.renumbered {
            position.to_string()
        } else {
            transaction.fields.need("transactionIndex")?.to_owned()
        };
        if with_transactions {
            write_transaction(
                &mut out.add(TRANSACTIONS),
                query.fields[TRANSACTIONS],
                transaction,
                &index,
            )?;
        }
        for log in
            transaction.receipt.iter().flat_map(|receipt| &receipt.list).filter(|_| with_logs)
        {
            let index_of = |log: &Log<'_>| quantity(log.log_index).ok();
            while let Some(earlier) = loose.next_if(|loose| index_of(loose) < index_of(log)) {
                write_loose_log(out, earlier)?;
            }
            let renumbered = (block.family == Family::Stable).then(|| logs.to_string());
            // The transaction's own hash and index are the ones that a root covers.
            write_log(
                out,
                log,
                renumbered.as_deref().unwrap_or(log.log_index),
                &index,
                transaction.hash(),
            )?;
            logs += 1;
        }
        let lower = |name| transaction.fields.plain(name).map(str::to_ascii_lowercase);
        let (hash, from) =
            (transaction.hash().to_ascii_lowercase(), lower("from").unwrap_or_default());
        sent.push(Sent { index, hash, from, to: lower("to"), is_system: transaction.is_system });
    }
    loose.try_for_each(|log| write_loose_log(out, log))?;
    Ok(sent)
}

fn write_loose_log(out: &mut BlockBuilder, log: &Log<'_>) -> Result<(), String> {
    write_log(out, log, log.log_index, log.transaction_index, log.transaction_hash)
}

pub fn write_log(
    out: &mut BlockBuilder,
    log: &Log<'_>,
    index: &str,
    transaction_index: &str,
    transaction_hash: &str,
) -> Result<(), String> {
    let [fields @ .., topic0] = *LOG_FIELDS;
    if log.topics.len() > 4 || log.removed == Some(true) {
        return Err("a log is marked as removed, or has more than four topics".into());
    }
    let mut item = out.add(LOGS);
    let values =
        fields.into_iter().zip([index, transaction_index, transaction_hash, log.address, log.data]);
    values
        .chain((topic0..).zip(log.topics.iter().copied()))
        .try_for_each(|(field, value)| item.set(field, value))
}

fn write_transaction(
    item: &mut ItemWriter<'_>,
    wanted: Fields,
    transaction: &Transaction<'_>,
    index: &str,
) -> Result<(), String> {
    let sent = &transaction.fields;
    for field in wanted.iter() {
        let name = EVM.kinds[TRANSACTIONS].fields[field].name.as_str();
        let owned;
        let json = match name {
            _ if FROM_RECEIPT.contains(field) => {
                transaction.receipt.as_ref().and_then(|receipt| receipt.fields.raw(name))
            }
            "transactionIndex" => Some(index),
            "sighash" => sent.plain("input").and_then(sighash),
            "chainId" => {
                sent.plain(name).filter(|id| quantity(id).is_ok_and(|id| id < MAX_CHAIN_ID))
            }
            "accessList" | "authorizationList" if sent.raw(name).is_some() => {
                owned = match name {
                    "accessList" => serde_json::json!(transaction::access_list(sent)?).to_string(),
                    _ => serde_json::json!(transaction::authorizations(sent)?).to_string(),
                };
                Some(owned.as_str())
            }
            "calls"
            | "signature"
            | "aaAuthorizationList"
            | "keyAuthorization"
            | "feePayerV"
            | "feePayerR"
            | "feePayerS" => {
                let value = if transaction::type_of(sent)? == tempo::TYPE {
                    tempo::normalize(sent, name)?
                } else {
                    None
                };
                let Some(value) = value else { continue };
                owned = value.to_string();
                Some(owned.as_str())
            }
            _ => sent.raw(name),
        };
        json.map_or(Ok(()), |json| item.set_json(field, json))?;
    }
    Ok(())
}

pub fn sighash(input: &str) -> Option<&str> {
    input.get(..10)
}
