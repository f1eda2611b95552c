//! What the holder of a lease does to the final tables. Each write is noted in the state before it
//! begins, and counts once the note is gone.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::{
    client::{BRIEF, Client, ENDLESS, Failure, LONG, cell},
    ddl::FINAL,
    journal::Journal,
    lease::RENEWAL,
    load::Load,
    native::Block,
    state::{Pending, Report, Span, State, Work},
    text::literal,
};
use crate::{sink::holdings::Holdings, support::secrets};

const TABLES_AT_ONCE: usize = 4;
/// Keeps a union within the server's limits on a query.
const COUNTS_AT_ONCE: usize = 50;

pub struct Store {
    pub journal: Journal,
    pub holdings: Holdings,
    lease: u64,
    pub report: Mutex<Report>,
    renewed: Mutex<Instant>,
}

impl Store {
    /// With the task that keeps the lease, which ends only if that fails.
    pub fn open(
        journal: Journal,
        holdings: Holdings,
        lease: u64,
    ) -> (Arc<Self>, AbortOnDropHandle<anyhow::Error>) {
        let (report, renewed) = (Mutex::default(), Instant::now().into());
        let store = Arc::new(Self { journal, holdings, lease, report, renewed });
        (store.clone(), AbortOnDropHandle::new(tokio::spawn(store.keep())))
    }

    async fn keep(self: Arc<Self>) -> anyhow::Error {
        let due = || *self.renewed.lock().unwrap_or_else(PoisonError::into_inner) + RENEWAL;
        loop {
            sleep_until(due()).await;
            if due() <= Instant::now()
                && let Err(error) = self.commit(|_| {}).await
            {
                return error;
            }
        }
    }

    pub fn client(&self) -> &Client {
        &self.journal.client
    }

    /// Changes the state and renews the lease, unless that is lost. See [`Journal::update`].
    pub async fn commit(&self, change: impl Fn(&mut State)) -> Result<()> {
        let committed = self.journal.update(|state| {
            let Some(own) = state.leases.iter_mut().find(|it| it.id == self.lease) else {
                return Ok(None);
            };
            own.renew(self.journal.now());
            own.report = self.report.lock().unwrap_or_else(PoisonError::into_inner).clone();
            change(state);
            Ok(Some(()))
        });
        let lost = || Failure::passing("another process has taken the chain over, or migrated it");
        committed.await?.ok_or_else(lost)?;
        *self.renewed.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        Ok(())
    }

    /// Gives the lease up, and leaves the reason for `squid status`.
    pub async fn leave(&self, trouble: Option<&str>) -> Result<()> {
        let left = self.journal.update(|state| {
            let own = state.leases.iter().position(|lease| lease.id == self.lease);
            state.trouble = trouble.map(|trouble| secrets::scrub(trouble).into());
            Ok(own.map(|at| state.leases.remove(at)))
        });
        left.await.map(drop)
    }

    /// Stores final rows. `is_repeat` says that an earlier writer has begun the same write.
    pub async fn write(&self, write: Pending, mut load: Load, is_repeat: bool) -> Result<()> {
        let blocks = std::mem::take(&mut load.tables);
        let expected = blocks.iter().map(|(name, block)| (name.clone(), block.rows as u64));
        let expected = expected.collect_vec();
        if !is_repeat && expected.iter().any(|(_, rows)| *rows > 0) {
            self.commit(|state| state.begin(&write)).await?;
        }
        self.insert(blocks, write.id).await?;
        if is_repeat && !self.holds(&write, expected).await? {
            return self.give_up_on(write).await;
        }
        self.commit(|state| {
            state.end(&write);
            if write.work == Work::Fetch {
                state.learn(load.identity.as_ref(), load.finalized.as_ref());
            }
        })
        .await
    }

    pub async fn insert(&self, blocks: Vec<(String, Block)>, token: u64) -> Result<()> {
        let filled = blocks.into_iter().filter(|(_, block)| block.rows > 0);
        let inserts = filled.map(|(name, block)| async move {
            let sql = format!("insert into {} format Native", self.client().table(&name));
            self.client().insert((&sql, &token.to_string()), block.finish(), LONG).await
        });
        several_at_once(inserts.collect()).await
    }

