//! A chain's one writer: rows, mappings and position in one transaction.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use futures_util::TryStreamExt;
use prometheus::IntCounter;
use sqlx::{PgConnection, Row, types::Json};

use super::{
    copy::{copy, has_rows},
    gaps, rewind,
};
use crate::{
    chain::Announced,
    fallback::SourceStatus,
    model::{BlockRef, BlockRows, Identity},
    sink::{
        format::{self, Stored},
        postgres::{
            COMMIT, Isolation, State, Watchdog,
            connection::{
                sql,
                sql::{ident, query, run},
            },
            mapping::mapper::Mapper,
            state::signed,
        },
    },
    support::secrets,
};

/// After a conflict, this many transactions take turns with the other chains rather than lose their
/// work again.
const TURNS_AFTER_CONFLICT: u32 = 50;

/// A migration or a rollback has changed the state under the writer, which commits nothing more.
#[derive(Debug, thiserror::Error)]
#[error("the stored state has changed")]
pub struct Outdated;

pub struct Writer {
    connection: PgConnection,
    isolation: Isolation,
    pub state: State,
    /// The tables whose batches mappings read.
    batched: Vec<usize>,
    turns: u32,
    retries: IntCounter,
    beats: Arc<AtomicU64>,
}

enum Work<'a> {
    Blocks(&'a [&'a BlockRows]),
    Rollback(Option<u64>),
    Gap(&'a [&'a BlockRows]),
    EndOfGaps,
}

impl Writer {
    /// The connection must lead the chain.
    pub async fn new(
        mut connection: PgConnection,
        isolation: Isolation,
        state: State,
        watchdog: &Watchdog,
        retries: IntCounter,
    ) -> Result<Self> {
        let mapper = Mapper::new(&state.schemas, &state.holdings.definition);
        mapper.prepare(&mut connection).await?;
        let batched = mapper.batched().into_iter().map(|(at, _)| at).collect();
        Ok(Self {
            connection,
            isolation,
            state,
            batched,
            turns: 0,
            retries,
            beats: watchdog.beats(),
        })
    }

    pub async fn unfinalized(&mut self) -> Result<Vec<BlockRef>> {
        self.state.unfinalized(&mut self.connection).await
    }

    /// The addresses in a column, each with its first block, up to block `last`.
    pub async fn addresses(
        &mut self,
        table: &str,
        column: &str,
        last: Option<u64>,
    ) -> Result<Announced> {
        let select = format!(
            "select {}, block_number from {} where chain = $1 and block_number <= $2",
            ident(column),
            self.state.schemas.table(table)
        );
        let mut rows = query(select)
            .bind(&self.state.schemas.chain)
            .bind(signed(last).unwrap_or(-1))
            .fetch(&mut self.connection);
        let mut addresses = Announced::default();
        while let Some(row) = rows.try_next().await? {
            self.beats.fetch_add(1, Relaxed);
            if let Some(address) =
                row.try_get::<Option<&str>, _>(0)?.and_then(|text| text.parse().ok())
            {
                let first = addresses.entry(address).or_insert(u64::MAX);
                *first = (*first).min(row.try_get::<i64, _>(1)? as u64);
            }
        }
        Ok(addresses)
    }

    /// Whether a part can share a transaction with those before it. Mappings see each unfinalized
    /// block alone.
    pub fn can_join(&self, earlier: &[&BlockRows], next: &BlockRows) -> bool {
        let is_mapped = |batch: &[&BlockRows]| self.batched.iter().any(|&at| has_rows(at, batch));
        next.is_final || next.row_count() == 0 || !is_mapped(earlier)
    }

    pub async fn write(&mut self, batch: &[&BlockRows]) -> Result<()> {
        if self.state.identity.block.is_none() {
            self.state.identity.block = batch.iter().find_map(|part| part.witness.clone());
        }
        self.transact(Work::Blocks(batch)).await?;
        self.state.height = last(batch).map(|block| block.number).or(self.state.height);
        if let Some(mark) = mark(batch) {
            (self.state.finalized_height, self.state.finalized) =
                (Some(mark.number), Some(mark.clone()));
        }
        Ok(())
    }

    pub fn identify(&mut self, identity: Identity) {
        self.state.identity = identity;
    }

