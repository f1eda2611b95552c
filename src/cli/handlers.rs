//! What a command does before it may run a chain's handlers.

use anyhow::Result;
use tracing::debug;

use super::invocation::{Invocation, open_sources};
use crate::{
    fallback::Caller,
    handlers::{FetchSettings, Fetcher, Outside},
    manifest::Manifest,
    source::NamedSource,
};

/// Their types, for the editor.
pub fn declare(manifest: &Manifest) -> Result<()> {
    if let Some((path, text)) = manifest.declarations()?
        && std::fs::read_to_string(&path).ok().as_ref() != Some(&text)
        // A deployment's folder may be read-only.
        && let Err(why) = std::fs::write(&path, text)
    {
        debug!("{} is not written: {why}", path.display());
    }
    Ok(())
}

/// Gives them the chain's nodes and the web.
pub fn connect(chain: &str, sources: Vec<NamedSource>, fetch: FetchSettings) -> Result<()> {
    let sources =
        Some(sources).filter(|sources| sources.iter().any(|named| named.source.can_call()));
    let (caller, fetcher) = (sources.map(Caller::unsupervised), Fetcher::new(fetch)?);
    Outside { caller, fetcher, given: None }.serve(chain);
    Ok(())
}

/// For a command that may rebuild the entities. That seldom needs a node, so the sources' variables
/// may be unset.
pub fn prepare_rebuild(invocation: &Invocation<'_>) -> Result<()> {
    for chain in invocation.manifest.chains_with_handlers() {
        declare(chain.manifest)?;
        connect(chain.name, open_sources(&chain).unwrap_or_default(), chain.fetch_settings()?)?;
    }
    Ok(())
}
