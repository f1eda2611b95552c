//! Finds the block that deployed a contract.

use std::{sync::Arc, time::Duration};

use futures_util::StreamExt;
use tokio::time::{Instant, timeout_at};

use super::ANSWER_TIME;
use crate::{
    chain::{HEADER, Query},
    source::{Failure, Source, StreamError, StreamRange, http::within},
};

const SCAN_TIME: Duration = Duration::from_secs(60);

pub enum Deployment {
    At(u64),
    /// The search has run out of time, and has found nothing before this block.
    NotBefore(u64),
    Never,
}

async fn head(source: &dyn Source) -> Result<u64, Failure> {
    Ok(within(ANSWER_TIME, source.head()).await?.map_or(0, |head| head.number))
}

/// Goes back from the head in growing steps, so that a young contract needs no archive node.
pub async fn by_state(node: &dyn Source, address: &str) -> Result<Deployment, Failure> {
    let has_code = |block| within(ANSWER_TIME, node.has_code(address, block));
    let (mut earliest, mut present, mut step) = (0, head(node).await?, 1u64);
    if !has_code(present).await? {
        return Ok(Deployment::Never);
    }
    while earliest < present {
        let block = present.saturating_sub(step).max(earliest.midpoint(present));
        if has_code(block).await? {
            present = block;
        } else {
            earliest = block + 1;
        }
        step = step.saturating_mul(2);
    }
    Ok(Deployment::At(present))
}

/// The first block in which the query finds an item.
pub async fn by_scan(source: Arc<dyn Source>, query: Arc<Query>) -> Result<Deployment, Failure> {
    let (to, deadline) = (Some(head(&*source).await?), Instant::now() + SCAN_TIME);
    let kinds = (0..query.dialect.kinds.len()).filter(|&kind| kind != HEADER);
    let range = StreamRange { query, from: 0, parent_hash: None, to, finalized_only: false };
    let (mut deliveries, mut next) = (source.stream(range), 0);
    loop {
        let blocks = match timeout_at(deadline, deliveries.next()).await {
            Ok(Some(Ok(delivery))) => delivery.blocks,
            Ok(Some(Err(StreamError::Failed(failure)))) if next == 0 => return Err(failure),
            Ok(None) => return Ok(Deployment::Never),
            Ok(Some(Err(_))) | Err(_) => return Ok(Deployment::NotBefore(next)),
        };
        for block in blocks {
            if kinds.clone().any(|kind| block.items(kind).len() > 0) {
                return Ok(Deployment::At(block.id.number));
            }
            next = block.id.number + 1;
        }
    }
}
