//! A chain's schemas as a sink.

use std::{cell::Cell, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use sqlx::{Connection, PgConnection};
use tokio::time::Instant;
use tracing::info;

use super::{
    ChainSchemas, Database, State, chores,
    connection::{
        locks::{self, Leader},
        sql,
        watchdog::Watchdog,
    },
    ddl::catalog,
    mapping::answers,
    migration,
    write::{rewind, writer::ChainWriter},
};
use crate::{
    chain::Coverage,
    model::BlockRange,
    sink::{Abilities, Definition, Mandate, Risk, Sink, SinkError, Status, Step, Writer},
};

/// A database that was never reached is more likely a wrong address than an outage.
const FIRST_CONTACT: Duration = Duration::from_secs(10);

pub struct Postgres {
    database: Database,
    schemas: ChainSchemas,
    /// Cleared once the server has answered.
    unreached_since: Cell<Option<Instant>>,
    /// Only a process's first spell as the writer migrates, so that it cannot undo a later
    /// migration.
    has_migrated: Cell<bool>,
}

impl Postgres {
    pub fn new(database: Database, schemas: ChainSchemas) -> Self {
        Self {
            database,
            schemas,
            unreached_since: Some(Instant::now()).into(),
            has_migrated: false.into(),
        }
    }

    /// Looks at the chain's state, if it has any.
    async fn observe<T>(
        &self,
        look: impl AsyncFnOnce(&mut PgConnection, State) -> Result<T>,
    ) -> Result<Option<T>> {
        if !self.database.exists() {
            return Ok(None);
        }
        let mut shared = self.database.observer.lock().await;
        // Put back only once it has worked.
        let mut connection = match shared.take() {
            Some(connection) => connection,
            None => self.database.connect_plain().await?,
        };
        // A pooler keeps a statement's parts together only inside a transaction.
        let mut reading = connection.begin().await?;
        let seen = match State::load_without_inputs(&mut reading, &self.schemas).await? {
            Some(state) => Some(look(&mut reading, state).await?),
            None => None,
        };
        reading.commit().await?;
        *shared = Some(connection);
        Ok(seen)
    }

    async fn stored_status(connection: &mut PgConnection, state: State) -> Result<Status> {
        let leader = Leader::find(connection, &state.schemas).await?;
        Ok(Status {
            running: leader.is_some(),
            missing: state
                .gap_span()
                .map(|(from, to)| BlockRange { from, to: Some(to) })
                .into_iter()
                .collect(),
            height: state.height,
            finalized_height: state.finalized_height,
            // The head is reported only once a second.
            head: state.head.map(|head| {
                head.max(state.height.filter(|_| state.trouble.is_none()).unwrap_or(0))
            }),
            source: state.source.filter(|source| !source.is_empty()),
            trouble: leader.and_then(|leader| leader.trouble).or(state.trouble),
            rebuild_pending: state.frozen,
            rows: Some(state.rows_written),
            anchor: state.identity.chain_id.zip(state.finalized.or(state.identity.block)),
            ..Status::default()
        })
    }

    async fn take_over(&self, mandate: &Mandate, standing_by: &dyn Fn()) -> Result<ChainWriter> {
        let ((mut connection, mut watchdog), schemas) =
            (Watchdog::connect(&self.database).await?, &self.schemas);
        self.unreached_since.set(None);
        watchdog.watch_leader(schemas);
        let waiting = || {
            info!("another process writes chain {}: standing by as its replica", schemas.chain);
            standing_by();
        };
        watchdog.guard(locks::lead(&mut connection, schemas, waiting)).await?;
        if !self.has_migrated.get() {
            watchdog
                .guard(migration::migrate(
                    &mut connection,
                    schemas,
                    &mandate.definition,
                    Risk::Safe,
                ))
                .await?;
            self.has_migrated.set(true);
        }
        Ok(ChainWriter::new(self.database.clone(), connection, watchdog, schemas, mandate))
    }
}

#[async_trait(?Send)]
impl Sink for Postgres {
    fn abilities(&self) -> Abilities {
        Abilities { unfinalized: true, gaps: true, shards: false, grace: Duration::ZERO }
    }

    fn server(&self) -> Option<String> {
        Some(self.database.describe())
    }

    async fn status(&self, range: Result<BlockRange>) -> Result<Status> {
        let stored = self.observe(Self::stored_status).await?.unwrap_or_default();
        let (chain, location) =
            (self.schemas.chain.clone(), format!("schema {}", self.schemas.schema));
        // A position is worth showing even where an ABI file or a variable of the plan is not at
        // hand.
        Ok(Status { chain, location, ..stored }.with_state(range.ok().and_then(|range| range.to)))
    }

    async fn coverage(&self) -> Result<Vec<Coverage>> {
        let coverage = self.observe(async |_, state| Ok(state.holdings.definition.coverage));
        Ok(coverage.await?.unwrap_or_default())
    }

    async fn peers(&self) -> Result<Vec<String>> {
        let mut states =
            State::sharing(&mut self.database.connect_plain().await?, &self.schemas.schema).await?;
        states.retain(|it| it.schemas != self.schemas && it.holdings.definition.has_code());
        Ok(states.into_iter().map(|state| state.schemas.chain).collect())
    }

    async fn row_counts(&self) -> Result<Vec<(String, u64)>> {
        Ok(self.observe(catalog::row_counts).await?.unwrap_or_default())
    }

    async fn migration(&self, wanted: &Definition) -> Result<Vec<Step>> {
        let (mut connection, watchdog) = Watchdog::connect(&self.database).await?;
        watchdog.guard(migration::steps(&mut connection, &self.schemas, wanted)).await
    }

    async fn migrate(&self, wanted: &Definition, allowed: Risk) -> Result<()> {
        let (mut connection, watchdog) = Watchdog::connect(&self.database).await?;
        watchdog.guard(migration::migrate(&mut connection, &self.schemas, wanted, allowed)).await
    }

    async fn do_chores(&self) -> Result<()> {
        chores::run(self.database.clone(), self.schemas.schema.clone()).await
    }

    async fn forget_failed_pages(&self) -> Result<u64> {
        let (mut connection, watchdog) = Watchdog::connect(&self.database).await?;
        watchdog.guard(answers::forget_failed_pages(&mut connection, &self.schemas)).await
    }

    async fn drop_above(&self, kept: Option<u64>) -> Result<()> {
        let (mut connection, watchdog) = Watchdog::connect(&self.database).await?;
        watchdog.guard(migration::upgrade(&mut connection, &self.schemas.schema)).await?;
        watchdog.guard(rewind::roll_back_to(&mut connection, &self.schemas, kept)).await
    }

    async fn lead(
        &self,
        mandate: &Mandate,
        standing_by: &dyn Fn(),
    ) -> Result<Box<dyn Writer>, SinkError> {
        match self.take_over(mandate, standing_by).await {
            Ok(writer) => Ok(Box::new(writer)),
            Err(error)
                if self
                    .unreached_since
                    .get()
                    .is_some_and(|since| since.elapsed() >= FIRST_CONTACT) =>
            {
                Err(SinkError::Fatal(error))
            }
            Err(error) => Err(sql::classify(error)),
        }
    }
}
