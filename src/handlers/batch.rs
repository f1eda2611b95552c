//! The rows that handlers are to run on.

use std::{ops::Range, sync::Arc};

use crate::model::table::{Parcel, Table};

#[derive(Clone)]
pub struct Batch {
    /// The program's.
    pub(super) tables: Arc<[Table]>,
    /// Runs of whole blocks, each with a parcel for each table.
    pub(super) parts: Arc<[Vec<Parcel>]>,
}

/// Some of a batch's events, counted in the order of the chain.
#[derive(Clone)]
pub struct Slice {
    pub batch: Batch,
    pub events: Range<usize>,
}

impl Batch {
    pub fn new(tables: Vec<Table>, parts: Vec<Vec<Parcel>>) -> Self {
        Self { tables: tables.into(), parts: parts.into() }
    }

    pub(super) fn whole(self) -> Slice {
        Slice { events: 0..self.parcels().map(Parcel::len).sum(), batch: self }
    }

    fn parcels(&self) -> impl Iterator<Item = &Parcel> {
        self.parts.iter().flatten().filter(|parcel| !parcel.is_empty())
    }
}

impl PartialEq for Slice {
    fn eq(&self, other: &Self) -> bool {
        let mut pairs = self.batch.parcels().zip(other.batch.parcels());
        self.events == other.events && pairs.all(|(own, other)| own.is_clone_of(other))
    }
}
