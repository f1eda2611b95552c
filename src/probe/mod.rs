//! Diagnoses a chain's sources, and compares their answers.

pub mod deployment;
mod parity;
mod reads;

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all};
use indexmap::IndexMap;
use serde::Serialize;
use tokio::time::Instant;

pub use self::parity::Parity;
use crate::{
    chain::{Block, Plan, Query},
    model::BlockRange,
    source::{Failure, NamedSource, StreamError, StreamRange, http::within},
};

const ANSWER_TIME: Duration = Duration::from_secs(10);
const QUERY_TIME: Duration = Duration::from_secs(30);
/// Nodes behind one address differ in their last few blocks.
const TIP_MARGIN: u64 = 2;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub chain: String,
    pub ok: bool,
    pub sources: Vec<Diagnosis>,
    pub parity: Parity,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub name: String,
    pub reachable: bool,
    pub latency_ms: Option<u64>,
    pub chain_id: Option<u64>,
    pub head: Option<u64>,
    pub finalized_head: Option<u64>,
    /// Behind the best head.
    pub lag: Option<u64>,
    pub serves_start: Option<bool>,
    pub serves_tip: Option<bool>,
    pub details: IndexMap<String, String>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
pub struct Problem {
    pub during: String,
    pub cause: String,
    pub remedy: &'static str,
}

impl Diagnosis {
    fn note<T>(&mut self, during: impl Into<String>, outcome: Result<T, Failure>) -> Option<T> {
        let problem = |failure: Failure| Problem {
            during: during.into(),
            cause: failure.to_string(),
            remedy: failure.remedy(),
        };
        outcome.map_err(|failure| self.problems.push(problem(failure))).ok()
    }
}

pub async fn probe(plan: &Plan, sources: &[NamedSource], sample: Option<BlockRange>) -> Report {
    let query = Arc::new(plan.query());
    let mut diagnoses = join_all(sources.iter().map(|source| diagnose(source, plan, &query))).await;
    let best = diagnoses.iter().filter_map(|diagnosis| diagnosis.head).max();
    for diagnosis in &mut diagnoses {
        diagnosis.lag = best.zip(diagnosis.head).map(|(best, head)| best - head);
    }
    reads::try_calls(plan, sources, &mut diagnoses).await;
    let parity = parity::compare(plan, sources, &mut diagnoses, sample).await;
    let ok = parity.difference.is_none()
        && diagnoses.iter().all(|diagnosis| diagnosis.problems.is_empty());
    Report { chain: plan.chain.clone(), ok, sources: diagnoses, parity }
}

async fn diagnose(named: &NamedSource, plan: &Plan, query: &Arc<Query>) -> Diagnosis {
    let (source, mut found) =
        (&named.source, Diagnosis { name: named.name.clone(), ..Diagnosis::default() });
    let asked = Instant::now();
    let head = within(ANSWER_TIME, async {
        source.head().await?.ok_or_else(|| Failure::lacks_block(plan.range.from))
    })
    .await;
    let Some(head) = found.note("asking for its head", head) else { return found };
    (found.reachable, found.latency_ms, found.head) =
        (true, Some(asked.elapsed().as_millis() as u64), Some(head.number));
    let Some(network) =
        found.note("asking for its network", within(ANSWER_TIME, source.network()).await)
    else {
        return found;
    };
    found.chain_id = network.chain_id;
    let finalized = found
        .note("asking for its finalized head", within(ANSWER_TIME, source.finalized_head()).await);
    found.finalized_head = finalized.flatten().map(|block| block.number);
    let near_tip = head
        .number
        .saturating_sub(TIP_MARGIN)
        .min(plan.range.last())
        .max(plan.range.from.min(head.number));
    let mut serves = async |number: u64| {
        let fetched = run_query_at(named, head.number, query, number).await;
        Some(found.note(format!("running the query at block {number}"), fetched).is_some())
    };
    (found.serves_start, found.serves_tip) =
        (serves(plan.range.from).await, serves(near_tip).await);
    found.details = tokio::time::timeout(
        QUERY_TIME,
        source.diagnose(query, BlockRange { from: plan.range.from, to: Some(near_tip) }),
    )
    .await
    .unwrap_or_default()
    .into_iter()
    .collect();
    found
}

async fn run_query_at(
    named: &NamedSource,
    head: u64,
    query: &Arc<Query>,
    number: u64,
) -> Result<(), Failure> {
    if !query.dialect.skips_numbers || number > head {
        return fetch(named, Some(head), query, BlockRange { from: number, to: Some(number) })
            .await
            .map(drop);
    }
    // The number may have no block, so any after it will do, as it would for a run.
    let mut batches = stream(named, query, BlockRange { from: number, to: Some(head) });
    within(QUERY_TIME, async {
        while batches.next().await.transpose()?.is_some_and(|blocks| blocks.is_empty()) {}
        Ok(())
    })
    .await
}

fn stream(
    named: &NamedSource,
    query: &Arc<Query>,
    range: BlockRange,
) -> impl futures_util::Stream<Item = Result<Vec<Block>, Failure>> + Unpin + use<> {
    let range = StreamRange {
        query: query.clone(),
        from: range.from,
        parent_hash: None,
        to: range.to,
        finalized_only: false,
    };
    named.source.clone().stream(range).map(|next| match next {
        Ok(batch) => Ok(batch.blocks),
        Err(StreamError::Failed(failure)) => Err(failure),
        Err(StreamError::Fork(_) | StreamError::Rewound(_)) => {
            Err(Failure::invalid("its blocks do not link to one another"))
        }
    })
}

async fn fetch(
    named: &NamedSource,
    head: Option<u64>,
    query: &Arc<Query>,
    range: BlockRange,
) -> Result<Vec<Block>, Failure> {
    // A stream would wait for the block to be made.
    if Some(range.last()) > head {
        return Err(Failure::lacks_block(range.last()));
    }
    within(QUERY_TIME, futures_util::TryStreamExt::try_concat(stream(named, query, range))).await
}
