//! The keys of a fixture.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// Rows for a chain's mappings and handlers, and the entities that must come of them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(title = "squid fixture")]
pub struct FixtureSpec {
    /// Needed where the manifest has several chains.
    pub chain: Option<String>,
    /// Each has a `block`, and under a table's name a row or a list of rows. Columns that are left
    /// out get defaults.
    pub given: Vec<IndexMap<String, Value>>,
    /// Answers to the handlers' `read`.
    pub reads: Vec<GivenRead>,
    /// Answers to the handlers' `fetch`.
    pub fetches: Vec<GivenPage>,
    /// For each entity, rows by their `id`, with the columns to compare. An empty list means no row.
    pub expect: IndexMap<String, Vec<IndexMap<String, Value>>>,
    /// For each entity, the ids that must have no row.
    pub absent: IndexMap<String, Vec<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GivenRead {
    /// The contract.
    pub address: Option<String>,
    /// Like `balanceOf(address) returns (uint256)`.
    pub function: Option<String>,
    /// The function's arguments.
    pub args: Vec<Value>,
    /// The result, or a list of several. `null` is a revert.
    pub returns: Value,
    /// The call in hex, in place of `function` and `args`.
    pub data: Option<String>,
    /// With `data`: the result in hex. `null` is a revert.
    pub result: Option<String>,
    /// Without it, the answer holds at every block.
    pub block: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct GivenPage {
    /// As the handler passes it.
    pub url: String,
    /// 200 by default. 0 is a page that does not answer.
    pub status: Option<u16>,
    /// The page.
    #[serde(default)]
    pub text: String,
}
