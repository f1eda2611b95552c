//! Delivers one stream to its webhook, for as long as this process leads the chain.

use std::time::Duration;

use alloy_primitives::keccak256;
use anyhow::Result;
use sqlx::PgConnection;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    ledger::{Entry, Ledger},
    log::{Log, Step},
    metrics::StreamMetrics,
    settings::{Route, StreamSettings},
    webhook::{Refusal, Webhook},
};
use crate::{
    sink::{
        describe,
        postgres::{Database, sql::run},
    },
    support::{reminder::Reminder, retry::Backoff, secrets},
};

const RETRY: Backoff = Backoff::up_to(Duration::from_secs(30));
/// A connection that takes longer for a step's statements is replaced.
const SILENCE: Duration = Duration::from_secs(60);

/// What the chain's writer tells, after each commit and about once a second.
#[derive(Clone, Copy, Default)]
pub struct Tidings {
    pub is_leading: bool,
    /// Of the sources.
    pub head: Option<u64>,
    /// Whether a bounded range is stored.
    pub has_ended: bool,
}

pub struct Sender {
    settings: StreamSettings,
    database: Database,
    connection: Option<PgConnection>,
    ledger: Ledger,
    log: Log,
    webhook: Webhook,
    metrics: StreamMetrics,
    trouble: Option<String>,
}

enum Progress {
    More,
    CaughtUp,
    Refused(Refusal),
}

impl Sender {
    pub fn new(
        Route { settings, receiver, database, schemas }: Route,
        metrics: StreamMetrics,
    ) -> Result<Self> {
        Ok(Self {
            ledger: Ledger::new(&schemas, &settings.name),
            log: Log::new(schemas, settings.clone()),
            webhook: Webhook::new(receiver)?,
            settings,
            database,
            metrics,
            connection: None,
            trouble: None,
        })
    }

    /// Returns once an ended range is delivered, or on `stop` once no message is in flight.
    pub async fn run(mut self, mut tidings: watch::Receiver<Tidings>, stop: CancellationToken) {
        let (mut failures, mut reminder) = (0, Reminder::default());
        while !stop.is_cancelled() {
            let now = *tidings.borrow_and_update();
            let progress = match now.is_leading {
                true => self.step(now).await,
                false => Ok(self.stand_by()),
            };
            let refusal = match progress {
                Ok(Progress::Refused(refusal)) => refusal,
                Err(error) => {
                    self.connection = None;
                    Refusal { words: describe(&error), retry_after: None }
                }
                Ok(progress) => {
                    if self.set_trouble(None) {
                        info!("stream {} goes on", self.settings.name);
                        let _ = timeout(SILENCE, self.store_trouble()).await;
                    }
                    failures = 0;
                    match progress {
                        Progress::CaughtUp if now.has_ended => return,
                        Progress::CaughtUp => {
                            _ = stop.run_until_cancelled(tidings.changed()).await;
                        }
                        _ => {}
                    }
                    continue;
                }
            };
            if reminder.is_due(refusal.words.clone()) {
                warn!(
                    "stream {} failed, and will be tried again: {}",
                    self.settings.name, refusal.words
                );
            }
            self.set_trouble(Some(secrets::scrub(&refusal.words).into()));
            self.metrics.failures.with_label_values(&[&self.settings.name]).inc();
            let _ = timeout(SILENCE, self.store_trouble()).await;
            let pause = RETRY.pause(failures).max(refusal.retry_after.unwrap_or_default());
            stop.run_until_cancelled(sleep(pause)).await;
            failures += 1;
        }
    }

    /// For `squid status`.
    async fn store_trouble(&mut self) -> Result<()> {
        let mut connection = self.connect().await?;
        self.ledger.note_trouble(&mut connection, self.trouble.as_deref()).await?;
        self.connection = Some(connection);
        Ok(())
    }

    /// To be put back once it has worked.
    async fn connect(&mut self) -> Result<PgConnection> {
        match self.connection.take() {
            Some(connection) => Ok(connection),
            None => timeout(SILENCE, self.database.connect()).await?,
        }
    }

    /// What it knew as a leader must not keep an alert firing.
    fn stand_by(&mut self) -> Progress {
        let _ = self.metrics.lag.remove_label_values(&[&self.settings.name]);
        self.set_trouble(None);
        self.connection = None;
        Progress::CaughtUp
    }

    /// Returns whether there was one.
    fn set_trouble(&mut self, words: Option<String>) -> bool {
        let (name, old) = (&self.settings.name, std::mem::replace(&mut self.trouble, words));
        let _ = old.as_ref().map(|old| self.metrics.failing.remove_label_values(&[name, old]));
        self.trouble
            .iter()
            .for_each(|new| self.metrics.failing.with_label_values(&[name, new]).set(1));
        old.is_some()
    }

    async fn step(&mut self, now: Tidings) -> Result<Progress> {
        let mut connection = self.connect().await?;
        let progress = match timeout(SILENCE, self.prepare(&mut connection, now)).await?? {
            Ok((entry, step)) => self.deliver(&mut connection, &entry, step).await?,
            Err(progress) => progress,
        };
        self.connection = Some(connection);
        Ok(progress)
    }

    /// Reads the next messages and stores that they are on their way, or else gives a new stream
    /// its cursor.
    async fn prepare(
        &mut self,
        connection: &mut PgConnection,
        now: Tidings,
    ) -> Result<Result<(Entry, Step), Progress>> {
        if let Some(mut entry) = self.ledger.begin(connection).await? {
            let step = self.log.next(connection, entry.cursor).await?;
            self.ledger.commit(connection, &mut entry, step.during).await?;
            return Ok(Ok((entry, step)));
        }
        let is_known = self.settings.from.is_some() || now.head.is_some() || now.has_ended;
        if is_known {
            let mut cursor = self.log.start(connection, self.settings.from).await?;
            let head = now.head.filter(|_| self.settings.from.is_none());
            cursor.position = head.map_or(cursor.position, |head| cursor.position.max(head as i64));
            self.ledger.place(connection, cursor, false).await?;
        }
        run(connection, "commit").await?;
        Ok(Err(if is_known { Progress::More } else { Progress::CaughtUp }))
    }

    async fn deliver(
        &mut self,
        connection: &mut PgConnection,
        entry: &Entry,
        step: Step,
    ) -> Result<Progress> {
        let name = [&self.settings.name];
        let lag = |position: i64| {
            self.metrics.lag.with_label_values(&name).set((step.end - position).max(0));
        };
        lag(step.during.position);
        for message in &step.messages {
            let id =
                keccak256(format!("{} {} {}", entry.generation, step.during.fork, message.label));
            let id = format!("msg_{}", const_hex::encode(&id[..16]));
            if let Err(refusal) = self.webhook.post(&id, message.body.clone()).await {
                return Ok(Progress::Refused(refusal));
            }
            self.metrics.rows.with_label_values(&name).inc_by(message.rows as u64);
        }
        if !step.messages.is_empty() {
            timeout(SILENCE, self.ledger.confirm(connection, entry, step.after)).await??;
        }
        lag(step.after.position);
        Ok(if step.has_more() { Progress::More } else { Progress::CaughtUp })
    }
}
