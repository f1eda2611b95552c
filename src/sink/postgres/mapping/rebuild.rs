//! Makes a schema's entities anew from the stored rows. The long part runs in a schema of its own.
//! The result is then copied into place while the writers go on with their mappings frozen, and
//! they wait only for the last few blocks.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use sqlx::{PgConnection, Row};
use tokio::time::Instant;
use tracing::info;

use super::{
    blame::MappingFailure,
    copying,
    diagnosis::diagnose,
    handling::Input,
    independence::Schedule,
    journal,
    mapper::Mapper,
    portions::{Portion, Portions},
    replay::{Replay, Span},
    routines,
    script::Script,
};
use crate::{
    handlers::Runner,
    model::entities::EntityTable,
    sink::postgres::{
        COMMIT, State,
        connection::{
            locks::Lock,
            recovery::{Persistence, SHORT_LOCK_TIMEOUT, end_transaction},
            sql::{own_name, query, run},
        },
        ddl::{catalog, entity_ddl, long_values},
    },
    support::progress::LINE_INTERVAL,
};

/// Each round of catching up with the writers leaves less for the next.
const ROUNDS: usize = 2;

pub async fn if_due(connection: &mut PgConnection, schema: &str) -> Result<()> {
    if due(connection, schema).await?.is_none() {
        return Ok(());
    }
    let lock = Lock::Migration(schema);
    lock.take(connection, || info!("waiting for a migration to end")).await?;
    if let Some(states) = due(connection, schema).await? {
        let rebuild = Rebuild {
            schema,
            staging: own_name("rebuild", schema),
            done: vec![None; states.len()],
            states,
        };
        let staging = rebuild.staging.clone();
        let outcome = rebuild.run(connection).await;
        Runner::forget(&staging).await;
        let cleaned = clean_up(connection, &staging).await;
        outcome.context("the entities were not rebuilt, and stay as they were")?;
        cleaned?;
    }
    lock.release(connection).await
}

/// To be asked before a rebuild is made due, because the mappings rest until it is done.
pub async fn check_privilege(connection: &mut PgConnection) -> Result<()> {
    let select = "select has_database_privilege(current_database(), 'create'), format('%I to %I', \
                  current_database(), current_user)";
    let row = query(select).fetch_one(connection).await?;
    ensure!(
        row.try_get::<bool, _>(0)?,
        "nothing was changed, because a rebuild of the entities needs a schema of its own: run \
         `grant create on database {}`",
        row.try_get::<&str, _>(1)?
    );
    Ok(())
}

async fn clean_up(connection: &mut PgConnection, staging: &str) -> sqlx::Result<()> {
    end_transaction(connection).await?;
    run(connection, format!("discard temp; drop schema if exists {staging} cascade")).await
}

/// The chains that share the entities, if one has asked for a rebuild and all have their rows.
async fn due(connection: &mut PgConnection, schema: &str) -> Result<Option<Vec<State>>> {
    let mut states = State::sharing(connection, schema).await?;
    states.retain(|state| state.holdings.definition.entities.is_some());
    Ok((states.iter().any(|state| state.frozen) && !states.iter().any(State::awaits_rows))
        .then_some(states))
}

struct Rebuild<'a> {
    schema: &'a str,
    staging: String,
    states: Vec<State>,
    /// For each chain, the last block that the staged entities have.
    done: Vec<Option<u64>>,
}

