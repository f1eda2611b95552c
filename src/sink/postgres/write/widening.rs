//! Indexes of logs and transactions are `integer`, until a node numbers one past 2^31.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use sqlx::{PgConnection, Row};
use tracing::info;

use crate::{
    model::{
        BlockRows,
        table::{ColumnType, Table},
    },
    sink::{
        SinkError,
        postgres::{
            State,
            connection::{
                recovery::{Persistence, SHORT_LOCK_TIMEOUT},
                sql::{ident, query, run},
            },
        },
    },
};

fn narrow_indexes(table: &Table) -> impl Iterator<Item = &str> {
    let columns = table.columns.iter();
    columns
        .filter(|column| column.is_position() && column.ty == ColumnType::Integer)
        .map(|column| column.name.as_str())
}

/// The chain's tables that it, or a chain that shares them, has widened.
pub async fn widened(connection: &mut PgConnection, state: &State) -> Result<BTreeSet<String>> {
    let tables = state.holdings.definition.tables.iter();
    let (names, targets, columns): (Vec<_>, Vec<_>, Vec<_>) = tables
        .filter_map(|table| {
            let column = narrow_indexes(table).next()?;
            Some((table.name.as_str(), state.schemas.table(&table.name), column))
        })
        .multiunzip();
    let select = query(
        "select name from unnest($1::text[], $2::text[], $3::text[]) as t (name, target, index)
        join pg_attribute on attrelid = to_regclass(target) and attname = index
        where atttypid = 'bigint'::regtype",
    );
    let rows = select.bind(names).bind(targets).bind(columns).fetch_all(connection).await?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}

/// Widens the tables that cannot hold the batch. The session is then outdated.
pub async fn make_room(
    connection: &mut PgConnection,
    state: &State,
    batch: &[&BlockRows],
) -> Result<()> {
    let mut tables = state.holdings.definition.tables.iter().enumerate();
    let Some((_, table)) = tables.find(|(at, table)| {
        batch.iter().any(|part| part.rows[*at].is_wide()) && !state.widened.contains(&table.name)
    }) else {
        return Ok(());
    };
    info!("an index needs 64 bits, so table {} is rewritten with `bigint`", table.name);
    let changes = narrow_indexes(table).map(|name| format!("alter {} type bigint", ident(name)));
    let (target, changes) = (state.schemas.table(&table.name), changes.collect_vec().join(", "));
    let change = format!("{SHORT_LOCK_TIMEOUT}; alter table {target} {changes}");
    let mut persistence = Persistence::new(&state.schemas.schema);
    while persistence.again(run(connection, &change).await.map_err(Into::into), connection).await? {
    }
    Err(SinkError::Outdated.into())
}
