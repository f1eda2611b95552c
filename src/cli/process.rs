//! `squid process`.

use std::{future::pending, sync::Arc};

use anyhow::Result;
use prometheus::Registry;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::invocation::{Invocation, Usage, open_sources};
use crate::{
    manifest::Destination,
    pipeline::{Monitor, Processor, Shard},
    support::{metrics, progress::Meter},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  squid process\n  squid process --chain eth --log-format \
                        json\n  squid process --shard 0/8")]
pub struct Arguments {
    /// Take slice I of N of a bounded range that is written to files. I counts from 0
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

pub async fn run(invocation: &Invocation<'_>, Arguments { shard }: Arguments) -> Result<()> {
    let chain = invocation.chain()?;
    let (plan, destination, monitoring, registry) =
        (chain.plan()?, chain.destination()?, chain.monitoring()?, Registry::new());
    if shard.is_some()
        && (plan.range.to.is_none() || matches!(destination, Destination::Postgres(_)))
    {
        return Err(Usage(
            "--shard takes a slice of a bounded backfill to files: give the chain `files` and \
             `range.to`"
                .into(),
        )
        .into());
    }
    invocation.endless.set(plan.range.to.is_none());
    let sources = open_sources(&chain, &metrics::rpc_calls(&registry)?)?;
    let monitor = Arc::new(Monitor::new(registry, &monitoring.fallback_prefix)?);
    let processor =
        Processor { plan: plan.into(), sources, policy: chain.policy()?, monitor: monitor.clone() };
    let serve = async || {
        let Some(address) = &monitoring.address else { return anyhow::Ok(None) };
        let server = axum::serve(address.bind("prometheus").await?, monitor.clone().routes());
        Ok(Some(AbortOnDropHandle::new(tokio::spawn(server.into_future()))))
    };
    let index = async {
        match &destination {
            Destination::Postgres(schemas) => {
                let (definition, database) =
                    (chain.definition(&processor.plan, schemas)?, invocation.database()?);
                let _server = serve().await?;
                info!("database: {}", database.describe());
                processor.index_to_postgres(database, schemas, &definition).await
            }
            Destination::Files(settings) => {
                let _server = serve().await?;
                invocation.grace.set(settings.grace());
                processor.index_to_files(settings, shard, &invocation.stop).await
            }
        }
    };
    tokio::select! {
        biased;
        outcome = index => outcome?,
        () = monitor.report(Meter::new(chain.name, !invocation.options.supervised)) => pending().await,
    }
    for (table, count) in monitor.misfits() {
        warn!(
            "items left out of table {table} in this run, because they do not fit its \
             declaration: {count}"
        );
    }
    if let Some(to) = processor.plan.range.to.filter(|_| !invocation.stop.is_cancelled()) {
        let rows = monitor.reading().rows.unwrap_or(0);
        match shard {
            Some(_) => {
                info!("this shard of chain {} is stored: {rows} rows in this run", chain.name)
            }
            None => {
                info!("chain {} is stored up to block {to}: {rows} rows in this run", chain.name)
            }
        }
    }
    Ok(())
}
