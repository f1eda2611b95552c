//! How blocks, ranges and chains are named.

use std::{fmt, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct BlockRef {
    pub number: u64,
    pub hash: String,
}

impl fmt::Display for BlockRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "block {} ({})", self.number, self.hash)
    }
}

/// Both ends are inclusive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct BlockRange {
    pub from: u64,
    pub to: Option<u64>,
}

impl BlockRange {
    pub fn contains(self, number: u64) -> bool {
        (self.from..=self.last()).contains(&number)
    }

    /// The part of a span that lies in it.
    pub fn clip(self, span: RangeInclusive<u64>) -> Option<RangeInclusive<u64>> {
        Some(self.from.max(*span.start())..=self.last().min(*span.end()))
            .filter(|part| !part.is_empty())
    }

    pub fn last(self) -> u64 {
        self.to.unwrap_or(u64::MAX)
    }

    pub fn intersect(self, other: Self) -> Option<Self> {
        let both =
            Self { from: self.from.max(other.from), to: self.to.into_iter().chain(other.to).min() };
        (both.from <= both.last()).then_some(both)
    }
}

/// What tells this chain from any other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub chain_id: Option<u64>,
    /// A finalized block that the sources agreed on.
    pub block: Option<BlockRef>,
    /// The first finalized block that was delivered. Even a chain that has started over soon has
    /// one of that number.
    pub origin: Option<BlockRef>,
    /// The names of the checks that have held on it, where it has no preset.
    pub checks: Vec<String>,
}
