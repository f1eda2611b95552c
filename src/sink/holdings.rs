//! What a sink holds of a chain, and how that differs from what a manifest selects.

use std::{collections::BTreeMap, slice};

use itertools::Itertools;

use super::definition::Definition;
use crate::{
    chain::{Condition, Coverage, evm::CONTRACT, followers, subtract},
    model::{
        BlockRange,
        table::{Column, Table},
    },
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holdings {
    pub definition: Definition,
    /// Tables that left the manifest, and what they hold, in case they come back.
    pub retired_tables: Vec<Table>,
    pub retired_coverage: Vec<Coverage>,
    /// What the definition selects in the finalized past, and the tables lack.
    pub gaps: Vec<Coverage>,
    /// What `squid migrate` replaced last, so that a process with the old manifest cannot put it
    /// back.
    pub superseded: Option<Definition>,
}

impl Holdings {
    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.definition.tables.iter().chain(&self.retired_tables)
    }

    /// Forgets a table whose rows are gone.
    pub fn forget(&mut self, table: &Table) {
        for tables in [&mut self.definition.tables, &mut self.retired_tables] {
            tables.retain(|held| held.name != table.name);
        }
        for coverage in [&mut self.definition.coverage, &mut self.retired_coverage] {
            coverage.retain(|part| part.table.as_ref() != Some(&table.name));
        }
    }

    /// What it would take to hold exactly what `wanted` selects, up to block `height`.
    pub fn compare(&self, wanted: &Definition, height: u64) -> Difference {
        let held = self.definition.coverage.iter().chain(&self.retired_coverage).cloned();
        let (mut held, mut leaving): (Vec<_>, Vec<_>) =
            held.partition(|part| wanted.has_table(&part.tables[0]));
        let mut excess = vec![];
        for part in Self::excess(&held, wanted, height) {
            held = held.iter().flat_map(|held| part.taken_from(held)).collect();
            leaving.retain(|leaving| leaving.table != part.table);
            excess.push(part);
        }
        let widened = wanted.tables.iter().filter(|table| self.lacks_columns(table));
        let refilled =
            widened.flat_map(|table| wanted.coverage.iter().filter(|part| part.fills(table)));
        let mut missing = subtract(&wanted.coverage, &held, height);
        missing.extend(followers(&wanted.coverage, &missing, height));
        missing.extend(subtract(&refilled.cloned().collect_vec(), &[], height));
        Difference { excess, missing, leaving }
    }

    /// Rows that are no longer selected go, with what their factories announced.
    fn excess(held: &[Coverage], wanted: &Definition, height: u64) -> Vec<Excess> {
        let mut parts = subtract(held, &wanted.coverage, height);
        parts.extend(followers(held, &parts, height));
        let names_contracts =
            |part: &Coverage| part.table.is_some() && part.filters.contains_key(CONTRACT);
        let widen = |mut part: Coverage| {
            let by_contract =
                held.iter().filter(|other| other.table == part.table).all(names_contracts);
            let contracts = part.filters.remove(CONTRACT).filter(|_| by_contract);
            Excess { table: part.table, contracts, range: part.range }
        };
        parts.into_iter().map(widen).unique().collect()
    }

    /// A raw table may be missing while the requests that fill it, and others, are held.
    fn lacks_columns(&self, table: &Table) -> bool {
        let held = self.tables().find(|held| held.name == table.name);
        // By type too: a read's `bytes32` and its `string` are both text.
        let has = |held: &Table, column: &Column| {
            held.columns.iter().any(|c| c.name == column.name && c.ty == column.ty)
        };
        held.map_or(table.is_raw(), |held| !table.columns.iter().all(|column| has(held, column)))
    }

    /// Keeps the tables that `wanted` lacks, with what they hold of `leaving`.
    pub fn retire(&mut self, wanted: &Definition, leaving: Vec<Coverage>) {
        self.retired_tables =
            self.tables().filter(|table| !wanted.has_table(&table.name)).cloned().collect();
        self.retired_coverage = leaving;
    }
}

pub struct Difference {
    pub excess: Vec<Excess>,
    /// With whatever else the deletion of the excess takes.
    pub missing: Vec<Coverage>,
    /// What fills the tables that have left the manifest.
    pub leaving: Vec<Coverage>,
}

/// Rows to delete, in terms of columns that every row has.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Excess {
    /// `None` for all raw tables.
    pub table: Option<String>,
    /// The values of their [`CONTRACT`] column, where only some contracts go.
    pub contracts: Option<Condition>,
    pub range: BlockRange,
}

impl Excess {
    pub fn is_in(&self, table: &Table) -> bool {
        self.table.as_ref().map_or(table.is_raw(), |name| *name == table.name)
    }

    /// What is left of `held` without these rows.
    fn taken_from(&self, held: &Coverage) -> Vec<Coverage> {
        if held.table != self.table {
            return vec![held.clone()];
        }
        let filters = BTreeMap::from_iter(
            self.contracts.clone().map(|contracts| (CONTRACT.into(), contracts)),
        );
        subtract(
            slice::from_ref(held),
            &[Coverage { filters, range: self.range, ..held.clone() }],
            u64::MAX,
        )
    }
}
