//! Stores what a changed manifest selects in the past.

use anyhow::Result;
use itertools::Itertools;
use sqlx::PgConnection;

use super::{
    load::{copy, has_rows},
    rewind,
};
use crate::{
    chain::{Coverage, due_gaps, followers},
    model::{BlockRange, BlockRows, table::Table},
    sink::postgres::{
        State,
        connection::sql::{ident, idents, literal, own_name, query, run},
        ddl::table_ddl::{column_list, create_scratch},
        state::signed,
    },
};

pub async fn fill(
    connection: &mut PgConnection,
    state: &State,
    batch: &[&BlockRows],
) -> Result<()> {
    let last = batch.iter().filter_map(|part| part.last.as_ref()).map(|block| block.number).max();
    for (at, table) in
        state.holdings.definition.tables.iter().enumerate().filter(|(at, _)| has_rows(*at, batch))
    {
        let target = state.schemas.table(&table.name);
        let neighbours = query(format!(
            "select from {target} where chain = $1 and block_number > $2 and block_number <= $3 \
             limit 1"
        ));
        let neighbours = neighbours
            .bind(&state.schemas.chain)
            .bind(signed(state.gap_height).unwrap_or(-1))
            .bind(signed(last));
        if neighbours.persistent(false).fetch_optional(&mut *connection).await?.is_none() {
            copy(connection, &target, state, at, batch).await?;
            continue;
        }
        let scratch = own_name("gap", &table.name);
        run(connection, create_scratch(&scratch, &target, table)).await?;
        copy(connection, &scratch, state, at, batch).await?;
        run(connection, merge(&scratch, &target, table)).await?;
    }
    Ok(())
}

/// Rows that are there already are written again only if they gain a column.
fn merge(from: &str, into: &str, table: &Table) -> String {
    let (columns, key) = (column_list(table), idents(&table.key));
    let of = |row: &str| {
        table.columns.iter().map(|column| format!("{row}.{}", ident(&column.name))).join(", ")
    };
    format!(
        "insert into {into} as stored ({columns}) select {columns} from {from} on conflict ({key})
        do update set ({columns}) = ({new}) where ({old}) is distinct from ({new})",
        new = of("excluded"),
        old = of("stored"),
    )
}

/// While a factory's gap was open, the tip was followed without the children in it.
pub fn aftermath(state: &State, gaps: &[Coverage], coverage: &[Coverage]) -> Vec<Coverage> {
    let Some(mark) = state.finalized_height else { return vec![] };
    let misled = gaps.iter().cartesian_product(coverage).filter(|(gap, part)| misleads(gap, part));
    let since =
        |gap: &Coverage| BlockRange { from: gap.range.last().saturating_add(1), to: Some(mark) };
    let misled = misled.filter_map(|(gap, part)| part.within(since(gap))).collect_vec();
    followers(coverage, &misled, mark).into_iter().chain(misled).unique().collect()
}

fn misleads(gap: &Coverage, part: &Coverage) -> bool {
    part.looks_back() && part.follows(gap)
}

/// Ends the due gaps.
pub async fn end(connection: &mut PgConnection, mut state: State) -> Result<()> {
    let (schemas, definition) = (&state.schemas, &state.holdings.definition);
    let filled = due_gaps(&state.holdings.gaps);
    if filled.iter().cartesian_product(&definition.coverage).any(|(gap, part)| misleads(gap, part))
    {
        rewind::unfinalized(connection, &state, state.finalized_height).await?;
    }
    // An address that was read at the tip may have been announced earlier, in the gap.
    let reads = filled
        .iter()
        .filter(|gap| gap.is_read() && gap.looks_back())
        .filter_map(|gap| gap.table.clone())
        .collect_vec();
    for table in definition.tables.iter().filter(|table| reads.contains(&table.name)) {
        let (table, chain) = (schemas.table(&table.name), literal(&schemas.chain));
        let repeats = format!(
            "delete from {table} later using {table} first
            where later.chain = {chain} and first.chain = {chain} and later.address = \
             first.address and later.block_number > first.block_number"
        );
        run(connection, repeats).await?;
    }
    let later = aftermath(&state, &filled, &definition.coverage);
    (state.holdings.gaps, state.gap_height) =
        (state.waiting_gaps().into_iter().chain(later).unique().collect(), None);
    state.save(connection).await
}
