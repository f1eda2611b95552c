//! Where a chain stands, as its sink tells.

use itertools::Itertools;
use serde::Serialize;

use crate::{
    model::{BlockRange, BlockRef},
    support::progress::Reading,
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub chain: String,
    pub location: String,
    pub state: &'static str,
    /// Whether a process is writing it.
    pub running: bool,
    pub height: Option<u64>,
    pub finalized_height: Option<u64>,
    pub head: Option<u64>,
    pub source: Option<String>,
    /// Why it is stuck, or why it stopped.
    pub trouble: Option<String>,
    pub missing: Vec<BlockRange>,
    pub rebuild_pending: bool,
    /// The last block of the files that are being written.
    pub open_chunk_height: Option<u64>,
    #[serde(skip)]
    pub rows: Option<u64>,
    /// The chain's id and a final block of it, where both are stored.
    #[serde(skip)]
    pub anchor: Option<(u64, BlockRef)>,
}

impl Status {
    pub fn reading(&self, first: u64) -> Reading {
        let height = self.open_chunk_height.or(self.height);
        // What lies ahead of the position is no gap to a progress bar.
        let is_only_ahead = self.missing.first().is_some_and(|gap| Some(gap.from) > self.height);
        let note =
            if is_only_ahead { self.trouble.clone() } else { self.notes().into_iter().next() };
        Reading { first, height, target: self.head, rows: self.rows, note }
    }

    /// Sums it up in a word. `end` is the range's.
    pub(super) fn with_state(self, end: Option<u64>) -> Self {
        Self { state: self.state(end), ..self }
    }

    fn state(&self, end: Option<u64>) -> &'static str {
        match (self.running, &self.trouble) {
            (true, Some(_)) => "stuck",
            (true, None) if self.rebuild_pending && self.missing.is_empty() => "rebuilding",
            (true, None) if self.reading(0).is_caught_up() && self.missing.is_empty() => {
                "caught up"
            }
            (true, None) => "catching up",
            (false, Some(_)) => "failed",
            _ if self.height.is_none() => "not started",
            _ if !self.missing.is_empty() || self.rebuild_pending => "incomplete",
            _ if end.is_some() && self.finalized_height >= end => "finished",
            _ => "stopped",
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let ranges = self
            .missing
            .iter()
            .map(|range| format!("{} to {}", range.from, range.last()))
            .join(", ");
        let gap = (!self.missing.is_empty() && self.height.is_some())
            .then(|| format!("there is a gap, missing blocks {ranges}"));
        let rebuild = self
            .rebuild_pending
            .then(|| "the entities keep their old rows until they are rebuilt".into());
        self.trouble.clone().into_iter().chain(gap).chain(rebuild).collect()
    }
}
