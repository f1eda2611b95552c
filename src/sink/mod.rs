//! Where rows are kept. Every sink takes the same changes, from the same loop.

pub mod clickhouse;
mod contract;
mod definition;
mod error;
pub mod files;
mod format;
mod holdings;
pub mod postgres;
mod shard;
mod status;
mod step;

use self::{
    clickhouse::{ClickHouse, ClickHouseSettings},
    files::{FileSettings, Files},
    postgres::{ChainSchemas, Database, Postgres},
};
pub use self::{
    contract::{
        Abilities, Chores, Demand, Lane, Mandate, Position, Report, Resumption, Sink, StoredRows,
        Writer,
    },
    definition::Definition,
    error::SinkError,
    shard::Shard,
    status::Status,
    step::{Risk, Step},
};
use crate::support::failure;

pub enum Destination {
    Postgres(ChainSchemas),
    Files(FileSettings),
    ClickHouse(ClickHouseSettings),
}

/// Connects to nothing yet. `database` is asked for only by a sink that needs it.
pub fn open(
    chain: &str,
    destination: Destination,
    database: impl FnOnce() -> anyhow::Result<Database>,
) -> anyhow::Result<Box<dyn Sink>> {
    Ok(match destination {
        Destination::Postgres(schemas) => Box::new(Postgres::new(database()?, schemas)),
        Destination::Files(settings) => Box::new(Files::new(chain, settings)),
        Destination::ClickHouse(settings) => Box::new(ClickHouse::new(chain, settings)?),
    })
}

/// An error as one message for a person, with a server's complaint in its own words.
pub fn describe(error: &anyhow::Error) -> String {
    failure::describe(error, |cause| cause.downcast_ref().map(postgres::sql::explain))
}
