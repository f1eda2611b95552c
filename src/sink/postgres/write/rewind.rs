//! Takes a chain back to an earlier block.

use anyhow::{Context, Result};
use itertools::Itertools;
use sqlx::PgConnection;

use super::forks;
use crate::{
    chain::Coverage,
    model::{BlockRange, table::Table},
    sink::postgres::{
        COMMIT, ChainSchemas, State,
        connection::{
            locks::Lock,
            recovery::Persistence,
            sql::{literal, run},
        },
        ddl::catalog,
        mapping::{
            answers,
            journal::{self, Since},
            mapper::Mapper,
            rebuild,
        },
        state::or_start,
    },
};

/// What a transaction that may undo entities starts with.
pub fn take_turn(state: &State) -> Option<String> {
    state
        .holdings
        .definition
        .entities
        .as_ref()
        .map(|_| journal::take_turn(&state.schemas.schema, false))
}

/// Undoes the blocks above `kept`, which is the finalized mark or a stored block above it. The
/// session is prepared for the chain's mappings.
pub async fn unfinalized(
    connection: &mut PgConnection,
    state: &State,
    kept: Option<u64>,
) -> Result<()> {
    let (schemas, definition, above) = (&state.schemas, &state.holdings.definition, or_start(kept));
    let (status, blocks) =
        (schemas.state_table("squid_status"), schemas.state_table("squid_blocks"));
    let position = format!(
        "delete from {blocks} where number > {above};
        update {status} set height = nullif({above}, -1), hash = coalesce((select hash from \
         {blocks} where number = {above}), finalized_hash)"
    );
    let deletions = definition.tables.iter().map(|table| deletion(schemas, table, above));
    let answers = definition.handlers.iter().map(|_| answers::deletion(schemas, above));
    run(connection, deletions.chain(answers).chain([position]).join("; ")).await?;
    if definition.entities.is_none() {
        return Ok(());
    }
    let state = State { height: kept, ..state.clone() };
    let undone = journal::undo(connection, &state, Since::Fork).await?;
    journal::redo(connection, &state, undone).await
}

fn deletion(schemas: &ChainSchemas, table: &Table, above: i64) -> String {
    format!(
        "delete from {} where chain = {} and block_number > {above}",
        schemas.table(&table.name),
        literal(&schemas.chain)
    )
}

/// Drops a chain's rows above a block, even a final one. Entities that then need a rebuild are left
/// frozen.
pub async fn roll_back_to(
    connection: &mut PgConnection,
    schemas: &ChainSchemas,
    limit: Option<u64>,
) -> Result<()> {
    let lock = Lock::Migration(&schemas.schema);
    lock.take(connection, || tracing::info!("waiting for a migration to end")).await?;
    let mut persistence = Persistence::new(&schemas.schema);
    while persistence.again(drop_above(connection, schemas, limit).await, connection).await? {}
    lock.release(connection).await
}

async fn drop_above(
    connection: &mut PgConnection,
    schemas: &ChainSchemas,
    limit: Option<u64>,
) -> Result<()> {
    let state = State::load(connection, schemas).await?.context("nothing is stored yet")?;
    Mapper::of(&state).prepare(connection).await?;
    run(connection, format!("begin; {}", take_turn(&state).unwrap_or_default())).await?;
    let mut state = State::lock(connection, schemas).await?;
    let stored = state.unfinalized(connection).await?.into_iter().map(|stored| Some(stored.number));
    let kept = stored.filter(|&number| number <= limit).max().flatten().or(state.finalized_height);
    forks::record(connection, &state, kept.min(limit)).await?;
    unfinalized(connection, &state, kept).await?;
    if state.finalized_height > limit || limit.is_none() {
        finalized(connection, &mut state, limit).await?;
    }
    if state.frozen {
        rebuild::check_privilege(connection).await?;
    }
    state.save(connection).await?;
    Ok(run(connection, COMMIT).await?)
}

async fn finalized(
    connection: &mut PgConnection,
    state: &mut State,
    kept: Option<u64>,
) -> Result<()> {
    let (schemas, holdings, above) = (&state.schemas, &mut state.holdings, or_start(kept));
    let catalog = catalog::of_chain(connection, schemas).await?;
    let deletions = holdings
        .tables()
        .filter(|table| catalog.contains_key(&table.name))
        .map(|table| deletion(schemas, table, above));
    let position = format!(
        "update {} set height = nullif({above}, -1), hash = null, finalized_height = nullif({above}, -1), finalized_hash = null",
        schemas.state_table("squid_status")
    );
    let answers = holdings.definition.handlers.iter().map(|_| answers::deletion(schemas, above));
    let statements = deletions.chain(answers).chain([position]).join("; ");
    run(connection, statements).await?;
    for coverage in [&mut holdings.gaps, &mut holdings.retired_coverage] {
        let rest = |part: &Coverage| part.within(BlockRange { from: 0, to: Some(kept?) });
        *coverage = coverage.iter().filter_map(rest).collect();
    }
    state.gap_height = state.gap_height.min(kept);
    state.identity.block.take_if(|known| Some(known.number) > kept);
    state.identity.origin = None;
    state.frozen |= holdings.definition.has_code();
    Ok(())
}
