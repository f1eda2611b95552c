//! Everything that one chain stores, checked and ready to run.

use std::collections::{BTreeSet, HashMap};

use alloy_primitives::Address;
use itertools::Itertools;
use serde_json::Value;

use super::{
    Announcer, Decoded, Dialect, HEADER, Query, Raw,
    evm::{
        abi::Type,
        read::{Interval, Read, Trigger},
    },
};
use crate::model::{
    BlockRange,
    table::{Row, Table},
};

#[derive(Clone, Debug)]
pub struct Plan {
    pub chain: String,
    pub dialect: &'static Dialect,
    /// Starts at the earliest block that any table wants.
    pub range: BlockRange,
    pub finalized_only: bool,
    pub tables: Vec<Table>,
    pub raw: Raw,
    /// Sorted by table.
    pub decoded: Vec<Decoded>,
    /// Each after all that it depends on.
    pub reads: Vec<Read>,
    /// By the names of tables: the columns that have a type in an ABI.
    pub abi_types: HashMap<String, Vec<(usize, Type)>>,
    /// The keys that lead to announced addresses inside JSON.
    pub member_paths: Vec<Vec<String>>,
    /// Tables that a sink of format 1 may hold or lack under the same manifest, whether or not
    /// they are among `tables`.
    pub optional_tables: Vec<String>,
}

impl Plan {
    /// What a source must deliver to fill the tables.
    pub fn query(&self) -> Query {
        let mut query = Query::new(self.dialect);
        let links = std::mem::take(&mut query.fields[HEADER]);
        query.all_blocks = self.raw.all_blocks.clone();
        for request in &self.raw.requests {
            query.add(request.clone());
        }
        for table in &self.raw.tables {
            query.fields[table.kind] |= table.fields.iter().copied().collect();
        }
        for decoded in self.decoded.iter().flat_map(Decoded::forms) {
            query.add(decoded.request);
            decoded.decoder.reads(&mut query.fields);
        }
        if self.intervals().next().is_some() {
            query.fields[HEADER] |= self.dialect.header().named("timestamp");
        }
        for (fields, kind) in query.fields.iter_mut().zip(&self.dialect.kinds) {
            *fields |= kind.tag_for(*fields);
        }
        query.stored_header = query.fields[HEADER];
        query.fields[HEADER] |= links;
        query
    }

    /// The first block that matters for more than the contracts that it announces.
    pub fn start_without_factories(&self) -> u64 {
        let decoded = self
            .decoded
            .iter()
            .filter(|decoded| self.factories().all(|factory| factory.table != decoded.table));
        let requests = self.raw.requests.iter().chain(decoded.map(|decoded| &decoded.request));
        requests
            .map(|request| request.range)
            .chain(self.raw.all_blocks.iter().copied())
            .map(|range| range.from)
            .min()
            .unwrap_or(self.range.from)
    }

    /// The plan for one part of the range. It still reads all earlier blocks' announcements.
    pub fn storing(&self, part: BlockRange) -> Self {
        let announcing = self.announcing();
        let clip = |range: &mut BlockRange| {
            range.intersect(part).map(|clipped| *range = clipped).is_some()
        };
        let mut plan = self.clone();
        plan.raw.all_blocks.retain_mut(clip);
        plan.raw.requests.retain_mut(|request| clip(&mut request.range));
        plan.decoded.retain_mut(|decoded| {
            announcing.contains(&decoded.table) || clip(&mut decoded.request.range)
        });
        let ticking = self.reads.iter().filter(|read| announcing.contains(&read.table));
        let ticks = ticking.flat_map(Read::intervals).map(|(_, occasion)| occasion.range.from);
        let from = plan
            .decoded
            .iter()
            .map(|decoded| decoded.request.range.from)
            .chain(ticks)
            .fold(part.from, u64::min);
        Self { range: BlockRange { from, to: part.to }, ..plan }
    }

    /// The tables whose rows of earlier blocks decide what later blocks give.
    pub fn announcing(&self) -> BTreeSet<usize> {
        let occasions = self.reads.iter().flat_map(|read| &read.occasions);
        let mentions = occasions.filter_map(|occasion| match occasion.trigger {
            Trigger::Mention(announcer) => Some(announcer),
            _ => None,
        });
        self.upstream(self.factories().chain(mentions).map(|announcer| announcer.table))
    }

    /// These tables, and those whose rows they depend on at any remove.
    pub fn upstream(&self, tables: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        upstream(&self.decoded, &self.reads, tables)
    }

    fn intervals(&self) -> impl Iterator<Item = Interval> {
        self.reads.iter().flat_map(Read::intervals).map(|(interval, _)| interval)
    }

    /// The most blocks to work on as one, so that their ticks fit in memory.
    pub fn longest_span(&self) -> u64 {
        self.intervals().map(Interval::longest_span).min().unwrap_or(u64::MAX)
    }

    pub fn factories(&self) -> impl Iterator<Item = Announcer> {
        self.decoded.iter().filter_map(|decoded| Some(decoded.follow?.factory)).unique()
    }

    /// The addresses that an announcer names in the text of one of its cells.
    pub fn addresses(&self, announcer: Announcer, cell: &str) -> Vec<Address> {
        let Some(path) = announcer.path else { return cell.parse().into_iter().collect() };
        let mut found = vec![];
        gather(
            &serde_json::from_str(cell).unwrap_or_default(),
            &self.member_paths[path],
            &mut found,
        );
        found
    }

    /// The addresses that an announcer names in a row of its table.
    pub fn addresses_in_row(&self, announcer: Announcer, row: Row<'_>) -> Vec<Address> {
        let cell = match announcer.path {
            Some(_) => row.json(announcer.column),
            None => row.text(announcer.column),
        };
        cell.map(|cell| self.addresses(announcer, cell)).unwrap_or_default()
    }

    /// An announcer's column and members, like `terms.feed`.
    pub fn column_path(&self, Announcer { table, column, path }: Announcer) -> String {
        let members = path.into_iter().flat_map(|path| &self.member_paths[path]);
        std::iter::once(&self.tables[table].columns[column].name).chain(members).join(".")
    }
}

/// As [`Plan::upstream`], for a plan in the making.
pub fn upstream(
    decoded: &[Decoded],
    reads: &[Read],
    tables: impl IntoIterator<Item = usize>,
) -> BTreeSet<usize> {
    let (mut found, mut waiting) = (BTreeSet::new(), Vec::from_iter(tables));
    while let Some(table) = waiting.pop() {
        if found.insert(table) {
            let follows = decoded.iter().filter(|it| it.table == table).filter_map(|it| it.follow);
            waiting.extend(follows.map(|follow| follow.factory.table));
            waiting.extend(reads.iter().filter(|read| read.table == table).flat_map(Read::sources));
        }
    }
    found
}

fn gather(json: &Value, keys: &[String], found: &mut Vec<Address>) {
    match (json, keys) {
        (Value::Array(items), _) => items.iter().for_each(|item| gather(item, keys, found)),
        (Value::String(text), []) => found.extend(text.parse::<Address>()),
        (_, [key, rest @ ..]) => gather(&json[key], rest, found),
        _ => {}
    }
}
