//! Keeps one chain running, and shows how it stands.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use indicatif::HumanCount;
use itertools::Itertools;
use prometheus::Registry;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::Restarted;
use crate::{
    cli::{child::RESTART, indexer::Indexer},
    model::BlockRef,
    sink::describe,
    source::{Failure, NamedSource, Source, http::within, rpc::DEVELOPMENT_CHAINS},
    support::progress::{Caption, Meter},
};

const LOOK: Duration = Duration::from_millis(500);
const ANSWER_TIME: Duration = Duration::from_secs(2);

/// Until `stop`.
pub async fn keep_running(indexer: &Indexer, restarted: &Restarted, stop: &CancellationToken) {
    let name = &indexer.plan.chain;
    let (mut meter, caption) = (Meter::new(name, true), Caption::new());
    let sources = &indexer.open_sources(&Registry::new()).unwrap_or_default();
    while !stop.is_cancelled() {
        let fresh_node = async {
            while !has_fresh_node(indexer, sources).await {
                sleep(LOOK).await;
            }
        };
        tokio::select! {
            () = index(indexer, sources, &mut meter, stop) => {}
            () = fresh_node => {}
            () = show(indexer, caption.as_ref()) => {}
        }
        if !stop.is_cancelled() {
            warn!("the node has started over or gone back, so chain {name} starts afresh");
            if let Err(failure) = indexer.sink.drop_above(None).await {
                error!("chain {name}: {}", describe(&failure));
                sleep(RESTART.first).await;
            } else if indexer.starts_at_latest {
                restarted.borrow_mut().insert(name.clone());
            }
        }
    }
}

/// Returns on `stop`, or for a fresh node. Any other failure may pass, so it is tried again.
async fn index(
    indexer: &Indexer,
    sources: &[NamedSource],
    meter: &mut Meter,
    stop: &CancellationToken,
) {
    let (name, mut told) = (&indexer.plan.chain, None);
    for failures in 0.. {
        let Err(failure) = indexer.run(None, meter, stop).await else { break };
        if has_fresh_node(indexer, sources).await {
            return;
        }
        let words = describe(&failure);
        if told.replace(words.clone()).as_ref() != Some(&words) {
            error!("chain {name} has stopped: {words}");
        }
        if stop.run_until_cancelled(sleep(RESTART.pause(failures))).await.is_none() {
            break;
        }
    }
    if !stop.is_cancelled() {
        info!("chain {name} is stored up to the end of its range");
    }
    stop.cancelled().await;
}

/// For ever.
async fn show(Indexer { plan, sink, .. }: &Indexer, caption: Option<&Caption>) {
    let Some(caption) = caption else { return std::future::pending().await };
    let mut shown = None;
    loop {
        if let Ok(status) = sink.status(Ok(plan.range)).await
            && let now =
                Some((status.height, status.rows, status.rebuild_pending, status.source.clone()))
            && now != shown
            && let Ok(counts) = sink.row_counts().await
        {
            let source = status.source.map(|source| format!("from {source}"));
            let counts =
                counts.iter().map(|(table, count)| format!("{table} {}", HumanCount(*count)));
            caption.show(format!("  {}", source.into_iter().chain(counts).join(" · ")));
            shown = now;
        }
        sleep(LOOK).await;
    }
}

/// Whether a development chain has lost a block that is stored as final. No other chain's sources
/// are asked.
async fn has_fresh_node(indexer: &Indexer, sources: &[NamedSource]) -> bool {
    let anchor = indexer.sink.status(Ok(indexer.plan.range)).await.ok().and_then(|it| it.anchor);
    let Some((id, block)) = anchor.filter(|(id, _)| DEVELOPMENT_CHAINS.contains(id)) else {
        return false;
    };
    let asked =
        sources.iter().map(|named| within(ANSWER_TIME, has_lost(&*named.source, id, &block)));
    join_all(asked).await.into_iter().flatten().all_equal_value() == Ok(true)
}

async fn has_lost(source: &dyn Source, chain_id: u64, mark: &BlockRef) -> Result<bool, Failure> {
    Ok(source.network().await?.chain_id == Some(chain_id)
        && (source.head().await?.is_none_or(|head| head.number < mark.number)
            || source.hash_at(mark.number).await?.as_ref() != Some(&mark.hash)))
}
