//! The thread that an engine lives on.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use super::{
    engine::{Engine, Failure},
    events,
    knowledge::Knowledge,
    program::Program,
};
use crate::model::table::{Rows, Table};

const STACK_BYTES: usize = 16 << 20;

pub type Shared = Arc<Mutex<Knowledge>>;

pub fn lock(knowledge: &Shared) -> MutexGuard<'_, Knowledge> {
    knowledge.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Job {
    tables: Arc<[(Table, Rows)]>,
    is_afresh: bool,
    done: oneshot::Sender<Result<(), Failure>>,
}

/// Its thread ends when it is dropped.
pub struct Worker(mpsc::Sender<Job>);

impl Worker {
    pub fn start(program: Arc<Program>, knowledge: Shared) -> Result<Self> {
        let (jobs, inbox) = mpsc::channel();
        let work = move || {
            let mut kept: Option<Engine> = None;
            for Job { tables, is_afresh, done } in inbox {
                let engine = kept.take().filter(|_| !is_afresh);
                let engine =
                    engine.map_or_else(|| Engine::start(program.clone(), knowledge.clone()), Ok);
                // What a module logs while it starts is no event's.
                lock(&knowledge).pass = Default::default();
                let engine = engine.map_err(|why| (0, why));
                let _ = done.send(
                    engine.and_then(|engine| kept.insert(engine).run(&events::in_order(&tables))),
                );
            }
        };
        std::thread::Builder::new().name("handlers".into()).stack_size(STACK_BYTES).spawn(work)?;
        Ok(Self(jobs))
    }

    /// Runs the handlers on these rows. With `is_afresh`, nothing is left of earlier runs.
    pub async fn pass(
        &self,
        tables: Arc<[(Table, Rows)]>,
        is_afresh: bool,
    ) -> Result<Result<(), Failure>> {
        let (done, outcome) = oneshot::channel();
        let _ = self.0.send(Job { tables, is_afresh, done });
        outcome.await.context("the engine of the handlers has ended")
    }
}
