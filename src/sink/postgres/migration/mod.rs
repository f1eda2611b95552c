//! Brings the database from what it was built from to what the manifest says.

mod entities;
mod extension;
mod indexes;
mod rows;
mod tables;
mod upgrade;

use anyhow::{Result, bail};
use itertools::Itertools;
use sqlx::PgConnection;
use tracing::info;

pub use self::upgrade::upgrade;
use super::{
    COMMIT, ChainSchemas, State,
    connection::{
        locks::Lock,
        recovery::{Persistence, SHORT_LOCK_TIMEOUT},
        sql::{query, run},
    },
    ddl::{catalog, catalog::Catalog},
    mapping::{inputs::Inputs, journal, mapper::Mapper, rebuild, routines},
    state::FORMAT,
    write::{forks, rewind},
};
use crate::{
    model::table::Table,
    sink::{Definition, Risk, Step, step::check_risk},
};

/// A migration as it is worked out. Nothing is written until it is applied.
struct Draft<'a> {
    wanted: &'a Definition,
    /// Of the wanted mappings.
    inputs: Inputs,
    /// As it is stored.
    before: State,
    /// As it will be.
    state: State,
    peers: Vec<State>,
    catalog: Catalog,
    steps: Vec<Step>,
    /// Tables that start afresh, for every chain.
    emptied: Vec<Table>,
    /// The other chains' entities change so too.
    entity_change: Option<EntityChange>,
    /// Gaps and retired tables hold only final blocks, so the others are dropped, and fetched
    /// again.
    rewinds: bool,
    /// Whether a step changes or drops a table that exists, and so waits for its readers.
    alters_tables: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EntityChange {
    /// Their rows stay.
    Extended,
    /// A rebuild gives them their new shape.
    Reshaped,
}

/// What a migration would do, and what an earlier one has left to do. Fails if a mapping would.
pub async fn steps(
    connection: &mut PgConnection,
    schemas: &ChainSchemas,
    wanted: &Definition,
) -> Result<Vec<Step>> {
    let stored = State::load(connection, schemas).await?;
    let mut draft = Draft::new(connection, schemas, wanted, stored).await?;
    if draft.before.holdings.definition != *wanted {
        // The trial replaces the mappings' routines for a moment, as a migration does.
        let lock = Lock::Migration(&schemas.schema);
        lock.take(connection, || info!("waiting for another migration to end")).await?;
        let schema = catalog::schema_creation(connection, &schemas.schema).await?;
        run(connection, format!("begin; {}", schema.unwrap_or_default())).await?;
        draft.try_mappings(connection).await?;
        run(connection, "rollback").await?;
        lock.release(connection).await?;
    }
    if draft.steps.is_empty() {
        draft.tell_the_rest();
    }
    if draft.before.format < FORMAT {
        let words =
            format!("upgrade the schema to format {FORMAT}, which an older squid cannot open");
        draft.steps.insert(0, Step { words, sql: vec![], risk: Risk::Safe });
    }
    Ok(draft.steps)
}

/// Takes all steps, or none if one is riskier than `allowed`. Rebuilding entities is left to
/// a chore.
pub async fn migrate(
    connection: &mut PgConnection,
    schemas: &ChainSchemas,
    wanted: &Definition,
    allowed: Risk,
) -> Result<()> {
    upgrade(connection, &schemas.schema).await?;
    let stored = State::load(connection, schemas).await?;
    let unchanged = stored.as_ref().is_some_and(|state| state.holdings.definition == *wanted);
    let first_look = Draft::new(connection, schemas, wanted, stored).await?;
    if unchanged && first_look.steps.is_empty() {
        return Ok(());
    }
    let lock = Lock::Migration(&schemas.schema);
    lock.take(connection, || tracing::debug!("waiting for another migration to end")).await?;
    // Queued behind an index build, a change to its table would hold all that table's readers and
    // writers back.
    let indexing = first_look.alters_tables.then_some(Lock::Indexing(&schemas.schema));
    if let Some(indexing) = indexing {
        indexing.take(connection, || info!("waiting for an index to be built")).await?;
    }
    first_look.create_many_entities(connection).await?;
    let mut persistence = Persistence::new(&schemas.schema);
    while persistence
        .again(transact(connection, schemas, wanted, allowed).await, connection)
        .await?
    {}
    for held in indexing.into_iter().chain([lock]) {
        held.release(connection).await?;
    }
    Ok(())
}

