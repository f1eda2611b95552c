//! `squid serve`.

use anyhow::Result;

use super::invocation::Invocation;
use crate::{api, manifest::Manifest};

pub async fn run(invocation: &Invocation<'_>) -> Result<()> {
    let (file, chain) = (invocation.options.manifest.clone(), invocation.options.chain.clone());
    let settings = invocation.manifest.api(chain.as_deref())?;
    invocation.endless.set(true);
    let read_again = move || Ok(Manifest::load(&file)?.api(chain.as_deref())?);
    api::serve(settings, read_again, invocation.database()?).await
}
