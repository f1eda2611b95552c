//! `squid run`.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use itertools::Itertools;
use tokio::time::sleep;
use tracing::info;

use super::{
    child::{Child, GRACE},
    indexer::Indexer,
    invocation::Invocation,
    migrate::check_together,
};
use crate::{sink::Risk, support::progress::Meter};

/// For a child to exit once its own time is up.
const EXIT: Duration = Duration::from_millis(100);
const REFRESH: Duration = Duration::from_secs(1);

pub async fn run(invocation: &Invocation<'_>) -> Result<()> {
    let (indexers, apis) = prepare(invocation)?;
    let processes = indexers.iter().map(|Indexer { plan, .. }| {
        Child::process(invocation.options, &plan.chain, plan.range.to.is_none())
    });
    let apis = apis.into_iter().map(|chain| Child::serve(invocation.options, chain));
    let children = processes.chain(apis).collect_vec();
    invocation.endless.set(children.iter().any(|child| child.endless));
    migrate(&indexers).await?;
    invocation.grace.set(indexers.iter().map(|it| it.grace() + EXIT).fold(GRACE, Duration::max));
    tokio::select! {
        ended = try_join_all(children.iter().map(|child| child.keep_running(&invocation.stop))) => ended.map(drop),
        _ = join_all(indexers.iter().map(show_progress)) => Ok(()),
    }
}

/// Checks all that will run: the chains, and the APIs, each by the `--chain` that it takes.
pub fn prepare<'a>(invocation: &'a Invocation<'_>) -> Result<(Vec<Indexer>, Vec<Option<&'a str>>)> {
    let chains = invocation.chains()?;
    let indexers: Vec<_> =
        chains.iter().map(|chain| Indexer::new(invocation, chain)).try_collect()?;
    let apis = invocation.manifest.served(invocation.options.chain.as_deref())?;
    invocation.manifest.check_ports(&chains, &apis)?;
    let migrating = chains.iter().zip(&indexers).filter(|(_, it)| it.sink.abilities().gaps);
    check_together(migrating.map(|(chain, it)| (chain, &*it.definition)))?;
    Ok((indexers, apis))
}

/// Takes the safe steps, and leaves the slow work to the children.
async fn migrate(indexers: &[Indexer]) -> Result<()> {
    for server in indexers.iter().filter_map(|it| it.sink.server()).unique() {
        info!("database: {server}");
    }
    for Indexer { sink, definition, .. } in indexers {
        sink.migrate(definition, Risk::Safe).await?;
    }
    Ok(())
}

async fn show_progress(Indexer { plan, sink, .. }: &Indexer) {
    let mut meter = Meter::new(&plan.chain, true);
    loop {
        sleep(REFRESH).await;
        // The children report what is wrong.
        if let Ok(status) = sink.status(Ok(plan.range)).await {
            meter.show(status.reading(plan.range.from));
        }
    }
}
