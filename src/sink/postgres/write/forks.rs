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
    let top = or_start(state.height);
    if kept < top {
        run(
            connection,
            format!(
                "delete from {withdrawn}; insert into {forks} (kept, top) values ({kept}, {top})"
            ),
        )
        .await?;
    }
    Ok(())
}

/// The unfinalized blocks are about to be dropped, and will most likely come back.
pub async fn withdraw(connection: &mut PgConnection, state: &State) -> Result<()> {
    let ([forks, withdrawn], kept) = (tables(&state.schemas), or_start(state.finalized_height));
    let top = or_start(state.height);
    let statements = [
        format!(
            "insert into {forks} (kept, top) select {kept}, {top} where not exists (table {withdrawn})"
        ),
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

/// Those past the range's end will not come back, so nobody must wait for them.
pub async fn last_withdrawn(
    connection: &mut PgConnection,
    state: &State,
    end: Option<u64>,
) -> Result<Option<u64>> {
    let ([_, withdrawn], height) = (tables(&state.schemas), or_start(state.height));
    if let Some(end) = end {
        let awaited =
            format!("select from {withdrawn} where number > {height} and number <= {end}");
        run(
            connection,
            format!("delete from {withdrawn} where number > {end} or not exists ({awaited})"),
        )
        .await?;
    }
    let select = query(format!("select max(number) from {withdrawn}"));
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
