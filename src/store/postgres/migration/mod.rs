//! Brings the database from what it was built from to what the manifest says.

mod entities;
mod rows;
mod tables;

use anyhow::{Result, bail};
use itertools::Itertools;
use sqlx::PgConnection;
use tracing::info;

use super::{
    COMMIT, Definition, Home, State,
    catalog::{self, Catalog},
    locks::Lock,
    mapper::Mapper,
    rewind,
    sql::run,
    table_ddl::{create_index, index_name},
};
use crate::table::Table;

/// Who may take a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    /// `squid process` takes it by itself.
    Safe,
    /// It needs `squid migrate`.
    Deliberate,
    /// It needs `--allow-data-loss` too.
    Lossy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub words: String,
    pub sql: Vec<String>,
    pub risk: Risk,
}

/// A migration as it is worked out. Nothing is written until it is applied.
struct Draft<'a> {
    wanted: &'a Definition,
    /// As it is stored.
    before: State,
    /// As it will be.
    state: State,
    peers: Vec<State>,
    catalog: Catalog,
    steps: Vec<Step>,
    /// Tables that start afresh, for every chain.
    emptied: Vec<Table>,
    /// Whether the other chains' entities change too.
    reshapes_entities: bool,
    /// Gaps and retired tables hold only final blocks, so the others are dropped, and fetched again.
    rewinds: bool,
}

/// What a migration would do.
pub async fn steps(connection: &mut PgConnection, home: &Home, wanted: &Definition) -> Result<Vec<Step>> {
    let stored = State::load(connection, home).await?;
    Ok(Draft::new(connection, home, wanted, stored).await?.steps)
}

/// Takes all steps, or none if one is riskier than `allowed`. Rebuilding entities is left to `settle`.
pub async fn migrate(
    connection: &mut PgConnection,
    home: &Home,
    wanted: &Definition,
    allowed: Risk,
) -> Result<Vec<Step>> {
    let stored = State::load(connection, home).await?;
    let unchanged = stored.as_ref().is_some_and(|state| state.build.definition == *wanted);
    let first_look = Draft::new(connection, home, wanted, stored).await?;
    if unchanged && first_look.steps.is_empty() {
        return Ok(vec![]);
    }
    let lock = Lock::Migration(&home.schema);
    lock.take(connection, || tracing::debug!("waiting for another migration to end")).await?;
    let stored = State::load(connection, home).await?;
    // Only a rewind needs the journal, but a writer takes this lock before its state's, and so must we.
    let journal = stored.as_ref().and_then(rewind::lock_journal).unwrap_or_default();
    run(connection, format!("begin; {journal}")).await?;
    let stored = match stored {
        Some(_) => Some(State::lock(connection, home).await?),
        None => None,
    };
    let draft = Draft::new(connection, home, wanted, stored).await?;
    draft.check_risk(allowed)?;
    let steps = draft.apply(connection, allowed).await?;
    run(connection, COMMIT).await?;
    lock.release(connection).await.map(|()| steps)
}

impl<'a> Draft<'a> {
    async fn new(
        connection: &mut PgConnection,
        home: &Home,
        wanted: &'a Definition,
        stored: Option<State>,
    ) -> Result<Self> {
        let mut peers = State::sharing(connection, &home.schema).await?;
        peers.retain(|peer| peer.home.state_schema != home.state_schema);
        if let Some(twin) = peers.iter().find(|peer| peer.home.chain == home.chain) {
            bail!(
                "schema `{}` already holds a chain named {}, whose state is in `{}`: use that `stateSchema`, or another `schema`",
                home.schema,
                home.chain,
                twin.home.state_schema
            );
        }
        let is_new = stored.is_none();
        let state = stored.unwrap_or_else(|| State::empty(home));
        if state.height.is_some() && state.build.definition.kind != wanted.kind {
            bail!(
                "chain {} is stored as {}, not {}: give the new chain another name",
                home.chain,
                state.build.definition.kind,
                wanted.kind
            );
        }
        let catalog = catalog::read(connection, &home.schema).await?;
        let (before, steps, emptied) = (state.clone(), vec![], vec![]);
        let mut draft =
            Self { wanted, before, state, peers, catalog, steps, emptied, reshapes_entities: false, rewinds: false };
        if is_new {
            let mut sql = vec![];
            for schema in [&home.schema, &home.state_schema] {
                sql.extend(catalog::schema_creation(connection, schema).await?);
            }
            sql.push(State::creation(home));
            draft.step(Risk::Safe, format!("keep the chain's position in schema {}", home.state_schema), sql);
        }
        draft.shape_tables(connection).await?;
        draft.match_rows();
        draft.shape_entities(connection).await?;
        draft.compare_indexes();
        Ok(draft)
    }

