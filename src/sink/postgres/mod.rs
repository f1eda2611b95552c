//! The Postgres store.

mod connection;
mod ddl;
mod embedded;
mod mapping;
mod migration;
mod schemas;
mod state;
mod write;

#[cfg(test)]
pub use self::ddl::table_ddl::type_name;
pub use self::{
    connection::{
        database::{Database, DatabaseSettings, Isolation, Server},
        locks::{Leader, lead},
        sql,
        watchdog::Watchdog,
    },
    migration::{Risk, migrate, steps},
    schemas::ChainSchemas,
    state::State,
    write::{
        rewind::roll_back_to,
        writer::{Outdated, Writer},
    },
};
use self::{ddl::indexes, mapping::rebuild};

/// The channel on which every change to the data is announced.
pub const CHANGES: &str = "squid";
const COMMIT: &str = "notify squid; commit";

/// The slow work that a migration or a backfill leaves: rebuilding entities, and building or
/// dropping indexes.
pub async fn rebuild_and_index(database: &Database, schema: &str) -> anyhow::Result<()> {
    let mut connection = database.connect().await?;
    rebuild::if_due(&mut connection, schema).await?;
    indexes::sync(&mut connection, schema).await?;
    Ok(sqlx::Connection::close(connection).await?)
}