async fn transact(
    connection: &mut PgConnection,
    schemas: &ChainSchemas,
    wanted: &Definition,
    allowed: Risk,
) -> Result<()> {
    let stored = State::load(connection, schemas).await?;
    // Only a rewind needs the journal, but a writer takes this lock before its state's, and so must
    // we.
    let has_journal =
        catalog::read(connection, &schemas.schema).await?.contains_key("squid_undo_turn");
    let turn = if has_journal { journal::take_turn(&schemas.schema, false) } else { String::new() };
    run(connection, format!("begin; {turn}")).await?;
    let stored = match stored {
        Some(_) => Some(State::lock(connection, schemas).await?),
        None => None,
    };
    let draft = Draft::new(connection, schemas, wanted, stored).await?;
    draft.check_risk(allowed)?;
    run(connection, SHORT_LOCK_TIMEOUT).await?;
    draft.apply(connection, allowed).await?;
    Ok(run(connection, COMMIT).await?)
}

impl<'a> Draft<'a> {
    async fn new(
        connection: &mut PgConnection,
        schemas: &ChainSchemas,
        wanted: &'a Definition,
        stored: Option<State>,
    ) -> Result<Self> {
        let mut peers = State::sharing(connection, &schemas.schema).await?;
        peers.retain(|peer| peer.schemas.state_schema != schemas.state_schema);
        if let Some(twin) = peers.iter().find(|peer| peer.schemas.chain == schemas.chain) {
            bail!(
                "schema `{}` already holds a chain named {}, whose state is in `{}`: use that \
                 `stateSchema`, or another `schema`",
                schemas.schema,
                schemas.chain,
                twin.schemas.state_schema
            );
        }
        let is_new = stored.is_none();
        let state = stored.unwrap_or_else(|| State::empty(schemas));
        if state.height.is_some() && state.holdings.definition.kind != wanted.kind {
            bail!(
                "chain {} is stored as {}, not {}: give the new chain another name",
                schemas.chain,
                state.holdings.definition.kind,
                wanted.kind
            );
        }
        let catalog = catalog::of_chain(connection, schemas).await?;
        let (before, steps, emptied) = (state.clone(), vec![], vec![]);
        let mut draft = Self {
            inputs: Inputs::of(connection, wanted).await?,
            wanted,
            before,
            state,
            peers,
            catalog,
            steps,
            emptied,
            entity_change: None,
            rewinds: false,
            alters_tables: false,
        };
        if is_new {
            let mut sql = vec![];
            for schema in [&schemas.schema, &schemas.state_schema] {
                sql.extend(catalog::schema_creation(connection, schema).await?);
            }
            sql.push(State::creation(schemas));
            draft.step(
                Risk::Safe,
                format!("keep the chain's position in schema {}", schemas.state_schema),
                sql,
            );
        }
        draft.shape_tables(connection).await?;
        draft.match_rows(connection).await?;
        draft.forget_misfits_of_emptied_tables();
        draft.shape_entities(connection).await?;
        draft.compare_indexes();
        Ok(draft)
    }

    fn step(&mut self, risk: Risk, words: String, sql: Vec<String>) {
        // With nothing stored, there is nothing to be careful of.
        let is_empty =
            self.before.height.is_none() && self.peers.iter().all(|peer| peer.height.is_none());
        self.steps.push(Step {
            words,
            sql,
            risk: if is_empty && risk == Risk::Deliberate { Risk::Safe } else { risk },
        });
    }

    /// Deleting rows loses nothing where there are none. Each of `rows` goes after `from`.
    async fn risk_of_deleting(connection: &mut PgConnection, rows: &[String]) -> Result<Risk> {
        for rows in rows {
            let any = query(format!("select from {rows} limit 1")).persistent(false);
            if any.fetch_optional(&mut *connection).await?.is_some() {
                return Ok(Risk::Lossy);
            }
        }
        Ok(Risk::Deliberate)
    }

