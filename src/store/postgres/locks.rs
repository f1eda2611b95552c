//! Advisory locks. They last as long as their session, so a writer that has lost its lock has also lost the only
//! connection that it could commit on.

use std::time::Duration;

use anyhow::Result;
use sqlx::{PgConnection, Row};
use tokio::time::sleep;

use super::{Home, sql::query};

/// Waiting inside a statement would hold a snapshot, and so hold vacuum and index builds back.
const POLL: Duration = Duration::from_millis(100);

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
pub const HOLDERS: &str = "select pid from pg_locks where locktype = 'advisory' and granted and objsubid = 1
    and (classid::bigint << 32 | objid::bigint) = $1 and database = (select oid from pg_database where datname = current_database())";

/// Waits until this session is the chain's one writer.
pub async fn lead(connection: &mut PgConnection, home: &Home, waiting: impl FnOnce()) -> Result<()> {
    Lock::Writer(&home.state_schema).take(connection, waiting).await
}

pub async fn is_led(connection: &mut PgConnection, home: &Home) -> Result<bool> {
    Ok(query(HOLDERS)
        .bind(Lock::Writer(&home.state_schema).key())
        .persistent(false)
        .fetch_optional(connection)
        .await?
        .is_some())
}
