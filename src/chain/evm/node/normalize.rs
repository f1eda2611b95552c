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
    let (with_transactions, mut sent) = (query.brings(TRANSACTIONS), vec![]);
    for (position, transaction) in block.transactions.iter().enumerate() {
        let index = if block.renumbered {
            position.to_string()
        } else {
            transaction.fields.need("transactionIndex")?.to_owned()
        };
        if with_transactions {
            let mut item = out.add(TRANSACTIONS);
            for field in query.fields[TRANSACTIONS].iter() {
                write_field(&mut item, field, transaction, &index)
                    .or_else(|why| item.refuse(field, why))?;
            }
        }
        let lower = |name| transaction.fields.plain(name).map(str::to_ascii_lowercase);
        let (hash, from) =
            (transaction.hash().to_ascii_lowercase(), lower("from").unwrap_or_default());
        sent.push(Sent { index, hash, from, to: lower("to"), is_system: transaction.is_system });
    }
    if query.brings(LOGS) {
        write_logs(out, block, &sent)?;
    }
    Ok(sent)
}

fn write_logs(out: &mut BlockBuilder, block: &NodeBlock<'_>, sent: &[Sent]) -> Result<(), String> {
    // The transaction's own hash and index are the ones that a root covers.
    let in_receipts = block.transactions.iter().zip(sent).flat_map(|(transaction, sent)| {
        let logs = transaction.receipt.iter().flat_map(|receipt| &receipt.list);
        logs.map(|log| (log, sent.index.as_str(), transaction.hash()))
    });
    let loose =
        block.loose_logs.iter().map(|log| (log, log.transaction_index, log.transaction_hash));
    let mut logs: Vec<_> = in_receipts.chain(loose).collect();
    let renumbers = block.family == Family::Stable || block.counts_logs_per_transaction();
    if !renumbers {
        logs.sort_by_cached_key(|(log, ..)| quantity(log.log_index).ok());
    }
    logs.into_iter().enumerate().try_for_each(|(place, (log, transaction, hash))| {
        let renumbered = renumbers.then(|| place.to_string());
        write_log(out, log, renumbered.as_deref().unwrap_or(log.log_index), transaction, hash)
    })
}

pub fn write_log(
    out: &mut BlockBuilder,
    log: &Log<'_>,
    index: &str,
    transaction_index: &str,
    transaction_hash: &str,
) -> Result<(), String> {
    let ([fields @ .., topic0], mut item) = (*LOG_FIELDS, out.add(LOGS));
    if log.topics.len() > 4 || log.removed == Some(true) {
        let [.., data] = fields;
        item.refuse(data, "a log is marked as removed, or has more than four topics".into())?;
    }
    let values =
        fields.into_iter().zip([index, transaction_index, transaction_hash, log.address, log.data]);
    values
        .chain((topic0..topic0 + 4).zip(log.topics.iter().copied()))
        .try_for_each(|(field, value)| item.set(field, value))
}

fn write_field(
    item: &mut ItemWriter<'_>,
    field: usize,
    transaction: &Transaction<'_>,
    index: &str,
) -> Result<(), String> {
    let sent = &transaction.fields;
    let name = EVM.kinds[TRANSACTIONS].fields[field].name.as_str();
    let owned;
    let json = match name {
        _ if FROM_RECEIPT.contains(field) => {
            transaction.receipt.as_ref().and_then(|receipt| receipt.fields.raw(name))
        }
        "transactionIndex" => Some(index),
        "sighash" => sent.plain("input").and_then(sighash),
        "chainId" => sent.plain(name).filter(|id| quantity(id).is_ok_and(|id| id < MAX_CHAIN_ID)),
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
            let Some(value) = value else { return Ok(()) };
            owned = value.to_string();
            Some(owned.as_str())
        }
        _ => sent.raw(name),
    };
    json.map_or(Ok(()), |json| item.set_json(field, json))
}

pub fn sighash(input: &str) -> Option<&str> {
    input.get(..10)
}
