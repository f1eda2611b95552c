//! The tables and views of a chain's database. Their names and columns are part of the format.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::{
    client::{BRIEF, CONSISTENT, Client, cell},
    text::{ident, literal},
};
use crate::model::table::Table;

pub const STATE: &str = "squid_state";
pub const MANIFESTS: &str = "squid_manifests";
/// The hashes of the blocks at the tip.
pub const BLOCKS: &str = "squid_blocks";
pub const FINAL: &str = "squid_final_";
pub const TIP: &str = "squid_tip_";
pub const REFILL: &str = "squid_refill_";
/// The constraint by which a refilled table refuses the blocks that it has.
pub const SEAL: &str = "squid_seal";
/// No parameter's column starts with an underscore.
pub const ERA: &str = "_era";

const FINAL_PARTITION: u64 = 1_000_000;
pub const TIP_PARTITION: u64 = 1000;
/// How many inserts later a repeated one is still known.
const TOKEN_WINDOW: u32 = 10_000;
/// A position must not outlive its rows when the power fails.
const DURABLE: &str = "fsync_after_insert = 1, fsync_part_directory = 1";
/// Parts that have been merged away stay for eight minutes by default.
const SHORT_LIVED: &str = "old_parts_lifetime = 60";

/// For each table and view, the names and types of its columns.
pub type Catalog = BTreeMap<String, Vec<(String, String)>>;

/// A table with the ClickHouse types of its columns.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub table: &'a Table,
    pub types: &'a [String],
}

impl Layout<'_> {
    /// Those that are stored: all but `chain`.
    pub fn columns(&self) -> impl Iterator<Item = (&String, &String)> {
        self.table.columns.iter().map(|column| &column.name).zip(self.types).skip(1)
    }

    fn declarations(&self) -> String {
        self.columns().map(|(name, ty)| format!("{} {ty}", ident(name))).join(", ")
    }
}

pub fn column_list(table: &Table) -> String {
    table.columns[1..].iter().map(|column| ident(&column.name)).join(", ")
}

pub fn key_list(table: &Table) -> String {
    table.key[1..].iter().map(|name| ident(name)).join(", ")
}

pub fn refill_name(id: u64, table: &str) -> String {
    format!("{REFILL}{id:016x}_{table}")
}

impl Client {
    pub fn table(&self, name: &str) -> String {
        format!("{}.{}", ident(&self.settings.database), ident(name))
    }

    pub fn on_cluster(&self) -> String {
        self.settings.cluster.iter().map(|name| format!(" on cluster {}", ident(name))).collect()
    }

    /// A table's name as DDL takes it.
    pub fn everywhere(&self, name: &str) -> String {
        self.table(name) + &self.on_cluster()
    }

    /// The condition for the chain's rows of a system table.
    pub fn in_database(&self) -> String {
        format!("database = {}", literal(&self.settings.database))
    }

    pub async fn has(&self, name: &str) -> Result<bool> {
        let (ours, name) = (self.in_database(), literal(name));
        let select = format!("select 1 from system.tables where {ours} and name = {name}");
        Ok(!self.rows(&select, BRIEF).await?.is_empty())
    }

    pub async fn catalog(&self) -> Result<Catalog> {
        let select = format!(
            "select table, name, type from system.columns where {} order by table, position",
            self.in_database()
        );
        let mut catalog = Catalog::new();
        for row in self.rows(&select, BRIEF).await? {
            catalog.entry(cell(&row, 0)?).or_default().push((cell(&row, 1)?, cell(&row, 2)?));
        }
        Ok(catalog)
    }

    /// `engine` goes on to the table's settings.
    fn creation(&self, name: &str, columns: &str, engine: &str) -> String {
        let (replicated, window) = match self.settings.cluster {
            Some(_) => (
                "Replicated",
                "replicated_deduplication_window_seconds = 604800, replicated_deduplication_window",
            ),
            None => ("", "non_replicated_deduplication_window"),
        };
        format!(
            "create table if not exists {} ({columns})\nengine = {replicated}{engine}, {window} = \
             {TOKEN_WINDOW}",
            self.everywhere(name)
        )
    }

    pub fn database_creation(&self) -> String {
        let name = ident(&self.settings.database);
        format!("create database if not exists {name}{}", self.on_cluster())
    }

    /// The state's own table comes last, so that the others exist where it does.
    pub fn state_creation(&self) -> Vec<String> {
        let state = "chain String, revision UInt64, stamp UInt64, format UInt32, height \
                     Nullable(UInt64), finalized_height Nullable(UInt64), settled UInt64, islands \
                     Array(Array(UInt64)), tip Array(Array(UInt64)), state String";
        let latest = format!(
            "ReplacingMergeTree(revision) order by chain settings {DURABLE}, {SHORT_LIVED}"
        );
        let by_id = format!("MergeTree order by id settings {DURABLE}");
        vec![
            self.creation(MANIFESTS, "id UInt64, holdings String", &by_id),
            self.any_tip_creation(BLOCKS, "block_number UInt64, hash String"),
            self.creation(STATE, state, &latest),
        ]
    }

    pub fn final_creation(&self, name: &str, layout: Layout<'_>) -> String {
        let engine = format!(
            "MergeTree partition by intDiv(block_number, {FINAL_PARTITION}) order by ({}) \
             settings {DURABLE}",
            key_list(layout.table)
        );
        self.creation(name, &layout.declarations(), &engine)
    }

    pub fn tip_creation(&self, name: &str, layout: Layout<'_>) -> String {
        self.any_tip_creation(name, &layout.declarations())
    }

    fn any_tip_creation(&self, name: &str, columns: &str) -> String {
        let engine = format!(
            "MergeTree partition by intDiv(block_number, {TIP_PARTITION}) order by block_number \
             settings {DURABLE}, {SHORT_LIVED}"
        );
        self.creation(name, &format!("{columns}, {ERA} UInt64"), &engine)
    }

    /// What readers select from. A query picks the parts of a table that it names before it runs
    /// any subquery, and so could pair a new state with old parts. Those of `merge` it picks later.
    pub fn view_creation(&self, chain: &str, table: &Table) -> String {
        let select = |prefix: &str, condition: &str| {
            let pattern = format!("^{}$", regex::escape(&format!("{prefix}{}", table.name)));
            format!(
                "with (select argMax((settled, islands, tip), revision) from {}) as \
                 _state\nselect {} as chain, {} from merge({}, {})\nwhere {condition}\nsettings \
                 {CONSISTENT} = 1",
                self.table(STATE),
                literal(chain),
                column_list(table),
                literal(&self.settings.database),
                literal(&pattern)
            )
        };
        let held = "block_number < _state.1 or (notEmpty(_state.2) and arrayExists(_span -> \
                    block_number between _span[1] and _span[2], _state.2))";
        let live = format!(
            "block_number >= _state.1 and arrayExists(_span -> {ERA} = _span[1] and block_number \
             between _span[2] and _span[3], _state.3)"
        );
        format!(
            "create or replace view {} as\n{}\nunion all\n{}",
            self.everywhere(&table.name),
            select(FINAL, held),
            select(TIP, &live)
        )
    }
}
