//! What a client is told when its request fails.

use async_graphql::ServerError;
use itertools::Itertools;
use tracing::warn;

use super::{
    Limits,
    compile::{TOO_MANY_BYTES, TOO_MANY_ROWS},
};
use crate::{sink::postgres::sql, support::json::excerpt};

const MAX_ERRORS: usize = 20;

pub enum Failed {
    /// The request is not valid GraphQL for this schema, or is past a limit.
    Invalid(Vec<ServerError>),
    Running(String),
    /// The same request may work soon.
    Unavailable,
}

impl Failed {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(vec![ServerError::new(message, None)])
    }

    /// Few and short, however much of the request is wrong.
    pub fn errors(self) -> Vec<ServerError> {
        let errors = match self {
            Self::Invalid(errors) => errors,
            Self::Running(message) => vec![ServerError::new(message, None)],
            Self::Unavailable => {
                vec![ServerError::new("the database is busy or down: try again", None)]
            }
        };
        let shortened =
            |error: ServerError| ServerError { message: excerpt(&error.message), ..error };
        errors.into_iter().dedup().take(MAX_ERRORS).map(shortened).collect()
    }

    /// The database's own words go to the log alone.
    pub fn in_database(error: &sqlx::Error, limits: &Limits) -> Self {
        let Limits { rows, response_mb, statement_ms, .. } = limits;
        let (code, words) =
            sql::server_error(error).map_or(("", ""), |error| (error.code(), error.message()));
        Self::Running(match code {
            "22P02" if words.contains(TOO_MANY_ROWS) => {
                format!(
                    "the response has more than the limit of {rows} rows: add a `limit`, or page \
                     (api.limits.rows)"
                )
            }
            "22P02" | "54000" if words.contains(TOO_MANY_BYTES) || code == "54000" => {
                format!(
                    "the response is larger than the limit of {response_mb} MB: ask for less \
                     (api.limits.responseMb)"
                )
            }
            "57014" => format!(
                "the query took longer than the limit of {statement_ms} ms: narrow it, or add an \
                 index (api.limits.statementMs)"
            ),
            _ => {
                warn!("a query failed: {}", excerpt(&sql::explain(error)));
                match code {
                    "42P01" | "42703" => {
                        "the database does not have these tables yet: run `squid migrate`"
                    }
                    "25006" => "the query tried to write, and the API only reads",
                    _ if code.starts_with("22") => {
                        "a value in the request or in the data does not fit its use: the server's \
                         log says which"
                    }
                    _ if is_disconnection(error) || matches!(error, sqlx::Error::PoolTimedOut) => {
                        return Self::Unavailable;
                    }
                    _ => "the query failed in the database: the server's log says why",
                }
                .into()
            }
        })
    }
}

/// Not the statement's fault, so another connection may do better.
pub fn is_disconnection(error: &sqlx::Error) -> bool {
    match sql::server_error(error) {
        Some(error) => error.code().starts_with("08") || error.code().starts_with("57P"),
        None => sql::is_outage(error),
    }
}
