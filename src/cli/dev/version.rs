//! The project as its files were at one time.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::Result;
use itertools::Itertools;
use tracing::info;

use crate::{
    cli::{
        indexer::Indexer,
        invocation::Invocation,
        latest::{self, Unstarted},
        run,
    },
    sink::{Risk, Step, postgres::Database},
    support::listen::Address,
};

/// For a write that is under way. One that takes longer is dropped, and done again.
const LEAST_GRACE: Duration = Duration::from_millis(200);

pub struct Version {
    pub indexers: Vec<Indexer>,
    /// Each after the `--chain` that it takes.
    pub apis: Vec<(Option<String>, Address)>,
    /// Where the APIs read.
    pub database: Option<Database>,
    /// Rises with each change to the manifest or its variables, which an API needs a restart for.
    pub settings: u32,
    /// What it takes to get here from the version before.
    pub steps: Vec<Step>,
    /// Holds for one installation.
    pub may_lose_rows: Cell<bool>,
}

impl Version {
    /// Finds the mistakes that show without a rebuild, and changes nothing.
    pub async fn new(invocation: &Invocation<'_>, settings: u32) -> Result<Self> {
        latest::settle(invocation, Unstarted::AskForHead).await?;
        let ((indexers, served), mut apis) = (run::prepare(invocation)?, vec![]);
        for chain in served {
            apis.push((chain.map(String::from), invocation.manifest.api(chain)?.address));
        }
        let (database, mut steps) =
            (apis.first().map(|_| invocation.database().cloned()).transpose()?, vec![]);
        for Indexer { sink, definition, .. } in &indexers {
            steps.extend(sink.migration(definition).await?);
        }
        Ok(Self { indexers, apis, database, settings, steps, may_lose_rows: false.into() })
    }

    /// Migrates and rebuilds.
    pub async fn install(&self) -> Result<()> {
        let started = Instant::now();
        let risk = if self.may_lose_rows.take() { Risk::Lossy } else { Risk::Deliberate };
        for Indexer { sink, definition, .. } in &self.indexers {
            sink.migrate(definition, risk).await?;
        }
        for indexer in self.indexers.iter().unique_by(|it| &it.definition.schema) {
            indexer.sink.do_chores().await?;
        }
        info!("ready in {} ms, and watching for changes", started.elapsed().as_millis());
        Ok(())
    }

    pub fn grace(&self) -> Duration {
        self.indexers.iter().map(Indexer::grace).fold(LEAST_GRACE, Duration::max)
    }
}
