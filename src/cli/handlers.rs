//! What a command does before it may run a chain's handlers.

use anyhow::Result;
use prometheus::Registry;
use tracing::debug;

use super::invocation::{Invocation, open_sources};
use crate::{
    fallback::Caller,
    handlers::{Fetcher, Outside},
    manifest::Chain,
    source::NamedSource,
    support::metrics,
};

/// Writes their types for the editor, and gives them the chain's nodes and the web.
pub fn prepare(chain: &Chain<'_>, sources: Vec<NamedSource>) -> Result<()> {
    if !chain.has_handlers() {
        return Ok(());
    }
    if let Some((path, text)) = chain.manifest.declarations()?
        && std::fs::read_to_string(&path).ok().as_ref() != Some(&text)
        // A deployment's folder may be read-only.
        && let Err(why) = std::fs::write(&path, text)
    {
        debug!("{} is not written: {why}", path.display());
    }
    let sources =
        Some(sources).filter(|sources| sources.iter().any(|named| named.source.can_call()));
    let fetcher = Fetcher::new(chain.fetch_settings()?)?;
    Outside { caller: sources.map(Caller::unsupervised), fetcher }.serve(chain.name);
    Ok(())
}

/// For a command that may rebuild the entities. That seldom needs a node, so the sources' variables
/// may be unset.
pub fn prepare_rebuild(invocation: &Invocation<'_>) -> Result<()> {
    let calls = metrics::rpc_calls(&Registry::new())?;
    for chain in invocation.manifest.chains_with_handlers() {
        prepare(&chain, open_sources(&chain, &calls).unwrap_or_default())?;
    }
    Ok(())
}