    pub async fn roll_back(&mut self, kept: Option<u64>) -> Result<()> {
        let kept = kept.max(self.state.finalized_height);
        self.transact(Work::Rollback(kept)).await?;
        self.state.height = kept;
        Ok(())
    }

    pub async fn fill_gap(&mut self, batch: &[&BlockRows]) -> Result<()> {
        self.transact(Work::Gap(batch)).await?;
        self.state.gap_height = last(batch).map(|block| block.number).or(self.state.gap_height);
        Ok(())
    }

    /// Leaves the writer outdated: what was filled may call for further gaps, and for more
    /// contracts to follow.
    pub async fn end_gaps(&mut self) -> Result<()> {
        self.transact(Work::EndOfGaps).await
    }

    /// Tells `squid status` how things are, and other squids that this one is alive.
    pub async fn report(&mut self, outside: &SourceStatus, synced: bool) -> Result<()> {
        self.state.synced |= synced;
        let update = format!(
            "update {} set head = coalesce($2, head), source = $3, trouble = $4, synced = $5, \
             seen_at = now() where revision = $1",
            self.state.schemas.state_table("squid_status")
        );
        let update = query(update)
            .bind(self.state.revision)
            .bind(signed(outside.head))
            .bind(&outside.source)
            .bind(&outside.trouble);
        let changed =
            update.bind(self.state.synced).execute(&mut self.connection).await?.rows_affected();
        self.beats.fetch_add(1, Relaxed);
        if changed == 1 { Ok(()) } else { Err(Outdated.into()) }
    }

    /// Leaves the reason for `squid status`, if the database still listens.
    pub async fn give_up(mut self, reason: &str) {
        let update = format!(
            "update {} set trouble = $2 where revision = $1",
            self.state.schemas.state_table("squid_status")
        );
        let _ = query(update)
            .bind(self.state.revision)
            .bind(secrets::scrub(reason))
            .execute(&mut self.connection)
            .await;
    }

    pub async fn close(self) -> Result<()> {
        Ok(sqlx::Connection::close(self.connection).await?)
    }

    /// Gives the session back, still leading the chain.
    pub async fn into_connection(mut self) -> Result<PgConnection> {
        run(&mut self.connection, "discard temp").await?;
        Ok(self.connection)
    }

