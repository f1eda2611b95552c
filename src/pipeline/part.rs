//! Blocks on their way through the stages that add rows.

use std::ops::RangeInclusive;

use crate::{
    chain::evm::read::Stamps,
    fallback::Basis,
    model::{
        BlockRows, Change,
        table::{Parcel, Rows},
    },
    support::queue,
};

const STAMP_BYTES: usize = 160;

pub enum Work {
    Part(Box<Part>),
    Rollback(Option<u64>),
}

/// Final blocks, or one that is not final with the blocks before it that the source left out.
pub struct Part {
    /// For each table of the plan.
    pub rows: Vec<Rows>,
    /// The first height that it stands for.
    pub first: u64,
    pub stamps: Stamps,
    pub basis: Basis,
    /// Otherwise it counts only for what it announces.
    pub is_stored: bool,
    /// The tables whose rows the sink has already.
    pub recalled: Vec<usize>,
    /// What the sink gets, without the rows.
    pub frame: BlockRows,
}

impl Part {
    /// `None` where only the finalized mark moved.
    pub fn span(&self) -> Option<RangeInclusive<u64>> {
        self.frame.last.as_ref().map(|last| self.first..=last.number)
    }

    fn bytes(&self) -> usize {
        let rows = self.rows.iter().map(|rows| rows.as_bytes().len());
        rows.sum::<usize>() + self.stamps.len() * STAMP_BYTES
    }
}

/// Where a stage puts its work.
pub enum Outlet {
    Stage(queue::Sender<Work>),
    Sink {
        changes: queue::Sender<Change>,
        /// Whether final rows wait compressed.
        packs: bool,
    },
}

impl Outlet {
    pub async fn send(&self, work: Work) {
        match (self, work) {
            (Self::Stage(next), work) => {
                let bytes = if let Work::Part(part) = &work { part.bytes() } else { 0 };
                next.send(next.reserve(bytes).await, work);
            }
            (Self::Sink { changes, .. }, Work::Rollback(kept)) => {
                changes.send(changes.reserve(0).await, Change::Rollback(kept));
            }
            (Self::Sink { changes, packs }, Work::Part(mut part)) if part.is_stored => {
                for &table in &part.recalled {
                    part.rows[table] = Rows::default();
                }
                let wrap =
                    if *packs && part.frame.is_final { Parcel::packed } else { Parcel::plain };
                let rows =
                    BlockRows { rows: part.rows.into_iter().map(wrap).collect(), ..part.frame };
                changes.send(changes.reserve(rows.bytes()).await, Change::Blocks(rows));
            }
            (Self::Sink { .. }, Work::Part(_)) => {}
        }
    }
}
