//! A node's unfinalized blocks. The head, the blocks and the finalized head are asked for side by
//! side.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt, TryStreamExt,
    future::{BoxFuture, OptionFuture},
    stream::BoxStream,
};
use tokio::time::Instant;

use super::{
    Rpc,
    schedule::InOrder,
    verified::Verified,
    watch::{HeadWatch, Sighting},
};
use crate::{
    chain::Block,
    model::BlockRef,
    source::{Failure, Source},
    support::steps::Steps,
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
    pub head: Option<u64>,
    /// The first block that has not been asked for, and the last that may be.
    pub next: u64,
    pub last: u64,
    pieces: InOrder,
    sightings: BoxStream<'static, Result<Sighting, Failure>>,
    finality: Option<BoxFuture<'static, Result<Option<BlockRef>, Failure>>>,
    /// When the finalized head was last asked for, and `next` at that time.
    finality_asked: (Instant, u64),
}

impl Tip {
    pub fn new(rpc: Arc<Rpc>, reader: Verified, head: Option<u64>, next: u64, last: u64) -> Self {
        let unseen = head.map_or(next, |head| next.max(head + 1));
        let sightings = HeadWatch::new(rpc.clone(), reader.clone(), unseen).into_stream();
        let (pieces, finality_asked) = (InOrder::new(Arc::new(reader)), (Instant::now(), next));
        let mut tip =
            Self { rpc, head, next, last, pieces, sightings, finality: None, finality_asked };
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
                sighting = self.sightings.try_next() => sighting?.and_then(|sighting| self.saw(sighting)),
                blocks = self.pieces.next(), if !self.pieces.is_empty() => blocks?.map(News::Blocks),
            };
            if let Some(news) = news {
                return Ok(news);
            }
        }
    }

    pub fn is_done(&self) -> bool {
        self.next > self.last && self.pieces.is_empty()
    }

    fn saw(&mut self, Sighting { head, block }: Sighting) -> Option<News> {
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

    fn ask_up_to_head(&mut self) {
        if let Some(top) = self.head.map(|head| head.min(self.last)).filter(|&top| top >= self.next)
        {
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
            self.finality = Some(async move { rpc.finalized_head().await }.boxed());
            self.finality_asked = (Instant::now(), self.next);
        }
    }
}
