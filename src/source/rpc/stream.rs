//! A node's chain as a stream: history in pieces, then the tip block by block.

use std::{mem, sync::Arc, time::Duration};

use futures_util::{TryStreamExt, stream::BoxStream};
use tokio::time::{Instant, sleep};

use super::{
    Backfill, Rpc,
    client::SendOptions,
    heads::Heads,
    pace::Pace,
    ranged::Ranged,
    schedule::{Reader, in_order},
    verified::Verified,
};
use crate::{
    chain::{Block, Query, evm::node::Rules},
    model::BlockRef,
    source::{Delivery, Failure, Source, StreamError, StreamRange},
    support::steps::Steps,
};

/// At the tip the finalized head is asked for after a block, but no more often than this.
const FINALITY_INTERVAL: Duration = Duration::from_secs(1);
/// Without a block, it is asked for after this long.
const IDLE_INTERVAL: Duration = Duration::from_secs(5);

pub struct NodeStream {
    rpc: Arc<Rpc>,
    range: StreamRange,
    phase: Phase,
    /// Blocks are read after the finalized head that they are delivered with, and so are on its
    /// chain.
    finalized: Option<BlockRef>,
    finalized_at: Instant,
    head: Option<BlockRef>,
    /// Whether blocks were delivered since the last poll.
    has_advanced: bool,
    /// With the last block that its part of the query applies to.
    tip_reader: Option<(Option<u64>, Arc<dyn Reader>)>,
    pace: Pace,
    heads: Option<Heads>,
}

enum Phase {
    Starting,
    Choosing(Rules),
    Reading(Rules, BoxStream<'static, Result<Vec<Block>, Failure>>),
    Polling(Rules),
}

type Step = Result<(Option<Vec<Block>>, Phase), StreamError>;

impl Steps for NodeStream {
    type Item = Delivery;
    type Error = StreamError;

    async fn next(&mut self) -> Result<Option<Delivery>, StreamError> {
        while !self.range.is_done() {
            let blocks;
            (blocks, self.phase) = match mem::replace(&mut self.phase, Phase::Starting) {
                Phase::Starting => self.start().await?,
                Phase::Choosing(rules) => self.choose(rules).await?,
                Phase::Reading(rules, pieces) => self.read(rules, pieces).await?,
                Phase::Polling(rules) => self.poll(rules).await?,
            };
            if let Some(blocks) = blocks {
                let head = self.top().map(|top| top.number);
                return Ok(Some(Delivery { blocks, head, finalized: self.finalized.clone() }));
            }
        }
        Ok(None)
    }
}

impl NodeStream {
    pub fn new(rpc: Arc<Rpc>, range: StreamRange) -> Self {
        Self {
            rpc,
            range,
            phase: Phase::Starting,
            finalized: None,
            finalized_at: Instant::now(),
            head: None,
            has_advanced: false,
            tip_reader: None,
            pace: Pace::default(),
            heads: None,
        }
    }

    /// The highest block that may be read.
    fn top(&self) -> Option<&BlockRef> {
        if self.range.finalized_only { self.finalized.as_ref() } else { self.head.as_ref() }
    }

    async fn start(&mut self) -> Step {
        let rpc = &self.rpc;
        let rules;
        (rules, self.finalized, self.head) =
            tokio::try_join!(rpc.rules(self.range.from), rpc.finalized_head(), rpc.head())?;
        Ok((None, Phase::Choosing(rules)))
    }

    /// Picks the next stretch of blocks, and the way to read it.
    async fn choose(&mut self, rules: Rules) -> Step {
        let from = self.range.from;
        let Some(top) = self.top().map(|top| top.number).filter(|&top| top >= from) else {
            return self.end_round(rules).await;
        };
        let (query, end) = self.range.query.at(from);
        let history = self.finalized.as_ref().map(|mark| mark.number).filter(|&mark| mark >= from);
        let last = [self.range.to, end, history].into_iter().flatten().fold(top, u64::min);
        let reader = match history {
            Some(_) => self.history_reader(rules, query).await?,
            None => self.tip_reader(rules, query, end),
        };
        Ok((None, Phase::Reading(rules, in_order(reader, from..=last))))
    }

