//! An engine and its cache. Handlers never wait: what they lack is guessed, then got all together,
//! and the events run again in a fresh engine, in which nothing of the guesses is left.

use std::{
    collections::{BTreeSet, HashMap},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use itertools::Itertools;
use tokio::time::timeout;
use tracing::info;

use super::{
    batch::{Batch, Slice},
    knowledge::{Answer, Knowledge, Lookup, Pass, Question},
    outside::{Outside, RecentPages},
    program::Program,
    store::{Outcome, Store, versions_of},
    worker::{Running, Shared, Worker, lock},
};

/// Past this, all that is cached is forgotten.
const CACHE_BYTES: usize = 64 << 20;
const LONGEST_SILENCE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("{words}")]
pub struct HandlerFailure {
    /// That of the event.
    pub block: u64,
    pub(super) words: String,
}

/// What handlers have logged, held back because their transaction may be tried again.
#[derive(Default)]
pub struct Log(Vec<String>);

impl Log {
    pub fn print(&self) {
        self.0.iter().for_each(|line| info!("{line}"));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Real,
    Trial,
}

pub struct Session {
    program: Arc<Program>,
    chain: String,
    purpose: Purpose,
    knowledge: Shared,
    worker: Worker,
    /// What the cache is true of. `None` while events run, and after they have failed.
    version: Option<i64>,
    /// A pass that has started before its turn.
    ahead: Option<(Slice, Running)>,
}

impl Session {
    pub fn new(program: Arc<Program>, chain: &str, purpose: Purpose) -> Result<Self> {
        let knowledge = Shared::default();
        let worker = Worker::start(program.clone(), knowledge.clone())?;
        Ok(Self {
            program,
            chain: chain.into(),
            purpose,
            knowledge,
            worker,
            version: None,
            ahead: None,
        })
    }

    /// In the hope that the cache will prove true.
    pub fn start(&mut self, slice: Slice) {
        let is_ready = self.ahead.is_none() && self.version.is_some() && !self.is_full();
        if is_ready && !slice.events.is_empty() {
            self.ahead = Some((slice.clone(), self.worker.pass(slice, false)));
        }
    }

    fn is_full(&self) -> bool {
        lock(&self.knowledge).bytes > CACHE_BYTES
    }

    /// A slice at a time, because a pass ends early when it holds much.
    pub async fn run(
        &mut self,
        store: &mut dyn Store,
        pages: &mut RecentPages,
        batch: Batch,
        next: Option<Batch>,
    ) -> Result<Log> {
        let (mut rest, mut log) = (batch.whole(), Log::default());
        while !rest.events.is_empty() {
            let first = self.first_pass(store, &rest).await?;
            let mut pass = self.settle(store, pages, rest.clone(), first).await?;
            rest.events.start = pass.end;
            let entry = &self.program.entry;
            log.0.extend(pass.log.drain(..).map(|line| format!("{entry}: {line}")));
            let outcome = self.conclude(pass);
            match &next {
                _ if !rest.events.is_empty() => self.start(rest.clone()),
                Some(next) => self.start(next.clone().whole()),
                None => {}
            }
            store.save(outcome).await?;
        }
        Ok(log)
    }

    async fn first_pass(&mut self, store: &mut dyn Store, slice: &Slice) -> Result<Running> {
        let (version, ahead) = (self.version.take(), self.ahead.take());
        if version.is_some() && !self.is_full() && store.version().await? == version {
            return Ok(match ahead {
                Some((own, running)) if own == *slice => running,
                other => {
                    let is_afresh = other.is_some() || self.purpose == Purpose::Trial;
                    self.worker.pass(slice.clone(), is_afresh)
                }
            });
        }
        let empty = store.empty_tables().await?;
        *lock(&self.knowledge) = Knowledge::with_empty(empty);
        Ok(self.worker.pass(slice.clone(), true))
    }

