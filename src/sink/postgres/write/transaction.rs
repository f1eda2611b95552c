//! Rows, mappings and position in one transaction.

use anyhow::Result;
use prometheus::IntCounter;
use sqlx::{PgConnection, Row, types::Json};

use super::{
    copy::{copy, has_rows},
    gaps, rewind,
};
use crate::{
    model::{BlockRef, BlockRows},
    sink::{
        SinkError,
        format::{self, Stored},
        postgres::{
            COMMIT, Isolation, State,
            connection::{
                recovery::AFTER_CONFLICT,
                sql::{self, ident, query, run},
            },
            mapping::mapper::Mapper,
            state::signed,
        },
    },
};

/// After a conflict, this many transactions take turns with the other chains rather than lose their
/// work again.
const TURNS_AFTER_CONFLICT: u32 = 50;

/// A session that leads its chain.
pub struct Committer {
    pub connection: PgConnection,
    pub isolation: Isolation,
    pub state: State,
    pub turns: u32,
    pub retries: IntCounter,
}

enum Work<'a> {
    Blocks(&'a [&'a BlockRows]),
    Rollback(Option<u64>),
    Gap(&'a [&'a BlockRows]),
    EndOfGaps,
}

impl Committer {
    pub async fn write(&mut self, batch: &[&BlockRows]) -> Result<()> {
        if let Some(last) = batch.last() {
            self.state.identity.clone_from(&last.identity);
        }
        self.transact(Work::Blocks(batch)).await?;
        self.state.height = last(batch).map(|block| block.number).or(self.state.height);
        if let Some(mark) = mark(batch) {
            (self.state.finalized_height, self.state.finalized) =
                (Some(mark.number), Some(mark.clone()));
        }
        Ok(())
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

    pub async fn end_gaps(&mut self) -> Result<()> {
        self.transact(Work::EndOfGaps).await
    }

    async fn transact(&mut self, work: Work<'_>) -> Result<()> {
        for attempt in 0.. {
            match self.attempt(&work).await {
                Err(error) if sql::caused_by(&error, sql::is_conflict) => {
                    self.retries.inc();
                    self.turns = TURNS_AFTER_CONFLICT;
                    tokio::time::sleep(AFTER_CONFLICT.jittered(attempt)).await;
                }
                outcome => {
                    outcome?;
                    break;
                }
            }
        }
        self.turns = self.turns.saturating_sub(1);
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
        if changed.rows_affected() == 1 { Ok(()) } else { Err(SinkError::Outdated.into()) }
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
        let mapped = batch
            .iter()
            .rfind(|part| self.state.inputs.batched.iter().any(|&at| has_rows(at, &[part])));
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
        for (at, table) in
            self.state.inputs.batched.iter().map(|&at| (at, &holdings.definition.tables[at]))
        {
            copy(connection, &format!("pg_temp.{}", ident(&table.batch_name())), table, at, batch)
                .await?;
        }
        Mapper::of(&self.state).run(connection).await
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
        Ok(row.ok_or(SinkError::Outdated)?.try_get(0)?)
    }
}

fn last<'a>(batch: &[&'a BlockRows]) -> Option<&'a BlockRef> {
    batch.iter().rev().find_map(|part| part.last.as_ref())
}

fn mark<'a>(batch: &[&'a BlockRows]) -> Option<&'a BlockRef> {
    batch.iter().rev().find_map(|part| part.finalized.as_ref())
}
