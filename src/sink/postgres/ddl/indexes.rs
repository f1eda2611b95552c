//! Builds and drops secondary indexes, beside the writers.

use anyhow::{Context, Result};
use itertools::Itertools;
use sqlx::PgConnection;
use tracing::info;

use super::{
    catalog,
    table_ddl::{create_index, index_name},
};
use crate::{
    model::table::Index,
    sink::postgres::{
        State,
        connection::{
            locks::Lock,
            recovery::unless_deadlocked,
            sql::{qualified, run},
        },
    },
};

pub async fn sync(connection: &mut PgConnection, schema: &str) -> Result<()> {
    let lock = Lock::Indexing(schema);
    lock.take(connection, || ()).await?;
    while unless_deadlocked(match_states(connection, schema).await, connection).await?.is_none() {}
    lock.release(connection).await
}

async fn match_states(connection: &mut PgConnection, schema: &str) -> Result<()> {
    // In this order, so that an index that a migration creates in between is not taken for an
    // unwanted one.
    let catalog = catalog::read(connection, schema).await?;
    let states = State::sharing(connection, schema).await?;
    let reshaping = states.iter().any(|state| state.frozen);
    let wanted: Vec<_> = states.iter().flat_map(|state| wanted(state, reshaping)).collect();
    let is_wanted = |name: &String| wanted.iter().any(|(index, _)| index_name(index) == *name);
    let in_use = |table: &String| {
        states
            .iter()
            .any(|state| state.holdings.definition.tables.iter().any(|own| own.name == *table))
    };
    let managed = catalog
        .iter()
        .filter(|(table, existing)| in_use(table) || (existing.tracked && !reshaping));
    let unwanted = managed
        .flat_map(|(_, existing)| &existing.indexes)
        .filter(|(name, whole)| !**whole || !is_wanted(name))
        .collect_vec();
    for (name, _) in unwanted {
        run(connection, format!("drop index concurrently if exists {}", qualified(schema, name)))
            .await?;
    }
    for index in
        wanted.iter().filter(|(_, due)| *due).map(|(index, _)| *index).unique().collect_vec()
    {
        if catalog
            .get(&index.table)
            .is_some_and(|existing| existing.indexes.get(&index_name(index)) != Some(&true))
        {
            let what = format!("the index on {} ({})", index.table, index.columns.join(", "));
            info!("building {what}");
            run(connection, create_index(schema, index, "concurrently"))
                .await
                .with_context(|| format!("cannot build {what}"))?;
        }
    }
    Ok(())
}

/// Each index, and whether it is time for it. One that no mapping needs would only slow a backfill.
fn wanted(state: &State, reshaping: bool) -> Vec<(&Index, bool)> {
    let definition = &state.holdings.definition;
    let backfilled = state.synced && state.holdings.gaps.is_empty();
    let own = definition
        .indexes
        .iter()
        .map(|index| (index, backfilled || state.inputs.stored.contains(&index.table)));
    own.chain(
        definition
            .entities
            .iter()
            .flatten()
            .flat_map(|entity| &entity.indexes)
            .map(|index| (index, !reshaping)),
    )
    .collect()
}
