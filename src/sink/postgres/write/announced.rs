//! Reads back the addresses that stored rows have announced.

use anyhow::Result;
use futures_util::TryStreamExt;
use sqlx::{PgConnection, Row};

use crate::{
    chain::{Announced, Announcements, Plan},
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
        let table = &plan.tables[factory.table];
        let column = &table.columns[factory.column].name;
        found
            .children
            .insert(factory, addresses(connection, schemas, &table.name, column, announced).await?);
    }
    for table in plan.reads.iter().map(|read| read.table) {
        found.read.insert(
            table,
            addresses(connection, schemas, &plan.tables[table].name, "address", read).await?,
        );
    }
    Ok(found)
}

async fn addresses(
    connection: &mut PgConnection,
    schemas: &ChainSchemas,
    table: &str,
    column: &str,
    last: Option<u64>,
) -> Result<Announced> {
    let select = format!(
        "select {}, block_number from {} where chain = $1 and block_number <= $2",
        ident(column),
        schemas.table(table)
    );
    let mut rows =
        query(select).bind(&schemas.chain).bind(signed(last).unwrap_or(-1)).fetch(connection);
    let mut addresses = Announced::default();
    while let Some(row) = rows.try_next().await? {
        if let Some(address) = row.try_get::<Option<&str>, _>(0)?.and_then(|text| text.parse().ok())
        {
            let first = addresses.entry(address).or_insert(u64::MAX);
            *first = (*first).min(row.try_get::<i64, _>(1)? as u64);
        }
    }
    Ok(addresses)
}
