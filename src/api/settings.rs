//! What the manifest says about an API.

use axum::http::HeaderValue;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::model::Value;
use crate::{
    chain::Plan, model::entities::Schema, sink::postgres::ChainSchemas, support::listen::Address,
};

pub struct ApiSettings {
    pub address: Address,
    /// Empty for any.
    pub origins: Vec<HeaderValue>,
    pub limits: Limits,
    pub queries: Vec<CustomQuery>,
    pub schema: String,
    pub entities: Schema,
    /// Those in other schemas show only in `squidStatus`.
    pub chains: Vec<ServedChain>,
}

pub struct ServedChain {
    pub schemas: ChainSchemas,
    pub plan: Plan,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Limits {
    /// Of a request's body, or of a WebSocket message. 1024 by default.
    pub body_kb: u32,
    /// Of nested fields. 20 by default.
    pub depth: u32,
    /// Fields, filters and kB of values in one request, with fragments spelt out. 5000 by default.
    pub cost: u32,
    /// In one response, over all its lists. 100000 by default.
    pub rows: u32,
    /// Of one response. 64 by default.
    pub response_mb: u32,
    /// For one request's statement. 30000 by default.
    pub statement_ms: u32,
    /// Open at once, over all clients. 1000 by default.
    pub subscriptions: u32,
    /// To the database. 8 by default.
    pub connections: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_kb: 1024,
            depth: 20,
            cost: 5000,
            rows: 100_000,
            response_mb: 64,
            statement_ms: 30_000,
            subscriptions: 1000,
            connections: 8,
        }
    }
}

pub struct CustomQuery {
    pub name: String,
    pub description: Option<String>,
    /// The SQL, cut at its arguments: text, an argument's name, text, and so on.
    pub pieces: Vec<String>,
    pub args: IndexMap<String, QueryScalar>,
}

/// A GraphQL scalar's name, with `!` if it is required.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct QueryScalar {
    pub(super) value: Value,
    pub(super) required: bool,
}

impl TryFrom<String> for QueryScalar {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.trim().trim_end_matches('!');
        let scalars =
            crate::model::entities::Scalar::ALL.map(|(name, scalar)| (name, Value::from(scalar)));
        let known = || scalars.iter().cloned().chain([("Address", Value::Hex)]);
        match known().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, value)) => Ok(Self { value, required: text.trim().ends_with('!') }),
            None => Err(format!(
                "there is no type `{name}`: use one of {}",
                known().map(|(name, _)| name).collect::<Vec<_>>().join(", ")
            )),
        }
    }
}
