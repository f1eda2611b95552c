//! A stream's messages as server-sent events. An event's id is its client's cursor, so nothing is
//! stored for a client.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::Stream;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    execute::Api,
    failed::Failed,
    follow::{REST, RETRY_PAUSE},
    memory,
    pool::Pool,
};
use crate::{
    sink::postgres::ChainSchemas,
    stream::{Cursor, Log, Step, StreamSettings},
};

/// Proxies close a quiet connection, and only a write shows that a client has gone.
const HEARTBEAT: Duration = Duration::from_secs(15);

pub struct ServedStream {
    pub schemas: ChainSchemas,
    pub settings: StreamSettings,
}

pub enum Start {
    /// The id of the last event that the client has.
    After(Cursor),
    At(Option<u64>),
}

impl ServedStream {
    fn log(&self) -> Log {
        Log::new(self.schemas.clone(), self.settings.clone())
    }
}

impl Api {
    fn stream(&self, chain: &str, name: &str) -> Option<Arc<ServedStream>> {
        let is_it = |it: &&Arc<ServedStream>| it.schemas.chain == chain && it.settings.name == name;
        self.editions.current().streams.iter().find(is_it).cloned()
    }

    /// `None` where no such stream is served. Dropping the events ends them.
    pub async fn pull(
        self: Arc<Self>,
        (chain, name): (String, String),
        start: Start,
    ) -> Result<Option<impl Stream<Item = Bytes> + use<>>, Failed> {
        let Some(mut served) = self.stream(&chain, &name) else { return Ok(None) };
        let (place, mut log) = (self.subscription_place()?, served.log());
        let mut cursor = self.first_cursor(&mut log, start, served.settings.from).await?;
        let (mut changed, mut beat) = (self.changed.subscribe(), Instant::now());
        Ok(Some(async_stream::stream! {
            let _place = place;
            while let Some(now) = self.stream(&chain, &name) {
                if !Arc::ptr_eq(&now, &served) {
                    (log, served) = (now.log(), now);
                }
                if beat <= Instant::now() {
                    beat = Instant::now() + HEARTBEAT;
                    yield format!("id: {cursor}\n\n").into();
                }
                changed.mark_unchanged();
                let read = self.next_events(&mut log, &mut cursor);
                let Ok((events, has_more)) = read.await else {
                    sleep(RETRY_PAUSE).await;
                    continue;
                };
                if !events.is_empty() {
                    yield events;
                }
                if !has_more {
                    sleep(REST).await;
                    let _ = timeout_at(beat, changed.changed()).await;
                }
            }
        }))
    }

    async fn first_cursor(
        &self,
        log: &mut Log,
        start: Start,
        from: Option<u64>,
    ) -> Result<Cursor, Failed> {
        let _turn = self.feeds.turns.acquire().await;
        let (mut reading, asked) =
            (self.pool.begin().await?, if let Start::At(at) = start { at } else { None });
        let fresh =
            Pool::within(reading.deadline, log.start(&mut reading.connection, asked.or(from)))
                .await?;
        reading.end().await?;
        match start {
            Start::After(cursor) if cursor.fork > fresh.fork => Err(Failed::invalid(
                "this Last-Event-ID is of another database: start again with ?from=",
            )),
            Start::After(cursor) => Ok(cursor),
            Start::At(_) => Ok(fresh),
        }
    }

    /// Also returns whether more can be read at once. The turns bound what is being read, so memory
    /// is asked for afterwards. A step that has to wait for it is dropped, and read again.
    async fn next_events(
        &self,
        log: &mut Log,
        cursor: &mut Cursor,
    ) -> Result<(Bytes, bool), Failed> {
        let mut awaited = None;
        loop {
            let turn = self.feeds.turns.acquire().await;
            let mut reading = self.pool.begin().await?;
            let step =
                Pool::within(reading.deadline, log.next(&mut reading.connection, *cursor)).await?;
            reading.end().await?;
            let (text, after, has_more) = (events(&step), step.after, step.has_more());
            let bytes = text.len();
            if let Ok(held) = awaited.take().map_or_else(|| self.events.hold_now(bytes), Ok) {
                *cursor = after;
                return Ok((memory::until_sent(text, held), has_more));
            }
            drop((text, step, turn));
            awaited = Some(self.events.hold(bytes).await?);
        }
    }
}

/// JSON has no line break of its own.
fn events(Step { messages, during, after, .. }: &Step) -> Vec<u8> {
    let mut text = vec![];
    for (at, message) in messages.iter().enumerate() {
        let cursor = if at + 1 == messages.len() { after } else { during };
        text.extend([format!("id: {cursor}\ndata: ").as_bytes(), &message.body, b"\n\n"].concat());
    }
    text
}
