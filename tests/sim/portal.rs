//! The Portal's protocol, for logs, transactions and traces.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use alloy_primitives::keccak256;
use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::{Map, Value, json};

use super::{
    Block, Call,
    block::{GAS, cumulative_gas, hex},
    server::Shared,
};

const LONG_POLL: Duration = Duration::from_secs(1);
/// Responses end early, as a real Portal's do.
const RESPONSE_BYTES: usize = 16 << 20;
const KINDS: [(&str, &str); 3] =
    [("logs", "log"), ("transactions", "transaction"), ("traces", "trace")];

pub struct Line {
    has_items: bool,
    text: Bytes,
}

pub(super) fn routes() -> Router<Arc<Shared>> {
    let head = |finalized: bool| {
        get(async move |State(shared): State<Arc<Shared>>| {
            let chain = shared.chain();
            let state = chain.0.borrow();
            Json(id(if finalized { &state.blocks[state.finalized as usize] } else { state.head() }))
        })
    };
    let stream = |finalized| {
        post(async move |State(shared), Json(query)| stream(shared, query, finalized).await)
    };
    Router::new()
        .route("/head", head(false))
        .route("/finalized-head", head(true))
        .route("/stream", stream(false))
        .route("/finalized-stream", stream(true))
}

fn id(block: &Block) -> Value {
    json!({"number": block.number, "hash": hex(block.hash)})
}

