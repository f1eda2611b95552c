//! `squid process`.

use anyhow::{Result, bail};
use tracing::{info, warn};

use super::{
    indexer::Indexer,
    invocation::{Invocation, Usage},
};
use crate::{sink::Shard, support::progress::Meter};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  squid process\n  squid process --chain eth --log-format \
                        json\n  squid process --shard 0/8")]
pub struct Arguments {
    /// Take slice I of N of a bounded range that is written to files or ClickHouse. I counts from
    /// 0
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

pub async fn run(invocation: &Invocation<'_>, Arguments { shard }: Arguments) -> Result<()> {
    let chain = invocation.chain()?;
    let indexer = Indexer::new(invocation, &chain)?;
    let Indexer { plan, sink, .. } = &indexer;
    let slice = match (shard, plan.range.to.filter(|_| sink.abilities().shards)) {
        (Some(shard), Some(to)) => shard.slice(plan, to),
        (Some(_), None) => bail!(Usage(
            "--shard takes a slice of a bounded backfill to files or ClickHouse: give the chain \
             `files` and `range.to`, or `clickhouse` and `range.to`"
                .into()
        )),
        (None, _) => None,
    };
    invocation.endless.set(plan.range.to.is_none());
    invocation.grace.set(indexer.grace());
    sink.server().inspect(|server| info!("database: {server}"));
    if shard.is_some() && slice.is_none() {
        info!("this shard of chain {} has no block: there are more shards than blocks", chain.name);
        return Ok(());
    }
    let meter = &mut Meter::new(chain.name, !invocation.options.supervised);
    let monitor = indexer.run(slice, meter, &invocation.stop).await?;
    for (table, count) in monitor.misfits() {
        warn!(
            "items left out of table {table} in this run, because they do not fit its \
             declaration: {count}"
        );
    }
    if let Some(to) = plan.range.to.filter(|_| !invocation.stop.is_cancelled()) {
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
