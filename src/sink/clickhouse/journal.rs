//! The state as a log of revisions. Each is inserted with its number as the token, so that of all
//! who try to follow one revision exactly one succeeds.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tokio::time::{Instant, sleep};

use super::{
    client::{BRIEF, Client, Failure, cell},
    ddl::STATE,
    state::{FORMAT, State},
};
use crate::support::retry::Backoff;

/// Between tries, where shards compete.
const CONTENTION: Backoff = Backoff::up_to(std::time::Duration::from_millis(400));

pub struct Journal {
    pub client: Client,
    pub chain: String,
    latest: Mutex<Revision>,
    /// This process's tasks take turns.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct Revision {
    number: u64,
    /// Tells its author that it is the one that was taken.
    stamp: u64,
    state: State,
    /// The server's time in milliseconds, and when that was.
    clock: (u64, Instant),
}

impl Journal {
    /// Knows nothing until it is refreshed.
    pub fn new(client: Client, chain: &str) -> Self {
        let state = State::new(chain);
        let latest = Revision { number: 0, stamp: 0, state, clock: (0, Instant::now()) }.into();
        Self { client, chain: chain.into(), latest, turn: Default::default() }
    }

    fn latest(&self) -> MutexGuard<'_, Revision> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As it was last read.
    pub fn state(&self) -> State {
        self.latest().state.clone()
    }

    /// The server's time in milliseconds.
    pub fn now(&self) -> u64 {
        let (then, read) = self.latest().clock;
        then + read.elapsed().as_millis() as u64
    }

    pub async fn refresh(&self) -> Result<State> {
        let _turn = self.turn.lock().await;
        self.read().await.map(|revision| revision.state)
    }

    /// The state, where the database may not exist yet.
    pub async fn look(&self) -> Result<State> {
        match self.client.has(STATE).await? {
            true => self.refresh().await,
            false => Ok(State::new(&self.chain)),
        }
    }

    async fn read(&self) -> Result<Revision> {
        let (table, database) = (self.client.table(STATE), &self.client.settings.database);
        let select = format!(
            "select revision, stamp, format, state, toUnixTimestamp64Milli(now64(3)) from {table} \
             order by revision desc limit 1"
        );
        let Some(row) = self.client.rows(&select, BRIEF).await?.pop() else {
            let empty = Self::new(self.client.clone(), &self.chain).latest().clone();
            *self.latest() = empty.clone();
            return Ok(empty);
        };
        let format: u32 = cell(&row, 2)?;
        ensure!(
            format <= FORMAT,
            "database {database} has format {format}, from a later squid: upgrade this one"
        );
        let state: State = serde_json::from_str(&cell::<String>(&row, 3)?)
            .with_context(|| format!("{table} holds a row that squid did not write: delete it"))?;
        ensure!(
            state.chain == self.chain,
            "database {database} belongs to chain {}: choose another `clickhouse.database`",
            state.chain
        );
        let clock = (cell(&row, 4)?, Instant::now());
        let revision = Revision { number: cell(&row, 0)?, stamp: cell(&row, 1)?, state, clock };
        *self.latest() = revision.clone();
        Ok(revision)
    }

    /// Stores the changed state, or returns `None` where `change` does. If another process commits
    /// at the same moment, `change` runs again on a state that may already hold its effect.
    pub async fn update<T>(
        &self,
        change: impl Fn(&mut State) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let _turn = self.turn.lock().await;
        let mut number = self.latest().number + 1;
        for losses in 0.. {
            let (mut state, stamp) = (self.state(), fastrand::u64(1..));
            let Some(outcome) = change(&mut state)? else { break };
            self.insert((number, number), stamp, &state).await?;
            let found = self.read().await?;
            if found.stamp == stamp {
                return Ok(Some(outcome));
            }
            if found.number >= number {
                sleep(CONTENTION.jittered(losses)).await;
                number = self.read().await?.number + 1;
            } else if self.client.settings.cluster.is_none() {
                // A server that crashes in an insert may keep its token and lose its row.
                number += 1;
            } else {
                return Err(Failure::passing("this replica of ClickHouse lags behind the others"));
            }
        }
        Ok(None)
    }

    /// Everything rests on deduplication, which a profile can switch off.
    pub async fn check_deduplication(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        let (number, stamp) = (self.latest().number, fastrand::u64(1..));
        // As revision 0, it is never taken for the latest, and as another chain never merged away.
        self.insert((0, number), stamp, &State::new("")).await?;
        let select = format!("select 1 from {} where stamp = {stamp}", self.client.table(STATE));
        ensure!(
            self.client.rows(&select, BRIEF).await?.is_empty(),
            "{} stores a repeated insert twice: set `deduplicate_insert = 'enable'` in the user's \
             profile",
            self.client.describe()
        );
        Ok(())
    }

    async fn insert(&self, (number, token): (u64, u64), stamp: u64, state: &State) -> Result<()> {
        let row = serde_json::json!({
            "chain": state.chain,
            "revision": number,
            "stamp": stamp,
            "format": FORMAT,
            "height": state.height(),
            "finalized_height": state.finalized_height(),
            "settled": state.settled(),
            "islands": state.islands().map(|span| [span.from, span.last]).collect_vec(),
            "tip": state.tip.iter().map(|era| [era.id, era.span.from, era.span.last]).collect_vec(),
            "state": serde_json::to_string(state)?,
        });
        let sql = format!("insert into {} format JSONEachRow", self.client.table(STATE));
        let token = format!("revision {token}");
        self.client.insert((&sql, &token), vec![row.to_string().into()], BRIEF).await
    }
}
