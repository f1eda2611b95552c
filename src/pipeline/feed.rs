//! Fetching and decoding, as tasks that run ahead of the sink by a bounded number of bytes.

use std::{mem, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::{FutureExt, future::try_join_all};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Pipeline,
    decode::Decoding,
    part::Outlet,
    reads::{Inquirer, Reader},
    recall, scout,
};
use crate::{
    fallback::{Basis, Branch, Job, Orphaned, Supervisor},
    model::{BlockRows, Change, Identity},
    sink::{Demand, Lane},
    support::queue::{self, Held},
};

const BLOCK_QUEUE_BYTES: usize = 8 << 20;
/// Of the rows whose calls are under way, for each table of reads.
const READ_QUEUE_BYTES: usize = 8 << 20;
/// A sink that asks for larger batches gains from having more rows in them, so they are held
/// compressed.
const LARGEST_PLAIN_BATCH: usize = 16 << 20;

/// Where each batch has a high price, history waits this long for a full one, as long as rows keep
/// coming at the second pace.
const LINGERING: (Duration, Duration) = (Duration::from_millis(1500), Duration::from_millis(40));

pub struct Feed {
    changes: queue::Receiver<Change>,
    put_back: Option<Held<Change>>,
    foresees: bool,
    foreseen: Option<Batch>,
    batch_bytes: usize,
    capacity: usize,
    lingers_until: Option<Instant>,
    /// Says why there are no more changes.
    task: AbortOnDropHandle<Result<Next>>,
}

pub enum Next {
    Blocks(Batch),
    Rollback(Option<u64>),
    /// A block could not be finished, most likely because of a fork. A new feed meets that fork.
    Orphaned,
    End,
}

/// What one write takes. It counts against the queue until it is dropped.
pub struct Batch(Vec<Held<Change>>);

impl Batch {
    pub fn parts(&self) -> Vec<&BlockRows> {
        self.0.iter().filter_map(rows_of).collect()
    }

    pub fn row_count(&self) -> usize {
        self.parts().into_iter().map(BlockRows::row_count).sum()
    }
}

fn rows_of(held: &Held<Change>) -> Option<&BlockRows> {
    if let Change::Blocks(rows) = &held.value { Some(rows) } else { None }
}

impl Pipeline {
    /// A batch is held ready beside those that the writer has. Metrics and status tell of the tip's
    /// feed.
    pub(super) fn feed(&self, lane: Lane, mut demand: Demand, identity: Identity) -> Feed {
        let job = Job {
            query: demand.plan.query().into(),
            range: demand.range,
            finalized_only: demand.plan.finalized_only,
            open: scout::opener(&demand.plan, &demand.announcements),
        };
        let anchor = demand.finalized.clone().or(identity.block.clone());
        let branch = Branch::new(identity, demand.finalized.clone(), demand.unfinalized.clone());
        let watchers = (lane == Lane::Tip).then(|| self.monitor.watchers());
        let supervisor =
            Supervisor::new(self.sources.clone(), self.policy.clone(), job, branch, watchers);
        let (plan, monitor, batch_bytes) =
            (demand.plan.clone(), self.monitor.clone(), demand.batch_bytes);
        let caller = supervisor.caller(move |why| monitor.set_unreadable(why));
        let inquirer = Arc::new(Inquirer::new(plan.clone(), caller));
        let (awaited, staged) = readers(&inquirer, &mut demand);
        let foresees = demand.foresees;
        let capacity = (2 + usize::from(foresees)) * batch_bytes;
        let (sender, changes) = queue::channel(capacity);
        let mut outlet = Outlet::Sink { changes: sender, packs: batch_bytes > LARGEST_PLAIN_BATCH };
        let mut stages = vec![];
        for reader in staged.into_iter().rev() {
            let (sender, inlet) = queue::channel(READ_QUEUE_BYTES);
            stages
                .push(reader.run(inlet, mem::replace(&mut outlet, Outlet::Stage(sender))).boxed());
        }
        let input = match demand.stored.take() {
            Some(stored) => {
                let basis = Basis { block: anchor, is_final: true };
                tokio::spawn(async move { recall::run(&plan, stored, basis, outlet).await })
            }
            None => {
                let decoding =
                    Decoding::new(demand, lane, (inquirer, awaited), self.monitor.clone());
                let (events, received) = queue::channel(BLOCK_QUEUE_BYTES);
                stages.push(decoding.run(received, outlet).boxed());
                tokio::spawn(supervisor.run(events))
            }
        };
        let input = AbortOnDropHandle::new(input);
        let task = tokio::spawn(async move {
            match try_join_all(stages).await {
                Ok(_) => input.await?.map(|()| Next::End),
                Err(Orphaned) => Ok(Next::Orphaned),
            }
        });
        Feed {
            changes,
            put_back: None,
            foresees,
            foreseen: None,
            capacity,
            lingers_until: None,
            batch_bytes,
            task: AbortOnDropHandle::new(task),
        }
    }
}

