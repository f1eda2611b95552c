//! Names and text inside SQL, and what Postgres's errors mean.

use itertools::Itertools;
use sqlx::{
    AssertSqlSafe, PgConnection, Postgres,
    postgres::{PgArguments, PgDatabaseError},
    query::Query,
};

use crate::{model::table::MAX_NAME_BYTES, sink::SinkError};

pub fn ident(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn idents<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| ident(name)).join(", ")
}

pub fn qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", ident(schema), ident(name))
}

/// For statements that cannot take parameters, or are shown to the user.
pub fn literal(text: &str) -> String {
    let escapes = if text.contains('\\') { "E" } else { "" };
    format!("{escapes}'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

pub fn text_array<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    format!("array[{}]::text[]", items.into_iter().map(|item| literal(item.as_ref())).join(", "))
}

/// A name for an object of squid's own: readable, within the limit, and different for every
/// `essence`.
pub fn own_name(readable: &str, essence: &str) -> String {
    let hash = const_hex::encode(&alloy_primitives::keccak256(essence)[..4]);
    format!(
        "squid_{}_{hash}",
        &readable[..readable.floor_char_boundary(MAX_NAME_BYTES - "squid__".len() - hash.len())]
    )
}

/// A statement whose names have been through [`ident`].
pub fn query(text: impl Into<String>) -> Query<'static, Postgres, PgArguments> {
    sqlx::query(AssertSqlSafe(text.into()))
}

/// Runs statements that are not worth preparing.
pub async fn run(connection: &mut PgConnection, text: impl Into<String>) -> sqlx::Result<()> {
    sqlx::Executor::execute(connection, sqlx::raw_sql(AssertSqlSafe(text.into()))).await.map(drop)
}

pub fn server_error(error: &sqlx::Error) -> Option<&PgDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

/// The server's own words, with its detail and hint.
pub fn explain(error: &sqlx::Error) -> String {
    match server_error(error) {
        Some(error) => [Some(error.message()), error.detail(), error.hint()]
            .into_iter()
            .flatten()
            .map(|part| part.trim_end_matches('.'))
            .join(". "),
        None => error.to_string(),
    }
}

/// Another transaction won: the same one may be tried again.
pub fn is_conflict(error: &sqlx::Error) -> bool {
    server_error(error).is_some_and(|error| matches!(error.code(), "40001" | "40P01"))
}

/// The server has run out of something that this transaction needs, or has cancelled it. That may
/// pass, but need not.
pub fn is_strain(error: &sqlx::Error) -> bool {
    server_error(error).is_some_and(|error| {
        matches!(error.code(), "53000" | "53200" | "53400" | "57000" | "57014")
    })
}

/// The connection, or the server, may be back soon. So may room on its disk. After a failover the
/// old primary is read-only.
pub fn is_outage(error: &sqlx::Error) -> bool {
    let passing = ["08", "53100", "53300", "57P01", "57P02", "57P03", "57P05", "25006", "25P03"];
    match (server_error(error), error) {
        (Some(error), _) => passing.iter().any(|start| error.code().starts_with(start)),
        (_, sqlx::Error::Io(io)) => io.kind() != std::io::ErrorKind::InvalidData,
        _ => matches!(error, sqlx::Error::Protocol(_)),
    }
}

/// What the server said, at whatever depth of the error.
pub fn complaint(error: &anyhow::Error) -> Option<&PgDatabaseError> {
    error.chain().filter_map(|cause| cause.downcast_ref()).find_map(server_error)
}

pub fn caused_by(error: &anyhow::Error, kind: fn(&sqlx::Error) -> bool) -> bool {
    error.chain().filter_map(|cause| cause.downcast_ref()).any(kind)
}

pub fn classify(error: anyhow::Error) -> SinkError {
    if caused_by(&error, is_outage) {
        return SinkError::Unavailable(error);
    }
    error.downcast().unwrap_or_else(SinkError::Fatal)
}
