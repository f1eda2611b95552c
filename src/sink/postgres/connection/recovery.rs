//! Makes a connection usable again after its work has failed.

use std::time::Duration;

use anyhow::Result;
use sqlx::{Executor, PgConnection, Row, raw_sql};

use super::{sql, sql::run};
use crate::support::retry::Backoff;

pub const AFTER_CONFLICT: Backoff =
    Backoff { first: Duration::from_millis(5), longest: Duration::from_millis(200) };

/// Rolls back, unless no transaction is open: Postgres would warn of that.
pub async fn end_transaction(connection: &mut PgConnection) -> sqlx::Result<()> {
    let is_first = connection
        .fetch_one(raw_sql("select transaction_timestamp() = statement_timestamp()"))
        .await;
    match is_first.and_then(|row| row.try_get(0)) {
        Ok(true) => Ok(()),
        _ => run(connection, "rollback").await,
    }
}

/// `None` if Postgres ended the work to break a deadlock, and it can be tried again. Changes to
/// tables run beside writers, readers and index builds, which take the same locks in other orders.
pub async fn unless_deadlocked<T>(
    outcome: Result<T>,
    connection: &mut PgConnection,
) -> Result<Option<T>> {
    match outcome {
        Err(error) if sql::caused_by(&error, sql::is_conflict) => {
            end_transaction(connection).await?;
            tokio::time::sleep(AFTER_CONFLICT.jittered(u32::MAX)).await;
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
