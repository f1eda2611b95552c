//! From earlier formats: 2 has another undo journal than 1, and 3 has the tables of streams.

use anyhow::{Context, Result};
use sqlx::PgConnection;
use tracing::{info, warn};

use crate::sink::{
    describe,
    postgres::{
        COMMIT, State,
        connection::{
            locks::Lock,
            recovery::{Persistence, SHORT_LOCK_TIMEOUT},
            sql::{ident, literal, qualified, run},
        },
        ddl::catalog::{self, Catalog},
        mapping::{blame::MappingFailure, journal, mapper::Mapper, replay::Span},
        state::{FORMAT, or_start},
        write::forks,
    },
};

/// For all chains of a schema at once, as they share the journal. A process of the old format then
/// commits nothing more.
pub async fn upgrade(connection: &mut PgConnection, schema: &str) -> Result<()> {
    let is_old =
        State::sharing(connection, schema).await?.iter().any(|state| state.format < FORMAT);
    if !is_old && !has_old_journal(&catalog::read(connection, schema).await?) {
        return Ok(());
    }
    let (lock, mut persistence) = (Lock::Migration(schema), Persistence::new(schema));
    lock.take(connection, || info!("waiting for another migration to end")).await?;
    info!("upgrading schema {schema} to format {FORMAT}");
    while persistence
        .again(transact(connection, schema).await, connection)
        .await
        .context("the upgrade failed, and changed nothing")?
    {}
    lock.release(connection).await
}

fn has_old_journal(catalog: &Catalog) -> bool {
    catalog.contains_key("squid_undo") && !catalog.contains_key("squid_undo_steps")
}

async fn transact(connection: &mut PgConnection, schema: &str) -> Result<()> {
    let catalog = catalog::read(connection, schema).await?;
    let old_turn = has_old_journal(&catalog)
        .then(|| format!("lock table {} in exclusive mode", qualified(schema, "squid_undo")));
    run(connection, format!("begin; {}", old_turn.as_deref().unwrap_or_default())).await?;
    let mut states = vec![];
    for state in State::sharing(connection, schema).await? {
        let mut state = State::lock(connection, &state.schemas).await?;
        if state.format < FORMAT {
            run(connection, forks::creation(&state.schemas)).await?;
            run(
                connection,
                format!(
                    "update {} set format = {FORMAT}",
                    state.schemas.state_table("squid_build")
                ),
            )
            .await?;
            state.save(connection).await?;
        }
        states.push(state);
    }
    if old_turn.is_some() {
        states.retain(|state| {
            super::entities::are_whole(&state.holdings.definition, &catalog) && !state.frozen
        });
        replace_journal(connection, schema, &states).await?;
    }
    Ok(run(connection, format!("{COMMIT}; discard temp")).await?)
}

/// The old journal undoes the unfinalized blocks, and they are run again under the new one.
async fn replace_journal(
    connection: &mut PgConnection,
    schema: &str,
    states: &[State],
) -> Result<()> {
    for State { schemas, finalized_height, .. } in states {
        run(
            connection,
            format!(
                "select {}({}, {})",
                schemas.table("squid_roll_back"),
                literal(&schemas.chain),
                or_start(*finalized_height)
            ),
        )
        .await?;
    }
    let (removal, creation) =
        (include_str!("../../../../migrations/0002_from_format_1.sql"), journal::creation(schema));
    let settings = format!(
        "set constraints all immediate; set constraints all deferred; {SHORT_LOCK_TIMEOUT}; set \
         local search_path = {}",
        ident(schema)
    );
    run(connection, format!("{settings}; {removal}; {creation}")).await?;
    for state in states {
        if let Some(span) = Span::between(state.finalized_height, state.height) {
            run_again(connection, state, span).await?;
        }
    }
    Ok(())
}

/// A mapping that fails must not fail the upgrade, which comes before the migration that corrects
/// it.
async fn run_again(connection: &mut PgConnection, state: &State, span: Span) -> Result<()> {
    Mapper::of(state).prepare(connection).await?;
    run(connection, "savepoint squid_upgrade").await?;
    match journal::run_step(connection, state, span, false).await {
        Err(error) if MappingFailure::is(&error) => {
            warn!(
                "the entities need a rebuild, because chain {}'s unfinalized blocks fail as one \
                 batch: {}",
                state.schemas.chain,
                describe(&error)
            );
            run(connection, "rollback to squid_upgrade").await?;
            State { frozen: true, ..state.clone() }.save(connection).await
        }
        outcome => outcome,
    }
}
