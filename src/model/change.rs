//! The changes that every sink takes.

use super::{BlockRef, table::Parcel};

#[derive(Debug)]
pub enum Change {
    Blocks(BlockRows),
    /// Everything above this block, or all that is not final, is orphaned.
    Rollback(Option<u64>),
}

/// The rows of final blocks, or of one block that is not final.
#[derive(Debug, Default)]
pub struct BlockRows {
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

impl BlockRows {
    pub fn row_count(&self) -> usize {
        self.rows.iter().map(Parcel::len).sum()
    }

    pub fn bytes(&self) -> usize {
        self.rows.iter().map(Parcel::weight).sum()
    }
}
