//! `squid rollback`.

use std::{io, sync::Arc};

use anyhow::{Result, bail};

use super::{block_number, invocation::Invocation, output};
use crate::{
    manifest::Destination,
    model::BlockRange,
    sink::{
        files::{Folder, Lease},
        postgres,
        postgres::State,
    },
    support::logging,
};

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
    let agreed = async |height: Option<u64>| match height.filter(|&height| height > to) {
        None => output::line(format!("Chain {} has nothing above block {to}.", chain.name))
            .map(|()| false),
        Some(_) if yes => Ok(true),
        Some(height) => {
            ask(format!("Drop the rows of chain {} from block {} to {height}?", chain.name, to + 1))
                .await
                .map(|()| true)
        }
    };
    match chain.destination()? {
        Destination::Postgres(schemas) => {
            let database = invocation.database()?;
            let mut connection = database.connect().await?;
            if !agreed(State::load(&mut connection, &schemas).await?.and_then(|state| state.height))
                .await?
            {
                return Ok(());
            }
            postgres::roll_back_to(&mut connection, &schemas, to).await?;
            postgres::rebuild_and_index(database, &schemas.schema).await?;
        }
        Destination::Files(settings) => {
            let folder = Arc::new(Folder::open(&settings.location)?);
            folder.check_chain(chain.name).await?;
            if !agreed(folder.chunks().await?.last().map(|chunk| chunk.last())).await? {
                return Ok(());
            }
            let lease = Lease::take(&folder, chain.name, BlockRange::default()).await?;
            folder.roll_back_to(to).await.and(lease.release().await)?;
        }
    }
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
