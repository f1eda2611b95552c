//! Makes a connection usable again after its work has failed.

use std::time::Duration;

use anyhow::Result;
use sqlx::{Executor, PgConnection, Row, raw_sql};
use tracing::warn;

use super::{
    sql,
    sql::{query, run},
};
use crate::support::{reminder::Reminder, retry::Backoff};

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

/// Everyone who wants a table queues behind a change that waits for it, so a change does not wait
/// long. It does outwait the second after which autovacuum gives way.
pub const SHORT_LOCK_TIMEOUT: &str = "set local lock_timeout = 1100";
const AFTER_LOCK_TIMEOUT: Backoff =
    Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(8) };

/// The oldest other transaction that holds a lock in schema `$1`.
const OLDEST_HOLDER: &str = "
    select concat_ws(', ', 'session ' || pid, 'user ' || usename, nullif(application_name, ''),
        'open for ' || round(extract(epoch from now() - xact_start)) || ' s'), pid
    from pg_locks join pg_class c on c.oid = relation join pg_stat_activity using (pid)
    where granted and pid <> pg_backend_pid() and datname = current_database() and relnamespace = \
                             to_regnamespace(quote_ident($1))
    order by xact_start nulls first limit 1";

/// Tries a change to a schema's tables again and again. It runs beside writers, readers and index
/// builds, which take the same locks in other orders and may keep them for long.
pub struct Persistence<'a> {
    schema: &'a str,
    tries: u32,
    reminder: Reminder<i32>,
}

impl<'a> Persistence<'a> {
    pub fn new(schema: &'a str) -> Self {
        Self { schema, tries: 0, reminder: Reminder::default() }
    }

    /// Whether to try again, with the failed transaction ended and a pause served.
    pub async fn again(
        &mut self,
        outcome: Result<()>,
        connection: &mut PgConnection,
    ) -> Result<bool> {
        let Err(error) = outcome else { return Ok(false) };
        let has_timed_out =
            sql::complaint(&error).is_some_and(|complaint| complaint.code() == "55P03");
        if !has_timed_out && !sql::caused_by(&error, sql::is_conflict) {
            return Err(error);
        }
        end_transaction(connection).await?;
        if has_timed_out {
            let holder = query(OLDEST_HOLDER).bind(self.schema).fetch_optional(connection).await?;
            if let Some(holder) = holder.filter(|holder| self.reminder.is_due(holder.get(1))) {
                let (who, pid) = (holder.get::<&str, _>(0), holder.get::<i32, _>(1));
                warn!(
                    "waiting for Postgres {who}, which holds a table of schema {}: end its \
                     transaction, or run `select pg_terminate_backend({pid})`",
                    self.schema
                );
            }
        }
        let pause = if has_timed_out {
            AFTER_LOCK_TIMEOUT.pause(self.tries)
        } else {
            AFTER_CONFLICT.jittered(self.tries)
        };
        self.tries += 1;
        tokio::time::sleep(pause).await;
        Ok(true)
    }
}
