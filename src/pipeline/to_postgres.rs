//! The loop that keeps Postgres equal to the chain: lead, resume, write, and start again when
//! something gives way.

use std::{future::pending, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use sqlx::PgConnection;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::{
    Processor,
    decode::Known,
    feed::{Feed, Next, Start},
    monitor::Activity,
    reads::Unreadable,
};
use crate::{
    chain::{Plan, plan_for_gaps},
    fallback::{Branch, agree},
    model::BlockRange,
    sink::{
        Definition, postgres,
        postgres::{ChainSchemas, Database, Outdated, Risk, State, Watchdog, Writer, sql},
    },
    support::failure::describe,
};

const BATCH_BYTES: usize = 6 << 20;
/// For where each batch has a high price: a mapping pays for each row that it changes, and each
/// table for a `COPY`.
const LARGE_BATCH_BYTES: usize = 24 << 20;
const FEW_TABLES: usize = 12;
/// For mappings that loop, and for gaps, because the tip waits while one is written.
const SMALL_BATCH_BYTES: usize = 1 << 20;
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A database that was never reached is more likely a wrong address than an outage.
const FIRST_CONTACT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const REMINDER: Duration = Duration::from_secs(30);

struct Run<'a> {
    processor: &'a Processor,
    database: &'a Database,
    schemas: &'a ChainSchemas,
    definition: &'a Definition,
    reached: bool,
    migrated: bool,
}

/// How a spell of writing ended.
enum Outcome {
    Finished,
    StartAgain,
}

type Settling = AbortOnDropHandle<Result<()>>;

impl Processor {
    /// Returns when a bounded range is stored and final.
    pub async fn index_to_postgres(
        &self,
        database: &Database,
        schemas: &ChainSchemas,
        definition: &Definition,
    ) -> Result<()> {
        let mut run =
            Run { processor: self, database, schemas, definition, reached: false, migrated: false };
        let (started, mut warned) = (Instant::now(), None::<Instant>);
        let mut pause = Duration::ZERO;
        loop {
            let attempt = Instant::now();
            match run.connected().await {
                Err(error)
                    if sql::caused_by(&error, sql::is_outage)
                        && (run.reached || started.elapsed() < FIRST_CONTACT) =>
                {
                    self.monitor.set_activity(Activity::Connecting);
                    if warned.is_none_or(|at| at.elapsed() > REMINDER) {
                        warn!("the database failed, and will be tried again: {}", describe(&error));
                        warned = Some(Instant::now());
                    }
                    pause = if attempt.elapsed() > REMINDER {
                        Duration::ZERO
                    } else {
                        (2 * pause).min(LONGEST_PAUSE)
                    }
                    .max(Duration::from_millis(50));
                    sleep(pause).await;
                }
                outcome => return outcome,
            }
        }
    }
}

