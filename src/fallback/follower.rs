//! The data path through one source: from the delivered position, through forks, to the end of the
//! range.

use std::{mem, slice, sync::Arc, time::Duration};

use futures_util::StreamExt;
use tokio::time::sleep;
use tracing::info;

use super::shared_branch::{SharedBranch, common_ancestor, unsteady};
use crate::{
    chain::{Block, Query},
    model::{BlockRange, BlockRef, Identity},
    source::{BlockStream, Delivery, Failure, Source, StreamError, StreamRange},
    support::steps::Steps,
};

/// How often a bounded run asks whether its last block is final.
const FINALITY_POLL: Duration = Duration::from_millis(500);

/// What is to be fetched.
#[derive(Clone)]
pub struct Job {
    pub query: Arc<Query>,
    pub range: BlockRange,
    pub finalized_only: bool,
    pub open: Opener,
}

/// Gives what [`Source::stream`] does, perhaps with fewer of the items that make no row.
pub type Opener = Arc<dyn Fn(Arc<dyn Source>, StreamRange) -> BlockStream + Send + Sync>;

/// A change of the canonical chain.
#[derive(Debug)]
pub enum Event {
    Blocks {
        blocks: Vec<Block>,
        /// The finalized mark, if it rose.
        finalized: Option<BlockRef>,
        /// The source's own head, and its finalized head.
        head: Option<u64>,
        source_finalized: Option<BlockRef>,
        identity: Identity,
    },
    /// Everything above this block, or everything, is orphaned.
    Rollback(Option<BlockRef>),
}

/// Ends only when the range's last block is delivered and final.
pub struct Follower {
    source: Arc<dyn Source>,
    job: Job,
    branch: SharedBranch,
    phase: Phase,
    /// Whether the whole range was final before the stream started.
    all_final: bool,
}

enum Phase {
    Starting,
    Opening,
    Reading(BlockStream),
    /// With any blocks of its chain that the source named.
    Forked(Vec<BlockRef>),
    /// The source's chain ends at this block now.
    Rewound(BlockRef),
    AwaitingFinality {
        has_asked: bool,
    },
    Finalizing,
    Done,
}

type Step = Result<(Option<Event>, Phase), Failure>;

impl Steps for Follower {
    type Item = Event;
    type Error = Failure;

    async fn next(&mut self) -> Result<Option<Event>, Failure> {
        loop {
            let event;
            (event, self.phase) = match mem::replace(&mut self.phase, Phase::Done) {
                Phase::Starting => self.check_chain().await?,
                Phase::Opening => self.open(),
                Phase::Reading(stream) => self.read(stream).await?,
                Phase::Forked(named) => self.roll_back(&named, u64::MAX).await?,
                Phase::Rewound(head) => self.roll_back(slice::from_ref(&head), head.number).await?,
                Phase::AwaitingFinality { has_asked } => self.await_finality(has_asked).await?,
                Phase::Finalizing => self.finalize().await?,
                Phase::Done => return Ok(None),
            };
            if event.is_some() {
                return Ok(event);
            }
        }
    }
}

impl Follower {
    pub fn new(source: Arc<dyn Source>, job: Job, branch: SharedBranch) -> Self {
        Self { all_final: job.finalized_only, source, job, branch, phase: Phase::Starting }
    }

    /// For a source whose head is on a shorter branch than the delivered one.
    pub fn rewound_to(self, head: BlockRef) -> Self {
        Self { phase: Phase::Rewound(head), ..self }
    }

    async fn check_chain(&mut self) -> Step {
        // From the first block on, parent hashes keep other chains out.
        let unlinked =
            self.branch.position().is_none() || !self.job.query.dialect.has_parent_hashes();
        if unlinked && self.branch.get().identity.block.is_some() {
            self.branch.verify(&*self.source).await?;
        }
        Ok((None, Phase::Opening))
    }

    fn open(&self) -> (Option<Event>, Phase) {
        let range = self.job.after(self.branch.position());
        (None, Phase::Reading((self.job.open)(self.source.clone(), range)))
    }

