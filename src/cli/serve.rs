//! `squid serve`.

use anyhow::Result;

use super::invocation::Invocation;
use crate::api;

pub async fn run(invocation: &Invocation<'_>) -> Result<()> {
    let settings = invocation.manifest.api(invocation.options.chain.as_deref())?;
    invocation.endless.set(true);
    api::serve(settings, invocation.database()?).await
}
