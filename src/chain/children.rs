//! A factory's children as a list in the query, while they are few.

use std::sync::Arc;

use itertools::Itertools;

use super::{Announcements, Announcer, Block, Condition, Decoded, Decoder, Plan, Query, Test};

pub struct Children {
    plan: Arc<Plan>,
    /// Those whose rows depend on no other factory and on no read, so that a query of their own finds all.
    factories: Vec<Announcer>,
    decoder: Decoder,
}

impl Children {
    /// `None` where there is nothing to list, or over `most` already.
    pub fn new(plan: &Arc<Plan>, known: &Announcements, most: usize) -> Option<Self> {
        let is_plain = |it: &Announcer| {
            plan.upstream([it.table]).len() == 1
                && plan.reads.iter().all(|read| read.table != it.table)
                && plan.decoded.iter().all(|own| own.table != it.table || own.follow.is_none())
        };
        let factories = plan.factories().filter(is_plain).collect_vec();
        let known = factories.iter().map(|factory| (*factory, known.children.get(factory)));
        let count: usize = known.clone().filter_map(|(_, children)| Some(children?.len())).sum();
        if factories.is_empty() || count > most {
            return None;
        }
        let mut announcing = Plan::clone(plan);
        announcing.decoded.retain(|own| factories.iter().any(|factory| factory.table == own.table));
        let known =
            known.map(|(factory, children)| (factory, children.cloned().unwrap_or_default()));
        let decoder = Decoder::new(announcing.into(), known.collect());
        Some(Self { plan: plan.clone(), factories, decoder })
    }

    /// Returns whether the block announces a child that was not known by then. One of an orphaned
    /// block stays, which only makes the list longer.
    pub fn note(&mut self, block: &Block) -> bool {
        self.decoder.discover(block)
    }

    pub fn len(&self) -> usize {
        self.factories.iter().map(|factory| self.decoder.children(*factory).len()).sum()
    }

    /// The part of the plan's query that announces children.
    pub fn announcements(&self, whole: &Query) -> Query {
        let is_factory = |own: &&Decoded| self.factories.iter().any(|it| it.table == own.table);
        let forms = self.plan.decoded.iter().filter(is_factory).flat_map(Decoded::forms);
        Query {
            requests: forms.map(|form| form.request).collect(),
            all_blocks: vec![],
            ..whole.clone()
        }
    }

    /// The plan's query for the blocks up to `last`, whose children must all be noted.
    pub fn listed(&self, whole: &Query, last: u64) -> Query {
        let forms = self.plan.decoded.iter().flat_map(Decoded::forms);
        let narrow = |Decoded { mut request, follow, .. }| {
            let Some(follow) = follow.filter(|it| self.factories.contains(&it.factory)) else {
                return Some(request);
            };
            let filters = &self.plan.dialect.kinds[request.kind].filters;
            let by_contract = filters
                .iter()
                .position(|it| matches!(it.test, Test::OneOf(_)) && it.reads == [follow.field]);
            let children = self.decoder.children(follow.factory).iter();
            let children = children.filter(|(_, announced)| **announced <= last);
            let list = Condition::one_of(children.map(|(child, _)| format!("{child:#x}")));
            if list.values().is_some_and(<[_]>::is_empty) {
                return None;
            }
            if let Some(filter) = by_contract {
                request.filters.entry(filter).or_insert(list);
            }
            Some(request)
        };
        let requests = self.plan.raw.requests.iter().cloned().chain(forms.filter_map(narrow));
        Query { requests: requests.collect(), ..whole.clone() }
    }
}
