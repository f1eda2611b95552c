//! An EVM node as a source, over JSON-RPC.

mod answers;
mod audit;
mod bodies;
mod by_logs;
mod calibrate;
mod client;
mod diagnose;
mod errors;
mod forecast;
mod heads;
mod limits;
mod logs;
mod pace;
mod ranged;
mod schedule;
mod settings;
mod skipped;
mod stamps;
mod stream;
mod tip;
mod traces;
mod verified;
mod view;
mod watch;

use std::{
    collections::HashSet,
    sync::{
        Arc, LazyLock, Mutex, Once, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use prometheus::IntCounterVec;
use serde_json::json;
use tokio::sync::{OnceCell, Semaphore};
use tracing::warn;

pub use self::settings::{Backfill, Methods, Overrides, RpcSettings};
use self::{
    answers::Json,
    calibrate::Calibration,
    client::{Client, SendOptions},
    errors::{Action, RpcError},
    limits::SharedLimits,
    skipped::Neighbours,
    stream::NodeStream,
};
use super::{
    BlockStream, Failure, Filtering, Network, Outlook, Reason, Source, StreamRange, ViewCall,
};
use crate::{
    chain::{
        Query,
        evm::{
            node::{Check, Checks, Preset, Rules, Unproven, quantity},
            read::Stamps,
        },
    },
    model::{BlockRange, BlockRef},
    support::{
        json::{Object, unquote},
        steps::Steps,
    },
};

/// For a node with no `finalized` tag. Too deep costs only undo records; too shallow would stop the
/// run.
const FALLBACK_CONFIRMATIONS: u64 = 1000;

const NEAR: Duration = Duration::from_millis(80);
const NEAR_PIECE_BYTES: usize = 2 << 20;
const SPARE_PIECES: usize = 3;

/// Anvil's and Hardhat's, and that of Ganache and `geth --dev`.
pub const DEVELOPMENT_CHAINS: [u64; 2] = [31_337, 1337];

pub struct Rpc {
    settings: RpcSettings,
    client: Client,
    chain_id: OnceCell<u64>,
    /// With the checks of its preset, or those that passed on it.
    rules: OnceCell<Rules>,
    calibration: Arc<Calibration>,
    limits: SharedLimits,
    failed_audits: audit::Failed,
    block_receipts: bodies::BlockReceipts,
    last_tagged: Mutex<Option<BlockRef>>,
    has_finalized_tag: AtomicBool,
    /// Whether its receipts have shown that only a whole block tells a log's index.
    counts_logs_per_transaction: AtomicBool,
    told_forecast: Once,
    told_unproven: Mutex<HashSet<Unproven>>,
}

impl Rpc {
    /// `counter` has the labels `source` and `method`.
    pub fn open(
        settings: RpcSettings,
        counter: IntCounterVec,
        calibration: &Arc<Calibration>,
    ) -> Result<Arc<Self>, Failure> {
        let rpc = Arc::new(Self {
            client: Client::new(&settings, counter)?,
            chain_id: OnceCell::new_with(settings.chain_id),
            rules: OnceCell::new(),
            calibration: calibration.clone(),
            limits: SharedLimits::default(),
            failed_audits: Default::default(),
            block_receipts: Default::default(),
            last_tagged: Mutex::default(),
            has_finalized_tag: true.into(),
            counts_logs_per_transaction: false.into(),
            told_forecast: Once::new(),
            told_unproven: Mutex::default(),
            settings,
        });
        calibration.join(Arc::downgrade(&rpc));
        Ok(rpc)
    }

    /// Asks each time, because an endpoint may come back from an outage as another chain.
    async fn checked_chain_id(&self) -> Result<u64, Failure> {
        let reply = self.client.call("eth_chainId", json!([]), SendOptions::POLL).await??;
        let theirs =
            quantity(unquote(reply.get().unwrap_or_default())).map_err(Failure::invalid)?;
        let ours = *self.chain_id.get_or_init(async || theirs).await;
        if theirs == ours {
            return Ok(ours);
        }
        let expected =
            if self.settings.chain_id.is_some() { "its `network` is" } else { "it was on" };
        Err(Failure::new(
            Reason::Fork,
            format!("it is on chain {theirs}, but {expected} chain {ours}"),
        )
        .with_outlook(Outlook::Refused))
    }

    /// `first` is a block to try the checks on, if the chain has no preset.
    async fn rules(&self, first: u64) -> Result<Rules, Failure> {
        let chain_id = self.checked_chain_id().await?;
        let choose = async || match Preset::by_id(chain_id) {
            preset @ Some(known) => Ok(Rules { preset, checks: known.checks }),
            None => self
                .calibration
                .calibrate(self, chain_id, first)
                .await
                .map(|checks| Rules { preset: None, checks }),
        };
        let rules = self.in_force(*self.rules.get_or_try_init(choose).await?);
        let refuse = |why| Failure::invalid(why).with_outlook(Outlook::Refused);
        self.settings.overrides.check_frame_validation(rules.checks).map_err(refuse).map(|()| rules)
    }

    /// With the checks that have held on any node by now. The manifest's own settings win.
    fn in_force(&self, rules: Rules) -> Rules {
        let held = self.held(rules);
        Rules {
            checks: self.settings.overrides.apply(calibrate::union(rules.checks, held)),
            ..rules
        }
    }

    /// The checks that have shown, by holding, that they fit a chain with no preset.
    fn held(&self, rules: Rules) -> Checks {
        if rules.preset.is_none() { self.calibration.held() } else { Checks::NONE }
    }

    /// What the replies for a piece of history should weigh. From afar, round trips limit the rate,
    /// so each carries more, for more memory.
    fn piece_bytes(&self) -> usize {
        (NEAR_PIECE_BYTES as f64 * self.distance().clamp(1.0, 3.0)) as usize
    }

    /// From afar a few pieces wait for a turn, and take it while others are parsed or delivered.
    fn pieces_under_way(&self) -> usize {
        self.settings.capacity + if self.distance() > 1.0 { SPARE_PIECES } else { 0 }
    }

    fn distance(&self) -> f64 {
        self.client.latency.usual().unwrap_or_default().div_duration_f64(NEAR)
    }

    /// Only there does a head that moves backwards mean a revert, and not a lagging backend.
    fn is_for_development(&self) -> bool {
        self.chain_id.get().is_some_and(|id| DEVELOPMENT_CHAINS.contains(id))
    }

    async fn ask_header(&self, tag: &str) -> Result<Result<Json, RpcError>, Failure> {
        self.client.call("eth_getBlockByNumber", json!([tag, false]), SendOptions::POLL).await
    }

    /// The block at a height or, if the chain skipped it, the last before; and the hash of the last
    /// block below that height.
    async fn header(&self, number: u64) -> Result<(BlockRef, String), Failure> {
        let answer = self.ask_header(&hex(number)).await?;
        if let Some(Neighbours { before, .. }) = skipped::around(self, number, &answer).await? {
            return Ok((before.clone(), before.hash));
        }
        read_header(&answer?)?
            .filter(|(block, _)| block.number == number)
            .ok_or_else(|| Failure::lacks_block(number))
    }

    /// One odd reply must not make blocks final by their depth, so it is asked twice, and a tag
    /// that has worked stands.
    async fn tagged_final(&self) -> Result<Option<BlockRef>, Failure> {
        let last = || self.last_tagged.lock().unwrap_or_else(PoisonError::into_inner);
        for _ in 0..if self.has_finalized_tag.load(Relaxed) { 2 } else { 1 } {
            let lacks_tag = |error: &RpcError| {
                matches!(error.action, Action::Unsupported | Action::Unknown | Action::Fatal)
                    || error.says("block")
            };
            match self.ask_header("finalized").await? {
                Ok(reply) => {
                    if let Some((block, _)) = read_header(&reply)? {
                        return Ok(Some(last().insert(block).clone()));
                    }
                }
                Err(error) if lacks_tag(&error) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(last().clone())
    }

    async fn confirmed_head(&self, confirmations: u64) -> Result<Option<BlockRef>, Failure> {
        let Some(head) = self.head().await? else { return Ok(None) };
        match head.number.checked_sub(confirmations) {
            Some(number) if number < head.number => Ok(Some(self.header(number).await?.0)),
            reached => Ok(reached.map(|_| head)),
        }
    }
}

#[async_trait]
impl Source for Rpc {
    async fn head(&self) -> Result<Option<BlockRef>, Failure> {
        Ok(read_header(&self.ask_header("latest").await??)?.map(|(block, _)| block))
    }

    async fn finalized_head(&self) -> Result<Option<BlockRef>, Failure> {
        let chain_id = match self.chain_id.get() {
            Some(&known) => known,
            None => self.checked_chain_id().await?,
        };
        let preset = Preset::by_id(chain_id).and_then(|preset| preset.confirmations);
        if let Some(confirmations) = self.settings.overrides.finality_confirmation.or(preset) {
            return self.confirmed_head(confirmations).await;
        }
        // Asked every time: a node that is still syncing learns of finality later.
        if let Some(block) = self.tagged_final().await? {
            return Ok(Some(block));
        }
        let confirmed = self.confirmed_head(FALLBACK_CONFIRMATIONS).await?;
        if self.has_finalized_tag.swap(false, Relaxed) {
            let name = &self.settings.name;
            warn!(
                "source {name} has no finalized block, so one {FALLBACK_CONFIRMATIONS} deep \
                 counts as final: set `rpc.finalityConfirmation` to change that"
            );
        }
        Ok(confirmed)
    }

    async fn hash_at(&self, number: u64) -> Result<Option<String>, Failure> {
        let (block, _) = self.header(number).await?;
        Ok((block.number == number).then_some(block.hash))
    }

    async fn network(&self) -> Result<Network, Failure> {
        Ok(Network {
            chain_id: Some(self.checked_chain_id().await?),
            confirmed: self.settings.chain_id.is_some(),
        })
    }

    fn known_chain_id(&self) -> Option<u64> {
        self.chain_id.get().copied()
    }

    fn is_throttled(&self) -> bool {
        self.client.limiter.is_limiting()
    }

    fn checks_held(&self) -> Vec<String> {
        self.calibration.held().iter().map(|check| check.setting().into()).collect()
    }

    fn recall_checks(&self, names: &[String]) {
        let is_named = |check: Check| names.iter().any(|name| name == check.setting());
        self.calibration.note_held(
            Check::ALL
                .into_iter()
                .fold(Checks::default(), |held, check| held.with(check, is_named(check))),
        );
    }

    async fn diagnose(&self, query: &Arc<Query>, history: BlockRange) -> Vec<(String, String)> {
        diagnose::diagnose(self, query, history).await
    }

    fn filtering(&self, query: &Query) -> Filtering {
        match self.settings.backfill {
            _ if !ranged::Ranged::can_read(query) => Filtering::None,
            Backfill::Ranged => Filtering::Remote,
            Backfill::Verified => Filtering::ByBloom,
        }
    }

    fn can_call(&self) -> bool {
        true
    }

    async fn call(
        &self,
        calls: &[ViewCall],
        kept_bytes: usize,
    ) -> Result<Vec<Option<String>>, Failure> {
        view::call(self, calls, kept_bytes).await
    }

    async fn has_code(&self, address: &str, block: u64) -> Result<bool, Failure> {
        let params = json!([address, hex(block)]);
        let code = self.client.call("eth_getCode", params, SendOptions::history(block)).await??;
        Ok(code.get().is_some_and(|code| unquote(code).len() > "0x".len()))
    }

    async fn stamps(self: Arc<Self>, heights: &[u64]) -> Result<Stamps, Failure> {
        stamps::stamps(&self, heights).await
    }

    fn stream(self: Arc<Self>, range: StreamRange) -> BlockStream {
        NodeStream::new(self, range).into_stream()
    }
}

fn read_header(reply: &Json) -> Result<Option<(BlockRef, String)>, Failure> {
    let read = |text| {
        let header = Object::parse(text)?;
        let hash = |name| header.need(name).map(str::to_ascii_lowercase);
        let number = quantity(header.need("number")?)
            .ok()
            .filter(|&number| i64::try_from(number).is_ok())
            .ok_or("its number is none")?;
        Ok::<_, String>((BlockRef { number, hash: hash("hash")? }, hash("parentHash")?))
    };
    reply
        .get()
        .map(read)
        .transpose()
        .map_err(|why| Failure::invalid(format!("the node sent no valid block: {why}")))
}

fn hex(number: u64) -> String {
    format!("{number:#x}")
}

fn invalid(number: u64) -> impl Fn(String) -> Failure + Copy {
    move |why| Failure::invalid(format!("block {number} is invalid: {why}"))
}

/// Runs parsing and hashing off the async threads, on as many threads as there are cores.
async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static CORES: LazyLock<Semaphore> = LazyLock::new(|| {
        Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from))
    });
    let core = CORES.acquire().await;
    match tokio::task::spawn_blocking(move || (work(), core).0).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down.
        Err(_) => std::future::pending().await,
    }
}
