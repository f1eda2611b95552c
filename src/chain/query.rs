//! What is asked of a source, and the same filters and relations run locally.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use alloy_primitives::U256;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Block, Dialect, Fields, HEADER, Item, ItemKind, Link, Test, parse_number};
use crate::model::BlockRange;

/// The value of a filter, as a Portal query spells it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Condition {
    /// Sorted, with no value twice.
    OneOf(Arc<[String]>),
    Bound(u64),
    Flag(bool),
}

impl Condition {
    pub fn one_of(values: impl IntoIterator<Item = String>) -> Self {
        Self::OneOf(values.into_iter().collect::<BTreeSet<_>>().into_iter().collect())
    }

    pub fn values(&self) -> Option<&[String]> {
        if let Self::OneOf(values) = self { Some(values) } else { None }
    }
}

/// Items of one kind that pass every filter, plus the items related to them. Filters and relations
/// go by their places in the kind's declaration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub kind: usize,
    pub filters: BTreeMap<usize, Condition>,
    pub relations: BTreeSet<usize>,
    pub range: BlockRange,
}

impl Request {
    pub fn matches(&self, kind: &ItemKind, item: Item<'_>) -> bool {
        self.filters.iter().all(|(&filter, condition)| {
            let filter = &kind.filters[filter];
            let Some(value) = item.get(filter.reads[0]) else { return false };
            let number = || parse_number(value).unwrap_or_default().0;
            match (filter.test, condition) {
                (Test::OneOf(_), Condition::OneOf(values)) => {
                    values.binary_search_by(|v| v.as_str().cmp(value)).is_ok()
                }
                (Test::Custom { passes, .. }, Condition::OneOf(values)) => {
                    passes(filter, item, values)
                }
                (Test::Is, Condition::Flag(flag)) => (value == "true") == *flag,
                (Test::AtLeast, Condition::Bound(bound)) => number() >= U256::from(*bound),
                (Test::AtMost, Condition::Bound(bound)) => number() <= U256::from(*bound),
                (Test::NonZero, _) => !number().is_zero(),
                _ => false,
            }
        })
    }

    /// The kinds of item that the request can bring.
    pub fn kinds(&self, dialect: &Dialect) -> impl Iterator<Item = usize> {
        let related = self
            .relations
            .iter()
            .map(|&relation| dialect.kinds[self.kind].relations[relation].target);
        std::iter::once(self.kind).chain(related)
    }

    /// Marks the items of a block that the request brings.
    pub fn select(&self, dialect: &Dialect, block: &Block, chosen: &mut [Vec<bool>]) {
        let kind = &dialect.kinds[self.kind];
        let mut matched = vec![];
        for (item, chosen) in block.items(self.kind).zip(&mut chosen[self.kind]) {
            if self.matches(kind, item) {
                *chosen = true;
                matched.push(item);
            }
        }
        for relation in self
            .relations
            .iter()
            .map(|&relation| &kind.relations[relation])
            .take_while(|_| !matched.is_empty())
        {
            let places = matched.iter().filter_map(|&item| relation.link.place(kind, item));
            let wanted: HashSet<_> = match relation.link {
                Link::Ancestors => places.flat_map(ancestors).collect(),
                _ => places.collect(),
            };
            for (item, chosen) in block.items(relation.target).zip(&mut chosen[relation.target]) {
                let Some(place) = relation.link.place(&dialect.kinds[relation.target], item) else {
                    continue;
                };
                *chosen |= match relation.link {
                    Link::Descendants => ancestors(place).any(|above| wanted.contains(&above)),
                    _ => wanted.contains(&place),
                };
            }
        }
    }

    /// The request as a Portal takes it, which leaves out its range.
    pub fn to_json(&self, dialect: &Dialect) -> Map<String, Value> {
        let kind = &dialect.kinds[self.kind];
        let filters = self
            .filters
            .iter()
            .map(|(&at, value)| (kind.filters[at].name.clone(), serde_json::json!(value)));
        filters
            .chain(self.relations.iter().map(|&at| (kind.relations[at].name.into(), true.into())))
            .collect()
    }
}