    fn step(&mut self, risk: Risk, words: String, sql: Vec<String>) {
        // With nothing stored, there is nothing to be careful of.
        let is_empty = self.before.height.is_none() && self.peers.iter().all(|peer| peer.height.is_none());
        self.steps.push(Step {
            words,
            sql,
            risk: if is_empty && risk == Risk::Deliberate { Risk::Safe } else { risk },
        });
    }

    /// The statements are for show: `settle` builds and drops indexes beside the writers.
    fn compare_indexes(&mut self) {
        let all = |definition: &Definition| {
            let of_entities = definition.entities.iter().flatten().flat_map(|entity| &entity.indexes);
            definition
                .indexes
                .iter()
                .chain(of_entities.filter(|_| !self.state.frozen && self.before.revision > 0))
                .cloned()
                .collect_vec()
        };
        let (old, new, schema) = (all(&self.before.build.definition), all(self.wanted), &self.wanted.schema);
        for index in new.iter().filter(|index| !old.contains(index)) {
            let words = format!("index {} ({}), once its backfill has ended", index.table, index.columns.join(", "));
            self.step(Risk::Safe, words, vec![format!("-- {}", create_index(schema, index, "concurrently"))]);
        }
        for index in old.iter().filter(|index| !new.contains(index)) {
            let words = format!(
                "drop the index on {} ({}), unless another chain wants it",
                index.table,
                index.columns.join(", ")
            );
            self.step(Risk::Deliberate, words, vec![format!("-- drop index concurrently {}", index_name(index))]);
        }
    }

    fn check_risk(&self, allowed: Risk) -> Result<()> {
        let Some(worst) = self.steps.iter().map(|step| step.risk).max() else { return Ok(()) };
        let chain = &self.state.home.chain;
        if allowed == Risk::Safe && self.before.build.superseded.as_ref() == Some(self.wanted) {
            bail!(
                "chain {chain} has been migrated away from this manifest: start with the new one, or run `squid migrate` to go back"
            );
        }
        if worst <= allowed {
            return Ok(());
        }
        let list =
            self.steps.iter().filter(|step| step.risk > allowed).map(|step| format!("\n  - {}", step.words)).join("");
        let command = if worst == Risk::Lossy { "squid migrate --allow-data-loss" } else { "squid migrate" };
        bail!(
            "the manifest no longer matches what is stored for chain {chain}. It would take this:{list}\nRun `{command}`, or change the manifest back."
        )
    }

    async fn apply(mut self, connection: &mut PgConnection, allowed: Risk) -> Result<Vec<Step>> {
        self.update_peers(connection).await?;
        if self.rewinds && self.before.height > self.before.finalized_height {
            let mut present = self.before.clone();
            present.build.definition.tables.retain(|table| self.catalog.contains_key(&table.name));
            if !entities::are_whole(&present.build.definition, &self.catalog) {
                present.build.definition.entities = None;
            }
            rewind::unfinalized(connection, &present, present.finalized_height).await?;
        }
        for statement in self.steps.iter().flat_map(|step| &step.sql).collect_vec() {
            run(connection, statement).await?;
        }
        if !self.wanted.mappings.is_empty() {
            let mapper = Mapper::new(&self.state.home, self.wanted);
            mapper.check(connection).await?;
            run(connection, mapper.routines().into_iter().chain([mapper.tuning()]).join("; ")).await?;
        }
        if allowed > Risk::Safe && !self.steps.is_empty() && self.before.revision > 0 {
            self.state.build.superseded = Some(self.before.build.definition);
        }
        self.state.build.definition = self.wanted.clone();
        self.state.save(connection).await?;
        if allowed == Risk::Safe && self.before.revision > 0 {
            self.steps.iter().for_each(|step| info!("migrating: {}", step.words));
        }
        Ok(self.steps)
    }

    async fn update_peers(&self, connection: &mut PgConnection) -> Result<()> {
        for peer in &self.peers {
            let reshaped = self.reshapes_entities && peer.build.definition.entities.is_some();
            if !reshaped && !self.emptied.iter().any(|table| peer.build.tables().any(|held| held.name == table.name)) {
                continue;
            }
            let mut peer = State::lock(connection, &peer.home).await?;
            self.emptied.iter().for_each(|table| peer.build.forget(table));
            if reshaped {
                peer.build.definition.entities.clone_from(&self.wanted.entities);
                peer.frozen = true;
            }
            peer.save(connection).await?;
        }
        Ok(())
    }
}
