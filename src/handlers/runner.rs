//! Runs handlers on a batch. They never wait: what they lack is guessed, then got all together, and
//! the batch runs again in a fresh engine, in which nothing of the guesses is left.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
    pin::pin,
    sync::{Arc, LazyLock},
    time::Duration,
};

use alloy_primitives::B256;
use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::timeout,
};
use tracing::info;

use super::{
    knowledge::{Answer, Answers, Change, Knowledge, Lookup, Pass, Question},
    outside::{Bearings, Outside},
    program::Program,
    worker::{Shared, Worker, lock},
};
use crate::model::table::{Rows, Table};

/// Past this, all that is cached is forgotten.
const CACHE_BYTES: usize = 64 << 20;
const LONGEST_SILENCE: Duration = Duration::from_secs(2);

/// The entities and the kept answers, as the open transaction has them.
#[async_trait]
pub trait Store: Send {
    /// That of the last [`Outcome`] that was stored, unless the entities have changed since.
    async fn version(&mut self) -> Result<Option<i64>>;

    async fn empty_tables(&mut self) -> Result<Vec<String>>;

    /// For lookups in one column: each row with its lookup's place and its id.
    async fn rows(
        &mut self,
        table: &str,
        lookups: &[Lookup],
    ) -> Result<Vec<(usize, String, String)>>;

    async fn answers(&mut self, questions: &[B256]) -> Result<Vec<Answer>>;

    async fn bearings(&mut self) -> Result<Bearings>;

    /// A transaction that stays silent is taken for that of a paused process, and ended.
    async fn keep_alive(&mut self) -> Result<()>;
}

pub struct Batch {
    /// For each of the program's tables.
    pub tables: Arc<[(Table, Rows)]>,
    /// A trial logs nothing, and starts with modules that have seen no event.
    pub is_trial: bool,
}

/// What is to be stored.
pub struct Outcome {
    pub changes: Vec<Change>,
    pub answers: Vec<Answer>,
    pub version: i64,
}

#[derive(Debug, thiserror::Error)]
#[error("{words}")]
pub struct HandlerFailure {
    pub block: u64,
    words: String,
}

pub struct Runner {
    program: Arc<Program>,
    chain: String,
    knowledge: Shared,
    worker: Worker,
    /// What the cache is true of. `None` while a batch runs, and after one has failed.
    version: Option<i64>,
    /// Pages from before the cache was last emptied, which the store may have lost with a trial.
    /// They could differ if they were fetched again, and trials compare runs.
    recent_pages: Answers,
}

type Runners = HashMap<(String, String), (Arc<Program>, Arc<Mutex<Runner>>)>;

/// A reorg runs other chains' handlers too, and a rebuild runs beside the writer, so runners belong
/// to the process.
static RUNNERS: LazyLock<Mutex<Runners>> = LazyLock::new(Mutex::default);

impl Runner {
    /// The runner of a chain for the entities in one place.
    pub async fn of(
        place: &str,
        chain: &str,
        program: &Arc<Program>,
    ) -> Result<OwnedMutexGuard<Self>> {
        let (key, mut runners) = ((place.into(), chain.into()), RUNNERS.lock().await);
        if runners.get(&key).is_none_or(|(own, _)| own != program) {
            let (knowledge, program) = (Shared::default(), program.clone());
            let worker = Worker::start(program.clone(), knowledge.clone())?;
            let runner = Self {
                program: program.clone(),
                chain: chain.into(),
                knowledge,
                worker,
                version: None,
                recent_pages: Answers::default(),
            };
            runners.insert(key.clone(), (program, Arc::new(runner.into())));
        }
        let runner = runners[&key].1.clone();
        drop(runners);
        Ok(runner.lock_owned().await)
    }

    /// Frees the runners of entities that are gone.
    pub async fn forget(place: &str) {
        RUNNERS.lock().await.retain(|(own, _), _| own != place);
    }

    pub async fn run(
        &mut self,
        store: &mut dyn Store,
        Batch { tables, is_trial }: Batch,
    ) -> Result<Outcome> {
        let mut is_afresh = !self.revalidate(store).await? || is_trial;
        loop {
            let outcome = attended(store, self.worker.pass(tables.clone(), is_afresh)).await?;
            outcome.map_err(|(block, words)| HandlerFailure { block, words })?;
            let pass = mem::take(&mut lock(&self.knowledge).pass);
            if pass.guesses() == 0 {
                pass.log
                    .iter()
                    .filter(|_| !is_trial)
                    .for_each(|line| info!("{}: {line}", self.program.entry));
                return Ok(self.conclude(pass));
            }
            // A question may come of a guess, so the outside is asked only once cheaper guesses are
            // gone.
            let (pages, reads): (BTreeSet<_>, _) =
                pass.missing_answers.into_iter().partition(|it| matches!(it, Question::Page(_)));
            if pass.missing_rows.is_empty() {
                self.load_answers(store, if reads.is_empty() { pages } else { reads }).await?;
            } else {
                self.load_rows(store, pass.missing_rows).await?;
            }
            is_afresh = true;
        }
    }

    /// Whether the cache still holds. If not, it is emptied.
    async fn revalidate(&mut self, store: &mut dyn Store) -> Result<bool> {
        let version = self.version.take();
        let is_full = lock(&self.knowledge).bytes > CACHE_BYTES;
        if version.is_some() && !is_full && store.version().await? == version {
            return Ok(true);
        }
        if version.is_none() {
            // A pass that was given up may still be running, and would write to the cache.
            self.knowledge = Shared::default();
            self.worker = Worker::start(self.program.clone(), self.knowledge.clone())?;
        }
        let empty = store.empty_tables().await?;
        let mut known = lock(&self.knowledge);
        let pages = mem::take(&mut *known).answers;
        self.recent_pages = if is_full { Answers::default() } else { pages };
        empty
            .into_iter()
            .for_each(|table| known.entities.entry(table).or_default().is_whole = true);
        Ok(false)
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
                found[at].push(id.clone());
                known.learn_row(&table, id, Some(row.into()));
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

    async fn load_answers(&self, store: &mut dyn Store, missing: BTreeSet<Question>) -> Result<()> {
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
        open.retain(|_, question| {
            let page = self.recent_pages.get(question).cloned();
            page.map(|page| lock(&self.knowledge).learn_answer(question.clone(), page)).is_none()
        });
        if !open.is_empty() {
            let (outside, bearings) = (Outside::of(&self.chain)?, store.bearings().await?);
            let answers =
                attended(store, outside.ask(open.into_values().sorted().collect(), &bearings))
                    .await?;
            let mut known = lock(&self.knowledge);
            answers.into_iter().for_each(|(question, text)| known.learn_answer(question, text));
        }
        Ok(())
    }

    /// Takes the changes as stored. If they are not, the store's version will show it.
    fn conclude(&mut self, Pass { changes, used, .. }: Pass) -> Outcome {
        let known: &mut Knowledge = &mut lock(&self.knowledge);
        for Change { table, id, row } in &changes {
            known.learn_row(table, id.clone(), row.clone());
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
        Outcome { changes, answers, version: *self.version.insert(fastrand::i64(..)) }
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
