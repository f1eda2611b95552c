//! The changes that every sink takes.

use super::{BlockRef, Identity, table::Parcel};

const BLOCK_REF_BYTES: usize = 112;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all are blocks")]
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
    /// The blocks before it.
    pub earlier: Vec<BlockRef>,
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
        self.rows.iter().map(Parcel::weight).sum::<usize>() + self.earlier.len() * BLOCK_REF_BYTES
    }

    pub fn block_count(&self) -> usize {
        self.earlier.len() + usize::from(self.last.is_some())
    }

    /// The blocks below this number, if it has any.
    pub fn before(&self, number: u64) -> Option<Self> {
        let mut earlier: Vec<_> = self
            .earlier
            .iter()
            .chain(&self.last)
            .filter(|block| block.number < number)
            .cloned()
            .collect();
        let last = earlier.pop()?;
        let rows = self
            .rows
            .iter()
            .map(|rows| Parcel::plain(rows.open().before_block(last.number + 1)))
            .collect();
        let last = Some(last);
        let finalized = if self.is_final { last.clone() } else { self.finalized.clone() };
        Some(Self {
            rows,
            last,
            earlier,
            is_final: self.is_final,
            finalized,
            identity: self.identity.clone(),
        })
    }
}
