//! One Portal query, followed over as many responses as it takes.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, TryStreamExt, stream::BoxStream};
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep_until};

use super::{Transport, lines::Lines, not_portal_data};
use crate::{
    chain::{Block, parse_line},
    model::BlockRef,
    source::{
        Delivery, Failure, StreamError, StreamRange,
        http::{SILENCE, within},
    },
    support::{json::excerpt, steps::Steps},
};

/// Small enough that the stages after it start early.
const DELIVERY_BYTES: usize = 1 << 20;
/// A Portal holds a request above its head for seconds. One that does not is asked no faster than
/// this.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How often to ask for the finalized head, where responses do not name it.
const FINALITY_INTERVAL: Duration = Duration::from_secs(10);

pub struct Cursor {
    transport: Arc<dyn Transport>,
    query: Map<String, Value>,
    range: StreamRange,
    head: Option<u64>,
    finalized: Option<BlockRef>,
    /// The finalized head as a request of its own found it, and when.
    asked_apart: Option<(Instant, Option<BlockRef>)>,
    next_request: Instant,
    response: Option<Response>,
}

struct Response {
    /// The block that it was asked from.
    first: u64,
    chunks: BoxStream<'static, Result<Bytes, Failure>>,
    lines: Lines,
    ending: Option<Result<(), Failure>>,
}

impl Steps for Cursor {
    type Item = Delivery;
    type Error = StreamError;

    async fn next(&mut self) -> Result<Option<Delivery>, StreamError> {
        loop {
            let blocks = match self.response.take() {
                Some(response) => self.read(response).await?,
                None if self.range.is_done() => return Ok(None),
                None => self.request().await?,
            };
            if let Some(blocks) = blocks {
                return Ok(Some(Delivery {
                    blocks,
                    head: self.head,
                    finalized: self.finalized.clone(),
                }));
            }
        }
    }
}

impl Cursor {
    pub fn new(
        transport: Arc<dyn Transport>,
        query: Map<String, Value>,
        range: StreamRange,
    ) -> Self {
        Self {
            transport,
            query,
            range,
            head: None,
            finalized: None,
            asked_apart: None,
            next_request: Instant::now(),
            response: None,
        }
    }

    /// Starts a response, or gives no blocks as a sign of life.
    async fn request(&mut self) -> Result<Option<Vec<Block>>, StreamError> {
        if self.next_request > Instant::now() {
            sleep_until(self.next_request).await;
        }
        let started = Instant::now();
        let answer = self
            .transport
            .query(with_range(&self.query, &self.range), self.range.finalized_only)
            .await?;
        self.finalized = match (answer.finalized, &self.asked_apart) {
            (Some(finalized), _) => Some(finalized),
            (None, Some((at, finalized))) if started - *at < FINALITY_INTERVAL => finalized.clone(),
            // Only blocks that are read after a finalized head are known to be on its chain.
            _ => {
                let finalized = self.transport.head(true).await?;
                self.asked_apart = Some((Instant::now(), finalized));
                return Ok(None);
            }
        };
        self.head = answer.head;
        let Some(chunks) = answer.body else {
            self.next_request = started + POLL_INTERVAL;
            return Ok(Some(vec![]));
        };
        self.response = Some(Response {
            first: self.range.from,
            chunks,
            lines: Lines::default(),
            ending: None,
        });
        Ok(None)
    }

    /// Whatever has arrived goes on as soon as the next chunk would take a wait.
    async fn read(&mut self, mut response: Response) -> Result<Option<Vec<Block>>, Failure> {
        let (mut blocks, mut bytes) = (vec![], 0);
        while response.ending.is_none() && bytes < DELIVERY_BYTES {
            let next = match response.chunks.try_next().now_or_never() {
                Some(next) => next,
                None if blocks.is_empty() => within(SILENCE, response.chunks.try_next()).await,
                None => break,
            };
            match next {
                Ok(Some(chunk)) => response.lines.push(&chunk, |line| {
                    bytes += line.len();
                    read_block(&mut self.range, response.first, line)
                        .map(|block| blocks.push(block))
                })?,
                ending => response.ending = Some(ending.map(drop)),
            }
        }
        if blocks.is_empty() {
            return self.end(response).map(|()| None);
        }
        self.response = Some(response);
        Ok(Some(blocks))
    }

    /// A response may stop anywhere. It has failed only if it brought nothing.
    fn end(&mut self, Response { first, lines, ending, .. }: Response) -> Result<(), Failure> {
        if self.range.from > first {
            return Ok(());
        }
        ending.transpose()?;
        match self
            .range
            .to
            .filter(|_| self.range.query.dialect.skips_numbers && lines.rest().is_empty())
        {
            Some(all_skipped) => self.range.from = all_skipped + 1,
            None => {
                let start = excerpt(&String::from_utf8_lossy(lines.rest()));
                return Err(not_portal_data(&format!("it has no whole block: `{start}`")));
            }
        }
        Ok(())
    }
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
