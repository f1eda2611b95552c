//! A database to connect to: the user's, or the embedded one.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use sqlx::{ConnectOptions, PgConnection, postgres::PgConnectOptions};
use tokio::sync::{Mutex, OnceCell};
use tracing::warn;
use url::Url;

use super::{
    address::{Address, remedy},
    sql,
};
use crate::sink::postgres::embedded::Embedded;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const OLDEST_VERSION: u32 = 140_000;
const POOLER_ROUNDS: usize = 3;

pub struct DatabaseSettings {
    pub server: Server,
    pub isolation: Isolation,
}

pub enum Server {
    External(Box<Address>),
    /// In this folder.
    Embedded(PathBuf),
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
pub enum Isolation {
    #[default]
    #[serde(rename = "SERIALIZABLE")]
    Serializable,
    #[serde(rename = "REPEATABLE READ")]
    RepeatableRead,
    #[serde(rename = "READ COMMITTED")]
    ReadCommitted,
}

impl Isolation {
    pub fn begin(self) -> &'static str {
        match self {
            Self::Serializable => "begin isolation level serializable",
            Self::RepeatableRead => "begin isolation level repeatable read",
            Self::ReadCommitted => "begin isolation level read committed",
        }
    }
}

impl Server {
    pub fn external(url: &str) -> Result<Self, String> {
        Address::parse(url).map(|address| Self::External(address.into()))
    }
}

#[derive(Clone)]
pub struct Database {
    pub isolation: Isolation,
    /// The one connection on which the status of all its chains is read.
    pub observer: Arc<Mutex<Option<PgConnection>>>,
    access: Arc<Access>,
    is_no_pooler: Arc<OnceCell<()>>,
}

enum Access {
    External(Box<PgConnectOptions>),
    Embedded(Embedded),
}

impl Database {
    /// Starts nothing yet.
    pub fn new(settings: DatabaseSettings) -> Self {
        let access = match settings.server {
            Server::External(address) => {
                address.warnings.iter().for_each(|warning| warn!("{warning}"));
                Access::External(address.options.into())
            }
            Server::Embedded(folder) => Access::Embedded(Embedded::new(folder)),
        };
        Self {
            isolation: settings.isolation,
            observer: Arc::default(),
            access: access.into(),
            is_no_pooler: Arc::default(),
        }
    }

    /// Another database of the same server, for as long as this one is open.
    pub async fn sibling(&self, name: &str) -> Result<Self> {
        let access = Access::External(self.options().await?.database(name).into()).into();
        Ok(Self { access, observer: Arc::default(), ..self.clone() })
    }

    pub fn is_embedded(&self) -> bool {
        matches!(*self.access, Access::Embedded(_))
    }

    /// Where it is, without its password.
    pub fn describe(&self) -> String {
        match &*self.access {
            Access::Embedded(server) => {
                format!("embedded Postgres in {}", server.folder().display())
            }
            Access::External(options) => {
                let host = options
                    .get_socket()
                    .map_or(options.get_host().into(), |socket| socket.to_string_lossy());
                format!(
                    "Postgres at {host}:{}/{}",
                    options.get_port(),
                    options.get_database().unwrap_or(options.get_username())
                )
            }
        }
    }

    /// False for an embedded database that nothing has created yet.
    pub fn exists(&self) -> bool {
        !matches!(&*self.access, Access::Embedded(server) if !server.exists())
    }

    /// Starts the embedded server if it is not running.
    pub async fn options(&self) -> Result<PgConnectOptions> {
        let options = match &*self.access {
            Access::External(options) => (**options).clone(),
            Access::Embedded(server) => server
                .ensure_running()
                .await
                .with_context(|| format!("cannot start the {}", self.describe()))?,
        };
        let name = options.get_application_name().unwrap_or("squid").to_owned();
        // Poolers refuse start-up parameters that they do not know.
        Ok(options.application_name(&name).extra_float_digits(None).disable_statement_logging())
    }

    /// The embedded server's URL, with its password, for as long as this process lives.
    pub async fn embedded_url(&self) -> Result<Option<Url>> {
        let Access::Embedded(_) = *self.access else { return Ok(None) };
        let mut url = self.options().await?.to_url_lossy();
        url.set_query(None);
        Ok(Some(url))
    }

    /// A connection with the server's own settings, which a pooler may share.
    pub async fn connect_plain(&self) -> Result<PgConnection> {
        let options = self.options().await?;
        let timed_out = |_| Err(sqlx::Error::Io(io::ErrorKind::TimedOut.into()));
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, options.connect())
            .await
            .unwrap_or_else(timed_out);
        let connection = connected.map_err(|error| {
            let context = format!("cannot connect to {} ({})", self.describe(), remedy(&error));
            anyhow::Error::new(error).context(context)
        })?;
        if connection.server_version_num().is_some_and(|version| version < OLDEST_VERSION) {
            bail!(
                "{} is too old: squid needs Postgres {} or later",
                self.describe(),
                OLDEST_VERSION / 10_000
            );
        }
        Ok(connection)
    }

    /// A connection for locks and long work.
    pub async fn connect(&self) -> Result<PgConnection> {
        let mut connection = self.connect_plain().await?;
        if matches!(*self.access, Access::External(_)) {
            self.is_no_pooler.get_or_try_init(|| self.refuse_pooler(&mut connection)).await?;
        }
        // The keepalives free a vanished machine's locks within 20 seconds.
        let settings = "set statement_timeout = 0; set lock_timeout = 0;
            set idle_session_timeout = 0; set jit = off; set bytea_output = hex; set work_mem = \
                        '64MB';
            set default_transaction_isolation = 'read committed';
            set client_min_messages = notice; set extra_float_digits = 1;
            set tcp_keepalives_idle = 10; set tcp_keepalives_interval = 3;
            set tcp_keepalives_count = 3; set tcp_user_timeout = 20000";
        sql::run(&mut connection, settings).await?;
        // Ends a killed squid's statement, and so frees its locks. Not every platform can.
        let _ = sql::run(&mut connection, "set client_connection_check_interval = 500").await;
        Ok(connection)
    }

    /// A pooler in transaction mode hands the session that was just used to the next client, or
    /// takes its sessions in turn. Other clients can hide that once, so it is tried a few
    /// times.
    async fn refuse_pooler(&self, connection: &mut PgConnection) -> Result<()> {
        let (mut other, mut is_shared) = (self.connect_plain().await?, false);
        let ours = backend_pid(connection).await?;
        for _ in 0..POOLER_ROUNDS {
            is_shared |= backend_pid(connection).await? != ours;
            is_shared |= backend_pid(&mut other).await? == ours;
            is_shared |= backend_pid(connection).await? != ours;
        }
        sqlx::Connection::close(other).await?;
        if is_shared {
            bail!(
                "{} is a pooler in transaction mode, such as PgBouncer, and squid needs a session \
                 of its own: give it the database's direct address, or use session mode",
                self.describe()
            );
        }
        Ok(())
    }

    /// Stops the embedded server if no other squid uses it. After `patience` it is stopped without
    /// a checkpoint.
    pub async fn close(&self, patience: Duration) {
        if let Access::Embedded(server) = &*self.access
            && let Err(error) = server.release(patience).await
        {
            warn!("cannot stop the {}: {error:#}", self.describe());
        }
    }
}

pub async fn backend_pid(connection: &mut PgConnection) -> sqlx::Result<i32> {
    sqlx::Row::try_get(
        &sqlx::Executor::fetch_one(connection, sqlx::raw_sql("select pg_backend_pid()")).await?,
        0,
    )
}
