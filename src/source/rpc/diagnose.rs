//! Finds out by trying which methods and limits a node has.

use itertools::Itertools;
use serde_json::json;

use super::{
    Overrides, Rpc,
    calibrate::{self, list},
    client::{Call, SendOptions},
    errors::{Action, Suggestion},
    forecast, hex,
};
use crate::{
    chain::{
        Query,
        evm::node::{Check, Preset},
    },
    model::BlockRange,
};

const PROBED_RANGE: u64 = 100_000;
const PROBED_BATCH: usize = 100;

/// What `squid probe` shows of a node.
pub async fn diagnose(rpc: &Rpc, query: &Query, history: BlockRange) -> Vec<(String, String)> {
    let block = history.last();
    let preset = rpc.chain_id.get().and_then(|&id| Preset::by_id(id));
    let mut facts = vec![("preset", preset.map_or("none", |preset| preset.slug).to_owned())];
    let number = hex(block);
    let calls = [
        Call { method: "eth_getBlockReceipts", params: json!([number]) },
        Call {
            method: "eth_getLogs",
            params: json!([{"fromBlock": number, "toBlock": number, "address": alloy_primitives::Address::ZERO.to_string()}]),
        },
        Call {
            method: "debug_traceBlockByNumber",
            params: json!([number, {"tracer": "callTracer"}]),
        },
        Call { method: "trace_block", params: json!([number]) },
        Call { method: "trace_replayBlockTransactions", params: json!([number, ["stateDiff"]]) },
    ];
    if let Ok(answers) = rpc.client.send(&calls, SendOptions::tip(block)).await {
        let served = calls
            .iter()
            .zip(answers)
            .filter(|(_, answer)| answer.is_ok())
            .map(|(call, _)| call.method);
        facts.push(("methods", served.collect_vec().join(", ")));
    }
    if rpc
        .client
        .send(
            &vec![Call { method: "eth_chainId", params: json!([]) }; PROBED_BATCH],
            SendOptions::tip(block),
        )
        .await
        .is_ok()
    {
        let limit = rpc.client.batch_limit();
        facts.push((
            "batch limit",
            if limit < PROBED_BATCH {
                format!("about {limit}")
            } else {
                format!("{PROBED_BATCH} or more")
            },
        ));
    }
    let from = (block + 1).saturating_sub(PROBED_RANGE);
    let filter = json!([{"fromBlock": hex(from), "toBlock": number, "address": alloy_primitives::Address::ZERO.to_string()}]);
    facts.extend(
        rpc.client.call("eth_getLogs", filter, SendOptions::tip(block)).await.ok().and_then(
            |answer| {
                let limit = match answer.map_err(|error| (error.action, error.suggestion())) {
                    Ok(_) => format!("{} blocks or more", block + 1 - from),
                    Err((_, Some(Suggestion::Ceiling(blocks) | Suggestion::Here(blocks)))) => {
                        format!("{blocks} blocks")
                    }
                    Err((Action::ShrinkRange, _)) => format!("under {} blocks", block + 1 - from),
                    Err(_) => return None,
                };
                Some(("eth_getLogs limit", limit))
            },
        ),
    );
    facts.extend(checks(rpc, preset, block).await.unwrap_or_default());
    let forecast =
        forecast::of_verified(rpc, query, history).map(|forecast| (Overrides::FORECAST, forecast));
    facts.into_iter().chain(forecast).map(|(label, value)| (label.to_owned(), value)).collect()
}

async fn checks(
    rpc: &Rpc,
    preset: Option<&'static Preset>,
    block: u64,
) -> Option<Vec<(&'static str, String)>> {
    let holding = calibrate::try_checks(rpc, preset, block).await.ok()?.passed;
    let failing = Check::ALL.into_iter().filter(|&check| !holding.has(check));
    let mut facts =
        vec![("checks that hold", list(holding.iter())), ("checks that fail", list(failing))];
    if preset.is_none() {
        let in_use = rpc.rules(block).await.ok()?.checks;
        let has_proof = in_use.has(Check::ReceiptsRoot);
        // A node that forges logs looks just like a chain with other rules, so turning their proof
        // off is never advised.
        let settings = Check::ALL.into_iter().filter(|&check| has_proof || in_use.has(check));
        let settings =
            settings.map(|check| format!("{}: {}", check.setting(), in_use.has(check))).join(", ");
        facts.push((Overrides::PROPOSED, format!("rpc: {{{settings}}}")));
        facts.push(("logs", if has_proof { "proven" } else { "UNPROVEN" }.into()));
    }
    Some(facts)
}
