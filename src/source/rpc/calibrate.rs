//! Finds out by trying which checks hold on a chain with no preset. A node that lies fails the very
//! check that would catch it, so a check stays on once it has held on any node, in any run.

use std::{
    sync::{Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use futures_util::future::join_all;
use itertools::Itertools;
use tracing::warn;

use super::{Rpc, bodies, client::SendOptions, invalid};
use crate::{
    chain::evm::node::{Check, Checks, NodeBlock, Preset, Rules, run_check},
    source::{Failure, Source, http::within},
};

/// Blocks to try at the start of the range, and as many at the head, because early blocks are often
/// empty.
const SAMPLE: u64 = 4;
const SECOND_OPINION: Duration = Duration::from_secs(15);

/// What the nodes of one chain share.
#[derive(Default)]
pub struct Calibration {
    nodes: Mutex<Vec<Weak<Rpc>>>,
    held: Mutex<Checks>,
}

pub struct Trial {
    /// On every block of the sample, which an empty one makes easy.
    pub passed: Checks,
    /// On blocks that put them to the test.
    held: Checks,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn union(checks: Checks, more: Checks) -> Checks {
    more.iter().fold(checks, |checks, check| checks.with(check, true))
}

impl Calibration {
    pub fn join(&self, node: Weak<Rpc>) {
        lock(&self.nodes).push(node);
    }

    pub fn held(&self) -> Checks {
        *lock(&self.held)
    }

    pub fn note_held(&self, checks: Checks) {
        let mut held = lock(&self.held);
        *held = union(*held, checks);
    }

    /// The checks that pass on this node. Where one fails, the other nodes are asked too.
    pub async fn calibrate(&self, rpc: &Rpc, chain_id: u64, first: u64) -> Result<Checks, Failure> {
        let Trial { passed, held } = try_checks(rpc, None, first).await?;
        self.note_held(held);
        if union(passed, self.held()) != Checks::ALL {
            let others = lock(&self.nodes).iter().filter_map(Weak::upgrade).collect_vec();
            let others = others.iter().filter(|other| other.settings.name != rpc.settings.name);
            let opinion = async |other: &Rpc| match other.checked_chain_id().await? == chain_id {
                true => {
                    try_checks(other, None, first).await.map(|trial| self.note_held(trial.held))
                }
                false => Ok(()),
            };
            join_all(others.map(|other| within(SECOND_OPINION, opinion(other)))).await;
        }
        let (name, in_use) =
            (&rpc.settings.name, rpc.settings.overrides.apply(union(passed, self.held())));
        warn!(
            "source {name} is on chain {chain_id}, which has no preset, so parity with the Portal \
             is not proven. Checks in use: {}",
            list(in_use.iter())
        );
        if !in_use.has(Check::ReceiptsRoot)
            && rpc.settings.overrides.get(Check::ReceiptsRoot).is_none()
        {
            warn!(
                "the logs of source {name} are UNPROVEN: their receipts root has never held, so \
                 either the chain has other rules or the node alters them. Add a node of another \
                 provider to tell which"
            );
        }
        Ok(passed)
    }
}

pub fn list(checks: impl Iterator<Item = Check>) -> String {
    Some(checks.map(Check::setting).join(", "))
        .filter(|list| !list.is_empty())
        .unwrap_or("none".into())
}

/// Whether a check that passes on this block says something about the chain.
pub fn is_telling(block: &NodeBlock<'_>) -> bool {
    block
        .transactions
        .iter()
        .flat_map(|transaction| &transaction.receipt)
        .any(|receipt| !receipt.list.is_empty())
}

pub async fn try_checks(
    rpc: &Rpc,
    preset: Option<&'static Preset>,
    first: u64,
) -> Result<Trial, Failure> {
    let head = rpc.head().await?.map_or(0, |head| head.number);
    // The genesis block follows no rule.
    let first = first.min(head).max(1);
    let newest = head.saturating_sub(SAMPLE - 1).max(first)..=head;
    let numbers = (first..first + SAMPLE)
        .chain(newest)
        .filter(|&number| number <= head)
        .unique()
        .collect_vec();
    let (rules, options) = (Rules { preset, checks: Checks::ALL }, SendOptions::tip(first));
    let bodies = match bodies::fetch(rpc, &rules, &numbers, true, options).await {
        Err(_) if !rpc.block_receipts.are_served() => {
            bodies::fetch(rpc, &rules, &numbers, false, options).await?
        }
        bodies => bodies?,
    };
    let (mut passed, mut is_tested, mut proves_logs) = (Checks::ALL, false, false);
    for body in &bodies {
        let block = body.parse(rules.family()).map_err(invalid(body.number))?;
        // Receipts that are missing would make sound checks look unsound.
        if block.has_receipts && block.lacking_receipts().next().is_some() {
            return Err(invalid(body.number)("a transaction has no receipt".into()));
        }
        passed = passed
            .iter()
            .fold(passed, |passed, check| passed.with(check, run_check(&block, check).is_ok()));
        is_tested |= is_telling(&block);
        // A node that alters only some logs gives itself away by the blocks that it leaves alone.
        proves_logs |= is_telling(&block) && run_check(&block, Check::ReceiptsRoot).is_ok();
    }
    let held = if is_tested { passed } else { Checks::default() };
    Ok(Trial { passed, held: held.with(Check::ReceiptsRoot, proves_logs) })
}
