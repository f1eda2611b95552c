//! Early Cronos blocks list transactions that never ran, and have bloom bits of logs that were
//! reverted.

use std::collections::HashMap;

use alloy_primitives::Bloom;
use itertools::Itertools;
use serde::Deserialize;

use super::{Check, Log, NodeBlock, bloom, quantity, reply::Transaction, run_check};
use crate::support::json;

/// The node software was mended before this block.
pub const MENDED_AT: u64 = 20_000_000;

#[derive(Clone, Debug, Default)]
pub struct Repair {
    /// The hashes of the transactions that never ran.
    pub phantoms: Vec<String>,
    pub leaked_bloom: Bloom,
}

fn is_suspect(transaction: &&Transaction<'_>) -> bool {
    transaction.receipt.as_ref().is_none_or(|receipt| receipt.fields.plain("status") == Some("0x0"))
}

fn sender_and_nonce<'a>(transaction: &Transaction<'a>) -> (&'a str, u64) {
    let field = |name| transaction.fields.plain(name).unwrap_or_default();
    (field("from"), quantity(field("nonce")).unwrap_or_default())
}

/// The senders whose nonce after the block tells whether their transactions ran.
pub fn senders_to_ask(block: &NodeBlock<'_>) -> Vec<String> {
    block
        .transactions
        .iter()
        .filter(is_suspect)
        .map(|suspect| sender_and_nonce(suspect).0)
        .unique()
        .map(Into::into)
        .collect()
}

pub fn phantoms(block: &NodeBlock<'_>, counts: &HashMap<String, u64>) -> Vec<String> {
    let succeeded = block
        .transactions
        .iter()
        .filter(|transaction| !is_suspect(transaction))
        .map(sender_and_nonce)
        .collect_vec();
    let (phantoms, real): (Vec<_>, Vec<_>) =
        block.transactions.iter().filter(is_suspect).partition(|suspect| {
            let (sender, nonce) = sender_and_nonce(suspect);
            counts.get(sender).is_some_and(|&count| nonce >= count)
                || succeeded.contains(&(sender, nonce))
        });
    // Of several that share a used nonce, nothing tells which one ran.
    let is_clear = real.into_iter().map(sender_and_nonce).all_unique();
    phantoms.into_iter().filter(|_| is_clear).map(|phantom| phantom.hash().into()).collect()
}

/// The transactions whose logs may be in the bloom, if the stored logs do not explain it.
pub fn leakers(block: &NodeBlock<'_>, phantoms: &[String]) -> Vec<String> {
    let failed =
        block.transactions.iter().filter(is_suspect).map(|suspect| suspect.hash().to_owned());
    if run_check(block, Check::LogsBloom).is_ok() {
        vec![]
    } else {
        failed.chain(phantoms.iter().cloned()).collect()
    }
}

/// The bloom of the logs in a `callTracer` tree.
pub fn bloom_of_trace(reply: &str) -> Result<Bloom, String> {
    #[derive(Deserialize)]
    struct Frame<'a> {
        #[serde(default, borrow)]
        logs: Vec<Log<'a>>,
        #[serde(default)]
        calls: Vec<Frame<'a>>,
    }
    fn of(frame: &Frame<'_>) -> Result<Bloom, String> {
        frame.calls.iter().try_fold(bloom::of_logs(&frame.logs)?, |all, child| Ok(all | of(child)?))
    }
    of(&json::parse(reply)?)
}
