//! The GraphQL API, in the dialects of the Squid SDK's OpenReader and of The Graph.
//!
//! async-graphql parses and validates a [`request`], and answers introspection. A [`dialect`] reads
//! the rest as a typed [`query`], which is [`compile`]d to one SQL statement that returns the
//! response's JSON. So a request costs one round trip and sees one snapshot.

mod compile;
mod custom;
mod dialect;
mod edition;
mod execute;
mod failed;
mod follow;
mod memory;
mod model;
mod names;
mod pool;
mod pull;
mod query;
mod request;
mod schema;
mod server;
mod settings;
mod subscribe;

use std::sync::Arc;

use anyhow::Result;
use tracing::info;

pub use self::{
    dialect::Dialect,
    follow::ask_to_reload,
    pull::ServedStream,
    server::Origins,
    settings::{ApiSettings, Cursors, CustomQuery, Limits, QueryScalar, ServedChain},
};
use crate::sink::postgres::Database;

/// What a client is told of its own mistake.
type Refusal = String;

/// Returns only on a failure. `read_again` gives the settings as they are after a migration.
pub async fn serve(
    settings: ApiSettings,
    read_again: impl Fn() -> Result<ApiSettings> + Send + Sync + 'static,
    database: &Database,
) -> Result<()> {
    let listener = settings.address.bind("api").await?;
    let address = listener.local_addr()?;
    let origins = settings.origins.clone().unwrap_or_else(|| Origins::default_at(address.ip()));
    let api = Arc::new(execute::Api::new(settings, Arc::new(read_again), database).await?);
    info!("serving GraphQL at http://{address}/graphql, from {}", database.describe());
    tokio::select! {
        served = server::serve(listener, api.clone(), origins) => served,
        () = follow::run(&api, database) => Ok(()),
    }
}
