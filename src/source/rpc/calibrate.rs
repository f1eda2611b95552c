//! Finds out by trying which checks hold on a chain, and which methods and limits a node has.

use itertools::Itertools;
use serde_json::json;
use tracing::warn;

use super::{
    Overrides, Rpc, bodies,
    client::{Call, SendOptions},
    errors::{Action, Suggestion},
    hex, invalid,
};
use crate::{
    chain::evm::node::{Check, Checks, Preset, Rules, run_check},
    source::{Failure, Source},
};

/// Blocks to try at the start of the range, and as many at the head, because early blocks are often
/// empty.
const SAMPLE: u64 = 4;
const PROBED_RANGE: u64 = 100_000;
const PROBED_BATCH: usize = 100;

/// The checks to use on a chain with no preset. The manifest's own settings win.
pub async fn checks_that_hold(rpc: &Rpc, chain_id: u64, first: u64) -> Result<Checks, Failure> {
    let checks = rpc.settings.overrides.apply(try_checks(rpc, None, first).await?);
    warn!(
        "source {} is on chain {chain_id}, which has no preset, so parity with the Portal is not \
         proven. Checks in use: {}",
        rpc.settings.name,
        list(checks.iter())
    );
    Ok(checks)
}

fn list(checks: impl Iterator<Item = Check>) -> String {
    Some(checks.map(Check::setting).join(", "))
        .filter(|list| !list.is_empty())
        .unwrap_or("none".into())
}

async fn try_checks(
    rpc: &Rpc,
    preset: Option<&'static Preset>,
    first: u64,
) -> Result<Checks, Failure> {
    let head = rpc.head().await?.map_or(0, |head| head.number);
    // The genesis block follows no rule.
    let first = first.min(head).max(1);
    let newest = head.saturating_sub(SAMPLE - 1).max(first)..=head;
    let numbers = (first..first + SAMPLE)
        .chain(newest)
        .filter(|&number| number <= head)
        .unique()
        .collect_vec();
    let rules = Rules { preset, checks: Checks::ALL };
    let bodies = match bodies::fetch(rpc, &rules, &numbers, true, SendOptions::TIP).await {
        Err(_) if !rpc.block_receipts.are_served() => {
            bodies::fetch(rpc, &rules, &numbers, false, SendOptions::TIP).await?
        }
        bodies => bodies?,
    };
    let mut checks = Checks::ALL;
    for body in &bodies {
        let block = body.parse(rules.family()).map_err(invalid(body.number))?;
        // Receipts that are missing would make sound checks look unsound.
        if block.has_receipts && block.lacking_receipts().next().is_some() {
            return Err(invalid(body.number)("a transaction has no receipt".into()));
        }
        checks = checks
            .iter()
            .fold(checks, |checks, check| checks.with(check, run_check(&block, check).is_ok()));
    }
    Ok(checks)
}

/// What `squid probe` shows of a node. `block` is one that it has.
pub async fn diagnose(rpc: &Rpc, block: u64) -> Vec<(String, String)> {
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
    if let Ok(answers) = rpc.client.send(&calls, SendOptions::TIP).await {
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
            SendOptions::HISTORY,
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
    facts.extend(rpc.client.call("eth_getLogs", filter, SendOptions::TIP).await.ok().and_then(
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
    ));
    if let Ok(holding) = try_checks(rpc, preset, block).await {
        let failing = || Check::ALL.into_iter().filter(move |&check| !holding.has(check));
        facts.extend([
            ("checks that hold", list(holding.iter())),
            ("checks that fail", list(failing())),
        ]);
        if preset.is_none() {
            let settings = Check::ALL
                .iter()
                .map(|&check| format!("{}: {}", check.setting(), holding.has(check)))
                .join(", ");
            facts.push((Overrides::PROPOSED, format!("rpc: {{{settings}}}")));
        }
    }
    facts.into_iter().map(|(label, value)| (label.to_owned(), value)).collect()
}
