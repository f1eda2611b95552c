//! Contract calls and single headers, from a source that the supervisor trusts and that is shown to
//! be on the chain.

use std::{
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use itertools::Itertools;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tracing::warn;

use crate::{
    chain::evm::read::Stamps,
    model::BlockRef,
    source::{Failure, NamedSource, Reason, Source, ViewCall},
    support::{reminder::Reminder, retry::Backoff},
};

/// So many calls go to one node, and fail over together.
pub const CALLS_IN_A_GROUP: usize = 500;
/// With 100 calls in a request, this keeps a `capacity` of 200 busy.
pub const GROUPS_AT_ONCE: usize = 48;
/// After this many rounds of failures, an unfinalized block is taken to be orphaned.
const ROUNDS: u32 = 4;
const BETWEEN_ROUNDS: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(25) };
/// For this long after a failure a source is asked last, so that a pruned node is not sent all of
/// history first.
const LAST_IN_LINE: Duration = Duration::from_secs(30);

/// No node can make the calls of an unfinalized block.
#[derive(Debug, thiserror::Error)]
#[error("no node has the block")]
pub struct Orphaned;

/// Why a source is benched, and until when.
pub type Benched = Option<(Failure, Instant)>;

/// The chain that a question is about.
#[derive(Clone, Default)]
pub struct Basis {
    /// A block that the source must have.
    pub block: Option<BlockRef>,
    pub is_final: bool,
}

pub struct Caller {
    sources: Vec<NamedSource>,
    benched: watch::Receiver<Vec<Benched>>,
    /// Hears why questions wait, and when they no longer do.
    tell: Box<dyn Fn(Option<String>) + Send + Sync>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    records: Vec<Record>,
    reminder: Reminder,
    /// Shared with each question that no source can answer.
    stuck: Arc<()>,
    /// Whether there is a reason to take back. Another feed's must not be.
    has_told: bool,
}

#[derive(Clone, Default)]
struct Record {
    failed_at: Option<Instant>,
    /// The highest final block that it has shown.
    confirmed: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    State,
    Header,
}

impl Caller {
    pub(super) fn new(
        sources: Vec<NamedSource>,
        benched: watch::Receiver<Vec<Benched>>,
        tell: Box<dyn Fn(Option<String>) + Send + Sync>,
    ) -> Self {
        let records = vec![Record::default(); sources.len()];
        Self { sources, benched, tell, memory: Memory { records, ..Memory::default() }.into() }
    }

    /// For work that follows no stream, and so knows of no benched source.
    pub fn unsupervised(sources: Vec<NamedSource>) -> Self {
        let (_, benched) = watch::channel(vec![None; sources.len()]);
        Self::new(sources, benched, Box::new(drop))
    }

    /// What each call returns, or `None` for one that reverts. The calls are in the order of their
    /// blocks.
    pub async fn call(
        &self,
        calls: &[ViewCall],
        basis: &Basis,
    ) -> Result<Vec<Option<String>>, Orphaned> {
        self.call_keeping(calls, usize::MAX, basis).await
    }

    /// As [`Self::call`], with only the first bytes of each result.
    pub async fn call_keeping(
        &self,
        calls: &[ViewCall],
        bytes: usize,
        basis: &Basis,
    ) -> Result<Vec<Option<String>>, Orphaned> {
        let Some(first) = calls.first() else { return Ok(vec![]) };
        let ask = |source: Arc<dyn Source>| async move { source.call(calls, bytes).await };
        self.insist((Need::State, first.block.number), basis, ask).await
    }

