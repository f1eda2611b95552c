//! What a plan selects, in terms that outlive the program, and the difference between two such
//! selections.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{
    Announcer, Condition, Decoded, HEADER, Plan, Request,
    evm::read::{Interval, Occasion, Read, Trigger},
};
use crate::model::{BlockRange, table::Table};

/// The `list` of a contract read.
const READS: &str = "reads";

/// The filter of a read with arguments, which says when it is made and of what.
const CALL: &str = "call";

/// A request by its names, which outlive any one version of the program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Coverage {
    /// The decoded table that it fills. Raw requests have none: they fill the raw tables together.
    pub table: Option<String>,
    /// Every table that it fills, its own first.
    pub tables: Vec<String>,
    pub list: String,
    pub filters: BTreeMap<String, Condition>,
    pub relations: BTreeSet<String>,
    /// The table and the column, or the path into one, that announce its contracts. A read that is
    /// `on` a table names no column.
    pub factory: Option<(String, String)>,
    pub range: BlockRange,
}

impl Coverage {
    pub fn of(plan: &Plan) -> Vec<Self> {
        let raw = plan
            .raw
            .all_blocks
            .iter()
            .map(|&range| every_block(range))
            .chain(plan.raw.requests.iter().cloned());
        let decoded = plan.decoded.iter().map(|decoded| Self::decoded(plan, decoded));
        let reads = plan.reads.iter().flat_map(|read| {
            read.occasions.iter().map(|occasion| Self::read(plan, read, occasion))
        });
        raw.map(|request| Self::raw(plan, &request)).chain(decoded).chain(reads).collect()
    }

    fn raw(plan: &Plan, request: &Request) -> Self {
        let kind = &plan.dialect.kinds[request.kind];
        let tables = request
            .kinds(plan.dialect)
            .chain([HEADER])
            .unique()
            .map(|kind| plan.dialect.table_name(kind));
        Self {
            table: None,
            tables: tables.collect(),
            list: kind.list.into(),
            filters: request
                .filters
                .iter()
                .map(|(&at, value)| (kind.filters[at].name.clone(), value.clone()))
                .collect(),
            relations: request.relations.iter().map(|&at| kind.relations[at].name.into()).collect(),
            factory: None,
            range: request.range,
        }
    }

    fn decoded(plan: &Plan, decoded: &Decoded) -> Self {
        // A decoded table's relations only bring columns, and columns are compared apart.
        let request = Self { relations: BTreeSet::new(), ..Self::raw(plan, &decoded.request) };
        request.filling(plan, decoded.table, decoded.follow.map(|follow| follow.factory))
    }

    pub(super) fn read(plan: &Plan, read: &Read, occasion: &Occasion) -> Self {
        let mut own = Self { list: READS.into(), range: occasion.range, ..Self::default() }
            .filling(plan, read.table, None);
        let trigger = match occasion.trigger {
            Trigger::Mention(announcer) => return own.filling(plan, read.table, Some(announcer)),
            Trigger::Row(table) => {
                own.factory = Some((plan.tables[table].name.clone(), String::new()));
                "row".into()
            }
            Trigger::Every(Interval::Blocks(blocks)) => format!("{blocks} blocks"),
            Trigger::Every(Interval::Seconds(seconds)) => format!("{seconds} seconds"),
        };
        let call = format!("{trigger}: {}", occasion.operands.iter().join(", "));
        own.filters.insert(CALL.into(), Condition::one_of([call]));
        own
    }

    pub fn is_read(&self) -> bool {
        self.list == READS
    }

    /// Whether its rows of one block depend on other rows of earlier blocks.
    pub fn looks_back(&self) -> bool {
        self.factory.is_some() && !self.filters.contains_key(CALL)
    }

    fn filling(self, plan: &Plan, table: usize, announcer: Option<Announcer>) -> Self {
        let factory = announcer.map(|announcer| {
            (plan.tables[announcer.table].name.clone(), plan.column_path(announcer))
        });
        let name = &plan.tables[table].name;
        Self { table: Some(name.clone()), tables: vec![name.clone()], factory, ..self }
    }

    pub fn fills(&self, table: &Table) -> bool {
        self.tables.contains(&table.name)
    }

    /// Whether `other` announces the addresses that this follows.
    pub fn follows(&self, other: &Self) -> bool {
        self.factory.as_ref().is_some_and(|(table, _)| other.table.as_ref() == Some(table))
    }

    pub fn within(&self, range: BlockRange) -> Option<Self> {
        Some(Self { range: self.range.intersect(range)?, ..self.clone() })
    }

    /// The part of a request that this selects too.
    pub(super) fn narrow(&self, plan: &Plan, request: &Request) -> Option<Request> {
        let kind = Some(&plan.dialect.kinds[request.kind]).filter(|kind| kind.list == self.list)?;
        let mut narrowed =
            Request { range: request.range.intersect(self.range)?, ..request.clone() };
        for (&filter, condition) in &mut narrowed.filters {
            let theirs = self.filters.get(&kind.filters[filter].name).and_then(Condition::values);
            if let (Some(ours), Some(theirs)) = (condition.values(), theirs) {
                *condition = Condition::one_of(
                    ours.iter().filter(|value| theirs.binary_search(value).is_ok()).cloned(),
                );
            }
        }
        narrowed
            .filters
            .values()
            .all(|condition| condition.values() != Some(&[]))
            .then_some(narrowed)
    }

