//! How much an endpoint gives in one `eth_getLogs`, learned from its answers.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::errors::Suggestion;

/// How many blocks should be read whole for one piece.
pub const MAX_WHOLE_BLOCKS: usize = 20;
const FIRST_WINDOW: u64 = 100;
const LONGEST_WINDOW: u64 = 100_000;

/// What has been learned of an endpoint's `eth_getLogs`.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The plan's limit on blocks, which only falls.
    pub ceiling: u64,
    /// The blocks that fit one reply, where the chain is being read now.
    pub window: u64,
    /// Whether the window has been tried.
    pub tried: bool,
    /// A reply that was larger than this has been refused or cut short.
    most_logs: usize,
    pub most_addresses: usize,
}

pub struct SharedLimits(Mutex<Limits>);

impl Default for SharedLimits {
    fn default() -> Self {
        Self(Mutex::new(Limits {
            ceiling: LONGEST_WINDOW,
            window: FIRST_WINDOW,
            tried: false,
            most_logs: usize::MAX,
            most_addresses: 1000,
        }))
    }
}

impl SharedLimits {
    pub fn get(&self) -> MutexGuard<'_, Limits> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Limits {
    pub fn shrink(&mut self, asked: u64, suggestion: Option<Suggestion>) {
        let fitting = match suggestion {
            Some(Suggestion::Ceiling(blocks)) if (1..asked).contains(&blocks) => {
                self.ceiling = self.ceiling.min(blocks);
                blocks
            }
            // Some count the blocks between the ends.
            Some(Suggestion::Ceiling(blocks)) if blocks == asked => {
                self.ceiling = self.ceiling.min(asked - 1);
                asked - 1
            }
            Some(Suggestion::Here(blocks)) if (1..asked).contains(&blocks) => blocks,
            _ => asked / 2,
        };
        // A refusal ends the quick growth of the start.
        (self.window, self.most_logs) =
            (self.window.min(fitting), self.most_logs.min(usize::MAX - 1));
    }

    /// A reply had so round a number of logs that it may have been cut short.
    pub fn note_cap(&mut self, asked: u64, logs: usize) {
        self.shrink(asked.max(2), None);
        self.most_logs = self.most_logs.min(logs);
    }

    /// `weight` is that of the reply, as a share of what one should weigh.
    pub fn learn(&mut self, asked: u64, logs: usize, weight: f64, whole_blocks: usize) {
        let growth = if self.most_logs == usize::MAX { 512.0 } else { 1.1 };
        let room = |target: usize, used: usize| target as f64 / used.max(1) as f64;
        let factor = weight
            .recip()
            .min(room(self.most_logs / 4 * 3, logs))
            .min(room(MAX_WHOLE_BLOCKS, whole_blocks));
        let fitting = (asked as f64 * factor).min(self.window as f64 * growth + 1.0);
        (self.window, self.tried) = ((fitting as u64).clamp(1, self.ceiling), true);
    }
}
