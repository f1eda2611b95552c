//! The Postgres sink.

mod chores;
mod connection;
mod ddl;
mod embedded;
mod mapping;
mod migration;
mod schemas;
mod scratch;
mod sink;
mod state;
mod write;

#[cfg(test)]
pub use self::ddl::table_ddl::type_name;
pub use self::{
    connection::{
        database::{Database, DatabaseSettings, Isolation, Server},
        sql,
    },
    schemas::ChainSchemas,
    scratch::{Inspector, Scratch, Snapshot},
    sink::Postgres,
    state::{FORMAT, State, or_start},
};

/// The channel on which every change to the data is announced.
pub const CHANGES: &str = "squid";
const COMMIT: &str = "notify squid; commit";
