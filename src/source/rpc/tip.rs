//! A node's unfinalized blocks. The head, the blocks and the finalized head are asked for side by
//! side.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use futures_util::future::OptionFuture;
use tokio::time::Instant;

use super::{
    Rpc,
    schedule::InOrder,
    verified::Verified,
    watch::{Announcements, HeadWatch, Sighting, Sightings},
};
use crate::{
    chain::Block,
    model::BlockRef,
    source::{Failure, Reason, Source, task::Task},
};

/// The finalized head is asked for after this long, which also shows that an idle stream is alive.
const IDLE_INTERVAL: Duration = Duration::from_secs(4);
/// On a fast chain it is asked for after so many blocks, but no more often than this.
const BUSY_INTERVAL: (u64, Duration) = (5, Duration::from_secs(1));

pub enum News {
    Blocks(Vec<Block>),
    /// A head at or below the last block that was delivered.
    OldHead(BlockRef),
    Finalized(Option<BlockRef>),
}

pub struct Tip {
    rpc: Arc<Rpc>,
    reader: Verified,
    pub head: Option<u64>,
    /// The first block that has not been asked for, and the last that may be.
    pub next: u64,
    pub last: u64,
    pieces: InOrder,
    sightings: Sightings,
    finality: Option<Task<Result<Option<BlockRef>, Failure>>>,
    /// When the finalized head was last asked for, and `next` at that time.
    finality_asked: (Instant, u64),
}

impl Tip {
    pub fn new(rpc: Arc<Rpc>, reader: Verified, head: Option<u64>, next: u64, last: u64) -> Self {
        Self::start(rpc, reader, head, next..=last, Announcements::AreFetched)
    }

    fn start(
        rpc: Arc<Rpc>,
        reader: Verified,
        head: Option<u64>,
        blocks: RangeInclusive<u64>,
        announcements: Announcements,
    ) -> Self {
        let (next, last) = blocks.into_inner();
        let unseen = head.map_or(next, |head| next.max(head + 1));
        let mut tip = Self {
            sightings: HeadWatch::new(rpc.clone(), reader.clone(), unseen, announcements).spawn(),
            pieces: InOrder::new(Arc::new(reader.clone())),
            finality: None,
            finality_asked: (Instant::now(), next),
            rpc,
            reader,
            head,
            next,
            last,
        };
        tip.ask_up_to_head();
        tip
    }

    pub async fn next(&mut self) -> Result<News, Failure> {
        loop {
            self.ask_for_finality_if_due();
            let news = tokio::select! {
                biased;
                Some(finalized) = OptionFuture::from(self.finality.as_mut()) => {
                    self.finality = None;
                    Some(News::Finalized(finalized?))
                }
                sighting = self.sightings.next() => self.saw(sighting?),
                blocks = self.pieces.next(), if !self.pieces.is_empty() => self.took(blocks)?,
            };
            if let Some(news) = news {
                return Ok(news);
            }
        }
    }

    pub fn is_done(&self) -> bool {
        self.next > self.last && self.pieces.is_empty()
    }

    fn saw(&mut self, sighting: Sighting) -> Option<News> {
        let (head, block) = match sighting {
            Sighting::Polled { head, block } => (head, block),
            Sighting::Announced(block) => {
                self.ask_for_announced(block);
                return None;
            }
        };
        self.head = Some(head.number);
        let is_idle = self.pieces.is_empty();
        if let Some(block) = block.filter(|_| is_idle && head.number == self.next) {
            self.next += 1;
            return Some(News::Blocks(vec![block]));
        }
        let is_old = is_idle && head.number < self.next;
        self.ask_up_to_head();
        is_old.then_some(News::OldHead(head))
    }

    fn took(&mut self, read: Result<Option<Vec<Block>>, Failure>) -> Result<Option<News>, Failure> {
        match (read, self.pieces.first()) {
            (Ok(blocks), _) => {
                let last = blocks.iter().flatten().next_back().map(|block| block.id.number);
                self.head = self.head.max(last);
                Ok(blocks.map(News::Blocks))
            }
            // Only `ws` has named the block, so it is ahead of `url`, and that is no failure.
            (Err(failure), Some(piece))
                if failure.reason == Reason::Stale && Some(*piece.end()) > self.head =>
            {
                let (rpc, reader) = (self.rpc.clone(), self.reader.clone());
                let blocks = *piece.start()..=self.last;
                *self = Self::start(rpc, reader, self.head, blocks, Announcements::OnlyWake);
                Ok(None)
            }
            (Err(failure), _) => Err(failure),
        }
    }

    fn ask_for_announced(&mut self, block: BlockRef) {
        let number = block.number;
        let is_next = number == self.next && number <= self.last;
        if let Some(by_logs) = self.reader.by_logs().filter(|_| is_next) {
            let rpc = self.rpc.clone();
            self.pieces.push_with(number, async move { by_logs.read(&rpc, &block).await });
            self.next += 1;
        }
        self.ask_up_to(number);
    }

    fn ask_up_to_head(&mut self) {
        if let Some(head) = self.head {
            self.ask_up_to(head);
        }
    }

    fn ask_up_to(&mut self, number: u64) {
        let top = number.min(self.last);
        if top >= self.next {
            self.pieces.push(self.next..=top);
            self.next = top + 1;
        }
    }

    fn ask_for_finality_if_due(&mut self) {
        let (at, then) = self.finality_asked;
        let interval =
            if self.next - then >= BUSY_INTERVAL.0 { BUSY_INTERVAL.1 } else { IDLE_INTERVAL };
        if self.finality.is_none() && at.elapsed() >= interval {
            let rpc = self.rpc.clone();
            self.finality = Some(Task::spawn(async move { rpc.finalized_head().await }));
            self.finality_asked = (Instant::now(), self.next);
        }
    }
}
