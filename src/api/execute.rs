//! Answers one request.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use async_graphql::{
    Request, ServerError, Value,
    dynamic::Schema,
    parser::{
        parse_query,
        types::{ExecutableDocument, OperationType},
    },
};
use axum::http::HeaderValue;
use sqlx::{PgPool, Row, postgres::PgPoolOptions};
use tokio::sync::{Semaphore, watch};
use tracing::warn;

use super::{
    ApiSettings, Limits,
    compile::{Context, Parameter, Statement, TOO_MANY_BYTES, TOO_MANY_ROWS, compile},
    custom::Custom,
    document::{Operation, expand},
    model::Model,
    schema::{self, OnlyValidate},
};
use crate::{
    graphql_text::check_nesting,
    store::postgres::{Database, Home, sql},
};

/// Parsing costs more than the rest of a small request, and front ends repeat a few queries.
const REMEMBERED_QUERIES: usize = 500;
const LONGEST_REMEMBERED: usize = 8 << 10;
/// A connection that has been idle this long is tried before it is used.
const STALE: Duration = Duration::from_secs(1);

pub struct Api {
    pub limits: Limits,
    pub origins: Vec<HeaderValue>,
    pub pool: PgPool,
    /// Changes with every commit and rollback.
    pub changed: watch::Sender<()>,
    pub subscriptions: Arc<Semaphore>,
    /// Subscriptions leave half of the connections to requests.
    pub refreshes: Semaphore,
    model: Model,
    customs: Vec<Custom>,
    schema: Schema,
    homes: Mutex<Vec<(Home, bool)>>,
    parsed: Mutex<HashMap<String, Arc<ExecutableDocument>>>,
}

pub enum Failed {
    /// The request is not valid GraphQL for this schema, or is past a limit.
    Invalid(Vec<ServerError>),
    Running(String),
}

impl Failed {
    pub fn errors(self) -> Vec<ServerError> {
        match self {
            Self::Invalid(errors) => errors,
            Self::Running(message) => vec![ServerError::new(message, None)],
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(vec![ServerError::new(message, None)])
    }
}

/// A valid operation, with the answers to its introspection fields.
pub struct Prepared {
    operation: Operation,
    introspection: Value,
}

impl Prepared {
    pub fn is_subscription(&self) -> bool {
        self.operation.ty == OperationType::Subscription
    }
}

impl Api {
    pub async fn new(mut settings: ApiSettings, database: &Database) -> Result<Self> {
        // Refuses a pooler, which would not keep the settings below.
        sqlx::Connection::close(database.connect().await?).await?;
        let limits = settings.limits.clone();
        let session = format!(
            "set default_transaction_read_only = on; set default_transaction_isolation = 'read committed'; set jit = off;
            set extra_float_digits = 1; set statement_timeout = {}; set search_path = {}, public",
            limits.statement_ms,
            sql::ident(&settings.schema),
        );
        let pool = PgPoolOptions::new()
            .max_connections(limits.connections)
            .acquire_timeout(Duration::from_millis(limits.statement_ms.into()));
        let pool = pool
            .after_connect(move |connection, _| Box::pin(sql::run(connection, session.clone())))
            .test_before_acquire(false);
        let pool = pool.before_acquire(|connection, idle| {
            Box::pin(async move { Ok(idle.idle_for < STALE || sqlx::Connection::ping(connection).await.is_ok()) })
        });
        let pool = pool.connect_lazy_with(database.options().await?.application_name("squid serve"));
        let (mut model, mut customs) = (Model::new(&settings), vec![]);
        for query in settings.queries.drain(..) {
            customs.push(query.describe(&pool, &mut model).await?);
        }
        Ok(Self {
            schema: schema::build(&model, &customs)?,
            origins: settings.origins,
            changed: watch::Sender::new(()),
            subscriptions: Semaphore::new(limits.subscriptions as usize).into(),
            refreshes: Semaphore::new(limits.connections.div_ceil(2) as usize),
            homes: Mutex::new(settings.chains.into_iter().map(|chain| (chain.home, false)).collect()),
            parsed: Mutex::default(),
            limits,
            pool,
            model,
            customs,
        })
    }

