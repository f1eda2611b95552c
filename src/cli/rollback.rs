//! `squid rollback`.

use anyhow::{Result, bail};

use super::{block_number, consent, invocation::Invocation, output};
use crate::{model::BlockRange, support::logging};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  squid rollback --chain eth --to 19_000_000")]
pub struct Arguments {
    /// The last block to keep. With 0, none is kept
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
    let Some(height) = status.height.filter(|&height| height > to || to == 0) else {
        return output::line(format!("Chain {} has nothing above block {to}.", chain.name));
    };
    let first = if to == 0 { 0 } else { to + 1 };
    if !yes {
        let question =
            format!("Drop the rows of chain {} from block {first} to {height}?", chain.name);
        logging::print(&format!("{question} [y/N] "));
        if !consent::is_given().await {
            bail!("nothing was changed: answer y, or add --yes");
        }
    }
    sink.drop_above(to).await?;
    super::handlers::prepare_rebuild(invocation)?;
    sink.do_chores().await?;
    let what = if to == 0 { "no rows".into() } else { format!("nothing above block {to}") };
    output::line(format!("Chain {} has {what} now.", chain.name))
}
