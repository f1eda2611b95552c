//! The project as its files were at one time.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use itertools::Itertools;
use tracing::info;

use super::Restarted;
use crate::{
    cli::{
        indexer::Indexer,
        invocation::Invocation,
        latest::{self, Unstarted},
        run,
    },
    manifest::Chain,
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
    pub async fn new(
        invocation: &Invocation<'_>,
        settings: u32,
        restarted: &Restarted,
    ) -> Result<Self> {
        latest::settle(invocation, Unstarted::AskForHead).await?;
        let chains = invocation.manifest.chains(None)?;
        // All blocks of a node that has started over are later than the first run.
        let is_new =
            |it: &&Chain<'_>| it.starts_at_latest() && restarted.borrow().contains(it.name);
        chains.iter().filter(is_new).for_each(|chain| chain.start_at(0));
        let ((indexers, served), mut apis) = (run::prepare(invocation)?, vec![]);
        for chain in served {
            apis.push((chain.map(String::from), invocation.manifest.api(chain)?.address));
        }
        let (database, mut steps) =
            (apis.first().map(|_| invocation.database().cloned()).transpose()?, vec![]);
        for Indexer { sink, definition, .. } in &indexers {
            let own = sink.migration(definition).await?;
            if !own.is_empty() && sink.coverage().await?.is_empty() {
                let is_gone = |peer: &String| chains.iter().all(|chain| chain.name != peer);
                if let Some(peer) = sink.peers().await?.into_iter().find(is_gone) {
                    bail!(
                        "the entities hold the rows of chain {peer}, which the manifest lacks, so those of a renamed chain would count twice. Put that name back, or remove the chain as docs/multichain.md says"
                    );
                }
            }
            steps.extend(own);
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
