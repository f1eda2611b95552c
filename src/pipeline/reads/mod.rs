//! The stage that fills one table of reads. It works on many parts at once, and passes them on in
//! order.

mod inquiry;

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, future::ready, stream::FuturesOrdered};
use tokio_util::task::AbortOnDropHandle;

pub use self::inquiry::Inquirer;
use super::part::{Outlet, Part, Work};
use crate::{chain::Announced, fallback::Orphaned, support::queue};

/// Parts with few rows may still have many ticks.
const PARTS_AT_ONCE: usize = 64;

pub struct Reader {
    inquirer: Arc<Inquirer>,
    /// Its place among the plan's reads.
    at: usize,
    /// The addresses that have been read, where each is read once.
    done: Announced,
    /// Whether its results matter even in blocks that are not stored.
    announces: bool,
}

impl Reader {
    pub fn new(inquirer: Arc<Inquirer>, at: usize, done: Announced) -> Self {
        let plan = &inquirer.plan;
        let announces = plan.announcing().contains(&plan.reads[at].table);
        Self { inquirer, at, done, announces }
    }

    pub fn table(&self) -> usize {
        self.inquirer.plan.reads[self.at].table
    }

    pub fn roll_back(&mut self, kept: Option<u64>) {
        self.done.retain(|_, block| Some(*block) <= kept);
    }

    /// Parts must be started in order, and may end in any.
    pub fn start(
        &mut self,
        mut part: Box<Part>,
    ) -> impl Future<Output = Result<Box<Part>, Orphaned>> + use<> {
        let (inquirer, at, is_wanted) =
            (self.inquirer.clone(), self.at, part.is_stored || self.announces);
        let read = &inquirer.plan.reads[at];
        let mut questions = read.questions(&inquirer.plan, &part.rows);
        if read.is_once {
            questions.sort();
            questions.retain(|question| {
                let is_new = !self.done.contains_key(&question.address);
                is_new && self.done.insert(question.address, question.block).is_none()
            });
        }
        async move {
            if is_wanted {
                inquirer.fill(&inquirer.plan.reads[at], questions, &mut part).await?;
            }
            Ok(part)
        }
    }

    pub async fn run(
        mut self,
        mut inlet: queue::Receiver<Work>,
        outlet: Outlet,
    ) -> Result<(), Orphaned> {
        let mut running = FuturesOrdered::new();
        loop {
            tokio::select! {
                biased;
                Some((work, _room)) = running.next() => outlet.send(work?).await,
                Some(held) = inlet.recv(), if running.len() < PARTS_AT_ONCE => {
                    let (work, room) = held.split();
                    let work = match work {
                        Work::Part(part) => {
                            // A task of its own, so that its calls go on while the outlet is full.
                            let task = AbortOnDropHandle::new(tokio::spawn(self.start(part)));
                            async { task.await.map_err(|_| Orphaned)?.map(Work::Part) }.left_future()
                        }
                        Work::Rollback(kept) => {
                            self.roll_back(kept);
                            ready(Ok(Work::Rollback(kept))).right_future()
                        }
                    };
                    running.push_back(work.map(|work| (work, room)));
                }
                else => return Ok(()),
            }
        }
    }
}
