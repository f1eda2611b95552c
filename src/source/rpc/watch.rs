//! Watches a node's head. Where a round trip is dear, the poll that finds a block also brings it.

use std::sync::Arc;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Rpc, heads::Heads, pace::Pace, read_header, verified::Verified};
use crate::{
    chain::{Block, evm::node::quantity},
    model::BlockRef,
    source::{Failure, task::Task},
};

/// An announcement that is this far ahead of what has been seen is left to a poll.
const FAR_AHEAD: u64 = 8;

pub enum Sighting {
    Polled {
        head: BlockRef,
        /// The head itself, where it is the next block and has been read.
        block: Option<Block>,
    },
    /// A new block, by the word of `ws` alone.
    Announced(BlockRef),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Announcements {
    /// Each block is asked for as it is announced, with no poll between.
    AreFetched,
    OnlyWake,
}

/// A watch that runs one sighting ahead of its reader.
pub struct Sightings(Task<(HeadWatch, Result<Sighting, Failure>)>);

impl Sightings {
    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Sighting, Failure> {
        let (watch, sighting) = (&mut self.0).await;
        *self = watch.spawn();
        sighting
    }
}

pub struct HeadWatch {
    rpc: Arc<Rpc>,
    reader: Verified,
    /// The first block that it has not seen.
    next: u64,
    last_hash: String,
    pace: Pace,
    heads: Option<Heads>,
    announcements: Announcements,
}

enum Cue {
    Poll { is_due: bool },
    Announced(BlockRef),
}

impl HeadWatch {
    pub fn new(rpc: Arc<Rpc>, reader: Verified, next: u64, announcements: Announcements) -> Self {
        let (last_hash, pace) = (String::new(), Pace::default());
        Self { rpc, reader, next, last_hash, pace, heads: None, announcements }
    }

    pub fn spawn(mut self) -> Sightings {
        Sightings(Task::spawn(async move {
            let sighting = self.sight().await;
            (self, sighting)
        }))
    }

    async fn sight(&mut self) -> Result<Sighting, Failure> {
        loop {
            let (cue, asked) = (self.await_block().await, Instant::now());
            let sighting = match cue {
                Cue::Announced(block) => Some(Sighting::Announced(block)),
                Cue::Poll { is_due } => self.poll(is_due).await?,
            };
            let Some(sighting) = sighting else { continue };
            let (Sighting::Polled { head, .. } | Sighting::Announced(head)) = &sighting;
            if let Some(more) = head.number.checked_sub(self.next) {
                self.pace.saw_blocks(asked, more + 1);
                self.next = head.number + 1;
            }
            self.last_hash.clone_from(&head.hash);
            return Ok(sighting);
        }
    }

    async fn await_block(&mut self) -> Cue {
        let (now, settings) = (Instant::now(), &self.rpc.settings);
        let aimed =
            self.rpc.client.latency.usual().and_then(|round_trip| self.pace.aim(now, round_trip));
        let wait = aimed.unwrap_or_else(|| self.pace.wait(now));
        let Some(url) = settings.ws.clone() else {
            sleep(wait).await;
            return Cue::Poll { is_due: aimed.is_some() };
        };
        let subscribe =
            || Heads::subscribe(settings.name.clone(), url, settings.endpoint.headers.clone());
        let heads = self.heads.get_or_insert_with(subscribe);
        while let Some(header) = heads.wait(wait).await {
            // The last poll may have been ahead of the announcement.
            if header["hash"] != self.last_hash {
                self.reader.expect(self.next, &header.to_string());
                return self
                    .worth_fetching(&header)
                    .map_or(Cue::Poll { is_due: true }, Cue::Announced);
            }
        }
        Cue::Poll { is_due: false }
    }

    fn worth_fetching(&self, header: &Value) -> Option<BlockRef> {
        let number = quantity(header["number"].as_str()?).ok()?;
        let hash = header["hash"].as_str()?.to_ascii_lowercase();
        let follows = number.checked_sub(self.next)? < FAR_AHEAD;
        (follows && self.announcements == Announcements::AreFetched)
            .then_some(BlockRef { number, hash })
    }

    async fn poll(&self, is_due: bool) -> Result<Option<Sighting>, Failure> {
        if is_due && self.reader.wants_whole(self.next) {
            return Ok(self
                .reader
                .latest(self.next)
                .await?
                .map(|(head, block)| Sighting::Polled { head, block }));
        }
        let reply = self.rpc.ask_header("latest").await??;
        let Some((head, _)) = read_header(&reply)? else { return Ok(None) };
        if head.number == self.next {
            self.reader.expect(head.number, reply.get().unwrap_or_default());
        }
        Ok(Some(Sighting::Polled { head, block: None }))
    }
}
