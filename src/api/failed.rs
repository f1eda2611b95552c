//! What a client is told when its request fails.

use async_graphql::ServerError;
use itertools::Itertools;
use serde_json::{Value, json};
use tracing::warn;

use super::{Limits, compile::Stop};
use crate::{sink::postgres::sql, support::json::excerpt};

const MAX_ERRORS: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum Failed {
    /// The request is not valid GraphQL for this schema, or is past a limit.
    #[error("the request is not valid")]
    Invalid(Vec<ServerError>),
    /// Clients look for these words, and then send the query's text.
    #[error("PersistedQueryNotFound")]
    UnknownHash,
    #[error("{0}")]
    Running(String),
    #[error(
        "the response is larger than the limit of {0} MB: ask for less (api.limits.responseMb)"
    )]
    TooLarge(u32),
    #[error("the database does not have these tables yet: run `squid migrate`")]
    Unmigrated,
    /// The same request may work soon.
    #[error("the database is busy or down: try again")]
    Unavailable,
    /// Likewise.
    #[error(
        "the server has no memory free for a request this large: try again, or ask for less \
         (api.limits.memoryMb)"
    )]
    Crowded,
}

impl Failed {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(vec![ServerError::new(message, None)])
    }

    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unavailable | Self::Crowded)
    }

    /// The response's `errors`: few and short, however much of the request is wrong.
    pub fn errors(self) -> Value {
        let shortened =
            |error: ServerError| ServerError { message: excerpt(&error.message), ..error };
        match self {
            Self::Invalid(errors) => {
                json!(errors.into_iter().dedup().take(MAX_ERRORS).map(shortened).collect_vec())
            }
            Self::UnknownHash => {
                json!([{"message": self.to_string(), "extensions": {"code": "PERSISTED_QUERY_NOT_FOUND"}}])
            }
            _ => json!([{"message": self.to_string()}]),
        }
    }

    /// The database's own words go to the log alone.
    pub fn in_database(error: &sqlx::Error, limits: &Limits) -> Self {
        let (code, words) =
            sql::server_error(error).map_or(("", ""), |error| (error.code(), error.message()));
        let message = match (code, Stop::read(words)) {
            ("22P02", Some(Stop::TooLarge)) | ("54000", _) => {
                return Self::TooLarge(limits.response_mb);
            }
            ("22P02", Some(Stop::Because(words))) => words,
            ("57014", _) => &format!(
                "the query took longer than the limit of {} ms: narrow it, or add an index \
                 (api.limits.statementMs)",
                limits.statement_ms
            ),
            ("21000", _) => {
                "several rows fit where one is expected: a @derivedFrom field that may have more \
                 must be a list"
            }
            _ => {
                warn!("a query failed: {}", excerpt(&sql::explain(error)));
                match code {
                    "42P01" | "42703" => return Self::Unmigrated,
                    "25006" => "the query tried to write, and the API only reads",
                    _ if code.starts_with("22") => {
                        "a value in the request or in the data does not fit its use: the server's \
                         log says which"
                    }
                    _ if is_disconnection(error) || sql::is_conflict(error) => {
                        return Self::Unavailable;
                    }
                    _ => "the query failed in the database: the server's log says why",
                }
            }
        };
        Self::Running(message.into())
    }
}

/// Not the statement's fault, so another connection may do better.
pub fn is_disconnection(error: &sqlx::Error) -> bool {
    match sql::server_error(error) {
        Some(error) => error.code().starts_with("08") || error.code().starts_with("57P"),
        None => sql::is_outage(error),
    }
}
