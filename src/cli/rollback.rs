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
    // Block 0 is where a development chain differs once it has started over, so it goes too.
    let kept = (to > 0).then_some(to);
    let Some(height) = status.height.filter(|&height| Some(height) > kept) else {
        return output::line(format!("Chain {} has nothing above block {to}.", chain.name));
    };
    let first = kept.map_or(0, |kept| kept + 1);
    if !yes {
        let question =
            format!("Drop the rows of chain {} from block {first} to {height}?", chain.name);
        logging::print(&format!("{question} [y/N] "));
        if !consent::is_given().await {
            bail!("nothing was changed: answer y, or add --yes");
        }
    }
    sink.drop_above(kept).await?;
    super::handlers::prepare_rebuild(invocation)?;
    sink.do_chores().await?;
    let what = kept.map_or("no rows".into(), |kept| format!("nothing above block {kept}"));
    output::line(format!("Chain {} has {what} now.", chain.name))
}