    /// The heights must be in order, and not above the basis.
    pub async fn stamps(&self, heights: &[u64], basis: &Basis) -> Result<Stamps, Orphaned> {
        let Some(&first) = heights.first() else { return Ok(Stamps::new()) };
        self.insist((Need::Header, first), basis, |source| source.stamps(heights)).await
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn insist<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        (need, block): (Need, u64),
        basis: &Basis,
        ask: impl Fn(Arc<dyn Source>) -> F,
    ) -> Result<T, Orphaned> {
        let mut stuck = None;
        for round in (0..).take_while(|&round| basis.is_final || round < ROUNDS) {
            let mut reasons = vec![];
            for (at, distrust) in self.candidates(need) {
                let outcome = match distrust {
                    Some(distrust) => Err(distrust),
                    None => self.ask_on_chain(at, need, basis, &ask).await,
                };
                let failure = match outcome {
                    Ok(answer) => {
                        drop(stuck);
                        self.note_answer();
                        return Ok(answer);
                    }
                    Err(failure) => failure,
                };
                self.memory().records[at] =
                    Record { failed_at: Some(Instant::now()), confirmed: None };
                let name = &self.sources[at].name;
                reasons.push(match need {
                    Need::State => format!(
                        "source {name} cannot make the reads of block {block}, which need its \
                         state: {failure}"
                    ),
                    Need::Header => {
                        format!("source {name} cannot give the time of block {block}: {failure}")
                    }
                });
            }
            if basis.is_final || round + 1 == ROUNDS {
                let why = format!(
                    "{}. Add an archive node of this chain to `sources`",
                    reasons.join("; ")
                );
                let mut memory = self.memory();
                memory.reminder.is_due(()).then(|| warn!("{why}"));
                (stuck, memory.has_told) = (Some(memory.stuck.clone()), true);
                (self.tell)(Some(why));
            }
            sleep(BETWEEN_ROUNDS.pause(round)).await;
        }
        Err(Orphaned)
    }

    fn note_answer(&self) {
        let mut memory = self.memory();
        if Arc::strong_count(&memory.stuck) == 1 && mem::take(&mut memory.has_told) {
            (self.tell)(None);
        }
    }

    /// Healthy nodes come first. One that lags or cannot serve the query may still have the state,
    /// but one that has lied is not asked.
    fn candidates(&self, need: Need) -> Vec<(usize, Option<Failure>)> {
        let (benched, memory) = (self.benched.borrow(), self.memory());
        let cause = |at: usize| {
            benched[at]
                .as_ref()
                .filter(|(_, until)| Instant::now() < *until)
                .map(|(cause, _)| cause)
        };
        let is_node = |at: usize| self.sources[at].source.can_call();
        let has_failed =
            |at: usize| memory.records[at].failed_at.is_some_and(|at| at.elapsed() < LAST_IN_LINE);
        let is_distrust = |cause: &&Failure| matches!(cause.reason, Reason::Fork | Reason::Invalid);
        (0..self.sources.len())
            .filter(|&at| need == Need::Header || is_node(at))
            .sorted_by_key(|&at| (has_failed(at), cause(at).is_some(), !is_node(at)))
            .map(|at| (at, cause(at).filter(is_distrust).cloned()))
            .collect()
    }

    async fn ask_on_chain<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        at: usize,
        need: Need,
        basis: &Basis,
        ask: &impl Fn(Arc<dyn Source>) -> F,
    ) -> Result<T, Failure> {
        // A call names an unfinalized block by its hash, which is proof enough.
        let (is_proven, may_fork) =
            (need == Need::State && !basis.is_final, need == Need::Header && !basis.is_final);
        if !is_proven {
            self.confirm(at, basis).await?;
        }
        let answer = ask(self.sources[at].source.clone()).await?;
        if may_fork {
            self.confirm(at, basis).await?;
        }
        Ok(answer)
    }

    async fn confirm(&self, at: usize, Basis { block, is_final }: &Basis) -> Result<(), Failure> {
        let confirmed = self.memory().records[at].confirmed;
        let Some(block) = block.as_ref().filter(|block| Some(block.number) > confirmed) else {
            return Ok(());
        };
        if self.sources[at].source.hash_at(block.number).await?.as_ref() != Some(&block.hash) {
            return Err(Failure::new(Reason::Fork, format!("its chain lacks {block}")));
        }
        let confirmed = &mut self.memory().records[at].confirmed;
        *confirmed = is_final.then_some(block.number).max(*confirmed);
        Ok(())
    }
}
