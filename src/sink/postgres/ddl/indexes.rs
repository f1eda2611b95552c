//! Builds and drops secondary indexes, beside the writers.

use std::collections::HashSet;

use anyhow::{Context, Result};
use itertools::Itertools;
use sqlx::PgConnection;
use tracing::info;

use super::{
    catalog,
    catalog::Existing,
    long_values::{Stretchable, is_stretched, long_names, may_mend},
    table_ddl::{create_index, index_name},
};
use crate::{
    model::table::Index,
    sink::postgres::{
        State,
        connection::{
            locks::Lock,
            recovery::Persistence,
            sql::{qualified, run},
        },
    },
};

pub async fn sync(connection: &mut PgConnection, schema: &str) -> Result<()> {
    let lock = Lock::Indexing(schema);
    lock.take(connection, || ()).await?;
    let mut persistence = Persistence::new(schema);
    while persistence.again(match_states(connection, schema).await, connection).await? {}
    lock.release(connection).await
}

async fn match_states(connection: &mut PgConnection, schema: &str) -> Result<()> {
    // In this order, so that an index that a migration creates in between is not taken for an
    // unwanted one.
    let catalog = catalog::read(connection, schema).await?;
    let states = State::sharing(connection, schema).await?;
    let reshaping = states.iter().any(|state| state.frozen);
    let wanted: Vec<_> = states.iter().flat_map(|state| wanted(state, reshaping)).collect();
    let names_of = |index: &Index| {
        if is_stretched(index, &catalog) {
            long_names(index).into()
        } else {
            vec![index_name(index)]
        }
    };
    let wanted_names: HashSet<_> =
        wanted.iter().map(|(index, _)| *index).unique().flat_map(names_of).collect();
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
        .filter(|(name, whole)| !**whole || !wanted_names.contains(*name));
    // One that is replaced serves until its successor is built.
    let (replaced, broken): (Vec<_>, Vec<_>) = unwanted.partition(|(_, whole)| **whole);
    let drop =
        |name: &str| format!("drop index concurrently if exists {}", qualified(schema, name));
    for (name, _) in broken {
        run(connection, drop(name)).await?;
    }
    for index in
        wanted.iter().filter(|(_, due)| *due).map(|(index, _)| *index).unique().collect_vec()
    {
        let is_missing =
            |existing: &Existing| existing.indexes.get(&index_name(index)) != Some(&true);
        if catalog.get(&index.table).is_some_and(is_missing) && !is_stretched(index, &catalog) {
            let what = format!("the index on {} ({})", index.table, index.columns.join(", "));
            info!("building {what}");
            build(connection, schema, index, &states)
                .await
                .with_context(|| format!("cannot build {what}"))?;
        }
    }
    for (name, _) in replaced {
        run(connection, drop(name)).await?;
    }
    Ok(())
}

async fn build(
    connection: &mut PgConnection,
    schema: &str,
    index: &Index,
    states: &[State],
) -> Result<()> {
    let Err(error) =
        run(connection, create_index(schema, index, "concurrently")).await.map_err(Into::into)
    else {
        return Ok(());
    };
    let stretchable = states
        .iter()
        .flat_map(|state| Stretchable::all(&state.holdings.definition))
        .find(|one| one.index == index);
    match stretchable.filter(|_| may_mend(&error)) {
        Some(one) => one.stretch(connection, schema, "concurrently").await,
        None => Err(error),
    }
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
