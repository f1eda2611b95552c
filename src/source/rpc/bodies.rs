//! Fetches blocks with their transactions and receipts.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use itertools::Itertools;
use serde_json::json;
use tracing::info;

use super::{
    Rpc,
    answers::{Answer, Json},
    client::{Call, SendOptions},
    errors::Action,
    hex, invalid, skipped,
};
use crate::{
    chain::evm::node::{Check, Family, NodeBlock, Rules, cronos, quantity},
    source::{Failure, Reason},
    support::json::unquote,
};

/// A refusal may have come from one backend of many, and going without costs a call for each
/// transaction.
const REFUSAL_LASTS: Duration = Duration::from_secs(60);

/// When the node last refused `eth_getBlockReceipts`.
#[derive(Default)]
pub struct BlockReceipts(Mutex<Option<Instant>>);

impl BlockReceipts {
    pub fn are_served(&self) -> bool {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_none_or(|at| at.elapsed() > REFUSAL_LASTS)
    }

    fn note_refusal(&self, source: &str) {
        if self.0.lock().unwrap_or_else(PoisonError::into_inner).replace(Instant::now()).is_none() {
            info!(
                "source {source} has no eth_getBlockReceipts, so receipts are fetched one by one"
            );
        }
    }
}

/// A node's replies about one block, not yet read.
pub struct Body {
    pub number: u64,
    block: Json,
    receipts: Option<Vec<Json>>,
    /// All of them, on a chain where some are in no receipt.
    logs: Option<Json>,
    repair: cronos::Repair,
}

impl Body {
    /// Of a chain whose blocks need no further call. `None` if the receipts were asked for in vain.
    pub fn plain(number: u64, block: Json, receipts: Option<Answer>) -> Option<Self> {
        let receipts = match receipts {
            Some(answer) => Some(vec![answer.ok().filter(|receipts| receipts.get().is_some())?]),
            None => None,
        };
        Some(Self { number, block, receipts, logs: None, repair: cronos::Repair::default() })
    }

    pub fn len(&self) -> usize {
        self.receipts.iter().flatten().chain(&self.logs).chain([&self.block]).map(Json::len).sum()
    }

    pub fn parse(&self, family: Family) -> Result<NodeBlock<'_>, String> {
        let receipts = self
            .receipts
            .as_ref()
            .map(|replies| replies.iter().filter_map(Json::get).collect_vec());
        let mut block =
            NodeBlock::parse(family, self.block.get().unwrap_or_default(), receipts.as_deref())?;
        block.repair(&self.repair);
        if let Some(logs) = &self.logs {
            let none = (!block.has_logs()).then_some("[]");
            block.add_loose_logs(logs.get().or(none).ok_or("eth_getLogs gave null")?)?;
        }
        Ok(block)
    }
}

pub fn block_call(number: u64, with_transactions: bool) -> Call {
    Call { method: "eth_getBlockByNumber", params: json!([hex(number), with_transactions]) }
}

/// The latest block, and its body if that is block `number`. One round trip, where asking for the
/// head first takes two.
pub async fn latest(
    rpc: &Rpc,
    number: u64,
    with_receipts: bool,
) -> Result<(Json, Option<Body>), Failure> {
    let block = Call { method: "eth_getBlockByNumber", params: json!(["latest", true]) };
    let calls =
        [block].into_iter().chain(with_receipts.then(|| receipts_call(number))).collect_vec();
    let mut answers = rpc.client.send(&calls, SendOptions::POLL).await?;
    let block = answers.remove(0)?;
    Ok((block.clone(), Body::plain(number, block, answers.pop())))
}

pub fn receipts_call(number: u64) -> Call {
    Call { method: "eth_getBlockReceipts", params: json!([hex(number)]) }
}

