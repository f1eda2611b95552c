//! The API's connections. sqlx's pool pings each one as it comes back, with no deadline, and lets
//! the statement of a dropped request run on.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Connection, Executor, PgConnection, Row, SqlSafeStr,
    Statement as _, TypeInfo, postgres::PgConnectOptions,
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout, timeout_at},
};
use tracing::{debug, warn};

use super::{
    Limits,
    compile::{Parameter, SESSION, Statement},
    failed::{Failed, is_disconnection},
    memory::SMALL,
};
use crate::{
    sink::{describe, postgres::sql},
    stream::Log,
};

/// A connection that has been idle this long is tried before it is used: a firewall may have
/// dropped it in silence.
const STALE: Duration = Duration::from_secs(30);
/// How long a request waits for a database that is down, or that should have answered. It waits
/// longer for one that is only busy.
const PATIENCE: Duration = Duration::from_secs(2);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How often Postgres looks whether we have hung up, and how long we wait before we do.
const HANG_UP: Duration = Duration::from_millis(200);
/// Of a statement that loses its connection, or a deadlock with a migration. Reading again does no
/// harm.
const TRIES: usize = 3;
/// Postgres keeps a prepared statement's plan, which is far larger than its text.
const LONGEST_PREPARED: usize = 16 << 10;

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    limits: Limits,
    options: Mutex<PgConnectOptions>,
    session: String,
    places: Arc<Semaphore>,
    /// Each with when it was last used, the latest last.
    idle: Mutex<Vec<(PgConnection, Instant)>>,
    /// Whether the last try to connect has failed.
    is_down: AtomicBool,
}

/// Dropped with its connection, it ends whatever runs there.
struct Lease {
    pool: Pool,
    connection: Option<PgConnection>,
    place: Option<OwnedSemaphorePermit>,
}

/// A transaction that sees one state of all tables. Unless it is ended, its connection is closed.
pub struct Reading {
    pub connection: PgConnection,
    pub deadline: Instant,
    lease: Lease,
}

impl Reading {
    pub async fn end(mut self) -> Result<(), Failed> {
        Pool::within(self.deadline, sql::run(&mut self.connection, "commit")).await?;
        self.lease.connection = Some(self.connection);
        self.lease.give_back(true);
        Ok(())
    }
}

impl Pool {
    pub fn new(options: PgConnectOptions, schema: &str, limits: &Limits) -> Self {
        let session = format!(
            "set default_transaction_read_only = on; set default_transaction_isolation = 'read \
             committed';
            set jit = off; set extra_float_digits = 1; set statement_timeout = {};
            set search_path = {}, public; {SESSION}",
            limits.statement_ms,
            sql::ident(schema),
        );
        Self(Arc::new(Shared {
            limits: limits.clone(),
            options: options.into(),
            session,
            places: Semaphore::new(limits.connections as usize).into(),
            idle: Mutex::default(),
            is_down: false.into(),
        }))
    }

    pub fn set_options(&self, options: PgConnectOptions) {
        *self.0.options.lock().unwrap_or_else(PoisonError::into_inner) = options;
    }

    /// Hands a statement's one text to `take`. It may have `allowance` bytes.
    pub async fn fetch<T>(
        &self,
        Statement { sql, parameters }: &Statement,
        allowance: usize,
        take: impl FnOnce(&str) -> T,
    ) -> Result<T, Failed> {
        let (failed, mut tries) = (|error| Failed::in_database(&error, &self.0.limits), 0);
        loop {
            let query =
                parameters.iter().fold(sql::query(sql), |query, parameter| match parameter {
                    Parameter::One(text) => query.bind(text),
                    Parameter::Many(texts) => query.bind(texts),
                    Parameter::Count(count) => query.bind(count),
                    Parameter::Allowance => query.bind(allowance as i64),
                });
            let query = query.persistent(sql.len() <= LONGEST_PREPARED);
            let mut lease = self.lease().await?;
            let fetched = timeout(self.deadline(), query.fetch_one(lease.connection()?)).await;
            let fetched = fetched.map_err(|_| lease.gone_silent())?;
            tries += 1;
            match fetched {
                Ok(row) => {
                    let text: &str = row.try_get(0).map_err(failed)?;
                    let (is_large, taken) = (text.len() > SMALL, take(text));
                    drop(row);
                    lease.give_back(is_large || sql.len() > LONGEST_PREPARED);
                    return Ok(taken);
                }
                Err(error) => {
                    lease.after(&error);
                    if tries == TRIES || !(is_disconnection(&error) || sql::is_conflict(&error)) {
                        return Err(failed(error));
                    }
                }
            }
        }
    }

    pub async fn text(&self, statement: &Statement) -> Result<String, Failed> {
        self.fetch(statement, 0, str::to_owned).await
    }

    pub async fn begin(&self) -> Result<Reading, Failed> {
        let (mut lease, deadline) = (self.lease().await?, Instant::now() + self.deadline());
        let mut connection = lease.connection.take().ok_or(Failed::Unavailable)?;
        Self::within(deadline, sql::run(&mut connection, Log::BEGIN)).await?;
        Ok(Reading { connection, deadline, lease })
    }

