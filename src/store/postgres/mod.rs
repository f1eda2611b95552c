//! The Postgres store.

mod address;
mod blame;
mod catalog;
mod copy;
mod database;
mod definition;
mod embedded;
mod entity_ddl;
mod gaps;
mod indexes;
mod locks;
mod mapper;
mod mapping;
mod migration;
mod rebuild;
mod recovery;
mod rewind;
mod routines;
pub mod sql;
mod state;
mod table_ddl;
mod watchdog;
mod writer;

#[cfg(test)]
pub use self::table_ddl::type_name;
pub use self::{
    database::{Database, DatabaseSettings, Isolation, Server},
    definition::{Definition, Home},
    locks::{Leader, lead},
    mapping::Mapping,
    migration::{Risk, migrate, steps},
    rewind::roll_back_to,
    state::State,
    watchdog::Watchdog,
    writer::{Outdated, Writer},
};

/// The channel on which every change to the data is announced.
pub const CHANGES: &str = "squid";
const COMMIT: &str = "notify squid; commit";

/// The slow work that a migration or a backfill leaves: rebuilding entities, and building or dropping indexes.
pub async fn settle(database: &Database, schema: &str) -> anyhow::Result<()> {
    let mut connection = database.connect().await?;
    rebuild::if_due(&mut connection, schema).await?;
    indexes::sync(&mut connection, schema).await?;
    Ok(sqlx::Connection::close(connection).await?)
}
