//! Keeps one chain running, and shows how it stands.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use futures_util::future::join_all;
use indicatif::HumanCount;
use itertools::Itertools;
use prometheus::Registry;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use crate::{
    cli::{child::RESTART, indexer::Indexer},
    model::BlockRef,
    sink::describe,
    source::{Failure, Source, http::within, rpc::DEVELOPMENT_CHAINS},
    support::progress::{Caption, Meter},
};

const LOOK: Duration = Duration::from_millis(500);
const ANSWER_TIME: Duration = Duration::from_secs(2);

/// Until `stop`.
pub async fn keep_running(indexer: &Indexer, stop: &CancellationToken) {
    let name = &indexer.plan.chain;
    let (mut meter, caption) = (Meter::new(name, true), Caption::new());
    while !stop.is_cancelled() {
        tokio::select! {
            () = index(indexer, &mut meter, stop) => return,
            never = show(indexer, caption.as_ref()) => match never {},
            () = await_fresh_node(indexer) => {}
        }
        warn!("the development node has started over or gone back, so chain {name} starts afresh");
        if let Err(failure) = indexer.sink.drop_above(0).await {
            error!("chain {name}: {}", describe(&failure));
        }
    }
}

/// A failure may pass, so it is tried again, and told once.
async fn index(indexer: &Indexer, meter: &mut Meter, stop: &CancellationToken) {
    let (name, mut told) = (&indexer.plan.chain, None);
    for failures in 0.. {
        let Err(failure) = indexer.run(None, meter, stop).await else { break };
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

async fn show(Indexer { plan, sink, .. }: &Indexer, caption: Option<&Caption>) -> Infallible {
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

/// Returns once a development chain has lost a block that is stored as final. No other chain's
/// sources are asked.
async fn await_fresh_node(indexer: &Indexer) {
    let sources = indexer.open_sources(&Registry::new()).unwrap_or_default();
    loop {
        sleep(LOOK).await;
        let anchor =
            indexer.sink.status(Ok(indexer.plan.range)).await.ok().and_then(|it| it.anchor);
        let Some((id, mark)) = anchor.filter(|(id, _)| DEVELOPMENT_CHAINS.contains(id)) else {
            continue;
        };
        let asked =
            sources.iter().map(|named| within(ANSWER_TIME, has_lost(&*named.source, id, &mark)));
        if join_all(asked).await.into_iter().flatten().all_equal_value() == Ok(true) {
            return;
        }
    }
}

async fn has_lost(source: &dyn Source, chain_id: u64, mark: &BlockRef) -> Result<bool, Failure> {
    Ok(source.network().await?.chain_id == Some(chain_id)
        && (source.head().await?.is_none_or(|head| head.number < mark.number)
            || source.hash_at(mark.number).await?.as_ref() != Some(&mark.hash)))
}
