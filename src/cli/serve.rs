//! `squid serve`.

use anyhow::Result;

use super::session::Session;
use crate::api;

pub async fn run(session: &Session<'_>) -> Result<()> {
    let settings = session.manifest.api(session.options.chain.as_deref())?;
    session.endless.set(true);
    api::serve(settings, session.database()?).await
}
