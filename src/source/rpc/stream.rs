//! A node's chain as a stream: history in pieces, then the tip block by block.

use std::{mem, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use tracing::warn;

use super::{
    Backfill, Rpc,
    client::SendOptions,
    forecast,
    pace::Pace,
    ranged::Ranged,
    schedule::{InOrder, Reader},
    tip::{News, Tip},
    verified::Verified,
};
use crate::{
    chain::{Block, Query, evm::node::Rules},
    model::{BlockRange, BlockRef},
    source::{Delivery, Source, StreamError, StreamRange},
    support::steps::Steps,
};

/// After reading history for this long, much of what was unfinalized is not any more.
const OUTDATED: Duration = Duration::from_secs(5);
/// A tip that has fallen this far below the finalized head is history again.
const FAR_BEHIND: u64 = 1000;

pub struct NodeStream {
    rpc: Arc<Rpc>,
    range: StreamRange,
    phase: Phase,
    /// Blocks are read after the finalized head that they are delivered with, and so are on its
    /// chain.
    finalized: Option<BlockRef>,
    /// A later finalized head, and the first block that is surely read after it.
    newly_finalized: Option<(BlockRef, u64)>,
    head: Option<u64>,
    looked_at: Instant,
    /// Of finalized blocks, where only those are read.
    pace: Pace,
}

enum Phase {
    Looking(Option<Rules>),
    Choosing(Rules),
    /// Up to a height.
    History(Rules, InOrder, u64),
    Tip(Rules, Box<Tip>),
}

type Step = Result<(Option<Delivery>, Phase), StreamError>;

impl Steps for NodeStream {
    type Item = Delivery;
    type Error = StreamError;

    async fn next(&mut self) -> Result<Option<Delivery>, StreamError> {
        while !self.range.is_done() {
            let delivery;
            (delivery, self.phase) = match mem::replace(&mut self.phase, Phase::Looking(None)) {
                Phase::Looking(rules) => self.look(rules).await?,
                Phase::Choosing(rules) => self.choose(rules).await?,
                Phase::History(rules, pieces, last) => {
                    self.read_history(rules, pieces, last).await?
                }
                Phase::Tip(rules, tip) => self.follow_tip(rules, tip).await?,
            };
            if delivery.is_some() {
                return Ok(delivery);
            }
        }
        Ok(None)
    }
}

impl NodeStream {
    pub fn new(rpc: Arc<Rpc>, range: StreamRange) -> Self {
        let (phase, looked_at, pace) = (Phase::Looking(None), Instant::now(), Pace::default());
        Self {
            rpc,
            range,
            phase,
            finalized: None,
            newly_finalized: None,
            head: None,
            looked_at,
            pace,
        }
    }

    /// Asks how far the chain reaches, and the first time also by which rules to read it.
    async fn look(&mut self, known: Option<Rules>) -> Step {
        let (rpc, only_final) = (&self.rpc, self.range.finalized_only);
        let rules = async {
            if let Some(rules) = known { Ok(rules) } else { rpc.rules(self.range.from).await }
        };
        let head = async { if only_final { Ok(None) } else { rpc.head().await } };
        let (rules, finalized, head) = tokio::try_join!(rules, rpc.finalized_head(), head)?;
        self.head = head.iter().chain(&finalized).map(|block| block.number).max();
        (self.finalized, self.newly_finalized, self.looked_at) = (finalized, None, Instant::now());
        Ok((known.map(|_| self.without_blocks(self.finalized.clone())), Phase::Choosing(rules)))
    }

    /// Picks the next stretch of blocks, and the way to read it.
    async fn choose(&mut self, rules: Rules) -> Step {
        let (from, (query, end)) = (self.range.from, self.range.query.at(self.range.from));
        let last = self.range.to.into_iter().chain(end).min().unwrap_or(u64::MAX);
        if let Some(mark) =
            self.finalized.as_ref().map(|mark| mark.number).filter(|&mark| mark >= from)
        {
            self.pace.saw_blocks(Instant::now(), mark + 1 - from);
            let history = BlockRange { from, to: Some(last.min(mark)) };
            let mut pieces = InOrder::new(self.history_reader(rules, query, history).await?);
            pieces.push(from..=history.last());
            return Ok((None, Phase::History(rules, pieces, history.last())));
        }
        if self.range.finalized_only {
            sleep(self.pace.wait(Instant::now())).await;
            return Ok((None, Phase::Looking(Some(rules))));
        }
        let reader = Verified::new(self.rpc.clone(), rules, query, SendOptions::tip);
        Ok((
            None,
            Phase::Tip(rules, Tip::new(self.rpc.clone(), reader, self.head, from, last).into()),
        ))
    }

    async fn history_reader(
        &mut self,
        rules: Rules,
        query: Query,
        history: BlockRange,
    ) -> Result<Arc<dyn Reader>, StreamError> {
        let rpc = self.rpc.clone();
        let is_ranged = rpc.settings.backfill == Backfill::Ranged || query.requests.is_empty();
        if !is_ranged || !Ranged::can_read(&query) {
            if let Some(forecast) = forecast::of_verified(&rpc, &query, history) {
                rpc.told_forecast
                    .call_once(|| warn!("from source {}, {forecast}", rpc.settings.name));
            }
            return Ok(Arc::new(Verified::new(rpc, rules, query, SendOptions::history)));
        }
        // Logs do not name their block's parent.
        if let Some(parent) = &self.range.parent_hash
            && rpc.header(history.from).await?.1 != *parent
        {
            return Err(StreamError::Fork(vec![]));
        }
        Ok(Arc::new(Ranged::new(rpc, rules, query)))
    }

    async fn read_history(&mut self, rules: Rules, mut pieces: InOrder, last: u64) -> Step {
        if let Some(blocks) = pieces.next().await? {
            let delivery = self.deliver(blocks, pieces.reads_every_block())?;
            return Ok((Some(delivery), Phase::History(rules, pieces, last)));
        }
        self.pass(last);
        let is_outdated = self.looked_at.elapsed() > OUTDATED;
        Ok((None, if is_outdated { Phase::Looking(Some(rules)) } else { Phase::Choosing(rules) }))
    }

    /// Ends a stretch, whose last heights may have no block.
    fn pass(&mut self, last: u64) {
        self.range.from = self.range.from.max(last.saturating_add(1));
    }

    async fn follow_tip(&mut self, rules: Rules, mut tip: Box<Tip>) -> Step {
        let news = tip.next().await?;
        self.head = tip.head;
        let delivery = match news {
            News::Blocks(blocks) => Some(self.deliver(blocks, true)?),
            News::OldHead(head) => self.check_old_head(head).map(|()| None)?,
            News::Finalized(Some(mark))
                if mark.number > self.range.from.saturating_add(FAR_BEHIND) =>
            {
                return Ok((None, Phase::Looking(Some(rules))));
            }
            News::Finalized(mark) => {
                // The poll that is under way may bring block `next`.
                self.newly_finalized =
                    self.newly_finalized.take().or(mark.clone().map(|mark| (mark, tip.next + 1)));
                Some(self.without_blocks(mark))
            }
        };
        if tip.is_done() {
            self.pass(tip.last);
        }
        Ok((
            delivery,
            if self.range.from > tip.last {
                Phase::Choosing(rules)
            } else {
                Phase::Tip(rules, tip)
            },
        ))
    }

    fn check_old_head(&self, head: BlockRef) -> Result<(), StreamError> {
        match &self.range.parent_hash {
            Some(ours) if head.number + 1 == self.range.from && head.hash != *ours => {
                Err(StreamError::Fork(vec![head]))
            }
            Some(_) if head.number + 1 < self.range.from && self.rpc.is_for_development() => {
                Err(StreamError::Rewound(head))
            }
            _ => Ok(()),
        }
    }

    fn deliver(&mut self, blocks: Vec<Block>, are_all: bool) -> Result<Delivery, StreamError> {
        let range = &mut self.range;
        let parent = blocks
            .first()
            .filter(|first| are_all || first.id.number == range.from)
            .and_then(|first| first.parent.as_ref());
        if parent
            .zip(range.parent_hash.as_ref())
            .is_some_and(|(parent, expected)| parent.hash != *expected)
        {
            return Err(StreamError::Fork(vec![]));
        }
        if let Some((mark, _)) = self.newly_finalized.take_if(|(_, first)| range.from >= *first) {
            self.finalized = Some(mark);
        }
        if let Some(last) = blocks.last() {
            range.advance_past(&last.id);
        }
        Ok(Delivery { blocks, head: self.head, finalized: self.finalized.clone() })
    }

    fn without_blocks(&self, finalized: Option<BlockRef>) -> Delivery {
        Delivery { blocks: vec![], head: self.head, finalized }
    }
}
