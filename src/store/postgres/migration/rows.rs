//! The steps that make the stored rows those that the manifest selects: what to delete, to leave and to fetch.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Draft, Risk};
use crate::{
    chain::{BlockRange, Coverage, followers, subtract},
    json::excerpt,
    store::postgres::{gaps, sql::literal},
    table::{Column, Table},
};

impl Draft<'_> {
    pub(super) fn match_rows(&mut self) {
        let Some(height) = self.before.height else { return };
        let build = &self.state.build;
        let held: Vec<_> = build.definition.coverage.iter().chain(&build.retired_coverage).cloned().collect();
        let (mut held, mut leaving): (Vec<_>, Vec<_>) =
            held.into_iter().partition(|part| self.wanted.tables.iter().any(|table| part.tables[0] == table.name));
        self.delete_excess(&mut held, &mut leaving, height);
        let widened = self.wanted.tables.iter().filter(|table| self.lacks_columns(table));
        let refilled = widened
            .flat_map(|table| self.wanted.coverage.iter().filter(|part| part.fills(table)))
            .cloned()
            .collect_vec();
        let mut missing = subtract(&self.wanted.coverage, &held, height);
        missing.extend(followers(&self.wanted.coverage, &missing, height));
        missing.extend(subtract(&refilled, &[], height));
        self.retire(leaving);
        if !missing.is_empty() {
            self.open_gaps(missing);
        }
    }

    /// A raw table may be missing while the requests that fill it, and others, are held.
    fn lacks_columns(&self, table: &Table) -> bool {
        let held = self.state.build.tables().find(|held| held.name == table.name);
        // By type too: a read's `bytes32` and its `string` are both text.
        let has =
            |held: &Table, column: &Column| held.columns.iter().any(|c| c.name == column.name && c.ty == column.ty);
        held.map_or(table.is_raw(), |held| !table.columns.iter().all(|column| has(held, column)))
    }

    /// Rows that are no longer selected go, with what their factories announced. What goes with them is fetched again.
    fn delete_excess(&mut self, held: &mut Vec<Coverage>, leaving: &mut Vec<Coverage>, height: u64) {
        let mut excess = subtract(held, &self.wanted.coverage, height);
        excess.extend(followers(held, &excess, height));
        let has_addresses =
            |part: &Coverage| part.list == "logs" && part.table.is_some() && part.filters.contains_key("address");
        let cut = |part: Coverage| {
            let by_address = held.iter().filter(|other| other.table == part.table).all(has_addresses);
            let filters: BTreeMap<_, _> =
                part.filters.into_iter().filter(|(name, _)| by_address && name == "address").collect();
            (part.table, filters, part.range)
        };
        for (name, filters, range) in excess.into_iter().map(cut).unique().collect_vec() {
            let addresses = filters.get("address").and_then(|condition| condition.values());
            let only = addresses
                .map(|list| format!(" and address in ({})", list.iter().map(|address| literal(address)).join(", ")));
            let tables = self
                .state
                .build
                .tables()
                .filter(|table| name.as_ref().map_or(table.is_raw(), |name| *name == table.name))
                .collect_vec();
            let (home, only, from, to) = (&self.state.home, only.unwrap_or_default(), range.from, range.last());
            let chain = literal(&home.chain);
            let sql = tables.iter().map(|table| {
                format!(
                    "delete from {} where chain = {chain} and block_number between {from} and {to}{only}",
                    home.table(&table.name)
                )
            });
            let whose = addresses.map(|list| format!(" of {}", excerpt(&list.join(", ")))).unwrap_or_default();
            let words = format!(
                "delete the rows{whose} in {} from block {from} to {to}, because the manifest selects less there",
                tables.iter().map(|table| &table.name).join(", ")
            );
            self.step(Risk::Lossy, words, sql.collect());
            let rest = |part: &Coverage| match part.table == name {
                true => subtract(
                    std::slice::from_ref(part),
                    &[Coverage { filters: filters.clone(), range, ..part.clone() }],
                    u64::MAX,
                ),
                false => vec![part.clone()],
            };
            *held = held.iter().flat_map(rest).collect();
            leaving.retain(|part| part.table != name);
            self.state.frozen |= self.wanted.coverage.iter().any(|part| part.table == name && self.wanted.maps(part));
            self.rewinds = true;
        }
    }

    fn retire(&mut self, leaving: Vec<Coverage>) {
        let is_wanted = |table: &Table| self.wanted.tables.iter().any(|wanted| wanted.name == table.name);
        let newly = self
            .state
            .build
            .definition
            .tables
            .iter()
            .filter(|table| !is_wanted(table))
            .map(|table| table.name.clone())
            .collect_vec();
        let build = &mut self.state.build;
        build.retired_tables = build.tables().filter(|table| !is_wanted(table)).cloned().collect();
        // A table with a gap is of no use later, so all of it counts as missing then.
        let is_whole = |part: &&Coverage| self.before.build.gaps.iter().all(|gap| gap.table != part.table);
        let mark = self.before.finalized_height.map(|mark| BlockRange { from: 0, to: Some(mark) });
        build.retired_coverage = leaving.iter().filter(is_whole).filter_map(|part| part.within(mark?)).collect();
        for name in newly {
            self.step(Risk::Deliberate, format!("stop filling table {name}, which stays"), vec![]);
            self.rewinds = true;
        }
    }

    fn open_gaps(&mut self, missing: Vec<Coverage>) {
        for (table, parts) in
            missing.iter().into_group_map_by(|part| &part.table).into_iter().sorted_by_key(|(table, _)| *table)
        {
            let (from, to) =
                (parts.iter().map(|part| part.range.from).min(), parts.iter().map(|part| part.range.last()).max());
            let what = table.as_ref().map_or("the raw tables lack".into(), |table| format!("{table} lacks"));
            self.step(
                Risk::Safe,
                format!(
                    "let `squid process` fetch what {what} from block {} to {}",
                    from.unwrap_or(0),
                    to.unwrap_or(0)
                ),
                vec![],
            );
        }
        let unfinished =
            self.before.open_gaps().into_iter().chain(gaps::aftermath(&self.before, &self.wanted.coverage));
        let mark = self.before.finalized_height.map(|mark| BlockRange { from: 0, to: Some(mark) });
        self.state.build.gaps =
            missing.into_iter().chain(unfinished).filter_map(|gap| gap.within(mark?)).unique().collect();
        self.state.gap_height = None;
        self.state.frozen |= self.state.build.gaps.iter().any(|gap| self.wanted.maps(gap));
        self.rewinds = true;
    }
}