    async fn read(&mut self, mut stream: BlockStream) -> Step {
        let Some(next) = stream.next().await else { return Ok((None, self.after_last_block())) };
        match next.and_then(|delivery| self.accept(delivery, self.all_final)) {
            Ok(event) => Ok((Some(event), Phase::Reading(stream))),
            Err(StreamError::Fork(named)) => Ok((None, Phase::Forked(named))),
            Err(StreamError::Rewound(head)) => Ok((None, Phase::Rewound(head))),
            Err(StreamError::Failed(failure)) => Err(failure),
        }
    }

    fn accept(&self, delivery: Delivery, all_final: bool) -> Result<Event, StreamError> {
        let Delivery { blocks, head, finalized: source_finalized } = delivery;
        let mut branch = self.branch.get();
        let vouched = blocks
            .last()
            .filter(|_| all_final)
            .map(|block| &block.id)
            .or(source_finalized.as_ref());
        let finalized = branch.extend(&blocks, vouched)?;
        let identity = &mut branch.identity;
        if let Some(first) = blocks.first().map(|block| &block.id) {
            let is_final = finalized.as_ref().is_some_and(|mark| first.number <= mark.number);
            identity.chain_id = identity.chain_id.or(self.source.known_chain_id());
            identity.block = identity.block.take().or_else(|| source_finalized.clone());
            identity.origin = identity.origin.take().or_else(|| is_final.then(|| first.clone()));
        }
        Ok(Event::Blocks { blocks, finalized, head, source_finalized, identity: identity.clone() })
    }

    fn after_last_block(&self) -> Phase {
        let branch = self.branch.get();
        let is_at_end = self.all_final
            || branch.position().is_some_and(|last| last.number >= self.job.range.last());
        if is_at_end && branch.finalized() == branch.position() {
            Phase::Done
        } else {
            Phase::AwaitingFinality { has_asked: false }
        }
    }

    async fn roll_back(&mut self, named: &[BlockRef], top: u64) -> Step {
        let ancestor = common_ancestor(&*self.source, &self.branch, named, top).await?;
        self.branch.get().roll_back(ancestor.as_ref().map(|block| block.number));
        Ok((Some(Event::Rollback(ancestor)), Phase::Opening))
    }

    async fn await_finality(&mut self, has_asked: bool) -> Step {
        if has_asked {
            sleep(FINALITY_POLL).await;
        }
        let (to, finalized) = (self.job.range.last(), self.source.finalized_head().await?);
        if finalized.as_ref().is_some_and(|finalized| finalized.number >= to) {
            return Ok((None, Phase::Finalizing));
        }
        if !has_asked {
            info!("waiting for block {to} to be final");
        }
        let head = self.source.head().await?.map(|head| head.number);
        let event = self
            .accept(Delivery { blocks: vec![], head, finalized }, false)
            .map_err(|_| unsteady())?;
        Ok((Some(event), Phase::AwaitingFinality { has_asked: true }))
    }

    async fn finalize(&mut self) -> Step {
        self.all_final = true;
        let (to, Some(position)) = (self.job.range.last(), self.branch.position()) else {
            return Ok((None, Phase::Opening));
        };
        // The range may have been cut short since, which leaves later blocks to wait for their own
        // finality.
        let last = self
            .branch
            .get()
            .blocks()
            .take_while(|block| block.number <= to)
            .last()
            .cloned()
            .unwrap_or(position);
        if self.source.hash_at(last.number).await?.as_ref() != Some(&last.hash) {
            return Ok((None, Phase::Forked(vec![])));
        }
        let mut branch = self.branch.get();
        let (finalized, identity) = (branch.finalize(last.number.min(to)), branch.identity.clone());
        let event = Event::Blocks {
            blocks: vec![],
            finalized,
            head: None,
            source_finalized: None,
            identity,
        };
        Ok((Some(event), if last.number >= to { Phase::Done } else { Phase::Opening }))
    }
}

impl Job {
    fn after(&self, position: Option<BlockRef>) -> StreamRange {
        let next = position.as_ref().map_or(0, |block| block.number + 1);
        StreamRange {
            query: self.query.clone(),
            from: if position.is_some() { next } else { self.range.from },
            parent_hash: position.map(|block| block.hash),
            to: self.range.to,
            finalized_only: self.finalized_only,
        }
    }
}