    pub async fn prepare(&self, request: Request) -> Result<Prepared, Failed> {
        let document = self.parse(&request.query)?;
        let operation = expand(&document, request.operation_name.as_deref(), &request.variables, &self.limits)
            .map_err(Failed::invalid)?;
        let introspects = operation.fields.iter().any(|field| matches!(field.name.as_str(), "__schema" | "__type"));
        let mut request = if introspects { request.only_introspection() } else { request.data(OnlyValidate) };
        request.set_parsed_query((*document).clone());
        let response = self.schema.execute(request).await.into_result().map_err(Failed::Invalid)?;
        Ok(Prepared { operation, introspection: response.data })
    }

    fn parse(&self, query: &str) -> Result<Arc<ExecutableDocument>, Failed> {
        let parsed = || self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = parsed().get(query) {
            return Ok(known.clone());
        }
        check_nesting(query).map_err(|why| Failed::invalid(format!("the request is refused: {why}")))?;
        let document = Arc::new(parse_query(query).map_err(|error| Failed::Invalid(vec![error.into()]))?);
        if query.len() <= LONGEST_REMEMBERED {
            let mut parsed = parsed();
            if parsed.len() == REMEMBERED_QUERIES {
                parsed.clear();
            }
            parsed.insert(query.into(), document.clone());
        }
        Ok(document)
    }

    /// The JSON of the response's `data`.
    pub async fn run(&self, prepared: &Prepared) -> Result<String, Failed> {
        let Prepared { operation, introspection } = prepared;
        let asks_status = operation.fields.iter().any(|field| field.name == "squidStatus");
        let homes = if asks_status { self.homes().await.map_err(|error| self.explain(&error))? } else { vec![] };
        let context =
            Context { model: &self.model, customs: &self.customs, limits: &self.limits, homes: &homes, introspection };
        let root = if prepared.is_subscription() { "Subscription" } else { "Query" };
        let Statement { sql, parameters } = compile(&context, root, &operation.fields).map_err(Failed::invalid)?;
        let query = parameters.into_iter().fold(sql::query(sql), |query, parameter| match parameter {
            Parameter::One(text) => query.bind(text),
            Parameter::Many(texts) => query.bind(texts),
            Parameter::Count(count) => query.bind(count),
        });
        query.fetch_one(&self.pool).await.and_then(|row| row.try_get(0)).map_err(|error| self.explain(&error))
    }

    /// Each chain, and whether it has started.
    async fn homes(&self) -> sqlx::Result<Vec<(Home, bool)>> {
        let mut homes = self.homes.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for (home, started) in homes.iter_mut().filter(|(_, started)| !*started) {
            *started = sql::query("select to_regclass($1) is not null")
                .bind(home.state_table("squid_status"))
                .fetch_one(&self.pool)
                .await?
                .try_get(0)?;
        }
        self.homes.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&homes);
        Ok(homes)
    }

    /// The database's own words go to the log alone.
    fn explain(&self, error: &sqlx::Error) -> Failed {
        let Limits { rows, response_mb, statement_ms, .. } = self.limits;
        let (code, words) = sql::server_error(error).map_or(("", ""), |error| (error.code(), error.message()));
        Failed::Running(match code {
            "22P02" if words.contains(TOO_MANY_ROWS) => {
                format!("the response has more than the limit of {rows} rows: add a `limit`, or page (api.limits.rows)")
            }
            "22P02" | "54000" if words.contains(TOO_MANY_BYTES) || code == "54000" => {
                format!(
                    "the response is larger than the limit of {response_mb} MB: ask for less (api.limits.responseMb)"
                )
            }
            "57014" => format!(
                "the query took longer than the limit of {statement_ms} ms: narrow it, or add an index (api.limits.statementMs)"
            ),
            _ => {
                warn!("a query failed: {}", sql::explain(error));
                match code {
                    "42P01" | "42703" => "the database does not have these tables yet: run `squid migrate`",
                    _ if code.starts_with("22") => "a value or cursor does not fit its field",
                    _ if sql::is_outage(error) || matches!(error, sqlx::Error::PoolTimedOut) => {
                        "the database is busy or down: try again"
                    }
                    _ => "the query failed in the database: the server's log says why",
                }
                .into()
            }
        })
    }
}
