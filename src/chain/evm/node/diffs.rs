//! State diffs as a Portal's items, from either of the two ways a node reports them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Sent, traces::paired};
use crate::{
    chain::{
        BlockBuilder,
        evm::{EVM, STATE_DIFFS},
    },
    support::{json, json::Object},
};

/// The values before and after, by address and key, in a Portal's order.
type Changes<'a> = BTreeMap<(String, &'a str), (Option<String>, Option<String>)>;

#[derive(Deserialize)]
enum Change<'a> {
    #[serde(rename = "=")]
    Same,
    #[serde(rename = "+")]
    Born(&'a str),
    #[serde(rename = "-")]
    Died(&'a str),
    #[serde(rename = "*")]
    Changed { from: &'a str, to: &'a str },
}

/// From `trace_replayBlockTransactions`.
pub fn add_replayed_diffs(
    out: &mut BlockBuilder,
    sent: &[Sent],
    reply: &str,
) -> Result<(), String> {
    for (transaction, replay) in paired(sent, reply, "transactionHash")? {
        let mut changes = Changes::new();
        for (address, account) in Object::parse(replay.need("stateDiff")?)?.members() {
            let account = Object::parse(account)?;
            let storage: Object<'_> = account.get("storage")?;
            for (key, change) in account
                .members()
                .filter(|(key, _)| ["balance", "code", "nonce"].contains(key))
                .chain(storage.members())
            {
                let (before, after) = match json::parse(change)? {
                    Change::Same => continue,
                    Change::Born(value) => (None, Some(value)),
                    Change::Died(value) => (Some(value), None),
                    Change::Changed { from, to } => (Some(from), Some(to)),
                };
                changes.insert(
                    (address.to_ascii_lowercase(), key),
                    (before.map(Into::into), after.map(Into::into)),
                );
            }
        }
        write(out, transaction, changes)?;
    }
    Ok(())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Account<'a> {
    balance: Option<&'a str>,
    code: Option<&'a str>,
    nonce: u64,
    storage: BTreeMap<&'a str, &'a str>,
}

#[derive(Deserialize)]
struct Prestate<'a> {
    #[serde(borrow)]
    pre: BTreeMap<&'a str, Account<'a>>,
    post: BTreeMap<&'a str, Account<'a>>,
}

/// From `prestateTracer` in diff mode, where `post` holds only what changed.
pub fn add_prestate_diffs(
    out: &mut BlockBuilder,
    sent: &[Sent],
    reply: &str,
) -> Result<(), String> {
    let untouched = Account::default();
    for (transaction, entry) in paired(sent, reply, "txHash")? {
        let Prestate { pre, post } = json::parse(entry.need("result")?)?;
        let mut changes = Changes::new();
        for address in pre.keys().chain(post.keys()).collect::<BTreeSet<_>>() {
            let (before, after) =
                (pre.get(address).unwrap_or(&untouched), post.get(address).unwrap_or(&untouched));
            let mut note = |key, before: Option<&str>, after: Option<&str>| {
                changes.insert(
                    (address.to_ascii_lowercase(), key),
                    (before.map(Into::into), after.map(Into::into)),
                );
            };
            for (key, before, after) in
                [("balance", before.balance, after.balance), ("code", before.code, after.code)]
            {
                after.inspect(|_| note(key, before, after));
            }
            if after.nonce != 0 {
                note(
                    "nonce",
                    Some(&format!("{:#x}", before.nonce)),
                    Some(&format!("{:#x}", after.nonce)),
                );
            }
            for slot in before.storage.keys().chain(after.storage.keys()) {
                note(slot, before.storage.get(slot).copied(), after.storage.get(slot).copied());
            }
        }
        write(out, transaction, changes)?;
    }
    Ok(())
}

fn write(out: &mut BlockBuilder, transaction: &Sent, changes: Changes<'_>) -> Result<(), String> {
    let fields = ["transactionIndex", "address", "key", "kind", "prev", "next"]
        .map(|name| EVM.kinds[STATE_DIFFS].field(name));
    for ((address, key), (before, after)) in &changes {
        let kind = match (before, after) {
            (None, _) => "+",
            (_, None) => "-",
            _ => "*",
        };
        let values = [
            Some(transaction.index.as_str()),
            Some(address),
            Some(key),
            Some(kind),
            before.as_deref(),
            after.as_deref(),
        ];
        let mut item = out.add(STATE_DIFFS);
        fields
            .into_iter()
            .zip(values)
            .try_for_each(|(field, value)| value.map_or(Ok(()), |value| item.set(field, value)))?;
    }
    Ok(())
}
