//! The keys that say what to store.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

/// Block numbers, both inclusive.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RangeSpec {
    /// The first block. 0 by default.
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

/// A column of addresses in a decoded table.
#[derive(Deserialize, JsonSchema)]
pub struct AnnouncerSpec {
    /// The decoded table that announces the addresses.
    pub table: String,
    /// Its column that holds them, or lists of them. A struct's member is `column.member`.
    pub column: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReadSpec {
    /// The table to fill: a row for each address.
    pub table: Option<String>,
    /// The columns that announce the addresses.
    #[serde(rename = "for")]
    pub announcers: Vec<AnnouncerSpec>,
    /// View functions with no arguments, like `symbol() returns (string)`. With an `abi`, their
    /// names.
    pub functions: Vec<String>,
    /// An ABI file or a build artifact.
    pub abi: Option<String>,
    /// Secondary indexes: each a column, or a list of columns.
    pub indexes: Vec<Vec<String>>,
}
