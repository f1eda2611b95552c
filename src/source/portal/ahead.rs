//! Requests for finalized blocks, made before their turn so that a distant Portal's responses have
//! started by then. A response waits unread, so what it holds is bounded by its connection's
//! buffers.

use std::{collections::VecDeque, ops::RangeInclusive, time::Duration};

use super::Answer;
use crate::source::{StreamError, task::Task};

const MOST_AHEAD: usize = 8;
/// A response that starts sooner than this is not worth a connection of its own.
const NEAR: Duration = Duration::from_millis(40);

type Asked = Task<Result<Answer, StreamError>>;

#[derive(Default)]
pub struct Ahead {
    asked: VecDeque<(RangeInclusive<u64>, Asked)>,
    /// What the last response held that the Portal ended by itself.
    full: Option<Size>,
    depth: usize,
}

#[derive(Clone, Copy)]
pub struct Size {
    pub blocks: u64,
    pub bytes: usize,
}

impl Ahead {
    /// The last block before the first that has been asked for.
    pub fn bound(&self) -> Option<u64> {
        self.asked.front().map(|(range, _)| range.start() - 1)
    }

    /// The request that starts at this block, with its last block.
    pub fn take(&mut self, from: u64) -> Option<(u64, Asked)> {
        let (range, asked) = self.asked.pop_front_if(|(range, _)| *range.start() == from)?;
        Some((*range.end(), asked))
    }

    /// The Portal has ended a response early. It took `wait` to start, and `reading` to be used.
    pub fn note_cut(&mut self, size: Size, wait: Duration, reading: Duration) {
        self.full = Some(size);
        let depth = if wait < NEAR {
            0
        } else {
            (wait.div_duration_f64(reading) as usize).saturating_add(2)
        };
        self.depth = self.depth.max(depth).min(MOST_AHEAD);
    }

    /// A response held all that was asked. Where the chain has become quieter, the next ones ask
    /// for more.
    pub fn note_whole(&mut self, size: Size) {
        if let Some(full) = self
            .full
            .as_mut()
            .filter(|full| size.blocks >= full.blocks && size.bytes < full.bytes / 2)
        {
            full.blocks = size.blocks.saturating_mul(2);
        }
    }

    /// Asks for what follows the response that is about to be read from block `from`, up to block
    /// `last`.
    pub fn extend<F>(&mut self, from: u64, last: u64, ask: impl Fn(RangeInclusive<u64>) -> F)
    where
        F: Future<Output = Result<Answer, StreamError>> + Send + 'static,
    {
        let Some(Size { blocks, .. }) = self.full else { return };
        while self.asked.len() < self.depth {
            let first =
                self.asked.back().map_or(from.saturating_add(blocks), |(range, _)| range.end() + 1);
            if first > last {
                return;
            }
            let range = first..=last.min(first.saturating_add(blocks - 1));
            self.asked.push_back((range.clone(), Task::spawn(ask(range))));
        }
    }
}
