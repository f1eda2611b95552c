//! Traces as a Portal's items, and the trace API's frames as traces.

use std::{collections::HashMap, sync::LazyLock};

use super::{Sent, normalize::sighash, rlp::decode};
use crate::{
    chain::{
        BlockBuilder, Fields, ItemWriter,
        evm::{EVM, TRACES},
    },
    support::{
        json,
        json::{Object, storable_text},
    },
};

/// Where the length of an `Error(string)` ends in a revert's output.
const REASON_LENGTH_BYTE: usize = 67;

static FIELDS: LazyLock<HashMap<&str, usize>> = LazyLock::new(|| {
    EVM.kinds[TRACES]
        .fields
        .iter()
        .enumerate()
        .map(|(at, field)| (field.name.as_str(), at))
        .collect()
});

/// A trace under construction, which drops the fields that no one asked for.
pub struct Trace<'a> {
    item: ItemWriter<'a>,
    wanted: Fields,
}

impl<'a> Trace<'a> {
    pub fn new(
        out: &'a mut BlockBuilder,
        wanted: Fields,
        transaction: &Sent,
    ) -> Result<Self, String> {
        let mut trace = Self { item: out.add(TRACES), wanted };
        trace.set("transactionIndex", Some(&transaction.index))?;
        Ok(trace)
    }

    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), String> {
        let field = FIELDS[name];
        value
            .filter(|_| self.wanted.contains(field))
            .map_or(Ok(()), |value| self.item.set(field, value))
    }

    /// The three fields that a Portal derives for a call.
    pub fn set_call(&mut self, call_type: &str, input: &str) -> Result<(), String> {
        self.set("callType", Some(call_type))?;
        self.set("callCallType", Some(call_type))?;
        self.set("callSighash", sighash(input))
    }
}

/// From `trace_block`. Frames of no transaction, which are block rewards, are dropped.
pub fn add_trace_block(
    out: &mut BlockBuilder,
    wanted: Fields,
    block_hash: &str,
    sent: &[Sent],
    reply: &str,
) -> Result<(), String> {
    let mut frames: HashMap<&str, Vec<Object<'_>>> = HashMap::new();
    for frame in json::parse::<Vec<Object<'_>>>(reply)? {
        if frame.plain("blockHash").is_some_and(|hash| hash != block_hash) {
            return Err("a trace belongs to another block".into());
        }
        if let Some(hash) = frame.plain("transactionHash") {
            frames.entry(hash).or_default().push(frame);
        }
    }
    sent.iter().try_for_each(|transaction| {
        add_frames(
            out,
            wanted,
            transaction,
            frames.remove(transaction.hash.as_str()).unwrap_or_default(),
        )
    })
}

/// From `trace_replayBlockTransactions`.
pub fn add_replayed_traces(
    out: &mut BlockBuilder,
    wanted: Fields,
    sent: &[Sent],
    reply: &str,
) -> Result<(), String> {
    for (transaction, replay) in paired(sent, reply, "transactionHash")? {
        add_frames(out, wanted, transaction, replay.get("trace")?)?;
    }
    Ok(())
}

/// Matches a reply's entries with the transactions, by position or else by the hash under `label`.
pub fn paired<'a, 'r>(
    sent: &'a [Sent],
    reply: &'r str,
    label: &str,
) -> Result<Vec<(&'a Sent, Object<'r>)>, String> {
    let mut entries = json::parse::<Vec<Object<'r>>>(reply)?.into_iter().peekable();
    let by_position = entries.len() == sent.len();
    let mut pairs = vec![];
    for transaction in sent {
        let is_its = |entry: &Object<'_>| {
            entry
                .plain(label)
                .map_or(by_position, |hash| hash.eq_ignore_ascii_case(&transaction.hash))
        };
        match entries.next_if(is_its) {
            Some(entry) => pairs.push((transaction, entry)),
            None if transaction.is_system => {}
            None => {
                return Err(format!(
                    "transaction {} has no trace, or the trace of another",
                    transaction.hash
                ));
            }
        }
    }
    if entries.len() == 0 {
        Ok(pairs)
    } else {
        Err("a trace belongs to no transaction of the block".into())
    }
}

fn add_frames(
    out: &mut BlockBuilder,
    wanted: Fields,
    transaction: &Sent,
    frames: Vec<Object<'_>>,
) -> Result<(), String> {
    if frames.is_empty() && !transaction.is_system {
        return Err(format!("transaction {} has no trace", transaction.hash));
    }
    let derived =
        EVM.kinds[TRACES].named("transactionIndex revertReason callType callSighash rewardType");
    for frame in frames {
        let mut trace = Trace::new(out, wanted, transaction)?;
        trace.item.fill(&frame, wanted.without(derived))?;
        let (action, result): (Object<'_>, Object<'_>) =
            (frame.get("action")?, frame.get("result")?);
        match frame.need("type")? {
            "call" => trace.set_call(action.need("callType")?, action.need("input")?)?,
            "reward" => trace.set("rewardType", action.plain("rewardType"))?,
            "create" | "suicide" => {}
            other => return Err(format!("a trace has the type `{other:.20}`")),
        }
        if let Some(output) = result.plain("output").filter(|_| frame.raw("error").is_some()) {
            // As a Portal does it: the selector is not looked at, so a custom error gives nonsense
            // or nothing.
            let output = decode(output)?;
            let (length, text) =
                output.get(REASON_LENGTH_BYTE..).and_then(<[u8]>::split_first).unwrap_or((&0, &[]));
            trace.set(
                "revertReason",
                Some(&storable_text(&text[..text.len().min((*length).into())])),
            )?;
        }
    }
    Ok(())
}