impl Rebuild<'_> {
    async fn run(mut self, connection: &mut PgConnection) -> Result<()> {
        info!("rebuilding the entities in schema {} from the stored rows", self.schema);
        self.create_staging(connection).await?;
        for at in 0..self.states.len() {
            let staged = self.stage(connection, at).await;
            match &self.states[..] {
                [_] => staged?,
                several => {
                    staged.with_context(|| format!("chain {}", several[at].schemas.chain))?;
                }
            }
        }
        self.freeze_all(connection).await?;
        let mut persistence = Persistence::new(self.schema);
        loop {
            let outcome = self.install(connection).await;
            if !long_values::mend(connection, &outcome, self.schema, &self.states).await?
                && !persistence.again(outcome, connection).await?
            {
                break;
            }
            self.reload(connection).await?;
        }
        info!("the entities in schema {} are rebuilt", self.schema);
        Ok(())
    }

    /// Those of any chain: a migration gives all the same.
    fn entities(&self) -> &[EntityTable] {
        self.states
            .iter()
            .find_map(|state| state.holdings.definition.entities.as_deref())
            .unwrap_or_default()
    }

    fn staged(&self) -> Vec<EntityTable> {
        entity_ddl::worth_copying(
            self.entities(),
            &self.states.iter().flat_map(|state| state.inputs.entities.clone()).collect_vec(),
        )
    }

    fn tuning(&self, entity_schema: &str) -> String {
        self.states
            .iter()
            .map(|state| Mapper { entity_schema, ..Mapper::of(state) }.tuning())
            .unique()
            .join("; ")
    }

    async fn reload(&mut self, connection: &mut PgConnection) -> Result<()> {
        for state in &mut self.states {
            *state = State::load(connection, &state.schemas)
                .await?
                .context("a chain's state has been dropped")?;
        }
        Ok(())
    }

    async fn create_staging(&self, connection: &mut PgConnection) -> Result<()> {
        let (staging, entities, none) = (&self.staging, self.staged(), Default::default());
        let tables = entity_ddl::reshape(staging, &entities, &none)
            .into_iter()
            .chain(entity_ddl::track(staging, &entities, &none))
            .join("; ");
        let (journal, tuning) = (journal::creation(staging), self.tuning(staging));
        Ok(run(
            connection,
            format!(
                "drop schema if exists {staging} cascade; create schema {staging}; {journal}; \
                 {tables}; {tuning}"
            ),
        )
        .await?)
    }

    /// Runs a chain's final blocks in the staging schema, a transaction for each batch.
    async fn stage(&mut self, connection: &mut PgConnection, at: usize) -> Result<()> {
        let (mut state, mut checks, mut logged) =
            (self.states[at].clone(), Schedule::default(), Instant::now());
        'prepared: loop {
            state.inputs.keys =
                long_values::Keys::of(connection, &self.staging, &state.holdings.definition)
                    .await?;
            let replay = Replay::apart(connection, &state, &self.staging).await?;
            let (name, end) = (&state.schemas.chain, state.finalized_height);
            let mut portions = Portions::new(replay, Span::between(self.done[at], end));
            let mut next = portions.next(connection).await?;
            while let Some(portion) = next {
                replay.mapper.start_handlers(portion.handled.clone()).await?;
                next = portions.next(connection).await?;
                let outcome =
                    stage_batch(connection, replay, (&portion, next.as_ref()), &mut checks).await;
                if long_values::mend(connection, &outcome, &self.staging, &self.states).await? {
                    continue 'prepared;
                }
                if let Err(error) = outcome {
                    return Err(explain(connection, replay, portion.span, error).await?);
                }
                let last = portion.span.last;
                self.done[at] = Some(last);
                if logged.elapsed() > LINE_INTERVAL {
                    info!("rebuilt chain {name} up to block {last} of {}", end.unwrap_or(last));
                    logged = Instant::now();
                }
            }
            return Ok(());
        }
    }

    /// From here on no writer touches the entities.
    async fn freeze_all(&self, connection: &mut PgConnection) -> Result<()> {
        run(
            connection,
            format!("begin; {}; {}", journal::take_turn(self.schema, false), self.set_frozen(true)),
        )
        .await?;
        journal::clear(connection, self.schema).await?;
        Ok(run(connection, "commit").await?)
    }

    fn set_frozen(&self, frozen: bool) -> String {
        self.states
            .iter()
            .map(|state| {
                format!(
                    "update {} set frozen = {frozen}",
                    state.schemas.state_table("squid_status")
                )
            })
            .join("; ")
    }

    async fn install(&mut self, connection: &mut PgConnection) -> Result<()> {
        self.copy_into_place(connection).await?;
        let mut done = self.done.clone();
        // Only a writer that is held back lets its later rows be set aside.
        if self.states.iter().all(|state| state.inputs.stored.is_empty()) {
            for _ in 0..ROUNDS {
                self.reload(connection).await?;
                self.catch_up(connection, &mut done, true).await?;
            }
        }
        run(
            connection,
            format!(
                "set local lock_timeout = 0; {}; {}",
                journal::take_turn(self.schema, false),
                self.set_frozen(false)
            ),
        )
        .await?;
        self.reload(connection).await?;
        self.catch_up(connection, &mut done, true).await?;
        self.catch_up(connection, &mut done, false).await?;
        Ok(run(connection, COMMIT).await?)
    }

    async fn copy_into_place(&self, connection: &mut PgConnection) -> Result<()> {
        let (schema, catalog) = (self.schema, catalog::read(connection, self.schema).await?);
        let (entities, staged) = (self.entities(), self.staged());
        // Each row that is written costs a check of its references, and most edits leave most rows.
        let (shaping, filling) =
            if staged.len() == entities.len() && entity_ddl::fits(schema, entities, &catalog) {
                (vec![], copying::differences(&self.staging, schema, &staged))
            } else {
                (
                    entity_ddl::reshape(schema, entities, &catalog),
                    copying::all(&self.staging, schema, &staged),
                )
            };
        let tracking = entity_ddl::track(schema, entities, &catalog);
        let statements =
            [shaping, tracking, vec![self.tuning(schema)], filling].concat().join("; ");
        // The foreign keys are checked now, and not at the commit that the writers wait for.
        run(
            connection,
            format!(
                "discard temp; begin; {SHORT_LOCK_TIMEOUT}; {statements}; set constraints all \
                 immediate; set constraints all deferred"
            ),
        )
        .await?;
        for state in &self.states {
            routines::install(connection, &state.holdings.definition).await?;
        }
        Ok(())
    }

    async fn catch_up(
        &self,
        connection: &mut PgConnection,
        done: &mut [Option<u64>],
        is_final: bool,
    ) -> Result<()> {
        for (state, done) in self.states.iter().zip(done) {
            let Some(span) =
                Span::between(*done, if is_final { state.finalized_height } else { state.height })
            else {
                continue;
            };
            let replay = Replay::in_place(state);
            replay.mapper.prepare(connection).await?;
            run(connection, "savepoint squid_catch_up").await?;
            match journal::run_step(connection, state, span, is_final).await {
                Err(error) if MappingFailure::is(&error) && !long_values::may_mend(&error) => {
                    run(connection, "rollback to squid_catch_up").await?;
                    return Err(diagnose(connection, replay, span, error).await?.error);
                }
                outcome => outcome?,
            }
            *done = Some(span.last);
        }
        Ok(())
    }
}

async fn stage_batch(
    connection: &mut PgConnection,
    replay: Replay<'_>,
    (portion, next): (&Portion, Option<&Portion>),
    checks: &mut Schedule,
) -> Result<()> {
    run(connection, "begin").await?;
    if checks.is_due() {
        checks.check(connection, replay, portion.span, Instant::now()).await?;
    }
    let (mut script, next) = (Script::default(), next.and_then(|next| next.handled.as_ref()));
    let input = Input::InMemory { batch: portion.handled.as_ref(), next };
    replay.push_handled(&mut script, portion.span, input);
    script.push("commit");
    script.run(connection).await.map(drop)
}

async fn explain(
    connection: &mut PgConnection,
    replay: Replay<'_>,
    span: Span,
    error: anyhow::Error,
) -> Result<anyhow::Error> {
    if !MappingFailure::is(&error) {
        return Ok(error);
    }
    end_transaction(connection).await?;
    run(connection, "begin").await?;
    Ok(diagnose(connection, replay, span, error).await?.error)
}