    /// For the work of a [`Reading`].
    pub async fn within<T>(
        deadline: Instant,
        work: impl Future<Output = Result<T, impl Into<anyhow::Error>>>,
    ) -> Result<T, Failed> {
        let outcome = timeout_at(deadline, work).await.map_err(|_| Failed::Unavailable)?;
        outcome.map_err(|error| {
            warn!("a stream cannot be read: {}", describe(&error.into()));
            Failed::Unavailable
        })
    }

    /// The name and type of each column of a `select`, or what Postgres has against it.
    pub async fn columns(
        &self,
        select: &str,
    ) -> Result<sqlx::Result<Vec<(String, String)>>, Failed> {
        let (mut lease, select) =
            (self.lease().await?, AssertSqlSafe(select.to_owned()).into_sql_str());
        let connection = lease.connection()?;
        let described = async {
            // Those of a cached statement may be from before a migration.
            connection.clear_cached_statements().await?;
            connection.prepare(select).await
        };
        match timeout(self.deadline(), described).await.map_err(|_| lease.gone_silent())? {
            Ok(statement) => {
                lease.give_back(false);
                let columns = statement.columns().iter();
                Ok(Ok(columns.map(|it| (it.name().into(), it.type_info().name().into())).collect()))
            }
            Err(error) => {
                lease.after(&error);
                if is_disconnection(&error) { Err(Failed::Unavailable) } else { Ok(Err(error)) }
            }
        }
    }

    /// By then Postgres has answered, if only to say that the time is up.
    fn deadline(&self) -> Duration {
        self.0.limits.statement_time() + PATIENCE
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(PgConnection, Instant)>> {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn lease(&self) -> Result<Lease, Failed> {
        let (since, most) = (Instant::now(), self.0.limits.statement_time());
        let mut waiting = std::pin::pin!(self.0.places.clone().acquire_owned());
        let place = loop {
            match timeout(PATIENCE.min(most.saturating_sub(since.elapsed())), &mut waiting).await {
                Ok(place) => break place.ok(),
                Err(_) if self.0.is_down.load(Relaxed) || since.elapsed() >= most => {
                    return Err(Failed::Unavailable);
                }
                Err(_) => {}
            }
        };
        let connection = match self.reuse().await {
            Some(connection) => connection,
            None => Box::pin(self.connect(since)).await?,
        };
        Ok(Lease { pool: self.clone(), connection: Some(connection), place })
    }

    async fn reuse(&self) -> Option<PgConnection> {
        let (mut connection, used) = self.idle().pop()?;
        if used.elapsed() < STALE
            || matches!(timeout(PATIENCE, connection.ping()).await, Ok(Ok(())))
        {
            return Some(connection);
        }
        self.idle().clear();
        None
    }

    async fn connect(&self, since: Instant) -> Result<PgConnection, Failed> {
        loop {
            let options = self.0.options.lock().unwrap_or_else(PoisonError::into_inner).clone();
            let opening = async {
                let mut connection = options.connect().await?;
                sql::run(&mut connection, &self.0.session).await?;
                // Not every platform can. There a statement runs until its timeout.
                let check =
                    format!("set client_connection_check_interval = {}", HANG_UP.as_millis());
                let _ = sql::run(&mut connection, check).await;
                Ok::<_, sqlx::Error>(connection)
            };
            let why = match timeout(CONNECT_TIMEOUT, opening).await {
                Ok(Ok(connection)) => {
                    self.0.is_down.store(false, Relaxed);
                    return Ok(connection);
                }
                Ok(Err(error)) => sql::explain(&error),
                Err(_) => "it does not answer".into(),
            };
            match self.0.is_down.swap(true, Relaxed) {
                false => warn!("cannot connect to the database: {why}"),
                true => debug!("cannot connect to the database: {why}"),
            }
            if since.elapsed() >= PATIENCE {
                return Err(Failed::Unavailable);
            }
            sleep(HANG_UP).await;
        }
    }
}

impl Lease {
    fn connection(&mut self) -> Result<&mut PgConnection, Failed> {
        self.connection.as_mut().ok_or(Failed::Unavailable)
    }

    fn give_back(&mut self, has_grown: bool) {
        if let Some(mut connection) = self.connection.take() {
            if has_grown {
                connection.shrink_buffers();
            }
            self.pool.idle().push((connection, Instant::now()));
        }
    }

    fn after(&mut self, error: &sqlx::Error) {
        if is_disconnection(error) { self.discard() } else { self.give_back(true) }
    }

    /// What has cut one connection has most likely cut the others.
    fn discard(&mut self) {
        self.connection = None;
        self.pool.idle().clear();
    }

    fn gone_silent(&mut self) -> Failed {
        warn!("a connection to the database has gone silent, and is replaced");
        self.discard();
        Failed::Unavailable
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (Some(mut connection), Ok(runtime)) =
            (self.connection.take(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let (pool, place) = (self.pool.clone(), self.place.take());
        runtime.spawn(async move {
            // Most statements are about to end, and a new connection costs more than the wait.
            if let Ok(Ok(())) = timeout(HANG_UP, connection.ping()).await {
                connection.shrink_buffers();
                pool.idle().push((connection, Instant::now()));
            } else {
                drop(connection);
                // The place stays taken until Postgres has noticed.
                sleep(HANG_UP).await;
            }
            drop(place);
        });
    }
}
