//! What every sink offers.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use futures_util::stream::BoxStream;
use prometheus::IntCounter;

use super::{
    definition::Definition,
    error::SinkError,
    status::Status,
    step::{Risk, Step},
};
use crate::{
    chain::{Announcements, Coverage, Plan},
    model::{BlockRange, BlockRef, BlockRows, Identity, table::Rows},
};

/// The place where one chain is stored.
#[async_trait(?Send)]
pub trait Sink {
    fn abilities(&self) -> Abilities;

    /// The server that holds it, in words with no password, where there is one.
    fn server(&self) -> Option<String> {
        None
    }

    /// `range` is the manifest's, where that could be read.
    async fn status(&self, range: Result<BlockRange>) -> Result<Status>;

    /// What the manifest selected that it was last used with.
    async fn coverage(&self) -> Result<Vec<Coverage>>;

    /// The other chains whose rows go into the same entities.
    async fn peers(&self) -> Result<Vec<String>> {
        Ok(vec![])
    }

    /// Of each table and entity, roughly where there are many. Empty where that is costly to tell.
    async fn row_counts(&self) -> Result<Vec<(String, u64)>> {
        Ok(vec![])
    }

    /// What [`Self::migrate`] would do, and what an earlier migration has left to do.
    async fn migration(&self, _wanted: &Definition) -> Result<Vec<Step>> {
        Ok(vec![])
    }

    /// Takes all steps, or none if one is riskier than `allowed`.
    async fn migrate(&self, _wanted: &Definition, _allowed: Risk) -> Result<()> {
        Ok(())
    }

    /// The slow work that a migration or a rollback leaves. A writer does it too.
    async fn do_chores(&self) -> Result<()> {
        Ok(())
    }

    /// Makes a rebuild due if handlers have met pages that failed, and returns how many.
    async fn forget_failed_pages(&self) -> Result<u64> {
        Ok(0)
    }

    /// Drops the rows above `kept`, even final ones, or all rows.
    async fn drop_above(&self, kept: Option<u64>) -> Result<()>;

    /// Becomes the chain's one writer. A sink that waits for another to end calls `standing_by`
    /// first.
    async fn lead(
        &self,
        mandate: &Mandate,
        standing_by: &dyn Fn(),
    ) -> Result<Box<dyn Writer>, SinkError>;
}

#[async_trait(?Send)]
pub trait Writer {
    /// Reads what is stored, and says what to fetch. Called first, and after
    /// [`SinkError::Outdated`].
    async fn resume(&mut self) -> Result<Resumption, SinkError>;

    /// Stores the rows together with the position that they reach.
    async fn apply(&mut self, lane: Lane, batch: &[&BlockRows]) -> Result<Position, SinkError>;

    /// Shows the tip's batch that follows the one about to be applied, where its demand asks.
    fn foresee(&mut self, _batch: &[&BlockRows]) {}

    /// Undoes the blocks above `kept`, or all that are not final.
    async fn unwind(&mut self, kept: Option<u64>) -> Result<Position, SinkError>;

    /// All that was demanded on this lane has been applied.
    async fn complete(&mut self, lane: Lane) -> Result<(), SinkError>;

    /// Keeps the report for `squid status`, shows that the writer is alive, and starts what is due.
    async fn tend(&mut self, report: Report) -> Result<(Position, Chores), SinkError>;

    /// Returns when work in the background has ended. Safe to cancel.
    async fn await_chore(&mut self) -> Result<(), SinkError>;

    /// Stores what it still holds, and lets another lead.
    async fn release(self: Box<Self>) -> Result<()>;

    /// Leaves the reason for `squid status`, if the sink still listens.
    async fn give_up(self: Box<Self>, reason: String);
}

#[derive(Clone, Copy)]
pub struct Abilities {
    /// Whether it takes blocks that a reorg may undo.
    pub unfinalized: bool,
    /// Whether it migrates, and fills the gaps that a changed manifest leaves.
    pub gaps: bool,
    /// Whether several processes may write slices of the range.
    pub shards: bool,
    /// How long a writer may need to be released after a signal.
    pub grace: Duration,
}

/// What a writer is to store.
#[derive(Clone)]
pub struct Mandate {
    pub plan: Arc<Plan>,
    pub definition: Arc<Definition>,
    /// This process's slice of the range, where it has only that.
    pub shard: Option<BlockRange>,
    /// Counts the transactions that were tried again.
    pub retries: IntCounter,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// The blocks after the stored position.
    Tip,
    /// What the tables lack of earlier blocks.
    Gap,
}

pub struct Resumption {
    pub position: Position,
    pub identity: Identity,
    /// Whether nothing is stored that tells the chain, so that the sources must agree on it.
    pub is_fresh: bool,
    pub tip: Option<Demand>,
    pub gap: Option<Demand>,
}

#[derive(Clone, Copy, Default)]
pub struct Position {
    pub height: Option<u64>,
    /// The next block of the gap that is being filled, and its last.
    pub gap: Option<(u64, u64)>,
    /// Whether the entities wait for a rebuild.
    pub is_frozen: bool,
}

/// Blocks to fetch and decode.
pub struct Demand {
    pub plan: Arc<Plan>,
    pub range: BlockRange,
    /// The stored branch to go on from: its finalized mark, and the blocks above that.
    pub finalized: Option<BlockRef>,
    pub unfinalized: Vec<BlockRef>,
    pub announcements: Announcements,
    /// Blocks before this one are fetched only for what they announce.
    pub store_from: u64,
    /// Where only reads are to be made: the rows that set them off, in place of blocks.
    pub stored: Option<BoxStream<'static, Result<StoredRows>>>,
    /// The most that one write takes.
    pub batch_bytes: usize,
    /// Whether the writer works on a batch while it stores the one before.
    pub foresees: bool,
}

impl Demand {
    /// All of a plan's range, from its start.
    pub fn new(plan: Arc<Plan>, batch_bytes: usize) -> Self {
        Self {
            range: plan.range,
            plan,
            finalized: None,
            unfinalized: vec![],
            announcements: Announcements::default(),
            store_from: 0,
            stored: None,
            batch_bytes,
            foresees: false,
        }
    }
}

/// What a sink holds of the blocks from `first` to `last`, for each table that a plan's reads need.
pub struct StoredRows {
    pub first: u64,
    pub last: u64,
    pub rows: Vec<Rows>,
}

/// How the process is doing.
#[derive(Clone, Default)]
pub struct Report {
    pub height: Option<u64>,
    pub head: Option<u64>,
    /// Stored in this run.
    pub rows: Option<u64>,
    pub source: Option<String>,
    pub trouble: Option<String>,
    /// Whether the tip has been reached, or the end of the range.
    pub is_synced: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Chores {
    Running,
    Done,
}
