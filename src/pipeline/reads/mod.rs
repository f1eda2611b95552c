//! The stage that fills one table of reads. It works on many parts at once, and passes them on in
//! order.

mod inlet;
mod inquiry;
mod window;

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, future::ready, stream::FuturesOrdered};
use tokio_util::task::AbortOnDropHandle;

pub use self::inquiry::Inquirer;
use self::{inlet::Inlet, window::Window};
use super::part::{Outlet, Part, Work};
use crate::{
    chain::{Announced, evm::read::Question},
    fallback::Orphaned,
    support::queue::{self, Room},
};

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

/// A part whose calls have not all been started.
struct Waiting {
    part: Box<Part>,
    /// In order.
    questions: Vec<Question>,
    room: Vec<Room>,
}

impl Waiting {
    /// The first blocks that ask so many questions, and the rest.
    fn split(mut self, count: usize) -> (Self, Option<Self>) {
        let end = self.questions.get(count - 1).map(|question| question.block);
        let Some((end, part)) = end.and_then(|end| Some((end, self.part.take_up_to(end)?))) else {
            return (self, None);
        };
        let count = self.questions.partition_point(|question| question.block <= end);
        (
            Self { part, questions: self.questions.drain(..count).collect(), room: vec![] },
            Some(self),
        )
    }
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
        part: Box<Part>,
    ) -> impl Future<Output = Result<Box<Part>, Orphaned>> + use<> {
        let questions = self.questions(&part);
        self.answer(part, questions)
    }

    fn is_wanted(&self, part: &Part) -> bool {
        part.is_stored || self.announces
    }

    fn questions(&mut self, part: &Part) -> Vec<Question> {
        let plan = &self.inquirer.plan;
        let mut questions = plan.reads[self.at].questions(plan, &part.rows);
        questions.sort();
        questions.dedup();
        if plan.reads[self.at].is_once {
            questions.retain(|question| {
                let is_new = !self.done.contains_key(&question.address);
                is_new && self.done.insert(question.address, question.block).is_none()
            });
        }
        if self.is_wanted(part) { questions } else { vec![] }
    }

    fn answer(
        &self,
        mut part: Box<Part>,
        questions: Vec<Question>,
    ) -> impl Future<Output = Result<Box<Part>, Orphaned>> + use<> {
        let (inquirer, at, is_wanted) = (self.inquirer.clone(), self.at, self.is_wanted(&part));
        async move {
            if is_wanted {
                inquirer.fill(&inquirer.plan.reads[at], questions, &mut part).await?;
            }
            Ok(part)
        }
    }

    pub async fn run(
        mut self,
        inlet: queue::Receiver<Work>,
        outlet: Outlet,
    ) -> Result<(), Orphaned> {
        let mut inlet = Inlet::new(inlet, self.inquirer.plan.longest_span());
        let mut window = Window::new(&self.inquirer.plan.reads[self.at]);
        let (mut running, mut waiting) = (FuturesOrdered::new(), None::<Waiting>);
        // Each piece of work keeps its count of questions, and its room in the inlet.
        let holding = |count: usize, room: Vec<Room>| move |work| (work, count, room);
        loop {
            while running.len() < PARTS_AT_ONCE
                && let Some(step) = window.step()
                && let Some(whole) = waiting.take()
            {
                let (Waiting { part, questions, room }, rest) = whole.split(step);
                let held = holding(questions.len(), room);
                window.start(questions.len());
                // A task of its own, so that its calls go on while the outlet is full.
                let task = AbortOnDropHandle::new(tokio::spawn(self.answer(part, questions)));
                let work = async { task.await.map_err(|_| Orphaned)?.map(Work::Part) };
                running.push_back(work.left_future().map(held));
                waiting = rest;
            }
            tokio::select! {
                biased;
                Some((work, count, _room)) = running.next() => {
                    let work = work?;
                    if let Work::Part(part) = &work {
                        window.end(count, &part.rows[self.table()]);
                    }
                    outlet.send(work).await;
                }
                Some(next) = inlet.next(), if waiting.is_none() && running.len() < PARTS_AT_ONCE => match next {
                    (Work::Part(part), room) => {
                        let questions = self.questions(&part);
                        waiting = Some(Waiting { part, questions, room });
                    }
                    (Work::Rollback(kept), room) => {
                        self.roll_back(kept);
                        let work = ready(Ok(Work::Rollback(kept))).right_future();
                        running.push_back(work.map(holding(0, room)));
                    }
                },
                else => return Ok(()),
            }
        }
    }
}
