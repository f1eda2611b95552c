//! The changes that every sink takes.

use super::{BlockRef, Identity, table::Parcel};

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
    /// What is known by now of the chain that they are of.
    pub identity: Identity,
}

impl BlockRows {
    pub fn row_count(&self) -> usize {
        self.rows.iter().map(Parcel::len).sum()
    }

    pub fn bytes(&self) -> usize {
        self.rows.iter().map(Parcel::weight).sum()
    }
}
