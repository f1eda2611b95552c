//! Which block `range.from: latest` stands for.

use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;
use tracing::info;

use super::invocation::{Invocation, open_sources};
use crate::{chain::Coverage, manifest::Chain, source::http::within};

const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unstarted {
    AskForHead,
    Leave,
}

/// For each chain that starts there, the block at which its sink has started.
pub async fn settle(invocation: &Invocation<'_>, unstarted: Unstarted) -> Result<()> {
    for chain in invocation.chains()?.iter().filter(|chain| chain.starts_at_latest()) {
        let stored = invocation.sink(chain)?.coverage().await?;
        match remembered(&Coverage::of(&chain.plan()?), &stored) {
            Some(block) => chain.start_at(block),
            None if unstarted == Unstarted::AskForHead => chain.start_at(head(chain).await?),
            None => {}
        }
    }
    Ok(())
}

/// In `wanted`, the tables that have no start of their own start at 0.
fn remembered(wanted: &[Coverage], stored: &[Coverage]) -> Option<u64> {
    let starts = stored.iter().map(|part| (&part.table, part.range.from)).into_grouping_map().min();
    let following = wanted.iter().filter(|part| part.range.from == 0);
    let start = following.filter_map(|part| starts.get(&part.table)).max();
    start.or(starts.values().min()).copied()
}

async fn head(chain: &Chain<'_>) -> Result<u64> {
    let mut reasons = String::new();
    for named in open_sources(chain)? {
        let asking = async { named.source.network().await.and(named.source.head().await) };
        match within(PATIENCE, asking).await {
            Ok(head) => {
                let head = head.map_or(0, |head| head.number);
                info!("`latest` is block {head} for chain {}", chain.name);
                return Ok(head);
            }
            Err(failure) => reasons += &format!("\n  {}: {failure}", named.name),
        }
    }
    bail!("chain {} starts at `latest`, and no source tells its head:{reasons}", chain.name)
}
