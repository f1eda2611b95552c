//! The stage that stands in for fetching and decoding where reads are made for stored rows.

use anyhow::Result;
use futures_util::{TryStreamExt, stream::BoxStream};

use super::part::{Outlet, Part, Work};
use crate::{
    chain::{
        Plan,
        evm::read::{Stamp, TIMESTAMP},
    },
    fallback::Basis,
    model::{BlockRef, BlockRows, table::Cell},
    sink::StoredRows,
};

pub async fn run(
    plan: &Plan,
    mut stored: BoxStream<'static, Result<StoredRows>>,
    basis: Basis,
    outlet: Outlet,
) -> Result<()> {
    while let Some(StoredRows { first, last, rows }) = stored.try_next().await? {
        let timed = plan
            .tables
            .iter()
            .zip(&rows)
            .filter_map(|(table, rows)| Some((table, rows, table.column(TIMESTAMP)?)));
        let stamps = timed.flat_map(|(table, rows, column)| {
            rows.iter().filter_map(move |row| match row.cells(table).nth(column)? {
                Cell::UnixSeconds(time) => {
                    Some((row.block_number()?, Some(Stamp { hash: String::new(), time })))
                }
                _ => None,
            })
        });
        // A gap's position is a height alone.
        let last = Some(BlockRef { number: last, hash: String::new() });
        let frame = BlockRows { last, is_final: true, ..BlockRows::default() };
        let (stamps, basis) = (stamps.collect(), basis.clone());
        let recalled = plan.reads.iter().flat_map(|read| read.sources()).collect();
        let part = Part { rows, first, stamps, basis, is_stored: true, recalled, frame };
        outlet.send(Work::Part(part.into())).await;
    }
    Ok(())
}
