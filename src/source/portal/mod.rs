//! The Portal's protocol, spoken to an SQD Portal over HTTP or to a custom program over pipes.

mod ahead;
mod command;
mod cursor;
mod lines;
mod merge;
mod query;
mod remote;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use serde_json::{Map, Value};

pub use self::{command::Command, remote::Remote};
use super::{BlockStream, Failure, Filtering, Source, StreamError, StreamRange, limiter::Limiter};
use crate::{
    chain::{Dialect, Query},
    model::BlockRef,
};

#[async_trait]
pub trait Transport: Send + Sync + 'static {
    async fn head(&self, finalized: bool) -> Result<Option<BlockRef>, Failure>;

    async fn query(
        &self,
        query: Map<String, Value>,
        finalized: bool,
    ) -> Result<Answer, StreamError>;

    /// Only a transport over the network has one.
    fn limiter(&self) -> Option<&Limiter> {
        None
    }
}

pub struct Answer {
    pub head: Option<u64>,
    pub finalized: Option<BlockRef>,
    /// JSON lines, or `None` where the range lies above the head.
    pub body: Option<BoxStream<'static, Result<Bytes, Failure>>>,
}

pub struct Portal {
    transport: Arc<dyn Transport>,
    dialect: &'static Dialect,
}

impl Portal {
    pub fn new(transport: impl Transport, dialect: &'static Dialect) -> Self {
        Self { transport: Arc::new(transport), dialect }
    }
}

#[async_trait]
impl Source for Portal {
    async fn head(&self) -> Result<Option<BlockRef>, Failure> {
        self.transport.head(false).await
    }

    async fn finalized_head(&self) -> Result<Option<BlockRef>, Failure> {
        self.transport.head(true).await
    }

    async fn hash_at(&self, number: u64) -> Result<Option<String>, Failure> {
        // Asked first, because a query above the head waits for seconds.
        match self.head().await? {
            Some(head) if head.number == number => return Ok(Some(head.hash)),
            Some(head) if head.number > number => {}
            _ => return Err(Failure::lacks_block(number)),
        }
        let range = StreamRange::single(Arc::new(Query::new(self.dialect)), number);
        match merge::stream(self.transport.clone(), range).next().await {
            None => Ok(None),
            Some(Err(StreamError::Failed(failure))) => Err(failure),
            Some(answer) => {
                let block = answer.ok().and_then(|mut batch| batch.blocks.pop());
                block.map(|block| Some(block.id.hash)).ok_or_else(|| Failure::lacks_block(number))
            }
        }
    }

    fn is_throttled(&self) -> bool {
        self.transport.limiter().is_some_and(Limiter::is_limiting)
    }

    /// A program may print all that it has, whatever it is asked.
    fn filtering(&self, _: &Query) -> Filtering {
        self.transport.limiter().map_or(Filtering::None, |_| Filtering::Remote)
    }

    fn stream(self: Arc<Self>, range: StreamRange) -> BlockStream {
        merge::stream(self.transport.clone(), range)
    }
}

fn not_portal_data(why: &str) -> Failure {
    Failure::invalid(format!("the reply is not Portal data: {why}"))
}