/// Leaves out the heights that the chain skipped.
pub async fn fetch(
    rpc: &Rpc,
    rules: &Rules,
    numbers: &[u64],
    with_receipts: bool,
    options: SendOptions,
) -> Result<Vec<Body>, Failure> {
    let needs_repair = |number| rules.family() == Family::Cronos && number < cronos::MENDED_AT;
    let with_receipts = with_receipts || numbers.iter().copied().any(needs_repair);
    let by_block = with_receipts && rpc.block_receipts.are_served();
    let calls = numbers
        .iter()
        .flat_map(|&number| {
            [Some(block_call(number, true)), by_block.then(|| receipts_call(number))]
        })
        .flatten();
    let answers = rpc.client.send(&calls.collect_vec(), options).await?;
    let of_each = || numbers.iter().copied().zip(answers.chunks(1 + usize::from(by_block)));
    let skipped = skipped::among(rpc, of_each().map(|(at, own)| (at, &own[0])).collect()).await?;
    let present = of_each().filter(|(number, _)| !skipped.contains(number)).collect_vec();
    // A proxy may refuse the whole batch for the sake of one method.
    if by_block
        && present
            .iter()
            .flat_map(|(_, own)| *own)
            .any(|answer| answer.as_ref().is_err_and(|error| error.action == Action::Unsupported))
    {
        rpc.block_receipts.note_refusal(&rpc.settings.name);
        return Box::pin(fetch(rpc, rules, numbers, with_receipts, options)).await;
    }
    let mut bodies = vec![];
    for (number, own) in present {
        let mut answers = own.iter().cloned();
        let block = answers
            .next()
            .transpose()?
            .filter(|block| block.get().is_some())
            .ok_or_else(|| Failure::lacks_block(number))?;
        let receipts = match answers.next() {
            Some(Ok(receipts))
                if receipts.get().is_none() && number > 0 && !is_empty(rules, &block) =>
            {
                return Err(Failure::new(
                    Reason::Stale,
                    format!("it does not have the receipts of block {number}"),
                ));
            }
            Some(Ok(receipts)) => vec![receipts],
            // Too large for one reply.
            Some(Err(error))
                if matches!(error.action, Action::ShrinkRange | Action::ShrinkBatch) =>
            {
                vec![]
            }
            Some(Err(error)) => return Err(error.into()),
            None => vec![],
        };
        bodies.push(Body {
            number,
            block,
            receipts: with_receipts.then_some(receipts),
            logs: None,
            repair: cronos::Repair::default(),
        });
    }
    let completed = bodies.into_iter().map(async |mut body| {
        if needs_repair(body.number) {
            repair_cronos(rpc, rules, &mut body, options).await?;
        } else if body.receipts.as_ref().is_some_and(Vec::is_empty) {
            add_single_receipts(rpc, rules, &mut body, options).await?;
        }
        if with_receipts && rules.family() == Family::ZkSync {
            let at = hex(body.number);
            let params = json!([{"fromBlock": at, "toBlock": at}]);
            body.logs =
                rpc.client.all(&[Call { method: "eth_getLogs", params }], options).await?.pop();
        }
        Ok(body)
    });
    try_join_all(completed).await
}

/// Some nodes answer null for the receipts of a block with no transaction.
fn is_empty(rules: &Rules, block: &Json) -> bool {
    NodeBlock::parse(rules.family(), block.get().unwrap_or_default(), None)
        .is_ok_and(|block| block.transactions.is_empty())
}

async fn add_single_receipts(
    rpc: &Rpc,
    rules: &Rules,
    body: &mut Body,
    options: SendOptions,
) -> Result<(), Failure> {
    let block = body.parse(rules.family()).map_err(invalid(body.number))?;
    let calls = block
        .lacking_receipts()
        .map(|hash| Call { method: "eth_getTransactionReceipt", params: json!([hash]) });
    let receipts = rpc.client.all(&calls.collect_vec(), options).await?;
    body.receipts.get_or_insert_default().extend(receipts);
    Ok(())
}

async fn repair_cronos(
    rpc: &Rpc,
    rules: &Rules,
    body: &mut Body,
    options: SendOptions,
) -> Result<(), Failure> {
    let (number, invalid) = (body.number, invalid(body.number));
    let block = body.parse(Family::Cronos).map_err(invalid)?;
    let senders = cronos::senders_to_ask(&block);
    let calls = senders.iter().map(|sender| Call {
        method: "eth_getTransactionCount",
        params: json!([sender, hex(number)]),
    });
    let replies = rpc.client.all(&calls.collect_vec(), options).await?;
    let counts = replies
        .iter()
        .map(|reply| quantity(unquote(reply.get().unwrap_or_default())).map_err(invalid));
    let counts: HashMap<_, _> =
        senders.into_iter().zip(counts.collect::<Result<Vec<_>, _>>()?).collect();
    body.repair.phantoms = cronos::phantoms(&block, &counts);
    add_single_receipts(rpc, rules, body, options).await?;
    if rules.checks.has(Check::LogsBloom) {
        let leakers =
            cronos::leakers(&body.parse(Family::Cronos).map_err(invalid)?, &body.repair.phantoms);
        let tracer = json!({"tracer": "callTracer", "tracerConfig": {"withLog": true}});
        let calls = leakers
            .iter()
            .map(|hash| Call { method: "debug_traceTransaction", params: json!([hash, tracer]) });
        for reply in
            rpc.client.all(&calls.collect_vec(), options).await?.iter().filter_map(Json::get)
        {
            body.repair.leaked_bloom |= cronos::bloom_of_trace(reply).map_err(invalid)?;
        }
    }
    Ok(())
}
