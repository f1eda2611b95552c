//! `squid stream`, and how streams stand.

use anyhow::{Result, bail};

use super::{
    block_number,
    invocation::{Invocation, Usage},
    output,
};
use crate::{
    manifest::{Chain, suggest},
    stream::{Ledger, Log, StreamStatus},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  squid stream hook --from 19_000_000")]
pub struct Arguments {
    /// The stream's name
    name: String,
    /// The next block to send: an earlier one to send blocks again, a later one to skip some
    #[arg(long, value_name = "BLOCK", value_parser = block_number)]
    from: u64,
}

pub async fn run(invocation: &Invocation<'_>, Arguments { name, from }: Arguments) -> Result<()> {
    let chain = invocation.chain()?;
    let mut streams = chain.streams()?;
    streams.retain(|stream| stream.is_webhook());
    let Some(stream) = streams.iter().find(|stream| stream.settings.name == name) else {
        let known = streams.iter().map(|stream| stream.settings.name.as_str());
        let remedy =
            if streams.is_empty() { "add one to `streams`".into() } else { suggest(&name, known) };
        bail!(Usage(format!("chain {} has no stream `{name}` with a `url`: {remedy}", chain.name)));
    };
    let connection = &mut invocation.database()?.connect().await?;
    let mut log = Log::new(stream.schemas.clone(), stream.settings.clone());
    let cursor = log.start(connection, Some(from)).await?;
    Ledger::new(&stream.schemas, &name).place(connection, cursor, true).await?;
    output::line(format!("Stream {name} goes on from block {from}."))
}

/// Of the webhooks. None where the chain's tables cannot be worked out from the manifest.
pub async fn statuses(invocation: &Invocation<'_>, chain: &Chain<'_>) -> Result<Vec<StreamStatus>> {
    let mut streams = chain.streams().unwrap_or_default();
    streams.retain(|stream| stream.is_webhook());
    if streams.is_empty() || !invocation.database()?.exists() {
        return Ok(vec![]);
    }
    let (connection, mut statuses) = (&mut invocation.database()?.connect_plain().await?, vec![]);
    for stream in streams {
        let ledger = Ledger::new(&stream.schemas, &stream.settings.name);
        statuses.push(ledger.status(connection, stream.settings.finalized_only).await?);
    }
    Ok(statuses)
}