async fn stream(shared: Arc<Shared>, mut query: Map<String, Value>, finalized: bool) -> Response {
    let [from, to, parent] =
        ["fromBlock", "toBlock", "parentBlockHash"].map(|key| query.shift_remove(key));
    let (query, from) = (Value::Object(query), from.and_then(|from| from.as_u64()).unwrap_or(0));
    if KINDS.iter().map(|(name, _)| list(&query[name]).len()).sum::<usize>() > 100 {
        return (StatusCode::BAD_REQUEST, "more than 100 item requests").into_response();
    }
    let top =
        |state: &super::chain::State| if finalized { state.finalized } else { state.head().number };
    let mut chain = shared.chain().0.subscribe();
    drop(tokio::time::timeout(LONG_POLL, chain.wait_for(|state| top(state) >= from)).await);
    let state = chain.borrow();
    let headers = [
        ("x-sqd-head-number", top(&state).to_string()),
        ("x-sqd-finalized-head-number", state.finalized.to_string()),
        ("x-sqd-finalized-head-hash", hex(state.blocks[state.finalized as usize].hash)),
    ];
    let ours = state.blocks.get((from as usize).wrapping_sub(1));
    if let Some((ours, _)) = ours.zip(parent).filter(|(ours, theirs)| hex(ours.hash) != *theirs) {
        // The shortest list that the protocol allows.
        return (StatusCode::CONFLICT, Json(json!({"previousBlocks": [id(ours)]}))).into_response();
    }
    let last = top(&state).min(to.and_then(|to| to.as_u64()).unwrap_or(u64::MAX));
    if from > last {
        return (StatusCode::NO_CONTENT, headers).into_response();
    }
    let (key, mut cache) = (keccak256(query.to_string()), shared.lines.lock().expect("no panic"));
    let (mut lines, mut bytes) = (vec![], 0);
    for block in &state.blocks[from as usize..=last as usize] {
        let line = cache.entry((key, block.hash)).or_insert_with(|| line(block, &query).into());
        if line.has_items
            || query["includeAllBlocks"] == true
            || [from, last].contains(&block.number)
        {
            lines.push(Ok::<_, Infallible>(line.text.clone()));
            bytes += line.text.len();
        }
        if bytes > RESPONSE_BYTES {
            break;
        }
    }
    shared.bytes.fetch_add(bytes, Relaxed);
    (headers, Body::from_stream(futures_util::stream::iter(lines))).into_response()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn line(block: &Block, query: &Value) -> Line {
    let items = [0, 1, 2].map(|kind| {
        let is_asked = !query["fields"][KINDS[kind].1].is_null();
        if is_asked { [logs, transactions, traces][kind](block) } else { vec![] }
    });
    let mut chosen = items.each_ref().map(|items| vec![false; items.len()]);
    for (kind, (name, _)) in KINDS.iter().enumerate() {
        for request in list(&query[name]) {
            for (at, item) in
                items[kind].iter().enumerate().filter(|(_, item)| matches(request, item))
            {
                chosen[kind][at] = true;
                for (other, is_related) in relations(request) {
                    for (at, related) in items[other].iter().enumerate() {
                        chosen[other][at] |= related["transactionIndex"]
                            == item["transactionIndex"]
                            && is_related(related);
                    }
                }
            }
        }
    }
    let mut header = block.header();
    (header["number"], header["timestamp"]) = (block.number.into(), block.timestamp().into());
    let mut line = json!({"header": select(&header, &query["fields"]["block"])});
    for (kind, (list, selector)) in
        KINDS.iter().enumerate().filter(|(kind, _)| chosen[*kind].contains(&true))
    {
        let kept = items[kind].iter().zip(&chosen[kind]).filter(|(_, chosen)| **chosen);
        line[list] = kept.map(|(item, _)| select(item, &query["fields"][selector])).collect();
    }
    Line { has_items: chosen.concat().contains(&true), text: format!("{line}\n").into() }
}

fn matches(request: &Value, item: &Value) -> bool {
    request.as_object().into_iter().flatten().filter(|(_, values)| values.is_array()).all(
        |(filter, values)| {
            let topic = filter.strip_prefix("topic").and_then(|at| at.parse::<usize>().ok());
            list(values).contains(topic.map_or(&item[filter], |at| &item["topics"][at]))
        },
    )
}

type Relation = (usize, fn(&Value) -> bool);

/// The kinds that a request brings along from the same transaction, and which of their items.
fn relations(request: &Value) -> impl Iterator<Item = Relation> {
    let known: [(&str, Relation); 6] = [
        ("logs", (0, |_| true)),
        ("transactionLogs", (0, |_| true)),
        ("transaction", (1, |_| true)),
        ("traces", (2, |_| true)),
        ("transactionTraces", (2, |_| true)),
        ("parents", (2, |trace| trace["traceAddress"] == json!([]))),
    ];
    known.into_iter().filter(|(name, _)| request[name] == true).map(|(_, relation)| relation)
}

/// A trace's `callTo` goes out as `action.to`, and its `callResultOutput` as `result.output`.
fn select(item: &Value, fields: &Value) -> Value {
    let mut selected = json!({});
    for (name, value) in
        item.as_object().into_iter().flatten().filter(|(name, _)| fields[name] == true)
    {
        let nested = [("callResult", "result"), ("call", "action")]
            .into_iter()
            .find_map(|(prefix, group)| Some((group, name.strip_prefix(prefix)?)));
        match nested {
            Some((group, name)) => {
                selected[group][name[..1].to_lowercase() + &name[1..]] = value.clone();
            }
            None => selected[name] = value.clone(),
        }
    }
    selected
}

fn sighash(call: &Call) -> Option<String> {
    call.input.get(..4).map(const_hex::encode_prefixed)
}

fn logs(block: &Block) -> Vec<Value> {
    let logs = block.logs().enumerate().map(|(index, (at, log))| {
        json!({
            "logIndex": index, "transactionIndex": at, "transactionHash": hex(block.transaction_hashes[at]),
            "address": hex(log.address), "topics": log.topics.iter().map(hex).collect::<Vec<_>>(), "data": hex(&log.data),
        })
    });
    logs.collect()
}

fn transactions(block: &Block) -> Vec<Value> {
    let transactions = block.transactions.iter().enumerate().map(|(at, sent)| {
        json!({
            "transactionIndex": at, "hash": hex(block.transaction_hashes[at]), "from": hex(sent.from), "to": hex(sent.call.to),
            "input": hex(&sent.call.input), "sighash": sighash(&sent.call), "nonce": block.nonce(at), "value": "0x0",
            "gas": hex(GAS), "gasPrice": "0x1", "type": block.kind(at), "status": u8::from(!sent.call.failed), "gasUsed": hex(GAS),
            "cumulativeGasUsed": hex(cumulative_gas(at)), "effectiveGasPrice": "0x1",
        })
    });
    transactions.collect()
}

fn traces(block: &Block) -> Vec<Value> {
    let mut traces = vec![];
    for (at, sent) in block.transactions.iter().enumerate() {
        let inner =
            sent.inner.iter().enumerate().map(|(index, call)| (vec![index], sent.call.to, call, 0));
        for (path, from, call, subtraces) in
            [(vec![], sent.from, &sent.call, sent.inner.len())].into_iter().chain(inner)
        {
            traces.push(json!({
                "transactionIndex": at, "traceAddress": path, "type": "call", "subtraces": subtraces,
                "error": call.failed.then_some("execution reverted"), "callFrom": hex(from), "callTo": hex(call.to),
                "callInput": hex(&call.input), "callSighash": sighash(call), "callValue": "0x0", "callGas": hex(GAS),
                "callCallType": "call", "callResultGasUsed": hex(GAS), "callResultOutput": "0x",
            }));
        }
    }
    traces
}
