//! Answers one request.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use async_graphql::{Request, Value, dynamic::Schema, parser::types::OperationType};
use axum::http::HeaderValue;
use sqlx::{PgPool, Postgres, Row, pool::PoolConnection, postgres::PgPoolOptions};
use tokio::{
    sync::{Semaphore, watch},
    time::timeout,
};

use super::{
    ApiSettings, Limits,
    compile::{Context, Parameter, Statement, compile},
    custom::Custom,
    document::{Operation, expand, fill_variables},
    failed::{Failed, is_disconnection},
    model::Model,
    parse::Parser,
    schema,
    schema::OnlyValidate,
};
use crate::sink::postgres::{ChainSchemas, Database, sql};

/// A connection that has been idle this long is tried before it is used: a firewall may have
/// dropped it in silence.
const STALE: Duration = Duration::from_secs(30);
/// How long a request waits for a database that is down. It waits longer for one that is only busy.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Api {
    pub limits: Limits,
    pub origins: Vec<HeaderValue>,
    pub pool: PgPool,
    /// Changes with every commit and rollback.
    pub changed: watch::Sender<()>,
    /// Whether the listener for those has failed to connect.
    pub is_down: AtomicBool,
    pub subscriptions: Arc<Semaphore>,
    /// Subscriptions leave half of the connections to requests.
    pub refreshes: Semaphore,
    model: Model,
    customs: Vec<Custom>,
    schema: Schema,
    chains: Mutex<Vec<(ChainSchemas, bool)>>,
    parser: Parser,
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
            "set default_transaction_read_only = on; set default_transaction_isolation = 'read \
             committed'; set jit = off;
            set extra_float_digits = 1; set statement_timeout = {}; set search_path = {}, public",
            limits.statement_ms,
            sql::ident(&settings.schema),
        );
        let pool = PgPoolOptions::new()
            .max_connections(limits.connections)
            .acquire_timeout(Duration::from_millis(limits.statement_ms.into()));
        let pool = pool
            .after_connect(move |connection, _| Box::pin(sql::run(connection, session.clone())))
            .test_before_acquire(false)
            .before_acquire(|connection, idle| {
                Box::pin(async move {
                    Ok(idle.idle_for < STALE
                        || matches!(
                            timeout(OUTAGE_PATIENCE, sqlx::Connection::ping(connection)).await,
                            Ok(Ok(()))
                        ))
                })
            });
        let pool =
            pool.connect_lazy_with(database.options().await?.application_name("squid serve"));
        let (mut model, mut customs) =
            (Model::new(&settings.schema, &settings.entities, &settings.chains), vec![]);
        for query in settings.queries.drain(..) {
            customs.push(query.describe(&pool, &mut model).await?);
        }
        Ok(Self {
            schema: schema::build(&model, &customs)?,
            origins: settings.origins,
            changed: watch::Sender::new(()),
            subscriptions: Semaphore::new(limits.subscriptions as usize).into(),
            refreshes: Semaphore::new(limits.connections.div_ceil(2) as usize),
            chains: Mutex::new(
                settings.chains.into_iter().map(|chain| (chain.schemas, false)).collect(),
            ),
            parser: Parser::default(),
            is_down: false.into(),
            limits,
            pool,
            model,
            customs,
        })
    }

    pub async fn prepare(&self, mut request: Request) -> Result<Prepared, Failed> {
        let parsed = self.parser.parse(&request.query)?;
        request.operation_name.take_if(|name| name.is_empty());
        let operation = expand(
            &parsed.exact,
            request.operation_name.as_deref(),
            &request.variables,
            &self.limits,
        )
        .map_err(Failed::invalid)?;
        fill_variables(&parsed.written, request.operation_name.as_deref(), &mut request.variables)
            .map_err(Failed::invalid)?;
        let introspects = operation
            .fields
            .iter()
            .any(|field| matches!(field.name.as_str(), "__schema" | "__type"));
        let mut request =
            if introspects { request.only_introspection() } else { request.data(OnlyValidate) };
        request.set_parsed_query(parsed.written.clone());
        let mut response =
            self.schema.execute(request).await.into_result().map_err(Failed::Invalid)?;
        schema::restore_interfaces(&self.model, &mut response.data);
        Ok(Prepared { operation, introspection: response.data })
    }

    /// The JSON of the response's `data`.
    pub async fn run(&self, prepared: &Prepared) -> Result<String, Failed> {
        let Prepared { operation, introspection } = prepared;
        let asks_status = operation.fields.iter().any(|field| field.name == "squidStatus");
        let chains = if asks_status { self.chains().await? } else { vec![] };
        let context = Context {
            model: &self.model,
            customs: &self.customs,
            limits: &self.limits,
            chains: &chains,
            introspection,
        };
        let root =
            if prepared.is_subscription() { &self.model.subscription_name() } else { "Query" };
        self.fetch(&compile(&context, root, &operation.fields).map_err(Failed::invalid)?).await
    }

    /// Each chain, and whether it has started.
    async fn chains(&self) -> Result<Vec<(ChainSchemas, bool)>, Failed> {
        let mut chains = self.chains.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for (schemas, started) in chains.iter_mut().filter(|(_, started)| !*started) {
            let parameters = vec![Parameter::One(Some(schemas.state_table("squid_status")))];
            let sql = "select (to_regclass($1) is not null)::text".into();
            *started = self.fetch(&Statement { sql, parameters }).await? == "true";
        }
        self.chains.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&chains);
        Ok(chains)
    }

    /// A statement's one text. After a restart every pooled connection is dead, and reading again
    /// does no harm.
    pub async fn fetch(&self, Statement { sql, parameters }: &Statement) -> Result<String, Failed> {
        let (failed, mut retries) =
            (|error| Failed::in_database(&error, &self.limits), self.pool.size());
        loop {
            let query =
                parameters.iter().fold(sql::query(sql), |query, parameter| match parameter {
                    Parameter::One(text) => query.bind(text),
                    Parameter::Many(texts) => query.bind(texts),
                    Parameter::Count(count) => query.bind(count),
                });
            let mut connection = self.connection().await?;
            match query.fetch_one(&mut *connection).await {
                Err(error) if is_disconnection(&error) && retries > 0 => {
                    connection.close_on_drop();
                    retries -= 1;
                }
                fetched => return fetched.and_then(|row| row.try_get(0)).map_err(failed),
            }
        }
    }

    async fn connection(&self) -> Result<PoolConnection<Postgres>, Failed> {
        let mut acquiring = std::pin::pin!(self.pool.acquire());
        loop {
            match timeout(OUTAGE_PATIENCE, &mut acquiring).await {
                Ok(acquired) => {
                    return acquired.map_err(|error| Failed::in_database(&error, &self.limits));
                }
                Err(_) if self.is_down.load(Relaxed) => return Err(Failed::Unavailable),
                Err(_) => {}
            }
        }
    }
}
