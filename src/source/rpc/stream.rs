//! A node's chain as a stream: history in pieces, then the tip block by block.

use std::{sync::Arc, time::Duration};

use async_stream::try_stream;
use futures_util::TryStreamExt;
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
    model::BlockRef,
    source::{BlockStream, Delivery, Failure, Source, StreamError, StreamRange},
};

/// At the tip the finalized head is asked for after a block, but no more often than this.
const FINALITY_INTERVAL: Duration = Duration::from_secs(1);
/// Without a block, it is asked for after this long.
const IDLE_INTERVAL: Duration = Duration::from_secs(5);

pub fn stream(rpc: Arc<Rpc>, mut range: StreamRange) -> BlockStream {
    Box::pin(try_stream! {
        if range.is_done() {
            return;
        }
        // Blocks are read after the finalized head that they are delivered with, and so are on its chain.
        let (rules, mut finalized, mut head) = tokio::try_join!(rpc.rules(range.from), rpc.finalized_head(), rpc.head())?;
        let (mut pace, mut finalized_at, mut heads) = (Pace::default(), Instant::now(), None);
        let mut tip_reader: Option<(Option<u64>, Arc<dyn Reader>)> = None;
        loop {
            let top = if range.finalized_only { &finalized } else { &head }.clone();
            let batch = |blocks, finalized: &Option<BlockRef>| Delivery { blocks, head: top.as_ref().map(|top| top.number), finalized: finalized.clone() };
            let before = range.from;
            while let Some(last) = top.as_ref().map(|top| top.number.min(range.to.unwrap_or(u64::MAX))).filter(|&last| last >= range.from) {
                let (query, end) = range.query.at(range.from);
                let history = finalized.as_ref().map(|finalized| finalized.number).filter(|&finalized| finalized >= range.from);
                let last = last.min(end.unwrap_or(last)).min(history.unwrap_or(last));
                let is_ranged = rpc.settings.backfill == Backfill::Ranged || query.requests.is_empty();
                let ranged = history.filter(|_| is_ranged).and_then(|_| Ranged::new(rpc.clone(), rules, query.clone()));
                let reader: Arc<dyn Reader> = match (ranged, &tip_reader) {
                    (Some(ranged), _) => {
                        // Logs do not name their block's parent.
                        if let Some(parent) = &range.parent_hash && rpc.header(range.from).await?.1 != *parent {
                            Err(StreamError::Fork(vec![]))?;
                        }
                        Arc::new(ranged)
                    }
                    _ if history.is_some() => Arc::new(Verified::new(rpc.clone(), rules, query, SendOptions::HISTORY)),
                    (_, Some((until, reader))) if *until == end => reader.clone(),
                    _ => tip_reader.insert((end, Arc::new(Verified::new(rpc.clone(), rules, query, SendOptions::TIP)))).1.clone(),
                };
                let mut pieces = in_order(reader, range.from..=last);
                while let Some(blocks) = pieces.try_next().await? {
                    let parent = blocks.first().filter(|first| first.id.number == range.from).and_then(|first| first.parent.as_ref());
                    if parent.zip(range.parent_hash.as_ref()).is_some_and(|(parent, expected)| parent.hash != *expected) {
                        Err(StreamError::Fork(vec![]))?;
                    }
                    range.advance_past(&blocks.last().ok_or_else(|| Failure::lacks_block(range.from))?.id);
                    yield batch(blocks, &finalized);
                }
                // After a long read, much of what was unfinalized is not any more.
                if finalized_at.elapsed() > IDLE_INTERVAL {
                    break;
                }
            }
            if range.is_done() {
                return;
            }
            let replaced = top.as_ref().filter(|top| range.from == before && top.number + 1 == range.from).zip(range.parent_hash.as_ref());
            if let Some((top, _)) = replaced.filter(|(top, ours)| top.hash != **ours) {
                Err(StreamError::Fork(vec![top.clone()]))?;
            }
            if finalized_at.elapsed() >= if range.from > before { FINALITY_INTERVAL } else { IDLE_INTERVAL } {
                (finalized, finalized_at) = (rpc.finalized_head().await?, Instant::now());
                yield batch(vec![], &finalized);
            }
            if top.as_ref().is_none_or(|top| top.number < range.from) {
                let wait = pace.wait(Instant::now());
                match rpc.settings.ws.clone().filter(|_| !range.finalized_only) {
                    Some(url) => heads.get_or_insert_with(|| Heads::subscribe(rpc.settings.name.clone(), url, rpc.settings.endpoint.headers.clone())).wait(wait).await,
                    None => sleep(wait).await,
                }
            }
            rpc.client.await_turn().await;
            let newest = if range.finalized_only {
                (finalized, finalized_at) = (rpc.finalized_head().await?, Instant::now());
                &finalized
            } else {
                head = rpc.head().await?;
                &head
            };
            if let Some(newest) = newest.as_ref().filter(|newest| newest.number >= range.from) {
                pace.saw_blocks(Instant::now(), newest.number + 1 - range.from);
            }
        }
    })
}
