//! One Portal query, followed over as many responses as it takes.

use std::{sync::Arc, time::Duration};

use async_stream::try_stream;
use futures_util::{FutureExt, TryStreamExt};
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep_until};

use super::{Transport, lines::Lines, not_portal_data};
use crate::{
    chain::{Block, parse_line},
    model::BlockRef,
    source::{
        BlockStream, Delivery, Failure, StreamRange,
        http::{SILENCE, within},
    },
    support::json::excerpt,
};

/// Small enough that the stages after it start early.
const BATCH_BYTES: usize = 1 << 20;
/// A Portal holds a request above its head for seconds. One that does not is asked no faster than
/// this.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How often to ask for the finalized head, where responses do not name it.
const FINALITY_INTERVAL: Duration = Duration::from_secs(10);

pub fn stream(
    transport: Arc<dyn Transport>,
    body: Map<String, Value>,
    mut range: StreamRange,
) -> BlockStream {
    Box::pin(try_stream! {
        let mut asked_apart: Option<(Instant, Option<BlockRef>)> = None;
        while !range.is_done() {
            let (started, first) = (Instant::now(), range.from);
            let answer = transport.query(with_range(&body, &range), range.finalized_only).await?;
            let finalized = match (answer.finalized, &asked_apart) {
                (Some(finalized), _) => Some(finalized),
                (None, Some((at, finalized))) if started - *at < FINALITY_INTERVAL => finalized.clone(),
                // Only blocks that are read after a finalized head are known to be on its chain.
                _ => {
                    let finalized = transport.head(true).await?;
                    asked_apart = Some((Instant::now(), finalized));
                    continue;
                }
            };
            let batch = |blocks| Delivery { blocks, head: answer.head, finalized: finalized.clone() };
            let Some(mut chunks) = answer.body else {
                yield batch(vec![]);
                sleep_until(started + POLL_INTERVAL).await;
                continue;
            };
            let (mut lines, mut blocks, mut bytes) = (Lines::default(), vec![], 0);
            let ending = loop {
                // Whatever has arrived goes on as soon as the next chunk would take a wait.
                let ready = if bytes < BATCH_BYTES { chunks.try_next().now_or_never() } else { None };
                if ready.is_none() && !blocks.is_empty() {
                    yield batch(std::mem::take(&mut blocks));
                    bytes = 0;
                }
                let next = match ready {
                    Some(next) => next,
                    None => within(SILENCE, chunks.try_next()).await,
                };
                let chunk = match next {
                    Ok(Some(chunk)) => chunk,
                    ending => break ending,
                };
                lines.push(&chunk, |line| {
                    blocks.push(read_block(&mut range, first, line)?);
                    bytes += line.len();
                    Ok(())
                })?;
            };
            if !blocks.is_empty() {
                yield batch(blocks);
            }
            // A response may stop anywhere. It has failed only if it brought nothing.
            if range.from == first {
                ending?;
                let all_skipped = range.query.dialect.skips_numbers && range.to.is_some() && lines.rest().is_empty();
                if all_skipped {
                    break;
                }
                Err(not_portal_data(&format!("it has no whole block: `{}`", excerpt(&String::from_utf8_lossy(lines.rest())))))?;
            }
        }
    })
}

fn with_range(body: &Map<String, Value>, range: &StreamRange) -> Map<String, Value> {
    let mut body = body.clone();
    body.insert("fromBlock".into(), range.from.into());
    body.extend(range.to.map(|to| ("toBlock".into(), to.into())));
    let parent = range.parent_hash.as_deref().filter(|_| range.query.dialect.has_parent_hashes());
    body.extend(parent.map(|hash| ("parentBlockHash".into(), hash.into())));
    body
}

/// Parses a line, holds it to the Portal's promises, and moves the range past it.
fn read_block(range: &mut StreamRange, first: u64, line: &[u8]) -> Result<Block, Failure> {
    let block = parse_line(&range.query, line).map_err(|why| not_portal_data(&why))?;
    let number = block.id.number;
    let skipped_the_first =
        range.from == first && number != first && !range.query.dialect.skips_numbers;
    if number < range.from || range.to.is_some_and(|to| number > to) || skipped_the_first {
        return Err(Failure::invalid(format!(
            "it sent block {number} where block {} was due",
            range.from
        )));
    }
    range.advance_past(&block.id);
    Ok(block)
}
