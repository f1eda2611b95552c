//! Records when stored blocks are taken back, for streams. `migrations/0003_streams.sql` has the
//! tables.

use anyhow::Result;
use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::blocks::Blocks;
use crate::sink::postgres::{
    ChainSchemas, State,
    connection::sql::{ident, literal, query, run},
    state::or_start,
};

pub fn creation(schemas: &ChainSchemas) -> String {
    let tables = include_str!("../../../../migrations/0003_streams.sql");
    format!("set local search_path = {};\n{tables}", ident(&schemas.state_schema))
}

fn tables(schemas: &ChainSchemas) -> [String; 2] {
    ["squid_forks", "squid_withdrawn"].map(|table| schemas.state_table(table))
}

/// The blocks above `kept` are orphaned.
pub async fn record(connection: &mut PgConnection, state: &State, kept: Option<u64>) -> Result<()> {
    let ([forks, withdrawn], kept) = (tables(&state.schemas), or_start(kept));
    if kept < or_start(state.height) {
        run(
            connection,
            format!("delete from {withdrawn}; insert into {forks} (kept) values ({kept})"),
        )
        .await?;
    }
    Ok(())
}

/// The unfinalized blocks are about to be dropped, and will most likely come back.
pub async fn withdraw(connection: &mut PgConnection, state: &State) -> Result<()> {
    let ([forks, withdrawn], kept) = (tables(&state.schemas), or_start(state.finalized_height));
    let statements = [
        format!("insert into {forks} (kept) select {kept} where not exists (table {withdrawn})"),
        format!(
            "update {forks} set kept = least(kept, {kept}) where id = (select max(id) from \
             {forks})"
        ),
        format!(
            "insert into {withdrawn} table {} on conflict do nothing",
            state.schemas.state_table("squid_blocks")
        ),
    ];
    Ok(run(connection, statements.join("; ")).await?)
}

pub async fn last_withdrawn(connection: &mut PgConnection, state: &State) -> Result<Option<u64>> {
    let select = query(format!("select max(number) from {}", tables(&state.schemas)[1]));
    Ok(select.fetch_one(connection).await?.try_get::<Option<i64>, _>(0)?.map(|last| last as u64))
}

/// Compares blocks that are being stored with those that were withdrawn.
pub fn confirmation(state: &State, blocks: Blocks<'_>) -> Option<String> {
    let last = state.last_withdrawn.filter(|_| state.last_withdrawn > state.height)?;
    let ([forks, withdrawn], is_past) = (tables(&state.schemas), blocks.last()?.number >= last);
    let all = blocks.0.iter().flat_map(|part| part.earlier.iter().chain(&part.last));
    let pairs = all.filter(|block| block.number <= last);
    let pairs =
        pairs.map(|block| format!(", ({}, {})", block.number, literal(&block.hash))).join("");
    Some(format!(
        "with met as (select number, old.hash = new.hash as is_same from {withdrawn} old join \
         (values (-1, ''){pairs}) new (number, hash) using (number)), raised as (update {forks} \
         set kept = greatest(kept, (select max(number) from met where is_same)) where id = \
         (select max(id) from {forks})) delete from {withdrawn} where {is_past} or exists (select \
         from met where not is_same)"
    ))
}
