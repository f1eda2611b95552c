//! Stores what a changed manifest selects in the past.

use anyhow::Result;
use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::{
    forks,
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
    let (filled, coverage) = (due_gaps(&state.holdings.gaps), &state.holdings.definition.coverage);
    let mut later = aftermath(&state, &filled, coverage);
    let mut rewinds =
        filled.iter().cartesian_product(coverage).any(|(gap, part)| misleads(gap, part));
    let read_once = filled.iter().filter(|gap| gap.is_read() && gap.looks_back());
    for gap in read_once.unique_by(|gap| &gap.table).collect_vec() {
        let Some(from) = delete_repeats(connection, &state, gap).await? else { continue };
        // The repeats have set other reads off, which are made anew from there.
        let dependents = reads_at_rows_of(gap, coverage);
        for table in dependents.iter().flat_map(|part| &part.table).unique().collect_vec() {
            let (table, chain) = (state.schemas.table(table), literal(&state.schemas.chain));
            run(
                connection,
                format!("delete from {table} where chain = {chain} and block_number >= {from}"),
            )
            .await?;
        }
        rewinds |= !dependents.is_empty();
        let range = state.finalized_height.map(|mark| BlockRange { from, to: Some(mark) });
        later.extend(dependents.iter().filter_map(|part| part.within(range?)));
    }
    if rewinds {
        forks::withdraw(connection, &state).await?;
        rewind::unfinalized(connection, &state, state.finalized_height).await?;
    }
    (state.holdings.gaps, state.gap_height) =
        (state.waiting_gaps().into_iter().chain(later).unique().collect(), None);
    state.save(connection).await
}

/// An address that was read at the tip may have been announced earlier, in the gap. Returns the
/// first block that loses a row.
async fn delete_repeats(
    connection: &mut PgConnection,
    state: &State,
    gap: &Coverage,
) -> Result<Option<u64>> {
    let mut tables = state.holdings.definition.tables.iter();
    let Some(table) = tables.find(|table| gap.fills(table)) else { return Ok(None) };
    let table = state.schemas.table(&table.name);
    let repeats = query(format!(
        "with repeats as (
            delete from {table} later using {table} first
            where later.chain = $1 and first.chain = $1 and later.address = first.address
                and later.block_number > first.block_number
            returning later.block_number
        ) select min(block_number) from repeats"
    ));
    let first = repeats.bind(&state.schemas.chain).persistent(false).fetch_one(connection).await?;
    Ok(first.try_get::<Option<i64>, _>(0)?.map(|block| block as u64))
}

/// All that fills the tables which are read `on` a gap's table, at any remove.
fn reads_at_rows_of<'a>(gap: &'a Coverage, coverage: &'a [Coverage]) -> Vec<&'a Coverage> {
    let (mut found, mut waiting) = (vec![], vec![gap]);
    while let Some(parent) = waiting.pop() {
        for child in coverage.iter().filter(|part| part.follows(parent) && !part.looks_back()) {
            if !found.contains(&child) {
                found.extend(coverage.iter().filter(|part| part.table == child.table));
                waiting.push(child);
            }
        }
    }
    found
}
