//! The keys of a source.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::source::rpc::{Backfill, Methods, Overrides};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceSpec {
    /// An SQD Portal, a node, or a program of your own.
    #[serde(rename = "type")]
    pub kind: SourceType,
    /// For logs and metrics. `<type>-<index>` by default.
    pub name: Option<String>,
    /// A Portal's dataset, or a node's HTTP endpoint.
    pub url: Option<String>,
    /// Sent with every request, for example an API key.
    #[serde(default)]
    pub headers: IndexMap<String, String>,
    /// The node's network, as a slug or a chain id. A node on another chain is refused.
    pub network: Option<String>,
    /// The node's WebSocket URL, to hear of new blocks at once.
    pub ws: Option<String>,
    /// `verified` (the default) proves history against block hashes. `ranged` only
    /// audits `eth_getLogs` by samples, and is faster.
    pub backfill: Option<Backfill>,
    /// Requests in flight. 10 by default.
    pub capacity: Option<u8>,
    /// A node's calls, or a Portal's requests, a second. By default it is learned from refusals.
    pub rate_limit: Option<f64>,
    /// Overrides the network's checks and finality.
    #[serde(default)]
    pub rpc: Overrides,
    /// Overrides the network's trace methods.
    #[serde(default)]
    pub method: Methods,
    /// A custom source's program and its arguments.
    #[serde(default)]
    pub command: Vec<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum SourceType {
    Portal,
    Rpc,
    Custom,
}