/// The reads that decoding waits for, because factories follow them, and those that come after it.
fn readers(inquirer: &Arc<Inquirer>, demand: &mut Demand) -> (Vec<Reader>, Vec<Reader>) {
    let plan = &inquirer.plan;
    let awaited = plan.upstream(plan.factories().map(|factory| factory.table));
    let readers = plan.reads.iter().enumerate().map(|(at, read)| {
        let done = demand.announcements.read.remove(&read.table).unwrap_or_default();
        Reader::new(inquirer.clone(), at, done)
    });
    readers.partition(|reader| awaited.contains(&reader.table()))
}

impl Feed {
    /// Waits for one change, and adds those behind it that can join it. Safe to cancel, and not to
    /// be called after the end.
    pub async fn next(&mut self) -> Result<Next> {
        if let Some(batch) = self.foreseen.take() {
            return Ok(Next::Blocks(batch));
        }
        if self.put_back.is_none() {
            self.put_back = self.changes.recv().await;
        }
        self.linger().await;
        let Some(first) = self.put_back.take() else { return (&mut self.task).await? };
        Ok(match first.value {
            Change::Rollback(kept) => Next::Rollback(kept),
            // Half is left for the writer to go on with while it stores this.
            Change::Blocks(BlockRows { is_final: true, .. }) if self.foresees => {
                let half = (self.capacity - first.free_bytes()) / 2;
                Next::Blocks(self.gather(first, half.min(self.batch_bytes)))
            }
            Change::Blocks(_) => Next::Blocks(self.gather(first, self.batch_bytes)),
        })
    }

    async fn linger(&mut self) {
        let is_costly = self.batch_bytes > LARGEST_PLAIN_BATCH && !self.foresees;
        let is_history = |first: &&Held<Change>| rows_of(first).is_some_and(|rows| rows.is_final);
        let Some(first) = self.put_back.as_ref().filter(is_history).filter(|_| is_costly) else {
            return;
        };
        let until = *self.lingers_until.get_or_insert_with(|| Instant::now() + LINGERING.0);
        let mut before = 0;
        while let waiting = self.capacity - first.free_bytes()
            && (before + 1..self.batch_bytes).contains(&waiting)
            && Instant::now() < until
            && !self.changes.is_closed()
        {
            before = waiting;
            sleep(LINGERING.1).await;
        }
        self.lingers_until = None;
    }

    /// What [`Self::next`] will give, if that is blocks that are here already.
    pub fn foresee(&mut self) -> Option<&Batch> {
        if self.foresees && self.foreseen.is_none() {
            self.put_back = self.put_back.take().or_else(|| self.changes.try_recv().ok());
            let first = self.put_back.take_if(|first| rows_of(first).is_some())?;
            self.foreseen = Some(self.gather(first, self.batch_bytes));
        }
        self.foreseen.as_ref()
    }

    fn gather(&mut self, first: Held<Change>, most_bytes: usize) -> Batch {
        let (mut bytes, mut batch) = (first.bytes(), Batch(vec![first]));
        // Unfinalized blocks may have to be undone, which must not drag history along.
        let has_history = batch.parts().iter().any(|part| part.is_final);
        while let Ok(next) = self.changes.try_recv() {
            bytes += next.bytes();
            if bytes > most_bytes
                || !rows_of(&next).is_some_and(|next| next.is_final || !has_history)
            {
                self.put_back = Some(next);
                break;
            }
            batch.0.push(next);
        }
        batch
    }
}
