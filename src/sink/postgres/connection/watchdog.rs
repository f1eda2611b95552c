//! Looks after a session from the outside: a connection can go silent without closing, and so can
//! whoever blocks it.

use std::{collections::HashMap, io, time::Duration};

use anyhow::Result;
use sqlx::{Connection, PgConnection, Row};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::{
    database::backend_pid,
    locks::{HOLDERS, Lock},
    sql::query,
};
use crate::sink::postgres::{ChainSchemas, Database};

const TICK: Duration = Duration::from_secs(4);
/// A writer speaks every few seconds, even with nothing to store.
pub const SILENCE: Duration = Duration::from_secs(19);

pub struct Watchdog {
    database: Database,
    pid: i32,
    writer_key: Option<i64>,
}

/// A session that is waiting for its client, with what would change if the client spoke.
type Waiting = HashMap<i32, String>;

impl Watchdog {
    /// A session, and its watchdog.
    pub async fn connect(database: &Database) -> Result<(PgConnection, Self)> {
        let mut connection = database.connect().await?;
        let pid = backend_pid(&mut connection).await?;
        Ok((connection, Self { database: database.clone(), pid, writer_key: None }))
    }

    /// Also looks after whichever session leads a chain.
    pub fn watch_leader(&mut self, schemas: &ChainSchemas) {
        self.writer_key = Some(Lock::Writer(&schemas.state_schema).key());
    }

    /// Does the session's work, and fails if the session is lost meanwhile.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            lost = self.watch() => Err(lost),
        }
    }

    /// Ends the sessions of paused or vanished squids that hold this one back, and returns when
    /// this one is lost.
    async fn watch(&self) -> anyhow::Error {
        let mut silent: HashMap<i32, (String, Instant)> = HashMap::new();
        loop {
            sleep(TICK).await;
            let overdue = |(pid, (_, since)): (&i32, &(String, Instant))| {
                (since.elapsed() > SILENCE).then_some(*pid)
            };
            let overdue: Vec<_> = silent.iter().filter_map(overdue).collect();
            let waiting = match timeout(TICK, self.look(&overdue, &silent)).await {
                Ok(Ok(waiting)) => waiting,
                // A server that refuses one more client is there.
                Ok(Err(error))
                    if super::sql::caused_by(&error, |error| {
                        error.as_database_error().is_some()
                    }) =>
                {
                    continue;
                }
                _ => [(self.pid, "unreachable".into())].into(),
            };
            silent.retain(|pid, (mark, _)| waiting.get(pid) == Some(mark));
            if overdue.contains(&self.pid) && silent.contains_key(&self.pid) {
                return sqlx::Error::Io(io::Error::new(
                    io::ErrorKind::TimedOut,
                    "the connection has gone silent",
                ))
                .into();
            }
            for (pid, mark) in waiting {
                silent.entry(pid).or_insert((mark, Instant::now()));
            }
        }
    }

    async fn look(
        &self,
        overdue: &[i32],
        silent: &HashMap<i32, (String, Instant)>,
    ) -> Result<Waiting> {
        let mut connection = self.database.connect_plain().await?;
        // Only squid's writers hold an advisory lock under this application name.
        let select = format!(
            "select pid, case when wait_event in ('ClientRead', 'ClientWrite') then \
             concat(state_change, ' ', bytes_processed) end
            from pg_stat_activity left join pg_stat_progress_copy using (pid)
            where pid = $2 or pid in ({HOLDERS}) or (
                pid = any (pg_blocking_pids($2)) and application_name = \
             current_setting('application_name')
                and pid in (select pid from pg_locks where locktype = 'advisory')
            )"
        );
        let mut waiting = Waiting::from([(self.pid, "gone".into())]);
        for row in
            query(select).bind(self.writer_key).bind(self.pid).fetch_all(&mut connection).await?
        {
            match (row.try_get(0)?, row.try_get(1)?) {
                (pid, Some(mark)) => waiting.insert(pid, mark),
                (pid, None) => waiting.remove(&pid),
            };
        }
        for pid in overdue
            .iter()
            .filter(|&&pid| pid != self.pid && waiting.get(&pid) == Some(&silent[&pid].0))
        {
            warn!(
                "another squid holds a lock and has been silent for {} s: ending its session",
                SILENCE.as_secs() + 1
            );
            query("select pg_terminate_backend($1)").bind(pid).execute(&mut connection).await?;
        }
        connection.close().await?;
        Ok(waiting)
    }
}
