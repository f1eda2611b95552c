//! The GraphQL API, in the dialect of the Squid SDK's OpenReader.
//!
//! async-graphql parses and validates a request, and answers introspection. The rest becomes one
//! SQL statement that returns the response's JSON, so a request costs one round trip and sees one
//! snapshot.

mod compile;
mod custom;
mod document;
mod execute;
mod failed;
mod graphiql;
mod http;
mod model;
mod names;
mod parse;
mod schema;
mod settings;
mod socket;
mod subscribe;

use std::sync::Arc;

use anyhow::Result;
use tracing::info;

pub use self::settings::{ApiSettings, CustomQuery, Limits, QueryScalar, ServedChain};
use crate::sink::postgres::Database;

/// What a client is told of its own mistake.
type Refusal = String;

/// Returns only on a failure.
pub async fn serve(settings: ApiSettings, database: &Database) -> Result<()> {
    let listener = settings.address.bind("api").await?;
    let api = Arc::new(execute::Api::new(settings, database).await?);
    info!(
        "serving GraphQL at http://{}/graphql, from {}",
        listener.local_addr()?,
        database.describe()
    );
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |socket| drop(socket.set_nodelay(true)));
    tokio::select! {
        served = axum::serve(listener, http::routes(api.clone())?) => Ok(served?),
        () = subscribe::listen(&api, database) => Ok(()),
    }
}

/// Has each running API read its manifest again, though nothing was migrated.
pub async fn ask_to_reload(database: &Database) -> anyhow::Result<()> {
    let notice = format!("notify {}, 'reload'", crate::sink::postgres::CHANGES);
    Ok(crate::sink::postgres::sql::run(&mut database.connect_plain().await?, notice).await?)
}
