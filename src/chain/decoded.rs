//! Decoded tables: what a kind of chain provides so that the items of a request become typed rows.

use std::{fmt::Debug, sync::Arc};

use super::{Block, Fields, Item, Request};
use crate::model::table::RowWriter;

/// Why an item that matched is no valid instance of what it claims to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Misfit(pub &'static str);

pub trait ItemDecoder: Debug + Send + Sync {
    /// Adds the fields that it reads, for each kind of item.
    fn reads(&self, fields: &mut [Fields]);

    /// Whether an item that passed the request's filters is meant, where those cannot tell.
    fn applies(&self, _block: &Block, _item: Item<'_>) -> bool {
        true
    }

    /// The columns that can announce contracts.
    fn address_columns(&self) -> Vec<usize> {
        vec![]
    }

    /// Writes the columns after `block_number`.
    fn decode(&self, block: &Block, item: Item<'_>, row: &mut RowWriter<'_>) -> Result<(), Misfit>;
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
}

/// A column whose values are addresses that something else follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Announcer {
    pub table: usize,
    pub column: usize,
}

/// Limits a request to the contracts that a factory has announced.
#[derive(Clone, Copy, Debug)]
pub struct Follow {
    pub factory: Announcer,
    /// The item's field that names the contract.
    pub field: usize,
}
