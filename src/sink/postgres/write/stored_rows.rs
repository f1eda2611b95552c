//! Reads back the rows that set reads off, so that a new read fetches no event again.

use std::sync::Arc;

use anyhow::Result;
use futures_util::stream::BoxStream;
use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::load::copy_out;
use crate::{
    chain::Plan,
    model::table::Rows,
    sink::{
        StoredRows,
        postgres::{
            ChainSchemas, Database,
            connection::{
                sql::{literal, query},
                watchdog::Watchdog,
            },
            ddl::table_ddl::column_list,
        },
    },
};

const ROWS_AT_ONCE: usize = 4000;

/// The plan's range in stretches of whole blocks.
pub fn stream(
    database: Database,
    schemas: ChainSchemas,
    plan: Arc<Plan>,
) -> BoxStream<'static, Result<StoredRows>> {
    Box::pin(async_stream::try_stream! {
        let (mut connection, watchdog) = Watchdog::connect(&database).await?;
        let mut first = plan.range.from;
        while first <= plan.range.last() {
            let stretch = watchdog.guard(read(&mut connection, &schemas, &plan, first)).await?;
            first = stretch.last + 1;
            yield stretch;
        }
    })
}

async fn read(
    connection: &mut PgConnection,
    schemas: &ChainSchemas,
    plan: &Plan,
    first: u64,
) -> Result<StoredRows> {
    let sources = plan.reads.iter().flat_map(|read| read.sources()).unique().collect_vec();
    let rows_up_to = |at: usize, last: u64| {
        let (table, chain) = (schemas.table(&plan.tables[at].name), literal(&schemas.chain));
        format!(
            "from {table} where chain = {chain} and block_number between {first} and {last} order \
             by block_number"
        )
    };
    let mut last = first.saturating_add(plan.longest_span()).min(plan.range.last());
    for &at in &sources {
        let select =
            format!("select block_number {} offset {ROWS_AT_ONCE} limit 1", rows_up_to(at, last));
        let found = query(select).persistent(false).fetch_optional(&mut *connection).await?;
        last = found.map_or(last, |row| row.get::<i64, _>(0) as u64);
    }
    let mut rows = vec![Rows::default(); plan.tables.len()];
    for at in sources {
        let select = format!("select {} {}", column_list(&plan.tables[at]), rows_up_to(at, last));
        rows[at] = copy_out(connection, &select).await?;
    }
    Ok(StoredRows { first, last, rows })
}
