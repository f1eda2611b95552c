//! Advisory locks. They last as long as their session, so a writer that has lost its lock has also
//! lost the only connection that it could commit on.

use std::time::Duration;

use anyhow::Result;
use sqlx::{PgConnection, Row};
use tokio::time::sleep;

use super::{sql::query, watchdog::SILENCE};
use crate::sink::postgres::ChainSchemas;

/// Waiting inside a statement would hold a snapshot, and so hold vacuum and index builds back.
const POLL: Duration = Duration::from_millis(100);
/// Chains take turns on shared tables, so a shorter wait for a lock is no trouble.
const LONG_WAIT: Duration = Duration::from_secs(5);

const LONG_STATEMENT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Lock<'a> {
    /// Of a state schema.
    Writer(&'a str),
    /// Of a data schema.
    Migration(&'a str),
    Indexing(&'a str),
}

impl Lock<'_> {
    pub fn key(self) -> i64 {
        let (purpose, schema) = match self {
            Self::Writer(schema) => ("writer", schema),
            Self::Migration(schema) => ("migration", schema),
            Self::Indexing(schema) => ("indexing", schema),
        };
        let hash = alloy_primitives::keccak256(format!("squid {purpose} {schema}"));
        hash.iter().take(7).fold(0, |key, &byte| key << 8 | i64::from(byte))
    }

    /// `waiting` is called once if another session has it.
    pub async fn take(self, connection: &mut PgConnection, waiting: impl FnOnce()) -> Result<()> {
        let mut waiting = Some(waiting);
        while !query("select pg_try_advisory_lock($1)")
            .bind(self.key())
            .fetch_one(&mut *connection)
            .await?
            .try_get(0)?
        {
            waiting.take().into_iter().for_each(|waiting| waiting());
            sleep(POLL).await;
        }
        Ok(())
    }

    pub async fn release(self, connection: &mut PgConnection) -> Result<()> {
        query("select pg_advisory_unlock($1)").bind(self.key()).execute(connection).await?;
        Ok(())
    }
}

/// The sessions that hold the lock whose key is `$1`.
pub const HOLDERS: &str = "select pid from pg_locks where locktype = 'advisory' and granted and \
                           objsubid = 1
    and (classid::bigint << 32 | objid::bigint) = $1 and database = (select oid from pg_database \
                           where datname = current_database())";

/// Waits until this session is the chain's one writer.
pub async fn lead(
    connection: &mut PgConnection,
    schemas: &ChainSchemas,
    waiting: impl FnOnce(),
) -> Result<()> {
    Lock::Writer(&schemas.state_schema).take(connection, waiting).await
}

/// A chain's writer, seen from outside.
pub struct Leader {
    /// What it cannot report itself.
    pub trouble: Option<String>,
}

impl Leader {
    pub async fn find(
        connection: &mut PgConnection,
        schemas: &ChainSchemas,
    ) -> Result<Option<Self>> {
        // Postgres shows a session's state only to its own role and to monitoring roles.
        let select = format!(
            "select extract(epoch from now() - state_change)::bigint, state like 'idle%', \
             (pg_blocking_pids(pid))[1]
            from ({HOLDERS}) as holder left join pg_stat_activity using (pid)"
        );
        let found = query(select).bind(Lock::Writer(&schemas.state_schema).key()).persistent(false);
        let Some(row) = found.fetch_optional(connection).await? else { return Ok(None) };
        let seconds = row.try_get::<Option<i64>, _>(0)?.unwrap_or(0).max(0) as u64;
        let trouble = match (row.try_get(1)?, row.try_get::<Option<i32>, _>(2)?) {
            (Some(true), _) if seconds > SILENCE.as_secs() => Some(format!(
                "its process has been silent for {seconds} s: it is paused, or cut off"
            )),
            (_, Some(blocker)) if seconds >= LONG_WAIT.as_secs() => Some(format!(
                "it has waited {seconds} s for a lock that Postgres session {blocker} holds"
            )),
            (Some(false), None) if seconds >= LONG_STATEMENT.as_secs() => {
                Some(format!("one statement has been running for {seconds} s"))
            }
            _ => None,
        };
        Ok(Some(Self { trouble }))
    }
}
