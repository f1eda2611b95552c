//! A writer's transactions, each tried again for as long as that can help.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use prometheus::IntCounter;
use sqlx::PgConnection;
use tokio::time::{Instant, sleep};

use super::{blocks::Blocks, forks, gaps, rewind, widening};
use crate::{
    handlers::{Batch, HandlerFailure},
    model::BlockRows,
    sink::{
        SinkError,
        postgres::{
            COMMIT, ChainSchemas, Isolation, State,
            connection::{
                recovery::{AFTER_CONFLICT, end_transaction},
                sql,
            },
            ddl::long_values,
            mapping::{
                blame::MappingFailure,
                diagnosis::diagnose,
                handling::Input,
                independence::{self, Schedule},
                journal::{self, Since},
                mapper::Mapper,
                replay::{Replay, Span},
                script::Script,
            },
        },
    },
    support::retry::QUICK_RETRIES,
};

/// After a conflict, this many transactions take turns with the other chains rather than lose their
/// work again.
const TURNS_AFTER_CONFLICT: u32 = 50;
/// How much the journal has pinned is looked at this often, and before each batch of so many rows.
const JOURNAL_LOOK: (Duration, usize) = (Duration::from_secs(5), 4000);
/// At the tip, this many of the last steps are checked together, and no more often than this.
const TIP_CHECK: (u32, Duration) = (8, Duration::from_secs(30));

const NO_CHANGE: &str = "revision = revision";

/// A session that leads its chain.
pub struct Committer {
    pub connection: PgConnection,
    pub state: State,
    /// What the handlers may go on with, once they are through the next batch.
    pub foreseen: Option<Batch>,
    /// To Postgres, as it was when the chain resumed.
    pub round_trip: Duration,
    isolation: Isolation,
    turns: u32,
    retries: IntCounter,
    checks: Schedule,
    /// The steps since the last check of the tip, and when that was.
    unchecked: (u32, Option<Instant>),
    journal_seen: Instant,
}

