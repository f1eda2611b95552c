//! `eth_call`.

use serde_json::json;

use super::{
    Rpc,
    answers::Answer,
    client::{Call, SendOptions},
    errors::Action,
    hex,
};
use crate::{
    source::{Failure, ViewCall},
    support::json::unquote,
};

pub async fn call(rpc: &Rpc, calls: &[ViewCall]) -> Result<Vec<Option<String>>, Failure> {
    let request = |call: &ViewCall| {
        // By its hash, so that a node on another branch cannot answer for an unfinalized block.
        let block = if call.is_final {
            json!(hex(call.block.number))
        } else {
            json!({"blockHash": call.block.hash})
        };
        Call { method: "eth_call", params: json!([{"to": call.to, "data": call.data}, block]) }
    };
    rpc.client
        .send(
            &calls.iter().map(request).collect::<Vec<_>>(),
            SendOptions::history(calls.first().map_or(0, |call| call.block.number)),
        )
        .await?
        .into_iter()
        .map(result)
        .collect()
}

fn result(answer: Answer) -> Result<Option<String>, Failure> {
    match answer {
        Ok(json) => {
            let hex = json
                .get()
                .map(unquote)
                .filter(|text| text.starts_with("0x") && const_hex::check(text).is_ok());
            hex.map(|hex| Some(hex.to_ascii_lowercase()))
                .ok_or_else(|| Failure::invalid("the result of eth_call is not hex"))
        }
        Err(error) if error.action == Action::Reverted => Ok(None),
        Err(error) => Err(error.into()),
    }
}
