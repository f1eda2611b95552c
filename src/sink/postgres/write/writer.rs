//! A chain's one writer: its watched session, and the chores beside it.

use std::future::pending;

use anyhow::Result;
use async_trait::async_trait;
use sqlx::{PgConnection, Row};
use tokio_util::task::AbortOnDropHandle;
use tracing::info;

use super::transaction::Committer;
use crate::{
    model::BlockRows,
    sink::{
        Chores, Lane, Mandate, Position, Report, Resumption, SinkError, Writer,
        postgres::{
            ChainSchemas, Database, chores,
            connection::{
                sql::{classify, query},
                watchdog::Watchdog,
            },
            mapping::mapper::Mapper,
            state::signed,
        },
    },
    support::secrets,
};

pub struct ChainWriter {
    database: Database,
    mandate: Mandate,
    committer: Committer,
    watchdog: Watchdog,
    chores: Option<AbortOnDropHandle<Result<()>>>,
}

impl ChainWriter {
    /// The connection must lead the chain.
    pub fn new(
        database: Database,
        connection: PgConnection,
        watchdog: Watchdog,
        schemas: &ChainSchemas,
        mandate: &Mandate,
    ) -> Self {
        let committer =
            Committer::new(connection, database.isolation, schemas, mandate.retries.clone());
        Self { database, mandate: mandate.clone(), committer, watchdog, chores: None }
    }

    async fn guarded<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Committer) -> Result<T>,
    ) -> Result<T, SinkError> {
        self.watchdog.guard(work(&mut self.committer)).await.map_err(classify)
    }

    fn start_chores(&mut self) {
        let chores =
            chores::run(self.database.clone(), self.committer.state.schemas.schema.clone());
        self.chores = Some(AbortOnDropHandle::new(tokio::spawn(chores)));
    }
}

#[async_trait(?Send)]
impl Writer for ChainWriter {
    async fn resume(&mut self) -> Result<Resumption, SinkError> {
        self.chores = None;
        let resumed =
            self.watchdog.guard(self.committer.resume(&self.database, &self.mandate)).await;
        resumed.map_err(classify).inspect(|_| self.start_chores())
    }

    async fn apply(&mut self, lane: Lane, batch: &[&BlockRows]) -> Result<Position, SinkError> {
        match lane {
            Lane::Tip => self.guarded(async |committer| committer.write(batch).await).await?,
            Lane::Gap => self.guarded(async |committer| committer.fill_gap(batch).await).await?,
        }
        Ok(self.committer.state.position())
    }

    fn foresee(&mut self, batch: &[&BlockRows]) {
        self.committer.foreseen = Mapper::of(&self.committer.state).handled(batch);
    }

    async fn unwind(&mut self, kept: Option<u64>) -> Result<Position, SinkError> {
        self.guarded(async |committer| committer.roll_back(kept).await).await?;
        Ok(self.committer.state.position())
    }

    async fn complete(&mut self, lane: Lane) -> Result<(), SinkError> {
        if lane == Lane::Tip {
            return Ok(());
        }
        info!("the gap is filled");
        self.guarded(Committer::end_gaps).await?;
        // What was filled may call for further gaps, and for more contracts to follow.
        Err(SinkError::Outdated)
    }

    async fn tend(&mut self, report: Report) -> Result<(Position, Chores), SinkError> {
        // The indexes that wait for the backfill are built once no other chore is under way.
        let ends_backfill =
            report.is_synced && !self.committer.state.synced && self.chores.is_none();
        self.committer.state.synced |= ends_backfill;
        self.guarded(async |committer| committer.report(report).await).await?;
        if ends_backfill && !self.mandate.definition.indexes.is_empty() {
            self.start_chores();
        }
        self.guarded(Committer::check_tip_if_due).await?;
        Ok((
            self.committer.state.position(),
            if self.chores.is_some() { Chores::Running } else { Chores::Done },
        ))
    }

    async fn await_chore(&mut self) -> Result<(), SinkError> {
        let Some(chores) = &mut self.chores else { return pending().await };
        let outcome = chores.await.unwrap_or_else(|panic| Err(panic.into()));
        self.chores = None;
        outcome.map_err(classify)
    }

    async fn release(self: Box<Self>) -> Result<()> {
        Ok(sqlx::Connection::close(self.committer.connection).await?)
    }

    async fn give_up(mut self: Box<Self>, reason: String) {
        let _ = self.guarded(async |committer| committer.leave_reason(&reason).await).await;
    }
}

impl Committer {
    async fn report(&mut self, Report { head, source, trouble, .. }: Report) -> Result<()> {
        let update = query(format!(
            "update {} set head = coalesce($2, head), source = $3, trouble = $4, synced = $5, \
             seen_at = now() where revision = $1 returning frozen",
            self.state.schemas.state_table("squid_status")
        ));
        let update = update
            .bind(self.state.revision)
            .bind(signed(head))
            .bind(source)
            .bind(trouble)
            .bind(self.state.synced);
        self.state.frozen = update
            .fetch_optional(&mut self.connection)
            .await?
            .ok_or(SinkError::Outdated)?
            .try_get(0)?;
        Ok(())
    }

    async fn leave_reason(&mut self, reason: &str) -> Result<()> {
        let status = self.state.schemas.state_table("squid_status");
        let update = query(format!("update {status} set trouble = $2 where revision = $1"));
        update
            .bind(self.state.revision)
            .bind(secrets::scrub(reason))
            .execute(&mut self.connection)
            .await?;
        Ok(())
    }
}
