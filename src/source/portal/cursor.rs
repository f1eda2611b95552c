//! One Portal query, followed over as many responses as it takes.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, TryStreamExt, stream::BoxStream};
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    Answer, Transport,
    ahead::{Ahead, Size},
    lines::Lines,
    not_portal_data,
    query::bodies,
};
use crate::{
    chain::{Block, Query, parse_line},
    model::{BlockRange, BlockRef},
    source::{
        BlockStream, Delivery, Failure, StreamError, StreamRange,
        http::{SILENCE, within},
    },
    support::{json::excerpt, steps::Steps},
};

/// Small enough that the stages after it start early.
const DELIVERY_BYTES: usize = 1 << 20;
const GATHERING: Duration = Duration::from_millis(20);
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
    ahead: Ahead,
}

struct Response {
    /// The blocks that were asked for.
    asked: BlockRange,
    /// How long it took to start, and when that was.
    wait: Duration,
    started: Instant,
    bytes: usize,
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
    pub fn stream(
        transport: Arc<dyn Transport>,
        query: Map<String, Value>,
        range: StreamRange,
    ) -> BlockStream {
        let cursor = Self {
            transport,
            query,
            range,
            head: None,
            finalized: None,
            asked_apart: None,
            next_request: Instant::now(),
            response: None,
            ahead: Ahead::default(),
        };
        cursor.into_stream()
    }

    /// Starts a response, or gives no blocks as a sign of life.
    async fn request(&mut self) -> Result<Option<Vec<Block>>, StreamError> {
        if self.next_request > Instant::now() {
            sleep_until(self.next_request).await;
        }
        let started = Instant::now();
        let (asked, answer) = self.next_answer().await?;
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
        let (wait, lines) = (started.elapsed(), Lines::default());
        self.response = Some(Response {
            asked,
            wait,
            started: Instant::now(),
            bytes: 0,
            chunks,
            lines,
            ending: None,
        });
        Ok(None)
    }

    async fn next_answer(&mut self) -> Result<(BlockRange, Answer), StreamError> {
        let (from, only_final) = (self.range.from, self.range.finalized_only);
        // Before its own is taken, so that the last request still says where the next one starts.
        if let Some(mark) = self.finalized.as_ref().filter(|_| self.transport.limiter().is_some()) {
            self.ahead.extend(from, mark.number.min(self.range.to.unwrap_or(u64::MAX)), |blocks| {
                let (from, to) = blocks.into_inner();
                let (transport, query) = (
                    self.transport.clone(),
                    with_range(&self.query, BlockRange { from, to: Some(to) }, None),
                );
                async move { transport.query(query, only_final).await }
            });
        }
        if let Some((last, asked)) = self.ahead.take(from) {
            return Ok((BlockRange { from, to: Some(last) }, asked.await?));
        }
        let asked = BlockRange { from, to: self.ahead.bound().or(self.range.to) };
        let parent = self
            .range
            .parent_hash
            .as_deref()
            .filter(|_| self.range.query.dialect.has_parent_hashes());
        Ok((asked, self.transport.query(with_range(&self.query, asked, parent), only_final).await?))
    }

    /// Near the tip, whatever has arrived goes on as soon as the next chunk would take a wait.
    /// History is gathered for a moment, because each delivery has a price for each table.
    async fn read(&mut self, mut response: Response) -> Result<Option<Vec<Block>>, StreamError> {
        let (mut blocks, mut bytes, gathered) = (vec![], 0, Instant::now() + GATHERING);
        while response.ending.is_none() && bytes < DELIVERY_BYTES {
            let is_history =
                self.finalized.as_ref().is_some_and(|mark| self.range.from < mark.number);
            let next = match response.chunks.try_next().now_or_never() {
                Some(next) => next,
                None if blocks.is_empty() => within(SILENCE, response.chunks.try_next()).await,
                None if !is_history => break,
                None => match timeout_at(gathered, response.chunks.try_next()).await {
                    Ok(next) => next,
                    Err(_) => break,
                },
            };
            match next {
                Ok(Some(chunk)) => response.lines.push(&chunk, |line| {
                    bytes += line.len();
                    read_block(&mut self.range, response.asked, line)
                        .map(|block| blocks.push(block))
                })?,
                ending => response.ending = Some(ending.map(drop)),
            }
        }
        if blocks.is_empty() {
            return self.end(response).await.map(|()| None);
        }
        response.bytes += bytes;
        self.response = Some(response);
        Ok(Some(blocks))
    }

    /// A response may stop anywhere. It has failed only if it brought nothing.
    async fn end(&mut self, response: Response) -> Result<(), StreamError> {
        let Response { asked, wait, started, bytes, lines, ending, .. } = response;
        let size = Size { blocks: self.range.from - asked.from, bytes };
        if size.blocks == 0 {
            ending.transpose()?;
            if let Some(last) = asked
                .to
                .filter(|_| self.range.query.dialect.skips_numbers && lines.rest().is_empty())
            {
                return self.skip_to(last).await;
            }
            let start = excerpt(&String::from_utf8_lossy(lines.rest()));
            Err(not_portal_data(&format!("it has no whole block: `{start}`")))?;
        }
        // The last few numbers of a range may have no block.
        let end = asked.last().saturating_sub(if self.range.query.dialect.skips_numbers {
            size.blocks / 16
        } else {
            0
        });
        if self.range.from > end {
            self.ahead.note_whole(size);
        } else if self.finalized.as_ref().is_some_and(|mark| self.range.from < mark.number) {
            self.ahead.note_cut(size, wait, started.elapsed());
        }
        Ok(())
    }

    /// An empty response may just be broken, so the numbers count as skipped only if the next
    /// block's parent says so.
    async fn skip_to(&mut self, last: u64) -> Result<(), StreamError> {
        let headers = Arc::new(Query::new(self.range.query.dialect));
        let range = StreamRange {
            query: headers.clone(),
            from: last + 1,
            parent_hash: None,
            to: None,
            ..self.range
        };
        let mut after =
            Self::stream(self.transport.clone(), bodies(&headers).swap_remove(0), range);
        let next = after.try_next().await?.and_then(|delivery| delivery.blocks.into_iter().next());
        if next.and_then(|next| next.parent).is_none_or(|parent| parent.number >= self.range.from) {
            Err(Failure::invalid(format!(
                "it sent no block from {} to {last}, and cannot show that there is none",
                self.range.from
            )))?;
        }
        self.range.from = last + 1;
        Ok(())
    }
}

fn with_range(
    query: &Map<String, Value>,
    blocks: BlockRange,
    parent: Option<&str>,
) -> Map<String, Value> {
    let mut query = query.clone();
    query.insert("fromBlock".into(), blocks.from.into());
    query.extend(blocks.to.map(|to| ("toBlock".into(), to.into())));
    query.extend(parent.map(|hash| ("parentBlockHash".into(), hash.into())));
    query
}

/// Parses a line, holds it to the Portal's promises, and moves the range past it.
fn read_block(range: &mut StreamRange, asked: BlockRange, line: &[u8]) -> Result<Block, Failure> {
    let block = parse_line(&range.query, line).map_err(|why| not_portal_data(&why))?;
    let number = block.id.number;
    let skipped_the_first =
        range.from == asked.from && number != asked.from && !range.query.dialect.skips_numbers;
    if number < range.from || number > asked.last() || skipped_the_first {
        return Err(Failure::invalid(format!(
            "it sent block {number} where block {} was due",
            range.from
        )));
    }
    range.advance_past(&block.id);
    Ok(block)
}
