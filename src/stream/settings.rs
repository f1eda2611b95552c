//! A stream as the manifest gives it.

use crate::{
    sink::postgres::{ChainSchemas, Database},
    source::http::Endpoint,
};

#[derive(Clone)]
pub struct StreamSettings {
    pub name: String,
    pub tables: Vec<String>,
    /// Each of the tables has their columns.
    pub filters: Vec<Filter>,
    pub from: Option<u64>,
    pub finalized_only: bool,
    /// Of a message's rows.
    pub most_bytes: usize,
}

#[derive(Clone)]
pub struct Filter {
    pub column: String,
    pub comparison: Comparison,
    /// One of them must compare so. They are as Postgres reads the column's type.
    pub values: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Comparison {
    Equal,
    Above,
    AtLeast,
    Below,
    AtMost,
}

#[derive(Clone)]
pub struct Receiver {
    pub endpoint: Endpoint,
    /// A message is signed with each.
    pub keys: Vec<Vec<u8>>,
}

/// From a chain's tables to a webhook.
#[derive(Clone)]
pub struct Route {
    pub settings: StreamSettings,
    pub receiver: Receiver,
    pub database: Database,
    pub schemas: ChainSchemas,
}