    /// For a plan that would be empty, though the migration does something or waits for something.
    fn tell_the_rest(&mut self) {
        if self.before.holdings.definition != *self.wanted {
            let words = "record the manifest, which changes no stored row; running processes must \
                         start again";
            self.step(Risk::Safe, words.into(), vec![]);
        }
        if let Some((from, to)) = self.state.gap_span() {
            self.step(
                Risk::Safe,
                format!(
                    "let `squid process` fetch what is still missing from block {from} to {to}"
                ),
                vec![],
            );
        }
        self.announce_rebuild();
    }

    fn mapper(&self) -> Mapper<'_> {
        Mapper { definition: self.wanted, inputs: &self.inputs, ..Mapper::of(&self.state) }
    }

    async fn try_mappings(&self, connection: &mut PgConnection) -> Result<()> {
        routines::drop_outdated(
            connection,
            &self.before.holdings.definition,
            self.wanted,
            &self.peers,
        )
        .await?;
        if self.wanted.mappings.is_empty() {
            return Ok(());
        }
        self.mapper().try_out(connection).await
    }

    fn check_risk(&self, allowed: Risk) -> Result<()> {
        let is_superseded = self.before.holdings.superseded.as_ref() == Some(self.wanted);
        let has_steps = !self.steps.is_empty();
        check_risk(&self.state.schemas.chain, &self.steps, allowed, has_steps && is_superseded)
    }

    async fn apply(mut self, connection: &mut PgConnection, allowed: Risk) -> Result<()> {
        if self.state.frozen {
            rebuild::check_privilege(connection).await?;
        }
        self.update_peers(connection).await?;
        if self.rewinds && self.before.height > self.before.finalized_height {
            let mut present = self.before.clone();
            present
                .holdings
                .definition
                .tables
                .retain(|table| self.catalog.contains_key(&table.name));
            if !entities::are_whole(&present.holdings.definition, &self.catalog) {
                present.holdings.definition.entities = None;
            }
            present.inputs = Inputs::of(connection, &present.holdings.definition).await?;
            present.frozen |= self.state.frozen;
            Mapper::of(&present).prepare(connection).await?;
            forks::withdraw(connection, &present).await?;
            rewind::unfinalized(connection, &present, present.finalized_height).await?;
            run(
                connection,
                "set constraints all immediate; set constraints all deferred; discard temp",
            )
            .await?;
        }
        run(connection, self.steps.iter().flat_map(|step| &step.sql).join(";\n")).await?;
        self.try_mappings(connection).await?;
        let tuning = self.mapper().tuning();
        run(connection, format!("set constraints all immediate; {tuning}")).await?;
        // Routines may take rows of the entities. If those change, the rebuild installs both.
        if !self.state.frozen || self.is_shaped() {
            routines::install(connection, self.wanted).await?;
        }
        if allowed > Risk::Safe && !self.steps.is_empty() && self.before.revision > 0 {
            self.state.holdings.superseded = Some(self.before.holdings.definition);
        }
        self.state.holdings.definition = self.wanted.clone();
        self.state.save(connection).await?;
        if allowed == Risk::Safe && self.before.revision > 0 {
            self.steps.iter().for_each(|step| info!("migrating: {}", step.words));
        }
        Ok(())
    }

    async fn update_peers(&self, connection: &mut PgConnection) -> Result<()> {
        for peer in &self.peers {
            let change = self.entity_change.filter(|_| peer.holdings.definition.entities.is_some());
            if change.is_none()
                && !self
                    .emptied
                    .iter()
                    .any(|table| peer.holdings.tables().any(|held| held.name == table.name))
            {
                continue;
            }
            let mut peer = State::lock(connection, &peer.schemas).await?;
            self.emptied.iter().for_each(|table| peer.holdings.forget(table));
            if let Some(change) = change {
                peer.holdings.definition.entities.clone_from(&self.wanted.entities);
                peer.frozen |= change == EntityChange::Reshaped;
            }
            peer.save(connection).await?;
        }
        Ok(())
    }
}
