//! Watches a node's head. Where a round trip is dear, the poll that finds a block also brings it.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::{Rpc, heads::Heads, pace::Pace, read_header, verified::Verified};
use crate::{chain::Block, model::BlockRef, source::Failure, support::steps::Steps};

pub struct Sighting {
    pub head: BlockRef,
    /// The head itself, where it is the next block and has been read.
    pub block: Option<Block>,
}

pub struct HeadWatch {
    rpc: Arc<Rpc>,
    reader: Verified,
    /// The first block that it has not seen.
    next: u64,
    last_hash: String,
    pace: Pace,
    heads: Option<Heads>,
}

impl Steps for HeadWatch {
    type Item = Sighting;
    type Error = Failure;

    async fn next(&mut self) -> Result<Option<Sighting>, Failure> {
        loop {
            let is_due = self.await_block().await;
            let asked = Instant::now();
            let Some(sighting) = self.poll(is_due).await? else { continue };
            if let Some(more) = sighting.head.number.checked_sub(self.next) {
                self.pace.saw_blocks(asked, more + 1);
                self.next = sighting.head.number + 1;
            }
            self.last_hash.clone_from(&sighting.head.hash);
            return Ok(Some(sighting));
        }
    }
}

impl HeadWatch {
    pub fn new(rpc: Arc<Rpc>, reader: Verified, next: u64) -> Self {
        Self { rpc, reader, next, last_hash: String::new(), pace: Pace::default(), heads: None }
    }

    /// Returns whether the next block is most likely there.
    async fn await_block(&mut self) -> bool {
        let (now, settings) = (Instant::now(), &self.rpc.settings);
        let aimed =
            self.rpc.client.latency.usual().and_then(|round_trip| self.pace.aim(now, round_trip));
        let wait = aimed.unwrap_or_else(|| self.pace.wait(now));
        let Some(url) = settings.ws.clone() else {
            sleep(wait).await;
            return aimed.is_some();
        };
        let subscribe =
            || Heads::subscribe(settings.name.clone(), url, settings.endpoint.headers.clone());
        let heads = self.heads.get_or_insert_with(subscribe);
        while let Some(header) = heads.wait(wait).await {
            // The last poll may have been ahead of the announcement.
            if header["hash"] != self.last_hash {
                self.reader.expect(self.next, &header.to_string());
                return true;
            }
        }
        false
    }

    async fn poll(&self, is_due: bool) -> Result<Option<Sighting>, Failure> {
        if is_due && self.reader.wants_whole(self.next) {
            return Ok(self
                .reader
                .latest(self.next)
                .await?
                .map(|(head, block)| Sighting { head, block }));
        }
        let reply = self.rpc.ask_header("latest").await??;
        let Some((head, _)) = read_header(&reply)? else { return Ok(None) };
        if head.number == self.next {
            self.reader.expect(head.number, reply.get().unwrap_or_default());
        }
        Ok(Some(Sighting { head, block: None }))
    }
}
