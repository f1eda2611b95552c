//! The keys of a manifest. Their comments are the help that editors show.

mod fixture;
mod source;
mod stream;
mod tables;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::{
    fixture::{FixtureSpec, GivenPage, GivenRead},
    source::{SourceSpec, SourceType},
    stream::StreamSpec,
    tables::{AnnouncerSpec, DecodedSpec, IntervalSpec, RangeSpec, ReadSpec, RequestSpec},
};
use crate::{
    api::{Limits, QueryScalar},
    fallback::Policy,
    sink::{files::FileFormat, postgres::Isolation},
};

/// What squid indexes, from where, and where to.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(title = "squid manifest")]
pub struct Root {
    /// Where the tables are kept.
    pub database: DatabaseSpec,
    /// A GraphQL file with the `@entity` types that mappings fill.
    pub entities: Option<String>,
    /// The GraphQL API. With it, `squid run` serves too.
    pub api: Option<ApiSpec>,
    /// Each chain by its name, which goes into the `chain` column of its rows.
    pub chains: IndexMap<String, ChainSpec>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DatabaseSpec {
    /// A Postgres URL. Without one: DB_URL, then DB_HOST and its like, then an embedded Postgres
    /// under `.squid/`.
    pub url: Option<String>,
    /// Where the data tables live. Without one: DB_SCHEMA, then `public`.
    pub schema: Option<String>,
    /// Of the transactions that write. SERIALIZABLE by default.
    pub isolation_level: Option<Isolation>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ChainSpec {
    /// `evm` (the default), `solana` or `fuel`.
    pub kind: Option<String>,
    /// Where blocks come from, in order of preference.
    pub sources: Vec<SourceSpec>,
    /// When to leave a source, and when to go back.
    pub policy: Policy,
    /// The blocks to index.
    pub range: RangeSpec,
    /// Store only finalized blocks.
    pub finalized_only: bool,
    /// A schema for this chain's tables alone.
    pub schema: Option<String>,
    /// Where the chain's position is kept. `<chain>_processor` by default.
    pub state_schema: Option<String>,
    /// Serves `/metrics`, `/health` and `/ready`.
    pub prometheus: Option<PrometheusSpec>,
    /// Events to decode, a table each.
    pub events: Vec<DecodedSpec>,
    /// Function calls or Solana instructions to decode, a table each.
    pub calls: Vec<DecodedSpec>,
    /// View calls to make at rows or at intervals, a table each.
    pub reads: Vec<ReadSpec>,
    /// For each kind of raw item, the fields that become columns.
    pub fields: IndexMap<String, Vec<String>>,
    /// Store a row for every block, also for those with no selected item.
    pub include_all_blocks: bool,
    /// For each table, its secondary indexes: a column, or a list of columns.
    pub indexes: IndexMap<String, Vec<Vec<String>>>,
    /// SQL files that fill the entities, run in order on each batch.
    pub mappings: Vec<String>,
    /// Values that mappings read as `current_setting('chain.<name>')`. Hex becomes lower case.
    pub constants: IndexMap<String, String>,
    /// A TypeScript file whose handlers fill the entities.
    pub handlers: Option<String>,
    /// What handlers may fetch. Nothing by default.
    pub fetch: FetchSpec,
    /// Rows to send to webhooks, or to pull from the API.
    pub streams: Vec<StreamSpec>,
    /// Write files in place of Postgres.
    pub files: Option<FilesSpec>,
    /// Write to ClickHouse in place of Postgres.
    pub clickhouse: Option<ClickHouseSpec>,
    /// An API of its own, for a chain with its own `schema`.
    pub api: Option<ApiSpec>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PrometheusSpec {
    /// 127.0.0.1 by default.
    pub host: Option<String>,
    /// 3000 by default.
    pub port: Option<u16>,
    /// Of the fallback metrics. `sqd_fallback` by default.
    pub fallback_prefix: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FilesSpec {
    /// A folder, or `s3://bucket/prefix`.
    pub dest: String,
    /// Parquet by default.
    pub format: Option<FileFormat>,
    /// The size at which a chunk is closed, before compression. 64 by default.
    pub chunk_size_mb: Option<f64>,
    /// The age at which a chunk is closed whatever its size. 600 by default.
    pub chunk_seconds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClickHouseSpec {
    /// Of the HTTP interface, like `https://host:8443`. It may hold a user and a password.
    pub url: String,
    /// The URL's by default, and then `default`.
    pub user: Option<String>,
    /// The URL's by default.
    pub password: Option<String>,
    /// A database for this chain alone. The chain's name by default.
    pub database: Option<String>,
    /// A cluster of one shard, over which the tables are replicated.
    pub cluster: Option<String>,
    /// Compress rows on their way. True by default, unless the server is on this machine.
    pub compression: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ApiSpec {
    /// 127.0.0.1 by default.
    pub host: Option<String>,
    /// 4350 by default.
    pub port: Option<u16>,
    /// `openreader` by default. With `thegraph`, relations have no foreign keys.
    pub dialect: crate::api::Dialect,
    /// The origins whose pages may call the API, like https://app.example.org, or `*`. By default
    /// any, but on loopback only those on loopback.
    pub cors: Vec<String>,
    /// Which of squid's own tables to serve. All by default.
    pub tables: Option<Vec<String>>,
    /// What the cursors of entities' pages hold. `rowNumbers` by default, as in OpenReader.
    pub cursors: crate::api::Cursors,
    /// What a request may ask for.
    pub limits: Limits,
    /// SQL queries to serve, each under its name.
    pub queries: IndexMap<String, QuerySpec>,
}

#[derive(Deserialize, JsonSchema)]
pub struct QuerySpec {
    /// One `select`, which names its arguments as `$name`.
    pub sql: String,
    /// Each argument's type. With `!` it is required.
    #[serde(default)]
    pub args: IndexMap<String, QueryScalar>,
    /// Shown in the GraphQL schema.
    pub description: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FetchSpec {
    /// Origins like `https://example.com`, or `*` for every public address.
    pub allow: Vec<String>,
    /// Serves `ipfs://`, like `https://ipfs.io`. It needs no entry in `allow`.
    pub ipfs_gateway: Option<String>,
}
