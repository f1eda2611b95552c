//! Answers one request.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::watch;

use super::{
    ApiSettings, Limits,
    compile::Statement,
    edition::{Compiled, Edition},
    failed::Failed,
    follow::{Editions, ReadSettings},
    memory::{Memory, Response},
    pool::Pool,
    request::{Parser, Persisted, Request},
    subscribe::Feeds,
};
use crate::sink::postgres::Database;

/// What a statement may make while no memory is set aside for it. The connections bound these.
const UNRESERVED: usize = 1 << 20;

pub struct Api {
    pub limits: Limits,
    pub pool: Pool,
    pub memory: Memory,
    pub bodies: Memory,
    statements: Memory,
    /// For the events of streams.
    pub events: Memory,
    /// Changes with every commit and rollback, and with the edition.
    pub changed: watch::Sender<()>,
    pub editions: Editions,
    pub feeds: Feeds,
    pub persisted: Persisted,
    parser: Parser,
}

impl Api {
    pub async fn new(
        settings: ApiSettings,
        read_again: ReadSettings,
        database: &Database,
    ) -> Result<Self> {
        // Refuses a pooler, which would not keep the session's settings.
        sqlx::Connection::close(database.connect().await?).await?;
        let (limits, options) = (settings.limits.clone(), database.options().await?);
        let pool = Pool::new(options.application_name("squid serve"), &settings.schema, &limits);
        Ok(Self {
            editions: Editions::new(settings, read_again, &pool).await?,
            memory: Memory::new(&limits),
            bodies: Memory::side(&limits),
            statements: Memory::side(&limits),
            events: Memory::side(&limits),
            changed: watch::Sender::new(()),
            feeds: Feeds::new(&limits),
            persisted: Persisted::default(),
            parser: Parser::default(),
            limits,
            pool,
        })
    }

    pub async fn compile(&self, edition: &Edition, request: &Request) -> Result<Compiled, Failed> {
        edition.compile(request, &self.parser, &self.limits).await
    }

    /// Adds `{"data": …}` to the response, or nothing. A subscription is run once, if it
    /// `may_subscribe`.
    pub async fn answer(
        &self,
        request: &Request,
        may_subscribe: bool,
        response: &mut Response,
    ) -> Result<(), Failed> {
        let (mut edition, start) = (self.editions.current(), response.text.len());
        loop {
            let Compiled { statement, is_subscription } = self.compile(&edition, request).await?;
            if is_subscription && !may_subscribe {
                return Err(Failed::invalid(
                    "a subscription needs a WebSocket to this address, speaking graphql-ws",
                ));
            }
            response.text += "{\"data\":";
            let Err(failed) = self.run(&statement, response).await else {
                response.text += "}";
                return Ok(());
            };
            response.text.truncate(start);
            // A migration may have committed since the edition was read.
            if !matches!(failed, Failed::Unmigrated) {
                return Err(failed);
            }
            Box::pin(self.catch_up(false)).await?;
            let tried = std::mem::replace(&mut edition, self.editions.current());
            if Arc::ptr_eq(&tried, &edition) {
                return Err(failed);
            }
        }
    }

    /// An answer's size is not known before it is made. So where memory is short, a statement first
    /// runs with little, and only a large one waits for more and runs again.
    async fn run(&self, statement: &Statement, response: &mut Response) -> Result<(), Failed> {
        let (_held, room) = (self.statements.hold(statement.bytes()).await?, response.room());
        if !response.try_reserve() {
            match self
                .pool
                .fetch(statement, room.min(UNRESERVED), |data| response.try_push(data))
                .await
            {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(Failed::TooLarge(_)) if room > UNRESERVED => {}
                Err(failed) => return Err(failed),
            }
            response.reserve().await?;
        }
        self.pool.fetch(statement, room, |data| response.try_push(data)).await.map(drop)
    }
}
