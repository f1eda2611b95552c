//! The slow work that a migration or a backfill leaves: rebuilding entities, and building or
//! dropping indexes.

use anyhow::Result;

use super::{Database, connection::watchdog::Watchdog, ddl::indexes, mapping::rebuild};

pub async fn run(database: Database, schema: String) -> Result<()> {
    let (mut connection, watchdog) = Watchdog::connect(&database).await?;
    watchdog.guard(rebuild::if_due(&mut connection, &schema)).await?;
    watchdog.guard(indexes::sync(&mut connection, &schema)).await?;
    Ok(sqlx::Connection::close(connection).await?)
}
