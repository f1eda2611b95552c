//! Rows that wait, encoded, until they are worth an insert.

use anyhow::Result;

use super::{native::Block, types};
use crate::{
    chain::Plan,
    model::{BlockRef, BlockRows, Identity},
};

/// Blocks in a row, either all final or none.
#[derive(Default)]
pub struct Load {
    /// By the names of the tables that they go to.
    pub tables: Vec<(String, Block)>,
    /// The place of each among the plan's tables.
    places: Vec<usize>,
    pub is_final: bool,
    pub last: Option<u64>,
    /// Those that are not final.
    pub blocks: Vec<BlockRef>,
    pub finalized: Option<BlockRef>,
    pub identity: Option<Identity>,
}

impl Load {
    /// `target` says where a table's rows go, if anywhere.
    pub fn new(plan: &Plan, is_final: bool, target: impl Fn(&str) -> Option<String>) -> Self {
        let taken = plan.tables.iter().enumerate().filter_map(|(at, table)| {
            Some((at, (target(&table.name)?, Block::of(table, &types::of_table(plan, table)))))
        });
        let (places, tables) = taken.unzip();
        Self { tables, places, is_final, ..Self::default() }
    }

    pub fn add(&mut self, plan: &Plan, part: &BlockRows) -> Result<()> {
        for (&at, (_, block)) in self.places.iter().zip(&mut self.tables) {
            if let Some(rows) = part.rows.get(at) {
                block.push(&plan.tables[at], &rows.open())?;
            }
        }
        self.last = part.last.as_ref().map(|block| block.number).or(self.last);
        self.blocks.extend(part.last.clone().filter(|_| !self.is_final));
        self.finalized = part.finalized.clone().or(self.finalized.take());
        self.identity = Some(part.identity.clone());
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.tables.iter().map(|(_, block)| block.bytes()).sum()
    }
}
