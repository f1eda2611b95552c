//! `squid rollback`.

use std::io;

use anyhow::{Result, bail};

use super::{block_number, invocation::Invocation, output};
use crate::{model::BlockRange, support::logging};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  squid rollback --chain eth --to 19_000_000")]
pub struct Arguments {
    /// The last block to keep
    #[arg(long, value_name = "BLOCK", value_parser = block_number)]
    to: u64,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(invocation: &Invocation<'_>, Arguments { to, yes }: Arguments) -> Result<()> {
    let chain = invocation.chain()?;
    let sink = invocation.sink(&chain)?;
    let status = sink.status(Ok(BlockRange::default())).await?;
    let Some(height) = status.height.filter(|&height| height > to) else {
        return output::line(format!("Chain {} has nothing above block {to}.", chain.name));
    };
    if !yes {
        ask(format!("Drop the rows of chain {} from block {} to {height}?", chain.name, to + 1))
            .await?;
    }
    sink.drop_above(to).await?;
    super::handlers::prepare_rebuild(invocation)?;
    sink.do_chores().await?;
    output::line(format!("Chain {} has nothing above block {to} now.", chain.name))
}

async fn ask(question: String) -> Result<()> {
    logging::print(&format!("{question} [y/N] "));
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose())
        .await??
        .unwrap_or_default();
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was changed: answer y, or add --yes");
    }
    Ok(())
}
