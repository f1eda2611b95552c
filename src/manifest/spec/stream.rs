//! The keys of a stream.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StreamSpec {
    /// Its cursor is kept under this name.
    pub name: Option<String>,
    /// The webhook. Without one, the stream is only there to be pulled from the API.
    pub url: Option<String>,
    /// The chain's tables whose rows are sent.
    pub tables: Vec<String>,
    /// For each column a value, a list of values, or `gt`, `gte`, `lt` and `lte`.
    #[serde(rename = "where")]
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    pub _filters: IndexMap<String, IgnoredAny>,
    /// The first block. By default the one after the chain's head at the stream's first run.
    pub from: Option<u64>,
    /// Send only finalized blocks, which no reorg takes back.
    pub finalized_only: bool,
    /// Sent with every message.
    pub headers: IndexMap<String, String>,
    /// `whsec_` and 24 or more bytes in base64. Messages are signed with each of a list.
    pub secret: Vec<String>,
    /// The most that a message holds, unless one row is larger. 1000 by default.
    pub message_kb: Option<u32>,
}
