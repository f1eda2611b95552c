//! Fetching and decoding, as tasks that run ahead of the store by a bounded number of bytes.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Processor,
    decode::{Decoding, Known},
};
use crate::{
    chain::Plan,
    fallback::{Branch, Job, supervise},
    model::{BlockRange, BlockRows, Change},
    support::{queue, queue::Held},
};

const BLOCK_QUEUE_BYTES: usize = 8 << 20;
/// A store that asks for larger batches gains from having more rows in them, so they are held
/// compressed.
const LARGEST_PLAIN_BATCH: usize = 16 << 20;

pub struct Start {
    pub plan: Arc<Plan>,
    pub range: BlockRange,
    pub branch: Branch,
    pub known: Known,
    /// The most that one write takes. Twice as much is held ready.
    pub batch_bytes: usize,
    /// Whether this is the feed that metrics and status tell of.
    pub watched: bool,
}

pub struct Feed {
    changes: queue::Receiver<Change>,
    put_back: Option<Held<Change>>,
    batch_bytes: usize,
    task: AbortOnDropHandle<Result<()>>,
}

pub enum Next {
    Blocks(Batch),
    Rollback(Option<u64>),
    End,
}

/// Its chunks count against the queue until it is dropped.
pub struct Batch(Vec<Held<Change>>);

impl Batch {
    pub fn chunks(&self) -> Vec<&BlockRows> {
        self.0.iter().filter_map(chunk).collect()
    }

    pub fn row_count(&self) -> usize {
        self.chunks().into_iter().map(BlockRows::row_count).sum()
    }
}

fn chunk(held: &Held<Change>) -> Option<&BlockRows> {
    if let Change::Blocks(chunk) = &held.value { Some(chunk) } else { None }
}

impl Processor {
    pub(super) fn feed(
        &self,
        Start { plan, range, branch, known, batch_bytes, watched }: Start,
    ) -> Feed {
        let job = Job { query: plan.query().into(), range, finalized_only: plan.finalized_only };
        let decoding = Decoding::new(
            self,
            plan,
            known,
            branch.finalized().map(|mark| mark.number),
            watched,
            batch_bytes > LARGEST_PLAIN_BATCH,
        );
        let (events, received) = queue::channel(BLOCK_QUEUE_BYTES);
        let (sender, changes) = queue::channel(2 * batch_bytes);
        let watchers =
            watched.then(|| (self.monitor.fallback.clone(), self.monitor.outside.clone()));
        let fetching = AbortOnDropHandle::new(tokio::spawn(supervise(
            self.sources.clone(),
            self.policy.clone(),
            job,
            branch,
            events,
            watchers,
        )));
        let task = tokio::spawn(async move {
            decoding.run(received, sender).await?;
            fetching.await?
        });
        Feed { changes, put_back: None, batch_bytes, task: AbortOnDropHandle::new(task) }
    }
}

impl Feed {
    /// Waits for one change, and adds those behind it that `can_join`. Safe to cancel, and not to
    /// be called after the end.
    pub async fn next(
        &mut self,
        can_join: impl Fn(&[&BlockRows], &BlockRows) -> bool,
    ) -> Result<Next> {
        let first = match self.put_back.take() {
            Some(first) => first,
            None => match self.changes.recv().await {
                Some(first) => first,
                None => return (&mut self.task).await?.map(|()| Next::End),
            },
        };
        if let Change::Rollback(kept) = first.value {
            return Ok(Next::Rollback(kept));
        }
        let (mut bytes, mut batch) = (first.bytes(), Batch(vec![first]));
        while let Ok(next) = self.changes.try_recv() {
            bytes += next.bytes();
            if bytes > self.batch_bytes
                || !chunk(&next)
                    .is_some_and(|next| next.is_final || can_join(&batch.chunks(), next))
            {
                self.put_back = Some(next);
                break;
            }
            batch.0.push(next);
        }
        Ok(Next::Blocks(batch))
    }
}