    /// The parts of `self` that `other` does not select, or more where that cannot be said in
    /// filters.
    fn minus(&self, other: &Self) -> Vec<Self> {
        let comparable = (&self.table, &self.list) == (&other.table, &other.list)
            && (other.factory.is_none() || self.factory == other.factory)
            && self.relations.is_subset(&other.relations);
        let Some(range) = self.range.intersect(other.range).filter(|_| comparable) else {
            return vec![self.clone()];
        };
        let mut parts = vec![];
        let mut shared = Self { range, ..self.clone() };
        for (name, theirs) in &other.filters {
            match (self.filters.get(name), theirs) {
                (Some(ours), _) if ours == theirs => {}
                (Some(Condition::OneOf(ours)), Condition::OneOf(theirs)) => {
                    let (inside, outside): (Vec<_>, Vec<_>) =
                        ours.iter().cloned().partition(|value| theirs.binary_search(value).is_ok());
                    if inside.is_empty() {
                        return vec![self.clone()];
                    }
                    if !outside.is_empty() {
                        let mut part = shared.clone();
                        part.filters.insert(name.clone(), Condition::one_of(outside));
                        parts.push(part);
                    }
                    shared.filters.insert(name.clone(), Condition::one_of(inside));
                }
                _ => return vec![self.clone()],
            }
        }
        if self.range.from < range.from {
            parts.push(Self {
                range: BlockRange { from: self.range.from, to: Some(range.from - 1) },
                ..self.clone()
            });
        }
        if range.last() < self.range.last() {
            parts.push(Self {
                range: BlockRange { from: range.last() + 1, to: self.range.to },
                ..self.clone()
            });
        }
        parts
    }
}

/// What `wanted` selects up to block `last` and `held` does not.
pub fn subtract(wanted: &[Coverage], held: &[Coverage], last: u64) -> Vec<Coverage> {
    let clipped =
        wanted.iter().filter_map(|part| part.within(BlockRange { from: 0, to: Some(last) }));
    let rest = |part: Coverage| {
        held.iter()
            .fold(vec![part], |rest, held| rest.iter().flat_map(|part| part.minus(held)).collect())
    };
    clipped.flat_map(rest).collect()
}

/// The parts of `coverage`, up to block `last`, whose addresses depend on the rows of `changed`, at
/// any remove.
pub fn followers(coverage: &[Coverage], changed: &[Coverage], last: u64) -> Vec<Coverage> {
    let (mut found, mut waiting) = (vec![], changed.to_vec());
    while let Some(parent) = waiting.pop() {
        let since = BlockRange { from: parent.range.from, to: Some(last) };
        for child in coverage
            .iter()
            .filter(|part| part.follows(&parent))
            .filter_map(|part| part.within(since))
        {
            if !found.contains(&child) {
                found.push(child.clone());
                waiting.push(child);
            }
        }
    }
    found
}

pub(super) fn every_block(range: BlockRange) -> Request {
    Request { kind: HEADER, range, ..Request::default() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FILTERS: [&str; 2] = ["address", "topic1"];

    fn coverage() -> impl Strategy<Value = Coverage> {
        let values = prop::collection::btree_set((0..3u8).prop_map(|n| n.to_string()), 1..4);
        ([values.clone(), values], 0..8u64, prop::option::of(0..8u64)).prop_map(
            |(values, from, length)| Coverage {
                table: None,
                tables: vec![],
                list: "logs".into(),
                filters: FILTERS
                    .map(String::from)
                    .into_iter()
                    .zip(values.map(Condition::one_of))
                    .collect(),
                relations: BTreeSet::new(),
                factory: None,
                range: BlockRange { from, to: length.map(|length| from + length) },
            },
        )
    }

    fn selects(parts: &[Coverage], block: u64, values: [u8; 2]) -> bool {
        let passes = |part: &Coverage, at: usize| {
            part.filters[FILTERS[at]].values().unwrap().contains(&values[at].to_string())
        };
        parts.iter().any(|part| part.range.contains(block) && passes(part, 0) && passes(part, 1))
    }

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]
        #[test]
        fn the_difference_is_exact(
            wanted in prop::collection::vec(coverage(), 1..3),
            held in prop::collection::vec(coverage(), 0..4),
        ) {
            let missing = subtract(&wanted, &held, 10);
            for (block, a, b) in itertools::iproduct!(0..14, 0..3, 0..3) {
                let expected = block <= 10 && selects(&wanted, block, [a, b]) && !selects(&held, block, [a, b]);
                prop_assert_eq!(selects(&missing, block, [a, b]), expected);
            }
        }
    }
}
