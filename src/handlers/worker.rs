//! The thread that an engine lives on.

use std::{
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use super::{
    batch::Slice,
    engine::Engine,
    knowledge::{Knowledge, Pass},
    program::Program,
    session::HandlerFailure,
};

const STACK_BYTES: usize = 16 << 20;
/// After so long without work, the engine for the next rerun is started.
const IDLE: Duration = Duration::from_millis(20);

pub type Shared = Arc<Mutex<Knowledge>>;

pub fn lock(knowledge: &Shared) -> MutexGuard<'_, Knowledge> {
    knowledge.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Job {
    slice: Slice,
    is_afresh: bool,
    done: oneshot::Sender<Result<Pass, HandlerFailure>>,
}

/// Its thread ends when it is dropped.
pub struct Worker(mpsc::Sender<Job>);

/// A pass, which is cut short when this is dropped.
pub struct Running(oneshot::Receiver<Result<Pass, HandlerFailure>>);

impl Worker {
    pub fn start(program: Arc<Program>, knowledge: Shared) -> Result<Self> {
        let (jobs, inbox) = mpsc::channel();
        let thread = std::thread::Builder::new().name("handlers".into()).stack_size(STACK_BYTES);
        thread.spawn(move || work(&program, &knowledge, &inbox))?;
        Ok(Self(jobs))
    }

    /// With `is_afresh`, nothing is left of earlier passes.
    pub fn pass(&self, slice: Slice, is_afresh: bool) -> Running {
        let (done, outcome) = oneshot::channel();
        let _ = self.0.send(Job { slice, is_afresh, done });
        Running(outcome)
    }
}

impl Running {
    pub async fn end(self) -> Result<Pass> {
        Ok(self.0.await.context("the engine of the handlers has ended")??)
    }
}

fn work(program: &Arc<Program>, knowledge: &Shared, inbox: &mpsc::Receiver<Job>) {
    let start = || Engine::start(program.clone(), knowledge.clone());
    let (mut kept, mut spare) = (None::<Engine>, None);
    let mut next = inbox.recv().ok();
    while let Some(Job { slice, is_afresh, done }) = next {
        let engine = kept.take().filter(|_| !is_afresh).or_else(|| spare.take());
        let engine =
            engine.map_or_else(start, Ok).map_err(|words| HandlerFailure { block: 0, words });
        // What a module logs while it starts is no event's.
        lock(knowledge).pass = Pass::default();
        let end = engine.and_then(|engine| kept.insert(engine).run(&slice, || done.is_closed()));
        let pass = mem::take(&mut lock(knowledge).pass);
        let has_guessed = pass.guesses() > 0;
        let _ = done.send(end.map(|end| Pass { end, ..pass }));
        drop(slice);
        kept.take_if(|_| has_guessed);
        next = inbox.recv_timeout(IDLE).ok().or_else(|| {
            spare = spare.take().or_else(|| start().ok());
            inbox.recv().ok()
        });
    }
}
