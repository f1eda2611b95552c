//! Steps of the undo journal, which `migrations/0002_undo.sql` explains.

use std::borrow::Cow;

use anyhow::Result;
use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::{
    independence::failed_when,
    mapper::Mapper,
    replay::{Replay, Span},
    script::Script,
};
use crate::sink::postgres::{
    ChainSchemas, State,
    connection::sql::{ident, literal, qualified, query, run},
    state::or_start,
};

/// Final steps are recorded behind an unfinalized one of another chain. Past so many input rows
/// they are put before it.
const MOST_PINNED_ROWS: i64 = 100_000;
/// For mappings that loop, whose transactions must stay small.
const FEW_PINNED_ROWS: i64 = 5000;
/// All chains wait while one undoes steps for a check, so it reaches no further back than this.
const RECENT_STEPS: u32 = 200;
const MOST_ROWS_IN_THE_WAY: u32 = 1000;

pub fn creation(schema: &str) -> String {
    let schema = ident(schema);
    format!(
        "set local search_path = {schema}, pg_temp;\n{}",
        include_str!("../../../../migrations/0002_undo.sql")
    )
}

/// Goes first in a transaction, so that its snapshot shows the journal as it is. Chains with only
/// final steps may share a turn.
pub fn take_turn(schema: &str, is_shared: bool) -> String {
    format!(
        "lock table {} in {} mode",
        qualified(schema, "squid_undo_turn"),
        if is_shared { "row exclusive" } else { "exclusive" }
    )
}

pub fn finalize(schemas: &ChainSchemas, mark: u64) -> String {
    format!(
        "select {}({}, {mark})",
        schemas.table("squid_finalize"),
        literal(&schemas.state_schema)
    )
}

pub fn step(
    schemas: &ChainSchemas,
    Span { after, last }: Span,
    rows: usize,
    is_final: bool,
) -> String {
    format!(
        "select {}({}, {}, {last}, {rows}, {is_final})",
        schemas.table("squid_step"),
        literal(&schemas.state_schema),
        or_start(after)
    )
}

/// Whether so many more final rows make it cheaper to run the unfinalized steps again than to go on
/// recording.
pub async fn is_worth_reordering(
    connection: &mut PgConnection,
    state: &State,
    rows: usize,
) -> Result<bool> {
    let least = if state.holdings.definition.may_repeat_updates() {
        FEW_PINNED_ROWS
    } else {
        MOST_PINNED_ROWS
    };
    let select = format!(
        "select count(*) > 0 and $1 + coalesce(sum(input_rows) filter (where is_final), 0) > \
         greatest($2, 2 * sum(input_rows) filter (where not is_final)) from {}",
        state.schemas.table("squid_undo_steps")
    );
    Ok(query(select).bind(rows as i64).bind(least).fetch_one(connection).await?.try_get(0)?)
}

/// Which steps to undo, with all that came after them.
#[derive(Clone, Copy)]
pub enum Since {
    /// The chain's own above its height.
    Fork,
    /// So many of the chain's own last ones, as far as little of other chains' work lies after
    /// them.
    Last(u32),
    Start,
}

/// The state schemas whose steps were undone, each with the block after which it has to go on. The
/// turn must be exclusive.
pub async fn undo(
    connection: &mut PgConnection,
    state: &State,
    since: Since,
) -> Result<Vec<(String, Option<u64>)>> {
    let (schemas, height) = (&state.schemas, or_start(state.height));
    let (steps, own) = (
        schemas.table("squid_undo_steps"),
        format!("state_schema = {} and not is_final", literal(&schemas.state_schema)),
    );
    let chosen = match since {
        Since::Fork => format!("select id from {steps} where {own} and last > {height}"),
        Since::Last(count) => {
            let recent = format!("select * from {steps} order by id desc limit {RECENT_STEPS}");
            format!(
                "select id from (select *, sum(input_rows) filter (where not ({own})) over (order \
                 by id desc) as in_the_way from ({recent}) recent) weighed where {own} and \
                 coalesce(in_the_way, 0) <= {MOST_ROWS_IN_THE_WAY} order by id desc limit {count}"
            )
        }
        Since::Start => format!("select id from {steps}"),
    };
    let select = format!(
        "select undone.* from (select min(id) from ({chosen}) chosen having count(*) > 0) first, \
         {}(first.min) undone",
        schemas.table("squid_undo_from")
    );
    let rows = query(select).persistent(false).fetch_all(connection).await?;
    Ok(rows.iter().map(|row| (row.get(0), u64::try_from(row.get::<i64, _>(1)).ok())).collect())
}

/// Runs the mappings of these chains again up to their heights, the final blocks of all before any
/// other. `own` is as the open transaction has left it, and the session is prepared for it before
/// and after.
pub async fn redo(
    connection: &mut PgConnection,
    own: &State,
    undone: Vec<(String, Option<u64>)>,
) -> Result<()> {
    let mut chains = vec![];
    for (state_schema, after) in undone {
        let state = match state_schema == own.schemas.state_schema {
            true => Some(Cow::Borrowed(own)),
            false => match State::read_if_there(connection, &state_schema).await? {
                Some(other) => Some(Cow::Owned(other.with_inputs(connection, &[own]).await?)),
                None => None,
            },
        };
        // A rebuild will make up for a frozen chain.
        chains.extend(state.filter(|state| !state.frozen).map(|state| (state, after)));
    }
    let mut prepared = own;
    for (is_final, (state, after)) in
        [true, false].into_iter().cartesian_product(&chains).collect_vec()
    {
        let span = match is_final {
            true => Span::between(*after, state.finalized_height),
            false => Span::between(state.finalized_height.max(*after), state.height),
        };
        if let Some(span) = span {
            prepare_for(connection, &mut prepared, state).await?;
            run_step(connection, state, span, is_final).await.map_err(|error| {
                let (first, last, chain) = (span.first(), span.last, &state.schemas.chain);
                failed_when(
                    error,
                    &format!(
                        "blocks {first} to {last} of chain {chain} are run again as one batch"
                    ),
                )
            })?;
        }
    }
    prepare_for(connection, &mut prepared, own).await
}

async fn prepare_for<'a>(
    connection: &mut PgConnection,
    prepared: &mut &'a State,
    state: &'a State,
) -> Result<()> {
    if !Mapper::of(prepared).batched().eq(Mapper::of(state).batched()) {
        Mapper::of(state).prepare(connection).await?;
    }
    *prepared = state;
    Ok(())
}

/// Runs a chain's mappings on its stored rows, as one step.
pub async fn run_step(
    connection: &mut PgConnection,
    state: &State,
    span: Span,
    is_final: bool,
) -> Result<()> {
    let (replay, mut script) = (Replay::in_place(state), Script::default());
    let rows: i64 = replay.counts(connection, span).await?.into_iter().sum();
    if rows > 0 {
        script.push(step(&state.schemas, span, rows as usize, is_final));
        replay.push(&mut script, span);
    }
    script.run(connection).await.map(drop)
}

/// For entities that are about to be replaced.
pub async fn clear(connection: &mut PgConnection, schema: &str) -> Result<()> {
    let deletions = ["squid_undo", "squid_undo_steps", "squid_undo_turn"]
        .map(|table| format!("delete from {}", qualified(schema, table)));
    Ok(run(connection, deletions.join("; ")).await?)
}