impl Run<'_> {
    async fn connected(&mut self) -> Result<()> {
        let mut connection = self.database.connect().await?;
        self.reached = true;
        let watchdog = Watchdog::new(self.database, &mut connection, self.schemas).await?;
        tokio::select! {
            lost = watchdog.watch() => Err(lost),
            outcome = self.lead(connection, &watchdog) => outcome,
        }
    }

    async fn lead(&mut self, mut connection: PgConnection, watchdog: &Watchdog) -> Result<()> {
        let (schemas, monitor) = (self.schemas, &self.processor.monitor);
        let standing_by = || {
            info!("another process writes chain {}: standing by as its replica", schemas.chain);
            monitor.stand_by();
        };
        postgres::lead(&mut connection, schemas, standing_by).await?;
        if !self.migrated {
            postgres::migrate(&mut connection, schemas, self.definition, Risk::Safe).await?;
            self.migrated = true;
        }
        loop {
            let state = State::load(&mut connection, schemas)
                .await?
                .context("the chain's state has been dropped: start squid again")?;
            if state.holdings.definition != *self.definition {
                bail!(
                    "chain {} has been migrated to another manifest, so this process stores \
                     nothing more: start it with the new one",
                    schemas.chain
                );
            }
            let mut writer = Writer::new(
                connection,
                self.database.isolation,
                state,
                watchdog,
                monitor.retries.clone(),
            )
            .await?;
            match self.write(&mut writer).await {
                Ok(Outcome::Finished) => return writer.close().await,
                Err(error) if sql::caused_by(&error, sql::is_outage) => return Err(error),
                Err(error) if !error.is::<Outdated>() && !error.is::<Unreadable>() => {
                    writer.give_up(&describe(&error)).await;
                    return Err(error);
                }
                _ => connection = writer.into_connection().await?,
            }
        }
    }

    async fn write(&self, writer: &mut Writer) -> Result<Outcome> {
        let monitor = &self.processor.monitor;
        monitor.start(self.processor.plan.range, writer.state.height);
        let (mut tip, mut gap) = (self.tip_feed(writer).await?, self.gap_feed(writer).await?);
        if gap.is_none() && !writer.state.holdings.gaps.is_empty() {
            return writer.end_gaps().await.map(|()| Outcome::StartAgain);
        }
        // Whether the indexes that wait for the backfill have been asked for.
        let mut indexed = writer.state.synced;
        let mut settling = Some(self.settle());
        let mut heartbeat = interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let is_synced = tip.is_none() || monitor.reading().is_caught_up();
            if is_synced && !indexed && settling.is_none() {
                self.report(writer, true).await?;
                (indexed, settling) =
                    (true, (!self.definition.indexes.is_empty()).then(|| self.settle()));
            }
            if tip.is_none() && gap.is_none() && settling.is_none() {
                return self.report(writer, true).await.map(|()| Outcome::Finished);
            }
            tokio::select! {
                biased;
                _ = heartbeat.tick() => self.report(writer, false).await?,
                settled = async { settling.as_mut().expect("it is checked").await }, if settling.is_some() => settling = settled?.map(|()| None)?,
                next = next_of(&mut tip, writer) => match next? {
                    Next::Blocks(batch) => {
                        writer.write(&batch.chunks()).await?;
                        monitor.stored(writer.state.height, batch.row_count());
                    }
                    Next::Rollback(kept) => self.roll_back(writer, kept).await?,
                    Next::End => tip = None,
                },
                next = next_of(&mut gap, writer) => {
                    let Next::Blocks(batch) = next? else {
                        info!("the gap is filled");
                        return writer.end_gaps().await.map(|()| Outcome::StartAgain);
                    };
                    writer.fill_gap(&batch.chunks()).await?;
                    monitor.stored(writer.state.height, batch.row_count());
                    monitor.filling(writer.state.gap_span());
                }
            }
        }
    }

    async fn roll_back(&self, writer: &mut Writer, kept: Option<u64>) -> Result<()> {
        let before = writer.state.height.unwrap_or(0);
        writer.roll_back(kept).await?;
        info!(
            "the chain has forked: rolled back from block {before} to {}",
            writer.state.height.map_or("the start".into(), |kept| kept.to_string())
        );
        self.processor.monitor.stored(writer.state.height, 0);
        self.processor.monitor.rollbacks.inc();
        Ok(())
    }

    async fn report(&self, writer: &mut Writer, synced: bool) -> Result<()> {
        let mut outside = self.processor.monitor.outside();
        outside.head = outside.head.and(self.processor.monitor.reading().target);
        writer.report(&outside, synced).await
    }

    fn settle(&self) -> Settling {
        let (database, schema) = (self.database.clone(), self.schemas.schema.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            postgres::rebuild_and_index(&database, &schema).await
        }))
    }

    async fn tip_feed(&self, writer: &mut Writer) -> Result<Option<Feed>> {
        let (plan, State { height, finalized_height, .. }) = (&self.processor.plan, &writer.state);
        let (height, after_mark) = (*height, finalized_height.map(|mark| mark + 1));
        if let Some((height, to)) = height.zip(plan.range.to).filter(|(height, to)| height > to) {
            warn!(
                "blocks up to {height} are stored, past `range.to`: `squid rollback --to {to}` \
                 drops them"
            );
        }
        if after_mark.is_some_and(|next| next > plan.range.last()) {
            return Ok(None);
        }
        match height {
            Some(height) => info!("resuming chain {} after block {height}", plan.chain),
            None => info!("starting chain {} at block {}", plan.chain, plan.range.from),
        }
        if height.is_none() && writer.state.identity.block.is_none() {
            writer.identify(agree(&self.processor.sources).await?);
        }
        let branch = Branch::new(
            writer.state.identity.clone(),
            writer.state.finalized.clone(),
            writer.unfinalized().await?,
        );
        let known = Known {
            store_from: after_mark.unwrap_or(0),
            ..known(writer, plan, height, height).await?
        };
        let batch_bytes = match self.definition {
            definition if definition.may_repeat_updates() => SMALL_BATCH_BYTES,
            Definition { mappings, tables, .. }
                if mappings.is_empty() && tables.len() <= FEW_TABLES =>
            {
                BATCH_BYTES
            }
            _ => LARGE_BATCH_BYTES,
        };
        let range = BlockRange { from: after_mark.unwrap_or(plan.range.from), to: plan.range.to };
        Ok(Some(self.processor.feed(Start {
            plan: plan.clone(),
            range,
            branch,
            known,
            batch_bytes,
            watched: true,
        })))
    }

    async fn gap_feed(&self, writer: &mut Writer) -> Result<Option<Feed>> {
        self.processor.monitor.filling(writer.state.gap_span());
        let Some(plan) = plan_for_gaps(&self.processor.plan, &writer.state.open_gaps()) else {
            return Ok(None);
        };
        let (range, branch) =
            (plan.range, Branch::new(writer.state.identity.clone(), None, vec![]));
        info!("fetching what the tables lack from block {} to {}", range.from, range.last());
        let known = known(writer, &plan, range.to, range.from.checked_sub(1)).await?;
        Ok(Some(self.processor.feed(Start {
            plan: Arc::new(plan),
            range,
            branch,
            known,
            batch_bytes: SMALL_BATCH_BYTES,
            watched: false,
        })))
    }
}

/// The children announced up to one block, and the addresses read up to another.
async fn known(
    writer: &mut Writer,
    plan: &Plan,
    announced: Option<u64>,
    read: Option<u64>,
) -> Result<Known> {
    let mut known = Known::default();
    for factory in plan.factories().collect::<Vec<_>>() {
        let table = &plan.tables[factory.table];
        known.children.insert(
            factory,
            writer.addresses(&table.name, &table.columns[factory.column].name, announced).await?,
        );
    }
    for table in plan.reads.iter().map(|read| read.table).collect::<Vec<_>>() {
        known
            .read
            .insert(table, writer.addresses(&plan.tables[table].name, "address", read).await?);
    }
    Ok(known)
}

async fn next_of(feed: &mut Option<Feed>, writer: &Writer) -> Result<Next> {
    match feed {
        Some(feed) => feed.next(|earlier, next| writer.can_join(earlier, next)).await,
        None => pending().await,
    }
}
