//! What the manifest says about an API.

use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Dialect, Origins, ServedStream, model::Value};
use crate::{
    chain::Plan, model::entities::Schema, sink::postgres::ChainSchemas, support::listen::Address,
};

pub struct ApiSettings {
    pub address: Address,
    /// `None` leaves them to the address.
    pub origins: Option<Origins>,
    pub dialect: Dialect,
    pub cursors: Cursors,
    /// `None` for all.
    pub tables: Option<Vec<String>>,
    pub limits: Limits,
    pub queries: Vec<CustomQuery>,
    pub schema: String,
    pub entities: Schema,
    /// Those in other schemas show only in `squidStatus`.
    pub chains: Vec<ServedChain>,
    /// Those whose tables are all served.
    pub streams: Vec<ServedStream>,
}

pub struct ServedChain {
    pub schemas: ChainSchemas,
    pub plan: Plan,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Cursors {
    #[default]
    RowNumbers,
    Keys,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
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
    /// Of one response, or a whole batch's. 64 by default.
    pub response_mb: u32,
    /// For large responses, over all clients. Subscriptions have as much again. 256
    /// by default.
    pub memory_mb: u32,
    /// Sockets open at once. 4000 by default.
    pub clients: u32,
    /// For a client to send a request, or to go on reading. 30000 by default.
    pub client_ms: u32,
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
            memory_mb: 256,
            clients: 4000,
            client_ms: 30_000,
            statement_ms: 30_000,
            subscriptions: 1000,
            connections: 8,
        }
    }
}

impl Limits {
    /// Only `subscriptions` may be 0.
    pub fn refuses_everything(&self) -> bool {
        let sizes = [self.body_kb, self.depth, self.cost, self.rows, self.response_mb];
        let shares = [self.memory_mb, self.clients, self.connections];
        sizes.iter().chain(&shares).chain(&[self.statement_ms, self.client_ms]).any(|&it| it == 0)
    }

    pub(super) fn body_bytes(&self) -> usize {
        (self.body_kb as usize) << 10
    }

    pub(super) fn statement_time(&self) -> Duration {
        Duration::from_millis(self.statement_ms.into())
    }

    pub(super) fn client_time(&self) -> Duration {
        Duration::from_millis(self.client_ms.into())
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