    async fn history_reader(
        &mut self,
        rules: Rules,
        query: Query,
    ) -> Result<Arc<dyn Reader>, StreamError> {
        let is_ranged = self.rpc.settings.backfill == Backfill::Ranged || query.requests.is_empty();
        let Some(ranged) =
            is_ranged.then(|| Ranged::new(self.rpc.clone(), rules, query.clone())).flatten()
        else {
            return Ok(Arc::new(Verified::new(
                self.rpc.clone(),
                rules,
                query,
                SendOptions::HISTORY,
            )));
        };
        // Logs do not name their block's parent.
        if let Some(parent) = &self.range.parent_hash
            && self.rpc.header(self.range.from).await?.1 != *parent
        {
            return Err(StreamError::Fork(vec![]));
        }
        Ok(Arc::new(ranged))
    }

    fn tip_reader(&mut self, rules: Rules, query: Query, end: Option<u64>) -> Arc<dyn Reader> {
        self.tip_reader.take_if(|(until, _)| *until != end);
        let new = || {
            (end, Arc::new(Verified::new(self.rpc.clone(), rules, query, SendOptions::TIP)) as _)
        };
        self.tip_reader.get_or_insert_with(new).1.clone()
    }

    async fn read(
        &mut self,
        rules: Rules,
        mut pieces: BoxStream<'static, Result<Vec<Block>, Failure>>,
    ) -> Step {
        let Some(blocks) = pieces.try_next().await? else {
            // After a long read, much of what was unfinalized is not any more.
            let is_outdated = self.finalized_at.elapsed() > IDLE_INTERVAL;
            return if is_outdated {
                self.end_round(rules).await
            } else {
                Ok((None, Phase::Choosing(rules)))
            };
        };
        let range = &mut self.range;
        let parent = blocks
            .first()
            .filter(|first| first.id.number == range.from)
            .and_then(|first| first.parent.as_ref());
        if parent
            .zip(range.parent_hash.as_ref())
            .is_some_and(|(parent, expected)| parent.hash != *expected)
        {
            return Err(StreamError::Fork(vec![]));
        }
        range.advance_past(&blocks.last().ok_or_else(|| Failure::lacks_block(range.from))?.id);
        self.has_advanced = true;
        Ok((Some(blocks), Phase::Reading(rules, pieces)))
    }

    /// Notices a replaced last block, and asks for the finalized head if that is due.
    async fn end_round(&mut self, rules: Rules) -> Step {
        let has_advanced = mem::take(&mut self.has_advanced);
        let last = self.top().filter(|top| !has_advanced && top.number + 1 == self.range.from);
        if let Some((top, _)) =
            last.zip(self.range.parent_hash.as_ref()).filter(|(top, ours)| top.hash != **ours)
        {
            return Err(StreamError::Fork(vec![top.clone()]));
        }
        let is_due = self.finalized_at.elapsed()
            >= if has_advanced { FINALITY_INTERVAL } else { IDLE_INTERVAL };
        if is_due {
            self.refresh_finality().await?;
        }
        Ok((is_due.then(Vec::new), Phase::Polling(rules)))
    }

    async fn refresh_finality(&mut self) -> Result<(), Failure> {
        (self.finalized, self.finalized_at) = (self.rpc.finalized_head().await?, Instant::now());
        Ok(())
    }

    async fn poll(&mut self, rules: Rules) -> Step {
        if self.top().is_none_or(|top| top.number < self.range.from) {
            self.await_block().await;
        }
        self.rpc.client.await_turn().await;
        match self.range.finalized_only {
            true => self.refresh_finality().await?,
            false => self.head = self.rpc.head().await?,
        }
        if let Some(more) = self.top().and_then(|top| top.number.checked_sub(self.range.from)) {
            self.pace.saw_blocks(Instant::now(), more + 1);
        }
        Ok((None, Phase::Choosing(rules)))
    }

    async fn await_block(&mut self) {
        let (wait, settings) = (self.pace.wait(Instant::now()), &self.rpc.settings);
        let Some(url) = settings.ws.clone().filter(|_| !self.range.finalized_only) else {
            return sleep(wait).await;
        };
        let subscribe =
            || Heads::subscribe(settings.name.clone(), url, settings.endpoint.headers.clone());
        self.heads.get_or_insert_with(subscribe).wait(wait).await;
    }
}
