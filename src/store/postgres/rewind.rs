//! Takes a chain back to an earlier block.

use anyhow::{Context, Result};
use itertools::Itertools;
use sqlx::PgConnection;

use super::{
    COMMIT, Home, State, catalog,
    locks::Lock,
    rebuild,
    recovery::unless_deadlocked,
    sql::{literal, run},
    state::signed,
};
use crate::{chain::BlockRange, table::Table};

/// Every transaction that writes to the journal starts with this.
pub(super) fn lock_journal(state: &State) -> Option<String> {
    let table = state.home.table("squid_undo");
    state.build.definition.entities.as_ref().map(|_| format!("lock table {table} in exclusive mode"))
}

/// Undoes the blocks above `kept`, which is the finalized mark or a stored block above it.
pub(super) async fn unfinalized(connection: &mut PgConnection, state: &State, kept: Option<u64>) -> Result<()> {
    let (home, definition, above) = (&state.home, &state.build.definition, signed(kept).unwrap_or(-1));
    let (status, blocks) = (home.state_table("squid_status"), home.state_table("squid_blocks"));
    let undo = definition
        .entities
        .as_ref()
        .map(|_| format!("select {}({}, {above})", home.table("squid_roll_back"), literal(&home.chain)));
    let position = format!(
        "delete from {blocks} where number > {above};
        update {status} set height = nullif({above}, -1), hash = coalesce((select hash from {blocks} where number = {above}), finalized_hash)"
    );
    let deletions = definition.tables.iter().map(|table| deletion(home, table, above));
    Ok(run(connection, undo.into_iter().chain(deletions).chain([position]).join("; ")).await?)
}

fn deletion(home: &Home, table: &Table, above: i64) -> String {
    format!("delete from {} where chain = {} and block_number > {above}", home.table(&table.name), literal(&home.chain))
}

/// Drops a chain's rows above a block, even a final one. Entities that then need a rebuild are left frozen.
pub async fn roll_back_to(connection: &mut PgConnection, home: &Home, block: u64) -> Result<()> {
    let lock = Lock::Migration(&home.schema);
    lock.take(connection, || tracing::info!("waiting for a migration to end")).await?;
    while unless_deadlocked(drop_above(connection, home, block).await, connection).await?.is_none() {}
    lock.release(connection).await
}

async fn drop_above(connection: &mut PgConnection, home: &Home, block: u64) -> Result<()> {
    let state = State::load(connection, home).await?.context("nothing is stored yet")?;
    run(connection, format!("begin; {}", lock_journal(&state).unwrap_or_default())).await?;
    let mut state = State::lock(connection, home).await?;
    let stored =
        state.unfinalized(connection).await?.into_iter().map(|stored| stored.number).rfind(|&number| number <= block);
    unfinalized(connection, &state, stored.or(state.finalized_height)).await?;
    if state.finalized_height > Some(block) {
        finalized(connection, &mut state, block).await?;
    }
    if state.frozen {
        rebuild::check_privilege(connection).await?;
    }
    state.save(connection).await?;
    Ok(run(connection, COMMIT).await?)
}

async fn finalized(connection: &mut PgConnection, state: &mut State, block: u64) -> Result<()> {
    let (home, build) = (&state.home, &mut state.build);
    let catalog = catalog::read(connection, &home.schema).await?;
    let deletions = build
        .tables()
        .filter(|table| catalog.contains_key(&table.name))
        .map(|table| deletion(home, table, block as i64));
    let status = home.state_table("squid_status");
    let position =
        format!("update {status} set height = {block}, hash = null, finalized_height = {block}, finalized_hash = null");
    let statements = deletions.chain([position]).join("; ");
    run(connection, statements).await?;
    for coverage in [&mut build.gaps, &mut build.retired_coverage] {
        *coverage = coverage.iter().filter_map(|part| part.within(BlockRange { from: 0, to: Some(block) })).collect();
    }
    state.gap_height = state.gap_height.map(|height| height.min(block));
    state.identity.block.take_if(|known| known.number > block);
    state.frozen |= !build.definition.mappings.is_empty();
    Ok(())
}
