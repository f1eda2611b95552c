//! Work that changes tables runs beside writers, readers and index builds, which take the same locks in other orders.

use std::time::Duration;

use anyhow::Result;
use sqlx::PgConnection;

use super::sql::{self, run};

/// `None` if Postgres ended the work to break a deadlock. The connection is then ready to try it again.
pub(super) async fn unless_deadlocked<T>(outcome: Result<T>, connection: &mut PgConnection) -> Result<Option<T>> {
    match outcome {
        Err(error) if sql::caused_by(&error, sql::is_conflict) => {
            run(connection, "rollback").await?;
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..200))).await;
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
