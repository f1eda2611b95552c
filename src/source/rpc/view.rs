//! `eth_call`.

use futures_util::future::try_join_all;
use serde_json::json;

use super::{
    Rpc,
    answers::Answer,
    client::{Call, SendOptions},
    errors::{Action, RpcError},
    hex,
};
use crate::{
    source::{Failure, ViewCall, limiter::Urgency},
    support::json::unquote,
};

/// An account with no code, so that a call to it needs only the block's state.
const NO_CONTRACT: &str = "0x000000000000000000000000000000000000dead";

/// In bytes. A larger result counts as none.
const LARGEST_RESULT: usize = 1 << 20;

pub async fn call(
    rpc: &Rpc,
    calls: &[ViewCall],
    kept_bytes: usize,
) -> Result<Vec<Option<String>>, Failure> {
    let Some(first) = calls.first() else { return Ok(vec![]) };
    let urgency = if first.is_final { Urgency::History } else { Urgency::Tip }(first.block.number);
    // A batch whose reply is larger is halved, down to one call.
    let options = SendOptions { urgency, reply_limit: 2 * LARGEST_RESULT + 4096 };
    let requests: Vec<_> = calls.iter().map(|call| request(call, &call.to)).collect();
    let digest = |answer: Answer| match answer {
        Err(error) if is_unclear(&error) => None,
        answer => Some(result(answer, kept_bytes)),
    };
    let outcomes = rpc.client.send_digesting(&requests, options, &digest).await?;
    let results = calls.iter().zip(outcomes).map(async |(call, outcome)| match outcome {
        Some(outcome) => outcome,
        None => digest(ask_again(rpc, call, options).await?).unwrap_or(Ok(None)),
    });
    try_join_all(results.collect::<Vec<_>>()).await
}

fn request(call: &ViewCall, to: &str) -> Call {
    // By its hash, so that a node on another branch cannot answer for an unfinalized block.
    let block = if call.is_final {
        json!(hex(call.block.number))
    } else {
        json!({"blockHash": call.block.hash})
    };
    Call { method: "eth_call", params: json!([{"to": to, "data": call.data}, block]) }
}

fn is_unclear(error: &RpcError) -> bool {
    !is_the_callees(error) && !error.blames_the_node()
}

fn is_the_callees(error: &RpcError) -> bool {
    error.action == Action::Reverted || error.says("response is too big")
}

/// No list has every wording. A failure is the callee's if it repeats right after the node has made
/// another call in the same block.
async fn ask_again(rpc: &Rpc, call: &ViewCall, options: SendOptions) -> Result<Answer, Failure> {
    let requests = [request(call, NO_CONTRACT), request(call, &call.to)];
    let mut answers = rpc.client.send(&requests, options).await?;
    result(answers.remove(0), 0)?;
    Ok(answers.remove(0))
}

fn result(answer: Answer, kept_bytes: usize) -> Result<Option<String>, Failure> {
    let kept = |hex: &str| {
        hex[..hex.len().min(kept_bytes.saturating_mul(2).saturating_add(2))].to_ascii_lowercase()
    };
    match answer {
        Ok(json) => {
            let hex = json
                .get()
                .map(unquote)
                .filter(|text| text.starts_with("0x") && const_hex::check(text).is_ok());
            hex.map(|hex| (hex.len() / 2 <= LARGEST_RESULT + 1).then(|| kept(hex)))
                .ok_or_else(|| Failure::invalid("the result of eth_call is not hex"))
        }
        Err(error) if is_the_callees(&error) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
