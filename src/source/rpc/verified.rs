//! Reads whole blocks, and ties what it keeps of them to their hashes.

use std::{
    ops::RangeInclusive,
    sync::{
        Arc, PoisonError,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use itertools::Itertools;
use tracing::warn;

use super::{
    NEAR_PIECE_BYTES, Rpc, answers::Json, bodies, bodies::Body, by_logs::ByLogs, calibrate,
    client::SendOptions, invalid, offload, read_header, schedule::Reader, skipped, traces,
};
use crate::{
    chain::{
        Block, BlockBuilder, Query,
        evm::{
            EVM, LOGS, node,
            node::{BloomFilter, Check, Checks, Family, Rules, Sent, Unproven},
        },
    },
    model::BlockRef,
    source::Failure,
    support::json::Object,
};

/// On a quiet chain, this many headers share the one request for the blocks that may match.
const LONGEST_PIECE: u64 = 400;
/// A piece is at most this many times as long as those before it.
const GROWTH: u64 = 8;
/// Under a rate limit a piece has this many blocks for each call a second, so that it is stored
/// within a second of its first call.
const PIECE_OF_RATE: f64 = 0.25;
/// A piece that is expected to weigh more than this many times its due is cut up before it is
/// fetched.
const OVERWEIGHT: usize = 4;

/// A block without its items, and what its bloom says of those.
pub struct Header {
    pub block: Block,
    pub may_match: bool,
    pub has_logs: bool,
}

#[derive(Clone)]
pub struct Verified(Arc<Shared>);

struct Shared {
    rpc: Arc<Rpc>,
    rules: Rules,
    query: Query,
    bloom: Option<BloomFilter>,
    by_logs: Option<Arc<ByLogs>>,
    /// For a piece that starts at a block.
    options: fn(u64) -> SendOptions,
    /// Whether rows come of transactions, so that their proofs matter.
    uses_transactions: bool,
    stride: AtomicU64,
    /// What a whole block has weighed lately.
    block_bytes: AtomicUsize,
    /// Whether so many blocks pass the bloom that asking for their headers first is wasted.
    dense: AtomicBool,
}

impl Verified {
    pub fn new(rpc: Arc<Rpc>, rules: Rules, query: Query, options: fn(u64) -> SendOptions) -> Self {
        let mut kinds = query.requests.iter().flat_map(|request| request.kinds(&EVM));
        let uses_transactions = kinds.any(|kind| kind != LOGS);
        drop(kinds);
        Self(Arc::new(Shared {
            rpc,
            rules,
            bloom: BloomFilter::new(&query),
            by_logs: ByLogs::new(rules, &query).filter(|_| !uses_transactions).map(Arc::new),
            query,
            options,
            uses_transactions,
            stride: 2.into(),
            block_bytes: (NEAR_PIECE_BYTES / OVERWEIGHT).into(),
            dense: false.into(),
        }))
    }

    /// In the order of `numbers`, without those that the chain skipped, and the bytes that they
    /// took.
    pub async fn headers(&self, numbers: &[u64]) -> Result<(Vec<Header>, usize), Failure> {
        let (shared, rpc) = (self.0.clone(), &self.0.rpc);
        let calls = numbers.iter().map(|&number| bodies::block_call(number, false)).collect_vec();
        let answers = rpc.client.send(&calls, shared.options(numbers)).await?;
        let skipped = skipped::among(rpc, numbers.iter().copied().zip(&answers).collect()).await?;
        let present = answers.into_iter().zip(numbers).filter(|(_, at)| !skipped.contains(at));
        let replies: Vec<_> =
            present.map(|(answer, &number)| answer.map(|reply| (reply, number))).try_collect()?;
        let bytes = replies.iter().map(|(reply, _)| reply.len()).sum();
        let read = move |(reply, number): (Json, u64)| {
            let text = reply.get().ok_or_else(|| Failure::lacks_block(number))?;
            let built = Object::parse(text).and_then(|header| {
                node::verify_header(
                    shared.rules.family(),
                    &header,
                    shared.checks_at(number),
                    shared.rpc.held(shared.rules),
                )?;
                let mut block = BlockBuilder::new(&EVM, 256);
                node::write_header(&mut block, &shared.query, &header)?;
                let has_logs = header
                    .plain("logsBloom")
                    .is_some_and(|bloom| bloom.bytes().any(|digit| !b"0x".contains(&digit)));
                Ok(Header {
                    block: block.finish(&shared.query.fields)?,
                    may_match: shared.may_match(number, &header),
                    has_logs,
                })
            });
            let header = built.map_err(invalid(number))?;
            Ok(Header { block: expect_number(header.block, number)?, ..header })
        };
        Ok((
            offload(move || replies.into_iter().map(read).collect::<Result<_, Failure>>()).await?,
            bytes,
        ))
    }

    /// Whole blocks, in the order of `numbers`, and the bytes that they took.
    pub async fn whole(&self, numbers: &[u64]) -> Result<(Vec<Block>, usize), Failure> {
        let (blocks, bytes) = self.whole_unless_skipped(numbers).await?;
        expect_all(numbers, &blocks).map(|()| (blocks, bytes))
    }

    async fn whole_unless_skipped(&self, numbers: &[u64]) -> Result<(Vec<Block>, usize), Failure> {
        let Shared { rpc, rules, query, .. } = &*self.0;
        self.finish(
            bodies::fetch(
                rpc,
                rules,
                numbers,
                node::needs_receipts(query),
                self.0.options(numbers),
            )
            .await?,
        )
        .await
    }

    async fn finish(&self, bodies: Vec<Body>) -> Result<(Vec<Block>, usize), Failure> {
        let Shared { rpc, rules, query, .. } = &*self.0;
        let (shared, bytes) = (self.0.clone(), bodies.iter().map(Body::len).sum::<usize>());
        let options = self.0.options(&bodies.iter().map(|body| body.number).collect_vec());
        let built: Vec<_> =
            offload(move || bodies.iter().map(|body| shared.build(body)).collect::<Result<_, _>>())
                .await?;
        self.0.dense.store(
            built.iter().filter(|(.., may_match)| *may_match).count() * 3 > built.len() * 2,
            Relaxed,
        );
        let built = built.into_iter().map(|(block, sent, _)| (block, sent)).collect();
        let (blocks, traced) = traces::add(rpc, rules, query, built, options).await?;
        self.0.block_bytes.store((bytes + traced) / blocks.len().max(1), Relaxed);
        Ok((blocks, bytes + traced))
    }

    /// The header of the block that is read next shows whether to ask for all of it at once.
    pub fn expect(&self, number: u64, header: &str) {
        let may_match = Object::parse(header).is_ok_and(|header| self.0.may_match(number, &header));
        self.0.dense.store(may_match, Relaxed);
    }

    /// Whether [`Self::latest`] is likely to be worth its calls.
    pub fn wants_whole(&self, number: u64) -> bool {
        (self.0.dense.load(Relaxed) || !self.0.can_skip(number)) && self.has_plain_bodies()
    }

    /// Whether a block and its receipts take two calls, and no more.
    pub fn has_plain_bodies(&self) -> bool {
        self.0.rpc.block_receipts.are_served()
            && !matches!(self.0.rules.family(), Family::Cronos | Family::ZkSync)
    }

    /// For a block that came in a batch with other calls. A batch is no snapshot, so a block that
    /// fails here is simply read again.
    pub async fn try_block(&self, body: Option<Body>) -> Option<Block> {
        self.finish(vec![body?]).await.ok()?.0.pop()
    }

    pub fn by_logs(&self) -> Option<Arc<ByLogs>> {
        self.0.by_logs.clone()
    }

    /// The node's head, and that block read whole if it is block `number`.
    pub async fn latest(&self, number: u64) -> Result<Option<(BlockRef, Option<Block>)>, Failure> {
        let (reply, body) =
            bodies::latest(&self.0.rpc, number, node::needs_receipts(&self.0.query)).await?;
        let Some((head, _)) = read_header(&reply)? else { return Ok(None) };
        let block = self.try_block(body.filter(|_| head.number == number)).await;
        Ok(Some((head, block)))
    }
}

impl Shared {
    fn options(&self, numbers: &[u64]) -> SendOptions {
        (self.options)(numbers.first().copied().unwrap_or_default())
    }

    fn checks_at(&self, number: u64) -> Checks {
        let checks = self.rpc.in_force(self.rules).checks_at(number);
        // Recovering senders costs more than all other checks together, and no log depends on them.
        checks.with(Check::TxSender, checks.has(Check::TxSender) && self.uses_transactions)
    }

    /// Whether a header can show that its block has no match.
    fn can_skip(&self, number: u64) -> bool {
        self.query.requests.is_empty() || (self.bloom.is_some() && self.rules.trusts_bloom(number))
    }

    /// Where a quiet range turns busy, the pieces under way are far too long. Shortens the stride
    /// if so.
    fn is_too_heavy(&self, piece: usize, whole_blocks: usize) -> bool {
        let (expected, due) =
            (whole_blocks * self.block_bytes.load(Relaxed), self.rpc.piece_bytes());
        let too_heavy = whole_blocks > 1 && expected > OVERWEIGHT * due;
        if too_heavy {
            self.stride.store((piece * due / expected).max(1) as u64, Relaxed);
        }
        too_heavy
    }

    fn may_match(&self, number: u64, header: &Object<'_>) -> bool {
        let by_bloom = self.bloom.as_ref().filter(|_| self.rules.trusts_bloom(number));
        !self.query.requests.is_empty() && by_bloom.is_none_or(|bloom| bloom.may_match(header))
    }

    /// A type that no release knows stops only a manifest that would store what is unproven of it.
    fn tolerate(&self, number: u64, unproven: Unproven) -> Result<(), String> {
        if let Some(refusal) = unproven.refusal().filter(|_| self.uses_transactions) {
            return Err(refusal);
        }
        if self.rpc.told_unproven.lock().unwrap_or_else(PoisonError::into_inner).insert(unproven) {
            warn!("source {}, first in block {number}: {unproven}", self.rpc.settings.name);
        }
        Ok(())
    }

    fn build(&self, body: &Body) -> Result<(Block, Vec<Sent>, bool), Failure> {
        let built = body.parse(self.rules.family()).and_then(|parsed| {
            let checks = self.checks_at(body.number);
            let unproven = node::verify(&parsed, checks, self.rpc.held(self.rules))?;
            unproven.iter().try_for_each(|&unproven| self.tolerate(body.number, unproven))?;
            if unproven.is_empty() && self.rules.preset.is_none() && calibrate::is_telling(&parsed)
            {
                self.rpc.calibration.note_held(checks);
            }
            if parsed.counts_logs_per_transaction() {
                self.rpc.counts_logs_per_transaction.store(true, Relaxed);
            }
            let mut block = BlockBuilder::tolerant(&EVM, body.len() / 3);
            let sent = node::write_block(&mut block, &self.query, &parsed)?;
            Ok((block.finish_for(&self.query)?, sent, self.may_match(body.number, &parsed.header)))
        });
        let (block, sent, may_match) = built.map_err(invalid(body.number))?;
        Ok((expect_number(block, body.number)?, sent, may_match))
    }
}

/// For heights at which the node has shown a block or its logs.
pub fn expect_all(numbers: &[u64], blocks: &[Block]) -> Result<(), Failure> {
    let is_missing = |&(at, &number): &(usize, &u64)| {
        blocks.get(at).is_none_or(|block| block.id.number != number)
    };
    numbers
        .iter()
        .enumerate()
        .find(is_missing)
        .map_or(Ok(()), |(_, &number)| Err(Failure::lacks_block(number)))
}

fn expect_number(block: Block, number: u64) -> Result<Block, Failure> {
    if block.id.number == number {
        Ok(block)
    } else {
        Err(invalid(number)(format!("the node sent block {}", block.id.number)))
    }
}

#[async_trait]
impl Reader for Verified {
    fn reads_every_block(&self) -> bool {
        true
    }

    fn stride(&self) -> (u64, usize) {
        let rpc = &self.0.rpc;
        let within_rate = rpc.client.limiter.rate().map(|rate| (rate * PIECE_OF_RATE) as u64);
        let stride = self.0.stride.load(Relaxed).min(within_rate.unwrap_or(u64::MAX)).max(1);
        // A whole block takes two calls, and a half-empty batch takes a turn as a full one does.
        let batch = (rpc.client.batch_limit() as u64 / 2).max(1);
        (if stride > batch { stride / batch * batch } else { stride }, rpc.pieces_under_way())
    }

    async fn read(&self, piece: RangeInclusive<u64>) -> Result<Option<Vec<Block>>, Failure> {
        let shared = &self.0;
        let can_skip = shared.can_skip(*piece.start());
        let numbers = piece.collect_vec();
        let (blocks, bytes) = if can_skip && !shared.dense.load(Relaxed) {
            let (headers, header_bytes) = self.headers(&numbers).await?;
            let matching = headers
                .iter()
                .filter(|header| header.may_match)
                .map(|header| header.block.id.number)
                .collect_vec();
            if shared.is_too_heavy(numbers.len(), matching.len()) {
                return Ok(None);
            }
            let (whole, bytes) =
                if matching.is_empty() { (vec![], 0) } else { self.whole(&matching).await? };
            shared.dense.store(matching.len() * 3 > numbers.len() * 2, Relaxed);
            let mut whole = whole.into_iter();
            let blocks = headers.into_iter().filter_map(|header| {
                if header.may_match { whole.next() } else { Some(header.block) }
            });
            (blocks.collect_vec(), header_bytes + bytes)
        } else if shared.is_too_heavy(numbers.len(), numbers.len()) {
            return Ok(None);
        } else {
            self.whole_unless_skipped(&numbers).await?
        };
        if let Some(pair) = blocks.windows(2).find(|pair| {
            pair[1].parent.as_ref().is_none_or(|parent| parent.hash != pair[0].id.hash)
        }) {
            return Err(invalid(pair[1].id.number)("its parent is not the block before it".into()));
        }
        let fitting = (shared.rpc.piece_bytes() * numbers.len() / bytes.max(1)) as u64;
        shared.stride.update(Relaxed, Relaxed, |stride| {
            fitting.clamp(1, LONGEST_PIECE.min(GROWTH * stride))
        });
        Ok(Some(blocks))
    }
}
