//! `squid process`.

use std::{future::ready, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use futures_util::future::try_join;
use prometheus::Registry;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::{
    invocation::{Invocation, Usage, open_sources},
    stream,
};
use crate::{
    pipeline::{Monitor, Pipeline},
    sink::{Mandate, Shard},
    support::{metrics, progress::Meter},
};

/// For a message in flight, which is sent again if its answer is not awaited.
const MESSAGE_GRACE: Duration = Duration::from_millis(1500);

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
    let (plan, sink, monitoring) =
        (Arc::new(chain.plan()?), invocation.sink(&chain)?, chain.monitoring()?);
    let slice = match (shard, plan.range.to.filter(|_| sink.abilities().shards)) {
        (Some(shard), Some(to)) => shard.slice(&plan, to),
        (Some(_), None) => bail!(Usage(
            "--shard takes a slice of a bounded backfill to files: give the chain `files` and \
             `range.to`"
                .into()
        )),
        (None, _) => None,
    };
    invocation.endless.set(plan.range.to.is_none());
    let registry = Registry::new();
    let senders = stream::senders(invocation, &chain, &registry)?;
    invocation.grace.set(if senders.is_empty() { sink.abilities().grace } else { MESSAGE_GRACE });
    let sources = open_sources(&chain, &metrics::rpc_calls(&registry)?)?;
    super::handlers::prepare(&chain, sources.clone())?;
    let monitor = Arc::new(Monitor::new(registry, &monitoring.fallback_prefix)?);
    let pipeline = Pipeline { sources, policy: chain.policy()?, monitor: monitor.clone() };
    let definition = chain.definition(&plan)?.into();
    let mandate = Mandate { plan, definition, shard: slice, retries: monitor.retries.clone() };
    let mut _server = None;
    if let Some(address) = &monitoring.address {
        let server = axum::serve(address.bind("prometheus").await?, monitor.clone().routes());
        _server = Some(AbortOnDropHandle::new(tokio::spawn(server.into_future())));
    }
    sink.server().inspect(|server| info!("database: {server}"));
    let indexing = pipeline.drive(&*sink, &mandate, &invocation.stop);
    let sending = stream::send(invocation, senders, monitor.tidings());
    tokio::select! {
        biased;
        // There may be more shards than blocks.
        () = ready(()), if shard.is_some() && slice.is_none() => {}
        outcome = try_join(indexing, sending) => outcome.map(drop)?,
        () = monitor.display(Meter::new(chain.name, !invocation.options.supervised)) => {}
    }
    for (table, count) in monitor.misfits() {
        warn!(
            "items left out of table {table} in this run, because they do not fit its \
             declaration: {count}"
        );
    }
    if let Some(to) = mandate.plan.range.to.filter(|_| !invocation.stop.is_cancelled()) {
        let rows = monitor.reading().rows.unwrap_or(0);
        match shard {
            Some(_) => {
                info!("this shard of chain {} is stored: {rows} rows in this run", chain.name);
            }
            None => {
                info!("chain {} is stored up to block {to}: {rows} rows in this run", chain.name);
            }
        }
    }
    Ok(())
}
