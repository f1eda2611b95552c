//! Where blocks come from. A source reports what it sees and gives up quickly: forks, finality and
//! all but the first few retries are the supervisor's job.

mod failure;
mod fuel;
pub mod http;
mod latency;
mod limiter;
mod portal;
pub mod rpc;
mod settings;
mod stamps;
mod task;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::BoxStream;

pub use self::{
    failure::{Failure, Outlook, Reason},
    latency::Latency,
    limiter::LONGEST_FLOW_CONTROL,
    settings::{Access, SourceSettings, open},
};
use crate::{
    chain::{Block, Query, evm::read::Stamps},
    model::{BlockRange, BlockRef},
};

/// Large enough for the heaviest real block, with its traces.
pub const MAX_REPLY_BYTES: usize = 512 << 20;

#[async_trait]
pub trait Source: Send + Sync + 'static {
    /// `None` for a source that has no blocks yet.
    async fn head(&self) -> Result<Option<BlockRef>, Failure>;

    async fn finalized_head(&self) -> Result<Option<BlockRef>, Failure>;

    /// The hash on the source's chain, or `None` for a number that the chain skipped. A block that
    /// the source does not have is a failure.
    async fn hash_at(&self, number: u64) -> Result<Option<String>, Failure>;

    /// Fails if the source is on another network than the manifest names.
    async fn network(&self) -> Result<Network, Failure> {
        Ok(Network::default())
    }

    /// What [`Self::network`] has told, with no request.
    fn known_chain_id(&self) -> Option<u64> {
        None
    }

    /// Whether a rate limit holds it back now.
    fn is_throttled(&self) -> bool {
        false
    }

    /// The names of the checks that are known to hold on a chain with no preset.
    fn checks_held(&self) -> Vec<String> {
        vec![]
    }

    /// Takes in what [`Self::checks_held`] gave in an earlier run.
    fn recall_checks(&self, _names: &[String]) {}

    /// What a person should know about this source, as labels and values. `history` ends at a block
    /// that it has.
    async fn diagnose(&self, _query: &Arc<Query>, _history: BlockRange) -> Vec<(String, String)> {
        vec![]
    }

    /// Of finalized history.
    fn filtering(&self, _query: &Query) -> Filtering {
        Filtering::None
    }

    /// Only a node can make calls.
    fn can_call(&self) -> bool {
        false
    }

    /// The first bytes of what each call returns, or `None` for one that reverts.
    async fn call(
        &self,
        _calls: &[ViewCall],
        _kept_bytes: usize,
    ) -> Result<Vec<Option<String>>, Failure> {
        Err(Failure::invalid("it is no node"))
    }

    /// Whether there is a contract at an address, at the end of a block.
    async fn has_code(&self, _address: &str, _block: u64) -> Result<bool, Failure> {
        Err(Failure::invalid("it is no node"))
    }

    /// Only on EVM chains. The heights are in order, and the source must have them.
    async fn stamps(self: Arc<Self>, heights: &[u64]) -> Result<Stamps, Failure> {
        stamps::by_streams(self, heights).await
    }

    /// Ends after the range's last block or after an error.
    fn stream(self: Arc<Self>, range: StreamRange) -> BlockStream;
}

/// What a narrower query saves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filtering {
    /// Only what matches is sent.
    Remote,
    /// Every header is read, and then the blocks that may match.
    ByBloom,
    None,
}

/// A call to a contract, in the state at the end of a block.
pub struct ViewCall {
    pub to: String,
    pub data: String,
    pub block: BlockRef,
    pub is_final: bool,
}

pub type BlockStream = BoxStream<'static, Result<Delivery, StreamError>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Network {
    pub chain_id: Option<u64>,
    /// Whether the manifest names the network, and the source says that it is on it.
    pub confirmed: bool,
}

#[derive(Clone, Debug)]
pub struct StreamRange {
    pub query: Arc<Query>,
    pub from: u64,
    /// The hash that the first block's parent must have.
    pub parent_hash: Option<String>,
    pub to: Option<u64>,
    pub finalized_only: bool,
}

impl StreamRange {
    /// A range of one block, whatever its parent.
    pub fn single(query: Arc<Query>, number: u64) -> Self {
        Self { query, from: number, parent_hash: None, to: Some(number), finalized_only: false }
    }

    pub fn is_done(&self) -> bool {
        self.to.is_some_and(|to| self.from > to)
    }

    pub fn advance_past(&mut self, block: &BlockRef) {
        (self.from, self.parent_hash) = (block.number + 1, Some(block.hash.clone()));
    }
}

/// Blocks of one branch, in order. Blocks without a match may be left out. With no blocks it shows
/// that the source is alive.
#[derive(Debug, Default)]
pub struct Delivery {
    pub blocks: Vec<Block>,
    pub head: Option<u64>,
    /// A finalized block of the same chain as `blocks`, above or below them.
    pub finalized: Option<BlockRef>,
}

#[derive(Debug)]
pub enum StreamError {
    /// The next block does not descend from the last. Holds any blocks of the source's chain that
    /// it named.
    Fork(Vec<BlockRef>),
    /// The chain has been cut back, and ends at this block now.
    Rewound(BlockRef),
    Failed(Failure),
}

impl From<Failure> for StreamError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

#[derive(Clone)]
pub struct NamedSource {
    pub name: String,
    pub source: Arc<dyn Source>,
}
