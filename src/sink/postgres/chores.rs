//! The slow work that a migration or a backfill leaves: rebuilding entities, and building or
//! dropping indexes.

use anyhow::Result;

use super::{Database, ddl::indexes, mapping::rebuild};

pub async fn run(database: Database, schema: String) -> Result<()> {
    let mut connection = database.connect().await?;
    rebuild::if_due(&mut connection, &schema).await?;
    indexes::sync(&mut connection, &schema).await?;
    Ok(sqlx::Connection::close(connection).await?)
}
