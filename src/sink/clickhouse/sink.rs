//! A chain's database in ClickHouse as a sink.

use std::{cell::Cell, time::Duration};

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use itertools::Itertools;
use tokio::time::{Instant, sleep};
use tracing::info;

use super::{
    ClickHouseSettings,
    client::{Client, classify},
    course::{Course, lease_span},
    journal::Journal,
    migration,
    state::{Lease, Span, Work},
    store::Store,
    writer::TableWriter,
};
use crate::{
    chain::Coverage,
    model::BlockRange,
    sink::{Abilities, Definition, Mandate, Risk, Sink, SinkError, Status, Step, Writer},
};

/// A server that was never reached is more likely a wrong address than an outage.
const FIRST_CONTACT: Duration = Duration::from_secs(10);
const STANDBY_POLL: Duration = Duration::from_millis(500);

pub struct ClickHouse {
    chain: String,
    client: Client,
    /// The id of this process's lease, so that it need not wait for its own to expire.
    lease: u64,
    /// Cleared once the server has answered.
    unreached_since: Cell<Option<Instant>>,
    /// A process migrates only once, so that it cannot undo a later migration.
    has_migrated: Cell<bool>,
}

impl ClickHouse {
    pub fn new(chain: &str, settings: ClickHouseSettings) -> Result<Self> {
        Ok(Self {
            chain: chain.into(),
            client: Client::new(settings)?,
            lease: fastrand::u64(..),
            unreached_since: Some(Instant::now()).into(),
            has_migrated: false.into(),
        })
    }

    fn journal(&self) -> Journal {
        Journal::new(self.client.clone(), &self.chain)
    }

    async fn take_over(&self, mandate: &Mandate, standing_by: &dyn Fn()) -> Result<TableWriter> {
        let (journal, lease) = (self.journal(), Lease::new(self.lease, lease_span(mandate))?);
        let mut has_said = false;
        loop {
            let state = journal.look().await?;
            self.unreached_since.set(None);
            // A standby with a new manifest leaves the leader alone.
            if let Some(Lease { pid, host, .. }) = lease.rival(&state, journal.now()) {
                if !std::mem::replace(&mut has_said, true) {
                    info!("process {pid} on {host} writes chain {}: standing by", self.chain);
                    standing_by();
                }
                sleep(STANDBY_POLL).await;
                continue;
            }
            if !self.has_migrated.get() {
                migration::migrate(&journal, &mandate.definition, Risk::Safe).await?;
                self.has_migrated.set(true);
            }
            let state = journal.refresh().await?;
            let holdings = migration::holdings(&self.client, &state).await?;
            ensure!(
                holdings.definition == *mandate.definition,
                "chain {} has been migrated to another manifest, so this process stores nothing \
                 more: start it with the new one",
                self.chain
            );
            if lease.take(&journal, state.manifest).await? {
                journal.check_deduplication().await?;
                let (store, renewals) = Store::open(journal, holdings, self.lease);
                store.warn_of_careless_views().await;
                return Ok(TableWriter::new(Course::new(store, mandate), renewals));
            }
        }
    }
}

#[async_trait(?Send)]
impl Sink for ClickHouse {
    fn abilities(&self) -> Abilities {
        let grace = Duration::from_millis(1800);
        Abilities { unfinalized: true, gaps: true, shards: true, grace }
    }

    fn server(&self) -> Option<String> {
        Some(self.client.describe())
    }

    async fn status(&self, range: Result<BlockRange>) -> Result<Status> {
        let (journal, to) = (self.journal(), range.ok().and_then(|range| range.to));
        let state = journal.look().await?;
        let live = state.leases.iter().filter(|lease| lease.is_alive(journal.now()));
        let (live, height) = (live.map(|lease| &lease.report).collect_vec(), state.height());
        let stored = BlockRange { from: 0, to: Some(state.held.last().map_or(0, |it| it.last)) };
        let holes = state.islands().next().map(|_| state.missing(stored)).unwrap_or_default();
        let troubles = live.iter().filter_map(|report| report.trouble.as_ref());
        let trouble = troubles.chain(&state.trouble).unique().join("; ");
        let head = live.iter().filter_map(|report| report.head).max();
        let status = Status {
            chain: self.chain.clone(),
            location: format!("ClickHouse database {}", self.client.settings.database),
            running: !live.is_empty(),
            height,
            finalized_height: state.finalized_height(),
            // The head is reported only now and then.
            head: head.map(|head| head.max(height.filter(|_| trouble.is_empty()).unwrap_or(0))),
            source: live.iter().find_map(|it| it.source.clone().filter(|name| !name.is_empty())),
            trouble: Some(trouble).filter(|trouble| !trouble.is_empty()),
            missing: state.gap().map(Span::range).into_iter().chain(holes).collect(),
            rows: live.iter().filter_map(|report| report.rows).sum1(),
            anchor: state.identity().chain_id.zip(state.finalized().or(state.identity().block)),
            ..Status::default()
        };
        Ok(status.with_state(to))
    }

    async fn coverage(&self) -> Result<Vec<Coverage>> {
        let state = self.journal().look().await?;
        Ok(migration::holdings(&self.client, &state).await?.definition.coverage)
    }

    async fn migration(&self, wanted: &Definition) -> Result<Vec<Step>> {
        migration::steps(&self.journal(), wanted).await
    }

    async fn migrate(&self, wanted: &Definition, allowed: Risk) -> Result<()> {
        migration::migrate(&self.journal(), wanted, allowed).await
    }

    async fn drop_above(&self, kept: Option<u64>) -> Result<()> {
        let (journal, lease) = (self.journal(), Lease::new(self.lease, Span::ALL)?);
        let holdings = loop {
            let state = journal.refresh().await?;
            if let Some(Lease { pid, host, .. }) = lease.rival(&state, journal.now()) {
                bail!("process {pid} on {host} is writing chain {}: stop it first", self.chain);
            }
            // Rows that arrived after they were deleted would be there twice in the end.
            let ends = state.leases.iter().map(|lease| lease.expires.saturating_sub(journal.now()));
            if state.pending.iter().any(|write| write.work != Work::Purge)
                && let Some(rest @ 1..) = ends.max()
            {
                info!("waiting for the last insert of a writer that was killed");
                sleep(Duration::from_millis(rest)).await;
            } else if lease.take(&journal, state.manifest).await? {
                break migration::holdings(&self.client, &state).await?;
            }
        };
        let (store, _renewals) = Store::open(journal, holdings, self.lease);
        store.commit(|state| state.roll_back(kept)).await?;
        for purge in store.journal.state().pending.iter().filter(|it| it.work == Work::Purge) {
            store.purge(purge).await?;
        }
        store.leave(None).await
    }

    async fn lead(
        &self,
        mandate: &Mandate,
        standing_by: &dyn Fn(),
    ) -> Result<Box<dyn Writer>, SinkError> {
        let is_hopeless =
            || self.unreached_since.get().is_some_and(|at| at.elapsed() >= FIRST_CONTACT);
        match self.take_over(mandate, standing_by).await {
            Ok(writer) => Ok(Box::new(writer)),
            Err(error) if is_hopeless() => Err(SinkError::Fatal(error)),
            Err(error) => Err(classify(error)),
        }
    }
}
