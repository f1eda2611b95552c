//! Raw tables: items stored as the source gave them.

use std::convert::Infallible;

use itertools::Itertools;

use super::{Block, Dialect, Fields, HEADER, Request};
use crate::model::{
    BlockRange,
    table::{Column, Rows, Table, snake_case},
};

#[derive(Clone, Debug, Default)]
pub struct Raw {
    pub requests: Vec<Request>,
    pub all_blocks: Vec<BlockRange>,
    pub tables: Vec<RawTable>,
}

#[derive(Clone, Debug)]
pub struct RawTable {
    pub kind: usize,
    /// The field of each column after `block_number`.
    pub fields: Vec<usize>,
    /// Its place among the plan's tables.
    pub table: usize,
}

impl Raw {
    /// Adds to `tables` one table for each kind of item that the requests can bring, with the
    /// `selected` fields.
    pub fn new(
        dialect: &Dialect,
        requests: Vec<Request>,
        all_blocks: Vec<BlockRange>,
        selected: &[Fields],
        tables: &mut Vec<Table>,
    ) -> Self {
        let blocks = (!requests.is_empty() || !all_blocks.is_empty()).then_some(HEADER);
        let kinds = requests
            .iter()
            .flat_map(|request| request.kinds(dialect))
            .chain(blocks)
            .sorted()
            .dedup();
        let own = kinds.map(|kind| {
            let declared = &dialect.kinds[kind];
            let mut table = Table::raw(dialect.table_name(kind), dialect.name, declared.list);
            let number: Fields =
                declared.find("number").filter(|_| kind == HEADER).into_iter().collect();
            let rest = declared.position().iter().chain(selected[kind].without(number).iter());
            let fields: Vec<_> = declared.key.iter().copied().chain(rest).unique().collect();
            for &at in &fields {
                let (name, ty) =
                    (snake_case(&declared.fields[at].name), declared.fields[at].wire.column());
                if declared.key.contains(&at) {
                    table.push_key(&name, ty);
                } else {
                    // Another chain that shares the table may not select it.
                    table.columns.push(
                        Column::nullable(name, ty).unbounded(declared.unbounded.contains(at)),
                    );
                }
            }
            tables.push(table);
            RawTable { kind, fields, table: tables.len() - 1 }
        });
        Self { tables: own.collect(), requests, all_blocks }
    }

    pub(super) fn extract(&self, plan: &super::Plan, block: &Block, rows: &mut [Rows]) {
        if self.tables.is_empty() {
            return;
        }
        let (dialect, number) = (plan.dialect, block.id.number);
        let mut chosen: Vec<_> =
            (0..dialect.kinds.len()).map(|kind| vec![false; block.items(kind).len()]).collect();
        for request in self.requests.iter().filter(|request| request.range.contains(number)) {
            request.select(dialect, block, &mut chosen);
        }
        chosen[HEADER][0] = self.all_blocks.iter().any(|range| range.contains(number))
            || chosen.iter().any(|list| list.contains(&true));
        for RawTable { kind, fields, table } in &self.tables {
            let declared = &dialect.kinds[*kind].fields;
            for (item, _) in block.items(*kind).zip(&chosen[*kind]).filter(|(_, chosen)| **chosen) {
                let Ok(_) = rows[*table].push::<Infallible>(
                    &plan.tables[*table],
                    &plan.chain,
                    number,
                    |row| {
                        fields
                            .iter()
                            .for_each(|&field| declared[field].wire.write(item.get(field), row));
                        Ok(())
                    },
                );
            }
        }
    }
}
