//! A chain's handlers for the entities in one place, between batches.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use anyhow::Result;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{
    batch::Batch,
    outside::RecentPages,
    program::Program,
    session::{Log, Purpose, Session},
    store::Store,
};

pub struct Runner {
    real: Session,
    /// Apart, because its work is rolled back, which would cost the real one its cache.
    trial: Session,
    pages: RecentPages,
}

type Runners = HashMap<(String, String), (Arc<Program>, Arc<Mutex<Runner>>)>;

/// A reorg runs other chains' handlers too, and a rebuild runs beside the writer, so runners belong
/// to the process.
static RUNNERS: LazyLock<Mutex<Runners>> = LazyLock::new(Mutex::default);

impl Runner {
    pub async fn of(
        place: &str,
        chain: &str,
        program: &Arc<Program>,
    ) -> Result<OwnedMutexGuard<Self>> {
        let (key, mut runners) = ((place.into(), chain.into()), RUNNERS.lock().await);
        if runners.get(&key).is_none_or(|(own, _)| own != program) {
            let session = |purpose| Session::new(program.clone(), chain, purpose);
            let (real, trial) = (session(Purpose::Real)?, session(Purpose::Trial)?);
            let runner = Self { real, trial, pages: RecentPages::default() };
            runners.insert(key.clone(), (program.clone(), Arc::new(runner.into())));
        }
        let runner = runners[&key].1.clone();
        drop(runners);
        Ok(runner.lock_owned().await)
    }

    /// Frees the runners of entities that are gone.
    pub async fn forget(place: &str) {
        RUNNERS.lock().await.retain(|(own, _), _| own != place);
    }

    /// Starts on a batch that [`Self::run`] will most likely be given next.
    pub fn start(&mut self, batch: Batch) {
        self.real.start(batch.whole());
    }

    /// Works on `next` while the outcome is saved.
    pub async fn run(
        &mut self,
        store: &mut dyn Store,
        batch: Batch,
        next: Option<Batch>,
    ) -> Result<Log> {
        self.real.run(store, &mut self.pages, batch, next).await
    }

    /// Logs nothing, and starts with modules that have seen no event.
    pub async fn try_out(&mut self, store: &mut dyn Store, batch: Batch) -> Result<Log> {
        self.trial.run(store, &mut self.pages, batch, None).await.map(|_| Log::default())
    }
}
