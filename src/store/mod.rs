//! Where rows are kept. Every store takes the same stream of changes.

pub mod files;
pub mod postgres;

use crate::{chain::BlockRef, table::Parcel};

#[derive(Debug)]
pub enum Change {
    Blocks(Chunk),
    /// Everything above this block, or all that is not final, is orphaned.
    Rollback(Option<u64>),
}

/// The rows of final blocks, or of one block that is not final.
#[derive(Debug, Default)]
pub struct Chunk {
    /// For each table of the plan.
    pub rows: Vec<Parcel>,
    /// Absent where only the finalized mark moved.
    pub last: Option<BlockRef>,
    pub is_final: bool,
    /// The finalized mark, if it rose.
    pub finalized: Option<BlockRef>,
    /// A finalized block of the source's chain, to know that chain by.
    pub witness: Option<BlockRef>,
}

impl Chunk {
    pub fn row_count(&self) -> usize {
        self.rows.iter().map(Parcel::len).sum()
    }

    pub fn bytes(&self) -> usize {
        self.rows.iter().map(Parcel::weight).sum()
    }
}
