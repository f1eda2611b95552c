//! Reads back the addresses that stored rows have announced.

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use sqlx::{PgConnection, Row};

use crate::{
    chain::{Announced, Announcements, Announcer, Plan, evm::CONTRACT},
    sink::postgres::{
        ChainSchemas,
        connection::sql::{ident, query},
        state::signed,
    },
};

/// The children announced up to one block, and the addresses read up to another.
pub async fn load(
    connection: &mut PgConnection,
    schemas: &ChainSchemas,
    plan: &Plan,
    announced: Option<u64>,
    read: Option<u64>,
) -> Result<Announcements> {
    let mut found = Announcements::default();
    for factory in plan.factories() {
        found
            .children
            .insert(factory, addresses(connection, schemas, plan, factory, announced).await?);
    }
    for table in plan.reads.iter().filter(|read| read.is_once).map(|read| read.table) {
        let column = plan.tables[table].column(CONTRACT).context("a read has no address")?;
        let own = Announcer { table, column, path: None };
        found.read.insert(table, addresses(connection, schemas, plan, own, read).await?);
    }
    Ok(found)
}

async fn addresses(
    connection: &mut PgConnection,
    schemas: &ChainSchemas,
    plan: &Plan,
    announcer: Announcer,
    last: Option<u64>,
) -> Result<Announced> {
    let table = &plan.tables[announcer.table];
    let (column, table) =
        (ident(&table.columns[announcer.column].name), schemas.table(&table.name));
    let select = format!(
        "select {column}::text, block_number from {table} where chain = $1 and block_number <= $2"
    );
    let mut rows =
        query(select).bind(&schemas.chain).bind(signed(last).unwrap_or(-1)).fetch(connection);
    let mut addresses = Announced::default();
    while let Some(row) = rows.try_next().await? {
        for address in
            plan.addresses(announcer, row.try_get::<Option<&str>, _>(0)?.unwrap_or_default())
        {
            let first = addresses.entry(address).or_insert(u64::MAX);
            *first = (*first).min(row.try_get::<i64, _>(1)? as u64);
        }
    }
    Ok(addresses)
}