    /// Goes on until a pass has needed no guess.
    async fn settle(
        &self,
        store: &mut dyn Store,
        pages: &mut RecentPages,
        mut slice: Slice,
        mut running: Running,
    ) -> Result<Pass> {
        loop {
            let pass = attended(store, running.end()).await?;
            if pass.guesses() == 0 {
                return Ok(pass);
            }
            // A question may come of a guess, so the outside is asked only once cheaper guesses are
            // gone.
            let (urls, reads): (BTreeSet<_>, _) =
                pass.missing_answers.into_iter().partition(|it| matches!(it, Question::Page(_)));
            if pass.missing_rows.is_empty() {
                self.load_answers(store, pages, if reads.is_empty() { urls } else { reads })
                    .await?;
            } else {
                self.load_rows(store, pass.missing_rows).await?;
            }
            slice.events.end = pass.end;
            running = self.worker.pass(slice.clone(), true);
        }
    }

    async fn load_rows(
        &self,
        store: &mut dyn Store,
        missing: BTreeSet<(String, Lookup)>,
    ) -> Result<()> {
        let groups =
            missing.into_iter().map(|(table, lookup)| ((table, lookup.column.clone()), lookup));
        for ((table, column), lookups) in groups.into_group_map() {
            let (rows, mut found) =
                (store.rows(&table, &lookups).await?, vec![vec![]; lookups.len()]);
            let mut known = lock(&self.knowledge);
            for (at, id, row) in rows {
                known.learn_row(&table, id.as_str().into(), Some(row.into()));
                found[at].push(id);
            }
            for (lookup, ids) in lookups.into_iter().zip(found) {
                if column != "id" {
                    known.entities.entry(table.clone()).or_default().found.insert(lookup, ids);
                } else if ids.is_empty() {
                    known.learn_row(&table, serde_json::from_str(&lookup.value)?, None);
                }
            }
        }
        Ok(())
    }

    async fn load_answers(
        &self,
        store: &mut dyn Store,
        pages: &mut RecentPages,
        missing: BTreeSet<Question>,
    ) -> Result<()> {
        let mut open: HashMap<_, _> = missing.into_iter().map(|it| (it.digest(), it)).collect();
        for Answer { question, text, .. } in
            store.answers(&open.keys().copied().collect_vec()).await?
        {
            let mut known = lock(&self.knowledge);
            if let Some(question) = open.remove(&question) {
                known.saved.insert(question.clone());
                known.learn_answer(question, text);
            }
        }
        if !open.is_empty() {
            let (outside, bearings) = (Outside::of(&self.chain)?, store.bearings().await?);
            let asking = outside.ask(open.into_values().sorted().collect(), &bearings, pages);
            let answers = attended(store, asking).await?;
            let mut known = lock(&self.knowledge);
            answers.into_iter().for_each(|(question, text)| known.learn_answer(question, text));
        }
        Ok(())
    }

    /// Takes the changes as stored. If they are not, the store's version will show it.
    fn conclude(&mut self, Pass { changes, used, .. }: Pass) -> Outcome {
        let known: &mut Knowledge = &mut lock(&self.knowledge);
        for (table, changes) in &changes {
            changes.iter().for_each(|it| known.learn_row(table, it.id.clone(), it.row.clone()));
        }
        let new = used.into_iter().filter(|(question, _)| known.saved.insert(question.clone()));
        let answers = new.map(|(question, block)| Answer {
            question: question.digest(),
            block,
            text: known.answers.get(&question).cloned().flatten(),
        });
        let answers = answers.collect();
        known.entities.values_mut().for_each(|cached| cached.found.clear());
        known.answers.retain(|question, _| matches!(question, Question::Page(_)));
        known.saved.retain(|question| matches!(question, Question::Page(_)));
        Outcome {
            changes,
            answers,
            version: *self.version.insert(fastrand::i64(versions_of(&self.chain))),
        }
    }
}

async fn attended<T>(store: &mut dyn Store, work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = pin!(work);
    loop {
        match timeout(LONGEST_SILENCE, &mut work).await {
            Ok(outcome) => return outcome,
            Err(_) => store.keep_alive().await?,
        }
    }
}
