//! Turns blocks into the rows of a plan's tables.

use std::sync::Arc;

use alloy_primitives::{
    Address,
    map::{AddressMap, HashMap},
};

use super::{Announcer, Block, Decoded, Item, Misfit, Plan, misfits};
use crate::model::table::Rows;

/// The addresses of one announcer, each with the first block that named it.
pub type Announced = AddressMap<u64>;

pub struct Decoder {
    plan: Arc<Plan>,
    /// The plan's ways to fill a table, each in all its forms.
    forms: Vec<Decoded>,
    lookups: Vec<Lookup>,
    children: HashMap<Announcer, Announced>,
}

/// Finds the few requests that an item can match, however many there are.
struct Lookup {
    kind: usize,
    field: usize,
    by_value: HashMap<String, Vec<usize>>,
}

impl Decoder {
    /// `children` holds what the plan's factories have announced in the stored blocks.
    pub fn new(plan: Arc<Plan>, mut children: HashMap<Announcer, Announced>) -> Self {
        let forms: Vec<_> = plan.decoded.iter().flat_map(Decoded::forms).collect();
        let mut lookups: Vec<Lookup> = vec![];
        for (at, Decoded { request, selector, .. }) in forms.iter().enumerate() {
            let (kind, field) =
                (request.kind, plan.dialect.kinds[request.kind].filters[*selector].reads[0]);
            let known =
                lookups.iter().position(|lookup| (lookup.kind, lookup.field) == (kind, field));
            let lookup = known.unwrap_or_else(|| {
                lookups.push(Lookup { kind, field, by_value: HashMap::default() });
                lookups.len() - 1
            });
            for value in request
                .filters
                .get(selector)
                .and_then(|condition| condition.values())
                .unwrap_or_default()
            {
                lookups[lookup].by_value.entry(value.clone()).or_default().push(at);
            }
        }
        for factory in plan.factories() {
            children.entry(factory).or_default();
        }
        Self { plan, forms, lookups, children }
    }

    /// Appends a block's rows to `rows`, which has one entry for each table, and reports each
    /// misfit with its table.
    pub fn decode(
        &mut self,
        block: &Block,
        rows: &mut [Rows],
        mut report: impl FnMut(usize, Misfit),
    ) {
        // A child may act before the event that announces it, and may announce others.
        while self.discover(block) {}
        self.plan.raw.extract(&self.plan, block, rows);
        // The rows that an item has given, each by its table and its place in the item.
        let (mut filled, mut unfit, mut keeper) = (vec![], vec![], misfits::Keeper::default());
        for (item, candidates) in self.candidates(block) {
            filled.clear();
            for decoded in candidates.filter(|decoded| self.selects(decoded, block, item)) {
                let (table, rows) = (&self.plan.tables[decoded.table], &mut rows[decoded.table]);
                decoded.decoder.rows(block, item, &mut |place, fill| {
                    if !filled.contains(&(decoded.table, place)) {
                        match rows.push(table, &self.plan.chain, block.id.number, fill) {
                            Ok(_) => filled.push((decoded.table, place)),
                            Err(why) => unfit.push((decoded, place, why)),
                        }
                    }
                });
            }
            if unfit.is_empty() {
                continue;
            }
            // An item that another table took is simply that other event.
            unfit.retain(|(_, place, _)| filled.iter().all(|(_, taken)| taken != place));
            let is_kept = |decoded| misfits::are_kept(self.plan.dialect, decoded);
            if let Some((decoded, _, why)) = unfit.drain(..).max_by_key(|(it, ..)| is_kept(it)) {
                if is_kept(decoded) {
                    keeper.keep(&self.plan, (block, item), (decoded, why), rows);
                }
                report(decoded.table, why);
            }
        }
    }

    /// Notes the children in the rows of a table of reads, and returns whether any was new.
    pub fn note_children(&mut self, table: usize, rows: &[Rows]) -> bool {
        let (plan, factories) = (&self.plan, self.children.keys().filter(|it| it.table == table));
        let found = factories.flat_map(|&factory| {
            rows[table].iter().flat_map(move |row| {
                let block = row.block_number().unwrap_or_default();
                plan.addresses_in_row(factory, row)
                    .into_iter()
                    .map(move |child| (factory, child, block))
            })
        });
        let found = found.collect();
        self.note(found)
    }

    fn note(&mut self, found: Vec<(Announcer, Address, u64)>) -> bool {
        let mut any_new = false;
        for (factory, child, block) in found {
            let announced =
                self.children.entry(factory).or_default().entry(child).or_insert(u64::MAX);
            any_new |= *announced > block;
            *announced = block.min(*announced);
        }
        any_new
    }

    pub(super) fn children(&self, factory: Announcer) -> &Announced {
        &self.children[&factory]
    }

    /// Forgets the children of blocks above `kept`.
    pub fn roll_back(&mut self, kept: Option<u64>) {
        for children in self.children.values_mut() {
            children.retain(|_, announced| Some(*announced) <= kept);
        }
    }

    /// Each item with the ways to fill a table that may apply to it, those of one table side by
    /// side.
    fn candidates<'a>(
        &'a self,
        block: &'a Block,
    ) -> impl Iterator<Item = (Item<'a>, impl Iterator<Item = &'a Decoded>)> {
        self.lookups.iter().flat_map(move |lookup| {
            block.items(lookup.kind).filter_map(move |item| {
                let found = lookup.by_value.get(item.get(lookup.field)?)?;
                Some((item, found.iter().map(|&at| &self.forms[at])))
            })
        })
    }

    fn selects(&self, decoded: &Decoded, block: &Block, item: Item<'_>) -> bool {
        let is_child = |follow: super::Follow| {
            let address = item.get(follow.field).and_then(|text| text.parse::<Address>().ok());
            let announced =
                address.and_then(|address| self.children[&follow.factory].get(&address));
            announced.is_some_and(|&announced| announced <= block.id.number)
        };
        decoded.request.range.contains(block.id.number)
            && decoded.request.matches(&self.plan.dialect.kinds[decoded.request.kind], item)
            && decoded.follow.is_none_or(is_child)
            && decoded.decoder.applies(block, item)
    }

    /// Notes the children that a block announces, and returns whether any was new.
    pub(super) fn discover(&mut self, block: &Block) -> bool {
        if self.children.is_empty() {
            return false;
        }
        let (mut found, mut scratch) = (vec![], Rows::default());
        for (item, candidates) in self.candidates(block) {
            for decoded in candidates {
                for &factory in
                    self.children.keys().filter(|factory| factory.table == decoded.table)
                {
                    if self.selects(decoded, block, item) {
                        let table = &self.plan.tables[decoded.table];
                        let row = scratch
                            .push(table, "", 0, |row| decoded.decoder.decode(block, item, row));
                        let children = row.map(|row| self.plan.addresses_in_row(factory, row));
                        found.extend(
                            children
                                .into_iter()
                                .flatten()
                                .map(|child| (factory, child, block.id.number)),
                        );
                    }
                }
            }
        }
        self.note(found)
    }
}
