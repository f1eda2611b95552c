//! The branch that has been delivered: its finalized mark, and the blocks above it that may still
//! be rolled back.

use std::collections::VecDeque;

use crate::{
    chain::Block,
    model::{BlockRef, Identity},
    source::{Failure, StreamError},
};

/// Enough to recognise a source that is stuck on a branch we left.
const REMEMBERED_ORPHANS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Branch {
    pub identity: Identity,
    finalized: Option<BlockRef>,
    /// Sparse: sources leave out blocks without a match.
    unfinalized: VecDeque<BlockRef>,
    orphans: VecDeque<String>,
}

impl Branch {
    pub fn new(
        identity: Identity,
        finalized: Option<BlockRef>,
        unfinalized: Vec<BlockRef>,
    ) -> Self {
        Self { identity, finalized, unfinalized: unfinalized.into(), orphans: VecDeque::new() }
    }

    pub fn position(&self) -> Option<&BlockRef> {
        self.unfinalized.back().or(self.finalized.as_ref())
    }

    pub fn finalized(&self) -> Option<&BlockRef> {
        self.finalized.as_ref()
    }

    /// The finalized mark, then the blocks above it.
    pub fn blocks(&self) -> impl Iterator<Item = &BlockRef> {
        self.finalized.iter().chain(&self.unfinalized)
    }

    /// Whether the branch has another block at this one's number.
    pub fn conflicts_with(&self, block: &BlockRef) -> bool {
        self.at(block.number).is_some_and(|ours| ours.hash != block.hash)
    }

    pub fn has_orphaned(&self, block: &BlockRef) -> bool {
        self.orphans.contains(&block.hash) && self.at(block.number) != Some(block)
    }

    fn at(&self, number: u64) -> Option<&BlockRef> {
        let above = self.unfinalized.binary_search_by_key(&number, |block| block.number);
        above
            .ok()
            .map(|at| &self.unfinalized[at])
            .or(self.finalized.as_ref().filter(|mark| mark.number == number))
    }

    /// Appends blocks, and returns the finalized mark if it rose. On an error nothing changes.
    pub fn extend(
        &mut self,
        blocks: &[Block],
        finalized: Option<&BlockRef>,
    ) -> Result<Option<BlockRef>, StreamError> {
        let mut last = self.position();
        for block in blocks {
            match (last, &block.parent) {
                (Some(last), _) if block.id.number <= last.number => {
                    Err(Failure::invalid(format!(
                        "it sent block {} after block {}",
                        block.id.number, last.number
                    )))?;
                }
                (Some(last), Some(parent)) if parent.number <= last.number && parent != last => {
                    return Err(StreamError::Fork(vec![]));
                }
                _ => last = Some(&block.id),
            }
        }
        if let Some(finalized) = finalized {
            let in_batch = blocks
                .iter()
                .any(|block| block.id.number == finalized.number && block.id != *finalized);
            if in_batch || (!blocks.is_empty() && self.conflicts_with(finalized)) {
                Err(Failure::invalid(format!(
                    "its finalized {finalized} is not on the branch that it sent"
                )))?;
            }
        }
        self.unfinalized.extend(blocks.iter().map(|block| block.id.clone()));
        // Without a block that links to ours, only an equal hash shows that the source is on our
        // branch.
        let proven = finalized.filter(|&finalized| {
            !blocks.is_empty() || self.at(finalized.number) == Some(finalized)
        });
        Ok(proven.and_then(|finalized| self.finalize(finalized.number)))
    }

    /// Makes the blocks up to a number final, and returns the mark if it rose.
    pub fn finalize(&mut self, number: u64) -> Option<BlockRef> {
        let count = self.unfinalized.partition_point(|block| block.number <= number);
        let mark = self.unfinalized.drain(..count).next_back()?;
        self.finalized = Some(mark.clone());
        Some(mark)
    }

    /// Drops the unfinalized blocks above `kept`.
    pub fn roll_back(&mut self, kept: Option<u64>) {
        let count = self.unfinalized.partition_point(|block| Some(block.number) <= kept);
        self.orphans.extend(self.unfinalized.drain(count..).map(|block| block.hash));
        self.orphans.drain(..self.orphans.len().saturating_sub(REMEMBERED_ORPHANS));
    }
}
