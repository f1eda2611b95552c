//! How several processes share one backfill.

use std::str::FromStr;

use crate::{chain::Plan, model::BlockRange};

/// One of several equal slices of a bounded range.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.split_once('/').and_then(|(index, count)| {
            Some(Self { index: index.trim().parse().ok()?, count: count.trim().parse().ok()? })
        });
        parsed
            .filter(|shard| shard.index < shard.count)
            .ok_or("write I/N, where I counts from 0 to N-1")
    }
}

impl Shard {
    /// `None` where there are more shards than blocks. The first also takes the factories' earlier
    /// blocks.
    pub fn slice(self, plan: &Plan, to: u64) -> Option<BlockRange> {
        let start = plan.start_without_factories().min(to);
        let edge = |index: u32| {
            start + (u128::from(to - start + 1) * u128::from(index) / u128::from(self.count)) as u64
        };
        let from = if self.index == 0 { plan.range.from } else { edge(self.index) };
        let next = edge(self.index + 1);
        (from < next).then(|| BlockRange { from, to: Some(next - 1) })
    }
}
