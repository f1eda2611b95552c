//! The keys that say what to store.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

/// Block numbers, both inclusive.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RangeSpec {
    /// The first block. 0 by default. A chain's may be `latest`: the head as of its first run.
    pub from: Option<u64>,
    /// The last block. Without it, the tip is followed.
    pub to: Option<u64>,
}

/// Raw items to store.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RequestSpec {
    /// Filters, which must all pass. A list means any of its values.
    #[serde(rename = "where")]
    pub filters: IndexMap<String, Vec<String>>,
    /// Related items to store too.
    pub include: Vec<String>,
    /// Replaces the chain's start, and may end earlier.
    pub range: RangeSpec,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DecodedSpec {
    /// The table to fill. With a whole ABI or IDL, the start of each table's name.
    pub table: Option<String>,
    /// As Solidity declares it, in place of `abi`.
    pub signature: Option<String>,
    /// An ABI file or a build artifact.
    pub abi: Option<String>,
    /// An Anchor IDL file, or `spl-token`.
    pub idl: Option<String>,
    /// Which event of the file. All of them by default.
    pub event: Option<String>,
    /// Which function of the ABI. All that can change state by default.
    pub function: Option<String>,
    /// Which instruction of the IDL. All of them by default.
    pub instruction: Option<String>,
    /// The contracts or programs. Every contract, or the IDL's own program, by default.
    pub address: Vec<String>,
    /// The contracts that another event announces, in place of `address`.
    pub factory: Option<AnnouncerSpec>,
    /// Values that indexed parameters, or an instruction's accounts, must have.
    #[serde(rename = "where")]
    pub filters: IndexMap<String, Vec<String>>,
    /// More columns, from the `block` or the `transaction`.
    pub include: IndexMap<String, Vec<String>>,
    /// Read calls from traces, so that those made by other contracts count too.
    pub internal: bool,
    /// Keep what failed Solana transactions did.
    pub include_failed: bool,
    /// Replaces the chain's start, and may end earlier.
    pub range: RangeSpec,
    /// Secondary indexes: each a column, or a list of columns.
    pub indexes: Vec<Vec<String>>,
}

/// One of the two.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct IntervalSpec {
    /// The blocks whose numbers this divides.
    pub blocks: Option<u64>,
    /// The first block of each period of this length, counted from 1970 in UTC.
    pub seconds: Option<u64>,
}

/// A column of addresses in an event, call or read table.
#[derive(Deserialize, JsonSchema)]
pub struct AnnouncerSpec {
    /// The table that announces the addresses.
    pub table: String,
    /// Its column that holds them, or lists of them. A struct's member is `column.member`.
    pub column: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReadSpec {
    /// The table to fill. Entries with the same `function` may share one.
    pub table: Option<String>,
    /// Read at each row of this event, call or read table.
    pub on: Option<String>,
    /// Read at intervals.
    pub every: Option<IntervalSpec>,
    /// The contract: an address, or a column like `$address`.
    pub address: Option<String>,
    /// Like `balanceOf(address holder) returns (uint256 balance)`. With an `abi`, its name.
    pub function: Option<String>,
    /// For each parameter a value, or a column like `$owner`.
    pub args: Vec<serde_json::Value>,
    /// Limits a read with `on` or `every` to these blocks.
    pub range: RangeSpec,
    /// Read each address once, in the first block in which one of these columns has it.
    #[serde(rename = "for")]
    pub announcers: Vec<AnnouncerSpec>,
    /// With `for`: functions with no arguments, like `symbol() returns (string)`. With an `abi`,
    /// their names.
    pub functions: Vec<String>,
    /// An ABI file or a build artifact.
    pub abi: Option<String>,
    /// Secondary indexes: each a column, or a list of columns.
    pub indexes: Vec<Vec<String>>,
}