#[derive(Clone, Copy)]
enum Work<'a> {
    Blocks(Blocks<'a>),
    Rollback(Option<u64>),
    Gap(Blocks<'a>),
    EndOfGaps,
    TipCheck,
}

impl Committer {
    pub fn new(
        connection: PgConnection,
        isolation: Isolation,
        schemas: &ChainSchemas,
        retries: IntCounter,
    ) -> Self {
        let (state, checks) = (State::empty(schemas), Schedule::default());
        Self {
            connection,
            state,
            foreseen: None,
            round_trip: Duration::ZERO,
            isolation,
            turns: 0,
            retries,
            checks,
            unchecked: (0, None),
            journal_seen: Instant::now(),
        }
    }

    /// If a mapping fails, the blocks before the failing one are stored all the same.
    pub async fn write(&mut self, batch: &[&BlockRows]) -> Result<()> {
        widening::make_room(&mut self.connection, &self.state, batch).await?;
        let error = match self.write_whole(Blocks(batch)).await {
            Err(error) if MappingFailure::is(&error) => error,
            Err(error) => {
                self.write_before(
                    error.downcast_ref().map(|failure: &HandlerFailure| failure.block),
                    batch,
                )
                .await;
                return Err(error);
            }
            Ok(()) => return Ok(()),
        };
        let Some((span, _)) = Blocks(batch).mapped(&self.state) else { return Err(error) };
        let mut script = self.begin(false);
        Blocks(batch)
            .load(&mut self.connection, &mut script, &self.state, false, self.round_trip)
            .await?;
        script.run(&mut self.connection).await?;
        let diagnosis =
            diagnose(&mut self.connection, Replay::in_place(&self.state), span, error).await;
        end_transaction(&mut self.connection).await?;
        let diagnosis = diagnosis?;
        self.write_before(diagnosis.block, batch).await;
        Err(diagnosis.error)
    }

    async fn write_before(&mut self, failing: Option<u64>, batch: &[&BlockRows]) {
        let before = batch.iter().filter_map(|part| part.before(failing?)).collect_vec();
        if !before.is_empty() {
            // The failure that is known says more than one of these could.
            let _ = self.write_whole(Blocks(&before.iter().collect_vec())).await;
        }
    }

    async fn write_whole(&mut self, blocks: Blocks<'_>) -> Result<()> {
        self.transact(Work::Blocks(blocks)).await?;
        self.unchecked.0 += u32::from(!blocks.are_final() && blocks.mapped(&self.state).is_some());
        blocks.advance(&mut self.state);
        Ok(())
    }

    pub async fn roll_back(&mut self, kept: Option<u64>) -> Result<()> {
        let kept = kept.max(self.state.finalized_height);
        self.transact(Work::Rollback(kept)).await?;
        self.state.height = kept;
        Ok(())
    }

    pub async fn fill_gap(&mut self, batch: &[&BlockRows]) -> Result<()> {
        widening::make_room(&mut self.connection, &self.state, batch).await?;
        self.transact(Work::Gap(Blocks(batch))).await?;
        self.state.gap_height =
            Blocks(batch).last().map(|block| block.number).or(self.state.gap_height);
        Ok(())
    }

    pub async fn end_gaps(&mut self) -> Result<()> {
        self.transact(Work::EndOfGaps).await
    }

    /// Blocks that came one by one are checked against the same blocks as one batch, between two
    /// writes.
    pub async fn check_tip_if_due(&mut self) -> Result<()> {
        let (steps, last_check) = self.unchecked;
        if steps > 1
            && self.checks.is_due()
            && !self.state.frozen
            && last_check.is_none_or(|at| at.elapsed() > TIP_CHECK.1)
        {
            self.unchecked = (0, Some(Instant::now()));
            self.transact(Work::TipCheck).await.map_err(|error| {
                independence::failed_when(
                    error,
                    "the last blocks come as one batch, though they passed one by one",
                )
            })?;
        }
        Ok(())
    }

    /// Leaves no transaction open.
    async fn transact(&mut self, work: Work<'_>) -> Result<()> {
        let (mut conflicts, mut strains) = (0, QUICK_RETRIES.into_iter());
        loop {
            let outcome = self.attempt(work).await;
            let Err(error) = &outcome else { break };
            // If the connection is lost, so is the transaction.
            let _ = end_transaction(&mut self.connection).await;
            if sql::caused_by(error, sql::is_conflict) {
                self.retries.inc();
                self.turns = TURNS_AFTER_CONFLICT;
                sleep(AFTER_CONFLICT.jittered(conflicts)).await;
                conflicts += 1;
            } else if let Some(pause) =
                sql::caused_by(error, sql::is_strain).then(|| strains.next()).flatten()
            {
                sleep(pause).await;
            } else if !self.adjusts_to(&outcome).await? {
                return outcome;
            }
        }
        self.turns = self.turns.saturating_sub(1);
        Ok(())
    }

    /// Whether the failure came of something that the writer has now taken in: a rebuild that has
    /// begun or ended, or an index that needs its long form.
    async fn adjusts_to(&mut self, outcome: &Result<()>) -> Result<bool> {
        let Err(error) = outcome else { return Ok(false) };
        let code = sql::complaint(error).map(|complaint| complaint.code());
        let is_bad_copy = matches!(code, Some("08P01" | "22P03"));
        if is_bad_copy
            && widening::widened(&mut self.connection, &self.state).await? != self.state.widened
        {
            return Err(SinkError::Outdated.into());
        }
        let lacks_key = code == Some("42P10");
        if !(lacks_key
            || long_values::may_mend(error)
            || matches!(error.downcast_ref(), Some(SinkError::Outdated)))
        {
            return Ok(false);
        }
        let (connection, known) = (&mut self.connection, &mut self.state);
        let states = State::sharing(connection, &known.schemas.schema).await?;
        let is_mended =
            long_values::mend(connection, outcome, &known.schemas.schema, &states).await?;
        let now = State::load(connection, &known.schemas).await?;
        let Some(now) =
            now.filter(|now| (now.revision, now.height) == (known.revision, known.height))
        else {
            return Ok(false);
        };
        let has_changed = (now.frozen, &now.inputs.keys) != (known.frozen, &known.inputs.keys);
        (known.frozen, known.inputs.keys) = (now.frozen, now.inputs.keys);
        Ok(is_mended || has_changed)
    }

    fn begin<'a>(&self, is_shared: bool) -> Script<'a> {
        let mut script = Script::default();
        script.push(self.isolation.begin());
        if self.state.holdings.definition.has_code() {
            script.push(journal::take_turn(&self.state.schemas.schema, is_shared));
        }
        script
    }

    /// Starts a transaction that is sure of the state's revision, and makes this change to it.
    async fn begin_fenced(&mut self, turn: Option<String>, change: &str) -> Result<()> {
        let (mut script, State { schemas, revision, frozen, .. }) =
            (Script::default(), &self.state);
        [self.isolation.begin().into()]
            .into_iter()
            .chain(turn)
            .for_each(|statement| script.push(statement));
        script.push_fence(&format!(
            "update {} set {change} where revision = {revision} and frozen = {frozen}",
            schemas.state_table("squid_status")
        ));
        script.run(&mut self.connection).await.map(drop)
    }

    async fn attempt(&mut self, work: Work<'_>) -> Result<()> {
        match work {
            Work::Blocks(blocks) => return self.store(blocks).await,
            Work::TipCheck => return self.check_tip().await,
            Work::Rollback(kept) => {
                self.begin_fenced(rewind::take_turn(&self.state), NO_CHANGE).await?;
                forks::record(&mut self.connection, &self.state, kept).await?;
                rewind::unfinalized(&mut self.connection, &self.state, kept).await?;
            }
            Work::Gap(blocks) => {
                self.begin_fenced(
                    None,
                    &blocks
                        .last()
                        .map_or(NO_CHANGE.into(), |last| format!("gap_height = {}", last.number)),
                )
                .await?;
                gaps::fill(&mut self.connection, &self.state, blocks.0).await?;
            }
            Work::EndOfGaps => {
                self.begin_fenced(rewind::take_turn(&self.state), NO_CHANGE).await?;
                let state = State::lock(&mut self.connection, &self.state.schemas).await?;
                gaps::end(&mut self.connection, state).await?;
            }
        }
        Ok(sql::run(&mut self.connection, COMMIT).await?)
    }

    /// One round trip, unless it has many rows, is checked, or reorders the journal.
    async fn store(&mut self, blocks: Blocks<'_>) -> Result<()> {
        let mapped = blocks.mapped(&self.state);
        let handled = mapped.and_then(|_| Mapper::of(&self.state).handled(blocks.0));
        let foreseen = self.foreseen.take();
        Mapper::of(&self.state).start_handlers(handled.clone()).await?;
        let final_rows = mapped.filter(|_| blocks.are_final()).map_or(0, |(_, rows)| rows);
        let mut reorders = false;
        if mapped.is_some()
            && (self.journal_seen.elapsed() > JOURNAL_LOOK.0 || final_rows > JOURNAL_LOOK.1)
        {
            reorders =
                journal::is_worth_reordering(&mut self.connection, &self.state, final_rows).await?;
            self.journal_seen = Instant::now();
        }
        let checked = mapped.filter(|_| {
            self.checks.is_due()
                && blocks.0.iter().map(|part| part.block_count()).sum::<usize>() > 1
        });
        let is_all_final = blocks.are_final() && self.state.height == self.state.finalized_height;
        // Handlers read their entities from a cache, so no other chain may write meanwhile.
        let may_share = self.state.holdings.definition.handlers.is_none();
        let mut script = self
            .begin(may_share && is_all_final && self.turns == 0 && !reorders && checked.is_none());
        let (connection, state) = (&mut self.connection, &self.state);
        blocks.push_position(&mut script, state);
        forks::confirmation(state, blocks).inspect(|statement| script.push(statement));
        let into_batches =
            !state.holdings.definition.mappings.is_empty() && mapped.is_some() && !reorders;
        blocks.load(connection, &mut script, state, into_batches, self.round_trip).await?;
        if let Some(mark) =
            blocks.mark().filter(|_| !is_all_final && state.holdings.definition.has_code())
        {
            script.push(journal::finalize(&state.schemas, mark.number));
        }
        if let Some((span, _)) = checked {
            script.run(connection).await?;
            self.checks.check(connection, Replay::in_place(state), span, Instant::now()).await?;
        }
        if reorders {
            script.run(connection).await?;
            let (mut undone, mut after) =
                (journal::undo(connection, state, Since::Start).await?, state.clone());
            if undone.iter().all(|(whose, _)| *whose != state.schemas.state_schema) {
                undone.push((state.schemas.state_schema.clone(), state.height));
            }
            blocks.advance(&mut after);
            journal::redo(connection, &after, undone).await?;
        } else if let Some((span, rows)) = mapped {
            let mark = blocks.mark().map(|mark| mark.number).or(state.finalized_height);
            script.push(journal::step(&state.schemas, span, rows, Some(span.last) <= mark));
            Mapper::of(state).push(
                &mut script,
                Input::InMemory { batch: handled.as_ref(), next: foreseen.as_ref() },
            );
        }
        COMMIT.split(';').for_each(|statement| script.push(statement));
        script.run(connection).await.map(drop)
    }

    async fn check_tip(&mut self) -> Result<()> {
        let started = Instant::now();
        self.begin_fenced(rewind::take_turn(&self.state), NO_CHANGE).await?;
        let (connection, state) = (&mut self.connection, &self.state);
        let undone = journal::undo(connection, state, Since::Last(TIP_CHECK.0)).await?;
        let own = undone.into_iter().find(|(whose, _)| *whose == state.schemas.state_schema);
        if let Some(span) = own.and_then(|(_, after)| Span::between(after, state.height)) {
            self.checks.check(connection, Replay::in_place(state), span, started).await?;
        }
        Ok(sql::run(connection, "rollback").await?)
    }
}