fn ancestors((transaction, path): (i64, &str)) -> impl Iterator<Item = (i64, &str)> {
    let root = (!path.is_empty()).then_some("");
    root.into_iter()
        .chain(path.match_indices(',').map(|(at, _)| &path[..at]))
        .map(move |above| (transaction, above))
}

#[derive(Clone, Debug)]
pub struct Query {
    pub dialect: &'static Dialect,
    /// For each kind of item, the fields to deliver.
    pub fields: Vec<Fields>,
    /// The header fields that go into rows. The others only link blocks.
    pub stored_header: Fields,
    pub requests: Vec<Request>,
    /// Where blocks without a matching item are wanted too.
    pub all_blocks: Vec<BlockRange>,
}

impl Query {
    /// A query for what identifies a block and links it to its parent.
    pub fn new(dialect: &'static Dialect) -> Self {
        let mut fields = vec![Fields::default(); dialect.kinds.len()];
        let links = ["number", "hash", "parentNumber", "parentHash"];
        fields[HEADER] = links.into_iter().filter_map(|name| dialect.header().find(name)).collect();
        Self {
            dialect,
            fields,
            stored_header: Fields::default(),
            requests: vec![],
            all_blocks: vec![],
        }
    }

    /// Adds a request, with the fields that it takes to run it again on the answer.
    pub fn add(&mut self, request: Request) {
        for kind in request.kinds(self.dialect) {
            self.fields[kind] |= self.dialect.kinds[kind].position();
        }
        let filters =
            request.filters.keys().map(|&filter| &self.dialect.kinds[request.kind].filters[filter]);
        self.fields[request.kind] |=
            filters.flat_map(|filter| filter.reads.iter().copied()).collect();
        self.requests.push(request);
    }

    /// Whether any request can bring items of this kind.
    pub fn brings(&self, kind: usize) -> bool {
        self.requests
            .iter()
            .any(|request| request.kinds(self.dialect).any(|brought| brought == kind))
    }

    /// The requests without their ranges. Those that differ in the values of one filter become one.
    pub fn merged_requests(&self) -> Vec<Request> {
        let timeless =
            |request: &Request| Request { range: BlockRange::default(), ..request.clone() };
        let mut requests: Vec<_> = self.requests.iter().map(timeless).unique().collect();
        for filter in requests
            .iter()
            .flat_map(|request| request.filters.keys().copied())
            .sorted()
            .rev()
            .dedup()
            .collect_vec()
        {
            let mut groups: IndexMap<(Request, bool), Vec<String>> = IndexMap::new();
            for mut request in requests {
                let values =
                    request.filters.get(&filter).and_then(Condition::values).map(<[_]>::to_vec);
                if values.is_some() {
                    request.filters.remove(&filter);
                }
                groups
                    .entry((request, values.is_some()))
                    .or_default()
                    .extend(values.unwrap_or_default());
            }
            let whole = |((mut request, listed), values): ((Request, bool), _)| {
                request.filters.extend(listed.then(|| (filter, Condition::one_of(values))));
                request
            };
            requests = groups.into_iter().map(whole).collect();
        }
        requests
    }

    /// The part of the query that applies at a block, and the last block to which the same part
    /// applies.
    pub fn at(&self, number: u64) -> (Self, Option<u64>) {
        let ranges = self
            .requests
            .iter()
            .map(|request| request.range)
            .chain(self.all_blocks.iter().copied());
        let ends = ranges.flat_map(|range| [range.from.checked_sub(1), range.to]).flatten();
        let part = Self {
            dialect: self.dialect,
            fields: self.fields.clone(),
            stored_header: self.stored_header,
            requests: self
                .requests
                .iter()
                .filter(|request| request.range.contains(number))
                .cloned()
                .collect(),
            all_blocks: self
                .all_blocks
                .iter()
                .copied()
                .filter(|range| range.contains(number))
                .collect(),
        };
        (part, ends.filter(|&end| end >= number).min())
    }
}