    /// Whether a repeated write has left each row once. It has not if the server forgot its token,
    /// or kept the token and lost the rows in a crash.
    pub async fn holds(&self, write: &Pending, expected: Vec<(String, u64)>) -> Result<bool> {
        // A migration since the first try may have changed the rows of the tables that it refills.
        let refilled = self.journal.state().refill.map_or(vec![], |refill| refill.tables);
        let is_stable = |(name, _): &(String, u64)| {
            refilled.iter().all(|table| name.strip_prefix(FINAL) != Some(table))
        };
        let (tables, expected): (Vec<_>, Vec<_>) = expected.into_iter().filter(is_stable).unzip();
        Ok(self.counts(&tables, &write.span.sql()).await? == expected)
    }

    pub async fn counts(&self, tables: &[String], condition: &str) -> Result<Vec<u64>> {
        let mut counts = vec![];
        for tables in tables.chunks(COUNTS_AT_ONCE) {
            let count = |(at, name): (usize, &String)| {
                let table = self.client().table(name);
                format!("select {at} as _at, count() as _rows from {table} where {condition}")
            };
            let all = tables.iter().enumerate().map(count).join(" union all ");
            let select = format!("select _rows from ({all}) order by _at");
            for row in self.client().rows(&select, LONG).await? {
                counts.push(cell(&row, 0)?);
            }
        }
        Ok(counts)
    }

    /// Takes back what a write has stored, so that it can start afresh.
    pub async fn give_up_on(&self, write: Pending) -> Result<()> {
        let (from, last, id) = (write.span.from, write.span.last, fastrand::u64(..));
        if write.work == Work::Refill {
            warn!("blocks {from} to {last} were stored in part, so the refill starts again");
            return self.commit(|state| state.start_refill(id, [])).await;
        }
        warn!("blocks {from} to {last} were stored in part, and are stored again");
        let purge = Pending { work: Work::Purge, ..write };
        self.commit(|state| state.begin(&purge)).await?;
        self.purge(&purge).await
    }

    pub async fn purge(&self, purge: &Pending) -> Result<()> {
        let (client, condition) = (self.client(), purge.span.sql());
        let catalog = client.catalog().await?;
        let tables = self.holdings.tables().map(|table| format!("{FINAL}{}", table.name));
        let tables = tables.filter(|name| catalog.contains_key(name)).collect_vec();
        let counts = self.counts(&tables, &condition).await?;
        for (name, _) in tables.iter().zip(counts).filter(|(_, rows)| *rows > 0) {
            let table = client.table(name);
            let delete =
                format!("alter table {table} delete where {condition} settings mutations_sync = 2");
            client.rows(&delete, ENDLESS).await?;
            self.warn_of_views(name).await?;
        }
        // Only a rollback reaches below the blocks that were settled.
        for name in tables.iter().filter(|_| purge.span.last == Span::ALL.last) {
            self.unseal(name).await?;
        }
        self.commit(|state| state.end(purge)).await
    }

    /// For a final table that has changed in another way than by an insert.
    pub async fn warn_of_views(&self, table: &str) -> Result<()> {
        let select = format!(
            "select arrayJoin(dependencies_table) from system.tables where {} and name = {}",
            self.client().in_database(),
            literal(table)
        );
        for row in self.client().rows(&select, BRIEF).await? {
            let view: String = cell(&row, 0)?;
            warn!("materialized view {view} has missed a change to {table}: fill its table again");
        }
        Ok(())
    }

    /// Older servers do not name a view's target, and are not asked twice.
    pub async fn warn_of_careless_views(&self) {
        let select = format!(
            "select database, name from system.tables where engine like '%MergeTree' and not \
             match(engine_full, '^Replicated|^Shared|non_replicated_deduplication_window = \
             [1-9]') and (database, name) in (select target_database, target_table from \
             system.tables where (database, name) in (select \
             arrayJoin(arrayZip(dependencies_database, dependencies_table)) from system.tables \
             where {} and startsWith(name, '{FINAL}')))",
            self.client().in_database()
        );
        for row in self.client().rows(&select, BRIEF).await.unwrap_or_default() {
            warn!(
                "a materialized view may count rows twice after a crash: run `alter table {} \
                 modify setting non_replicated_deduplication_window = 10000`",
                row.iter().flatten().join(".")
            );
        }
    }
}

pub async fn several_at_once(works: Vec<impl Future<Output = Result<()>>>) -> Result<()> {
    stream::iter(works).buffer_unordered(TABLES_AT_ONCE).try_collect().await
}
