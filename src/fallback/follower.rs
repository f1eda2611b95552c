//! The data path through one source: from the delivered position, through forks, to the end of the
//! range.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_stream::try_stream;
use futures_util::{StreamExt, stream::BoxStream};
use tokio::time::sleep;
use tracing::info;

use super::{Branch, identity};
use crate::{
    chain::{Block, Query},
    model::{BlockRange, BlockRef},
    source::{Delivery, Failure, Source, StreamError, StreamRange},
};

/// How often a bounded run asks whether its last block is final.
const FINALITY_POLL: Duration = Duration::from_millis(500);

/// What is to be fetched.
#[derive(Clone)]
pub struct Job {
    pub query: Arc<Query>,
    pub range: BlockRange,
    pub finalized_only: bool,
}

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
    },
    /// Everything above this block, or everything, is orphaned.
    Rollback(Option<BlockRef>),
}

/// Changed only just before a session yields the matching event, so that dropping a session loses
/// nothing.
#[derive(Clone)]
pub struct SharedBranch(Arc<Mutex<Branch>>);

impl SharedBranch {
    pub fn new(branch: Branch) -> Self {
        Self(Arc::new(Mutex::new(branch)))
    }

    pub fn get(&self) -> MutexGuard<'_, Branch> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn position(&self) -> Option<BlockRef> {
        self.get().position().cloned()
    }

    pub async fn verify(&self, source: &dyn Source) -> Result<(), Failure> {
        let (identity, mark) = {
            let branch = self.get();
            (branch.identity.clone(), branch.finalized().cloned())
        };
        identity::verify(source, &identity, mark.as_ref()).await
    }
}

/// Ends only when the range's last block is delivered and final.
pub fn session(
    source: Arc<dyn Source>,
    job: Job,
    branch: SharedBranch,
) -> BoxStream<'static, Result<Event, Failure>> {
    Box::pin(try_stream! {
        // From the first block on, parent hashes keep other chains out.
        let unlinked = branch.position().is_none() || !job.query.dialect.has_parent_hashes();
        if unlinked && branch.get().identity.block.is_some() {
            branch.verify(&*source).await?;
        }
        // Whether the whole range was final before the stream started.
        let mut settled = job.finalized_only;
        loop {
            let mut stream = source.clone().stream(job.after(branch.position()));
            let mut fork = None;
            while let Some(next) = stream.next().await {
                match next.and_then(|batch| accept(&branch, batch, settled)) {
                    Ok(event) => yield event,
                    Err(StreamError::Failed(failure)) => Err(failure)?,
                    Err(StreamError::Fork(named)) => {
                        fork = Some(named);
                        break;
                    }
                }
            }
            drop(stream);
            if fork.is_none() {
                let (to, position) = (job.range.last(), branch.position());
                if branch.get().finalized() == position.as_ref() && (settled || position.as_ref().is_some_and(|last| last.number >= to)) {
                    return;
                }
                for polls in 0u64.. {
                    let finalized = source.finalized_head().await?;
                    if finalized.as_ref().is_some_and(|finalized| finalized.number >= to) {
                        break;
                    }
                    if polls == 0 {
                        info!("waiting for block {to} to be final");
                    }
                    let head = source.head().await?.map(|head| head.number);
                    yield accept(&branch, Delivery { blocks: vec![], head, finalized }, false).map_err(|_| unsteady())?;
                    sleep(FINALITY_POLL).await;
                }
                settled = true;
                let Some(last) = position else { continue };
                // The range may have been cut short since, which leaves later blocks to wait for their own finality.
                let last = branch.get().blocks().take_while(|block| block.number <= to).last().cloned().unwrap_or(last);
                if source.hash_at(last.number).await?.as_ref() == Some(&last.hash) {
                    let finalized = branch.get().finalize(last.number.min(to));
                    yield Event::Blocks { blocks: vec![], finalized, head: None, source_finalized: None };
                    if last.number >= to {
                        return;
                    }
                    continue;
                }
            }
            let ancestor = common_ancestor(&*source, &branch, &fork.unwrap_or_default()).await?;
            branch.get().roll_back(ancestor.as_ref().map(|block| block.number));
            yield Event::Rollback(ancestor);
        }
    })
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

fn accept(branch: &SharedBranch, batch: Delivery, all_final: bool) -> Result<Event, StreamError> {
    let Delivery { blocks, head, finalized: source_finalized } = batch;
    let mut branch = branch.get();
    let vouched =
        blocks.last().filter(|_| all_final).map(|block| &block.id).or(source_finalized.as_ref());
    let finalized = branch.extend(&blocks, vouched)?;
    if branch.identity.block.is_none() && !blocks.is_empty() {
        branch.identity.block.clone_from(&source_finalized);
    }
    Ok(Event::Blocks { blocks, finalized, head, source_finalized })
}

/// The last delivered block that is on the source's chain. `named` holds blocks of that chain, with
/// none left out.
async fn common_ancestor(
    source: &dyn Source,
    branch: &SharedBranch,
    named: &[BlockRef],
) -> Result<Option<BlockRef>, Failure> {
    let (ours, mark) = {
        let branch = branch.get();
        (branch.blocks().cloned().collect::<Vec<_>>(), branch.finalized().cloned())
    };
    let covered = named.iter().map(|block| block.number).min().unwrap_or(u64::MAX)
        ..=named.iter().map(|block| block.number).max().unwrap_or(0);
    // The blocks below `shared` are on both chains, and those from `orphaned` on are not. Most
    // forks are shallow.
    let (mut shared, mut orphaned, mut step) = (0, ours.len(), 1);
    while shared < orphaned {
        let at = orphaned.saturating_sub(step).max(shared.midpoint(orphaned));
        let block = &ours[at];
        let is_shared = match covered.contains(&block.number) {
            true => named.contains(block),
            false => source.hash_at(block.number).await?.as_ref() == Some(&block.hash),
        };
        if is_shared {
            shared = at + 1;
        } else {
            orphaned = at;
        }
        step = step.saturating_mul(2);
    }
    if shared == ours.len() {
        return Err(unsteady());
    }
    if shared == 0 {
        // Asked afresh, so that one odd answer of a load-balanced node does not end the run.
        branch.verify(source).await?;
        if mark.is_some() {
            return Err(unsteady());
        }
    }
    Ok(shared.checked_sub(1).map(|at| ours[at].clone()))
}

fn unsteady() -> Failure {
    Failure::invalid("its answers come from different branches")
}
