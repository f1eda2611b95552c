//! Decoded tables: what a kind of chain provides so that the items of a request become typed rows.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc};

use super::{Block, Condition, Fields, Item, Request};
use crate::model::table::RowWriter;

/// Why an item that matched is no valid instance of what it claims to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Misfit(pub &'static str);

/// A column, and the keys that lead to addresses in its JSON.
pub type AddressPlace = (usize, Vec<String>);

/// Writes the columns after `block_number`.
pub type Fill<'a> = &'a dyn Fn(&mut RowWriter<'_>) -> Result<(), Misfit>;

pub trait ItemDecoder: Debug + Send + Sync {
    /// Adds the fields that it reads, for each kind of item.
    fn reads(&self, fields: &mut [Fields]);

    /// Whether an item that passed the request's filters is meant, where those cannot tell.
    fn applies(&self, _block: &Block, _item: Item<'_>) -> bool {
        true
    }

    /// The places that can announce contracts.
    fn address_places(&self) -> Vec<AddressPlace> {
        vec![]
    }

    /// Writes the columns after `block_number`.
    fn decode(&self, block: &Block, item: Item<'_>, row: &mut RowWriter<'_>) -> Result<(), Misfit>;

    /// Gives `add` each row of an item, with its place in the item. Most items are one row.
    fn rows(&self, block: &Block, item: Item<'_>, add: &mut dyn FnMut(usize, Fill<'_>)) {
        add(0, &|row| self.decode(block, item, row));
    }
}

/// One way in which a table is filled. A table may have several, for different addresses or ranges.
#[derive(Clone, Debug)]
pub struct Decoded {
    /// Its place among the plan's tables.
    pub table: usize,
    pub request: Request,
    /// The filter that best tells this request from others, such as an event's first topic.
    pub selector: usize,
    pub follow: Option<Follow>,
    pub decoder: Arc<dyn ItemDecoder>,
    pub alias: Option<Alias>,
}

/// Another form in which the items of a request appear on chain. It follows from the request, and
/// so is no part of what a store records.
#[derive(Clone, Debug)]
pub struct Alias {
    pub filters: BTreeMap<usize, Condition>,
    pub decoder: Arc<dyn ItemDecoder>,
}

impl Decoded {
    /// Itself, and its alias as a request of its own.
    pub fn forms(&self) -> impl Iterator<Item = Self> + use<> {
        let plain = Self { alias: None, ..self.clone() };
        let alias = self.alias.clone().map(|Alias { filters, decoder }| Self {
            request: Request { filters, ..self.request.clone() },
            decoder,
            ..plain.clone()
        });
        std::iter::once(plain).chain(alias)
    }
}

/// A column whose values are addresses that something else follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Announcer {
    pub table: usize,
    pub column: usize,
    /// For a column of JSON, which of the plan's `member_paths` leads to the addresses.
    pub path: Option<usize>,
}

/// Limits a request to the contracts that a factory has announced.
#[derive(Clone, Copy, Debug)]
pub struct Follow {
    pub factory: Announcer,
    /// The item's field that names the contract.
    pub field: usize,
}