    async fn transact(&mut self, work: Work<'_>) -> Result<()> {
        for attempt in 0u64.. {
            match self.attempt(&work).await {
                Err(error) if sql::caused_by(&error, sql::is_conflict) => {
                    self.retries.inc();
                    self.turns = TURNS_AFTER_CONFLICT;
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(
                        ..=attempt.min(20) * 10,
                    )))
                    .await;
                }
                outcome => {
                    outcome?;
                    break;
                }
            }
        }
        self.turns = self.turns.saturating_sub(1);
        self.beats.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Leaves no transaction open.
    async fn attempt(&mut self, work: &Work<'_>) -> Result<()> {
        if let Err(error) = self.begin_and_do(work).await {
            // If the connection is lost, so is the transaction.
            let _ = run(&mut self.connection, "rollback").await;
            return Err(error);
        }
        Ok(run(&mut self.connection, COMMIT).await?)
    }

    async fn begin_and_do(&mut self, work: &Work<'_>) -> Result<()> {
        let State { schemas, holdings, .. } = &self.state;
        // Before the snapshot is taken, so that it shows the journal as it is. Final blocks leave
        // the journal alone.
        let all_final = self.state.height == self.state.finalized_height
            && matches!(work, Work::Blocks(batch) if batch.iter().all(|part| part.is_final));
        let journal = match work {
            Work::Blocks(_) if holdings.definition.mappings.is_empty() => String::new(),
            Work::Gap(_) => String::new(),
            _ if all_final && self.turns == 0 => {
                format!("lock table {} in row exclusive mode", schemas.table("squid_undo"))
            }
            _ => rewind::lock_journal(&self.state).unwrap_or_default(),
        };
        run(&mut self.connection, format!("{}; {journal}", self.isolation.begin())).await?;
        match *work {
            Work::Blocks(batch) => self.store(batch).await?,
            Work::Rollback(kept) => {
                self.fence(None).await?;
                rewind::unfinalized(&mut self.connection, &self.state, kept).await?;
            }
            Work::Gap(batch) => {
                self.fence(last(batch).map(|block| block.number)).await?;
                gaps::fill(&mut self.connection, &self.state, batch).await?;
            }
            Work::EndOfGaps => {
                self.fence(None).await?;
                let state = State::lock(&mut self.connection, &self.state.schemas).await?;
                gaps::end(&mut self.connection, state).await?;
            }
        }
        Ok(())
    }

    async fn fence(&mut self, gap_height: Option<u64>) -> Result<()> {
        let update = format!(
            "update {} set gap_height = coalesce($2, gap_height) where revision = $1",
            self.state.schemas.state_table("squid_status")
        );
        let changed = query(update)
            .bind(self.state.revision)
            .bind(signed(gap_height))
            .execute(&mut self.connection)
            .await?;
        if changed.rows_affected() == 1 { Ok(()) } else { Err(Outdated.into()) }
    }

    async fn store(&mut self, batch: &[&BlockRows]) -> Result<()> {
        let frozen = self.advance(batch).await?;
        let (connection, State { schemas, holdings, .. }) = (&mut self.connection, &self.state);
        for (at, table) in holdings.definition.tables.iter().enumerate() {
            copy(connection, &schemas.table(&table.name), table, at, batch).await?;
        }
        if holdings.definition.mappings.is_empty() {
            return Ok(());
        }
        let new_mark = mark(batch).map(|block| block.number);
        let mapped =
            batch.iter().rfind(|part| self.batched.iter().any(|&at| has_rows(at, &[part])));
        let block = mapped
            .and_then(|part| part.last.as_ref())
            .map(|block| block.number)
            .filter(|&number| Some(number) > new_mark);
        let begin = query(format!("select {}($1, $2, $3)", schemas.table("squid_begin")));
        begin
            .bind(&schemas.chain)
            .bind(signed(block))
            .bind(signed(new_mark))
            .execute(&mut *connection)
            .await?;
        if frozen || mapped.is_none() {
            return Ok(());
        }
        for (at, table) in self.batched.iter().map(|&at| (at, &holdings.definition.tables[at])) {
            copy(connection, &format!("pg_temp.{}", ident(&table.batch_name())), table, at, batch)
                .await?;
        }
        Mapper::new(schemas, &holdings.definition).run(connection).await
    }

    /// Moves the position, and returns whether the mappings are frozen.
    async fn advance(&mut self, batch: &[&BlockRows]) -> Result<bool> {
        let (status, blocks) = (
            self.state.schemas.state_table("squid_status"),
            self.state.schemas.state_table("squid_blocks"),
        );
        let statement = query(format!(
            "with added as (insert into {blocks} select * from unnest($8::bigint[], $9::text[]) \
             on conflict do nothing),
                settled as (delete from {blocks} where number <= $5)
            update {status} set height = coalesce($3, height), hash = coalesce($4, hash), identity \
             = $7,
                rows_written = rows_written + $10,
                finalized_height = coalesce($5, finalized_height), finalized_hash = coalesce($6, \
             finalized_hash)
            where revision = $1 and height is not distinct from $2 returning frozen"
        ));
        let mut statement = statement.bind(self.state.revision).bind(signed(self.state.height));
        for block in [last(batch), mark(batch)] {
            statement = statement
                .bind(block.map(|block| block.number as i64))
                .bind(block.map(|block| block.hash.as_str()));
        }
        let above_mark =
            |block: &&BlockRef| mark(batch).is_none_or(|mark| block.number > mark.number);
        let unfinalized = batch.iter().filter_map(|part| part.last.as_ref()).filter(above_mark);
        let (numbers, hashes): (Vec<_>, Vec<_>) =
            unfinalized.map(|block| (block.number as i64, block.hash.as_str())).unzip();
        let rows: usize = batch.iter().map(|part| part.row_count()).sum();
        let row = statement
            .bind(Json(format::Identity::of(&self.state.identity)))
            .bind(numbers)
            .bind(hashes)
            .bind(rows as i64)
            .fetch_optional(&mut self.connection)
            .await?;
        Ok(row.ok_or(Outdated)?.try_get(0)?)
    }
}

fn last<'a>(batch: &[&'a BlockRows]) -> Option<&'a BlockRef> {
    batch.iter().rev().find_map(|part| part.last.as_ref())
}

fn mark<'a>(batch: &[&'a BlockRows]) -> Option<&'a BlockRef> {
    batch.iter().rev().find_map(|part| part.finalized.as_ref())
}
