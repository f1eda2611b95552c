//! A Fuel node as a source, over fuel-core's GraphQL API.

use std::{sync::Arc, time::Duration};

use async_stream::try_stream;
use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{
    BlockStream, Delivery, Failure, MAX_REPLY_BYTES, Reason, Source, StreamRange, http,
    http::{Endpoint, Poster, Reply, SILENCE, within},
    limiter::{Limiter, Urgency},
    task::Task,
};
use crate::{
    chain::{
        Block, Query,
        fuel::{FUEL, node},
    },
    model::BlockRef,
    support::json::excerpt,
};

/// A request takes one block, because a node limits what each may cost.
const REQUESTS_IN_FLIGHT: usize = 10;
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct FuelNode {
    http: Poster,
    limiter: Limiter,
}

impl FuelNode {
    pub fn new(name: &str, endpoint: &Endpoint) -> Result<Self, Failure> {
        Ok(Self {
            http: Poster::new(endpoint)?,
            limiter: Limiter::new(name, REQUESTS_IN_FLIGHT, endpoint.rate_limit),
        })
    }

    async fn ask(&self, urgency: Urgency, request: Value) -> Result<Value, Failure> {
        self.limiter.send(urgency, || self.post(&request)).await
    }

    async fn post(&self, request: &Value) -> Result<Value, Failure> {
        let Reply { status, pause, body } =
            within(SILENCE, self.http.post(request.to_string(), MAX_REPLY_BYTES)).await?;
        let body = body.ok_or_else(|| {
            Failure::invalid(format!(
                "its reply is larger than the limit of {} MB",
                MAX_REPLY_BYTES >> 20
            ))
        })?;
        if !status.is_success() {
            return Err(http::bad_status(status, pause, &body));
        }
        let not_graphql = || {
            Failure::invalid(format!(
                "the reply is not GraphQL: `{}`",
                excerpt(&String::from_utf8_lossy(&body))
            ))
        };
        let mut reply: Value = serde_json::from_slice(&body).map_err(|_| not_graphql())?;
        if let Some(message) = reply["errors"][0]["message"].as_str() {
            return Err(Failure::new(Reason::Rpc, excerpt(message)));
        }
        reply.get_mut("data").map(Value::take).filter(Value::is_object).ok_or_else(not_graphql)
    }

    async fn block(&self, query: &Query, height: u64) -> Result<Block, Failure> {
        let sent =
            self.ask(Urgency::Tip(height), node::block_request(query, height)).await?["block"]
                .take();
        if sent.is_null() {
            return Err(Failure::lacks_block(height));
        }
        match node::read_block(query, sent) {
            Ok(block) if block.id.number == height => Ok(block),
            Ok(block) => Err(Failure::invalid(format!(
                "it sent block {} where block {height} was due",
                block.id.number
            ))),
            Err(why) => Err(Failure::invalid(format!("block {height} is invalid: {why}"))),
        }
    }

    async fn latest(&self) -> Result<BlockRef, Failure> {
        node::read_head(&self.ask(Urgency::Poll, json!({"query": node::HEAD_QUERY})).await?)
            .ok_or_else(|| Failure::invalid("its reply names no latest block"))
    }
}

#[async_trait]
impl Source for FuelNode {
    async fn head(&self) -> Result<Option<BlockRef>, Failure> {
        self.latest().await.map(Some)
    }

    async fn finalized_head(&self) -> Result<Option<BlockRef>, Failure> {
        self.head().await
    }

    async fn hash_at(&self, number: u64) -> Result<Option<String>, Failure> {
        Ok(Some(self.block(&Query::new(&FUEL), number).await?.id.hash))
    }

    fn is_throttled(&self) -> bool {
        self.limiter.is_limiting()
    }

    fn stream(self: Arc<Self>, mut range: StreamRange) -> BlockStream {
        Box::pin(try_stream! {
            while !range.is_done() {
                let head = self.latest().await?;
                let batch = |blocks| Delivery { blocks, head: Some(head.number), finalized: Some(head.clone()) };
                if range.from > head.number {
                    yield batch(vec![]);
                    tokio::time::sleep(POLL_INTERVAL).await;
                    continue;
                }
                let (heights, query) = (range.from..=head.number.min(range.to.unwrap_or(u64::MAX)), range.query.clone());
                let fetch = |height| {
                    let (node, query) = (self.clone(), query.clone());
                    Task::spawn(async move { node.block(&query, height).await })
                };
                let mut blocks = stream::iter(heights).map(fetch).buffered(REQUESTS_IN_FLIGHT);
                while let Some(block) = blocks.try_next().await? {
                    range.advance_past(&block.id);
                    yield batch(vec![block]);
                }
            }
        })
    }
}
