//! The columns that `include` adds to a decoded table.

use super::{EVM, TRANSACTIONS};
use crate::{
    chain::{Block, Fields, HEADER, Item},
    model::table::{Column, RowWriter, Table, snake_case},
};

/// Fields of the block and of the transaction that an item belongs to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Included {
    pub block: Fields,
    pub transaction: Fields,
}

impl Included {
    /// Leaves out what every decoded table has anyway.
    pub fn new(block: Fields, transaction: Fields) -> Self {
        Self {
            block: block.without(EVM.header().named("number timestamp")),
            transaction: transaction.without(EVM.kinds[TRANSACTIONS].named("hash")),
        }
    }

    fn parts(self) -> [(usize, Fields); 2] {
        [(HEADER, self.block), (TRANSACTIONS, self.transaction)]
    }

    pub(super) fn add_columns(self, table: &mut Table) {
        for (kind, fields) in self.parts() {
            let kind = &EVM.kinds[kind];
            for (at, field) in fields.iter().map(|at| (at, &kind.fields[at])) {
                let mut name = snake_case(&format!(
                    "{}_{}",
                    kind.selector,
                    field.name.trim_start_matches(kind.selector)
                ));
                // The parameter keeps its name, so that `include` can be added to a stored table.
                while table.column(&name).is_some() {
                    name += "_included";
                }
                table.columns.push(
                    Column::nullable(name, field.wire.column())
                        .unbounded(kind.unbounded.contains(at)),
                );
            }
        }
    }

    pub(super) fn reads(self, fields: &mut [Fields]) {
        for (kind, wanted) in self.parts() {
            fields[kind] |= wanted;
        }
    }

    /// Writes the columns for an item of kind `of`.
    pub(super) fn write(self, block: &Block, of: usize, item: Item<'_>, row: &mut RowWriter<'_>) {
        for (kind, fields) in self.parts().into_iter().filter(|(_, fields)| !fields.is_empty()) {
            let owner = if kind == HEADER {
                Some(block.header())
            } else {
                block.in_transaction_of(kind, of, item)
            };
            for field in fields.iter() {
                EVM.kinds[kind].fields[field]
                    .wire
                    .write(owner.and_then(|owner| owner.get(field)), row);
            }
        }
    }
}
