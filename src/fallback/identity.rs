//! Keeps sources of another chain out.

use std::time::Duration;

use anyhow::bail;
use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use itertools::Itertools;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use crate::{
    model::{BlockRef, Identity},
    source::{Failure, NamedSource, Network, Outlook, Reason, Source, http::within},
};

/// How long the others may take once one source has answered. A later one is checked before it is
/// used.
const STRAGGLER: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);

/// The chain id and one finalized block, compared across the sources that answer. A lone source
/// names the chain in its first batch.
pub async fn agree(sources: &[NamedSource]) -> anyhow::Result<(Option<u64>, Option<BlockRef>)> {
    if sources.len() < 2 {
        return Ok((None, None));
    }
    let mut asked: FuturesUnordered<_> = sources.iter().map(ask).collect();
    let (mut answers, mut deadline) = (vec![], Instant::now() + PATIENCE);
    while let Ok(Some(answer)) = timeout_at(deadline, asked.next()).await {
        if let Some(answer) = answer {
            answers.push(answer);
            deadline = deadline.min(Instant::now() + STRAGGLER);
        }
    }
    let Some(number) = answers.iter().map(|(.., finalized)| finalized.number).min() else {
        return Ok((None, None));
    };
    let hashes = answers.iter().map(async |&(named, network, ref finalized)| {
        let known = (finalized.number == number).then(|| finalized.hash.clone());
        let hash = match known {
            Some(hash) => hash,
            None => within(2 * STRAGGLER, named.source.hash_at(number)).await.ok()??,
        };
        Some((&named.name, network, hash))
    });
    let views: Vec<_> = join_all(hashes).await.into_iter().flatten().collect();
    let agreed = views.iter().map(|(.., hash)| hash).all_equal_value().ok();
    let confirmed = views
        .iter()
        .filter(|(_, network, _)| network.confirmed)
        .map(|(.., hash)| hash)
        .all_equal_value()
        .ok();
    let seen = views.iter().map(|(name, _, hash)| format!("{name} has {hash}")).join(", ");
    let Some(hash) = agreed.or(confirmed) else {
        bail!(
            "the sources are on different chains: at finalized block {number}, {seen}. Correct \
             the wrong `url`, or give the right node its `network`"
        );
    };
    if agreed.is_none() {
        warn!(
            "the sources disagree at finalized block {number}, so the node that matches `network` \
             decides: {seen}"
        );
    }
    let chain_id = views
        .iter()
        .filter(|(.., theirs)| theirs == hash)
        .find_map(|(_, network, _)| network.chain_id);
    Ok((chain_id, Some(BlockRef { number, hash: hash.clone() })))
}

async fn ask(named: &NamedSource) -> Option<(&NamedSource, Network, BlockRef)> {
    let (network, finalized) =
        tokio::try_join!(named.source.network(), named.source.finalized_head()).ok()?;
    Some((named, network, finalized?))
}

/// Checks a source against the finalized mark or, where it lacks that block, against the chain's
/// identity.
pub async fn verify(
    source: &dyn Source,
    identity: &Identity,
    mark: Option<&BlockRef>,
) -> Result<(), Failure> {
    if let (Some(theirs), Some(ours)) = (source.network().await?.chain_id, identity.chain_id)
        && theirs != ours
    {
        let message = format!("it is on chain {theirs}, and the stored blocks are of chain {ours}");
        return Err(Failure::new(Reason::Fork, message).with_outlook(Outlook::Refused));
    }
    let mut outcome = Ok(());
    for block in mark.into_iter().chain(&identity.block) {
        match source.hash_at(block.number).await {
            Ok(hash) if hash.as_ref() == Some(&block.hash) => return Ok(()),
            Ok(_) => return Err(contradiction(block)),
            Err(failure) => outcome = Err(failure),
        }
    }
    // An equal origin proves little, since forks share it.
    if let Some(origin) = identity.origin.as_ref().filter(|_| outcome.is_err())
        && source.hash_at(origin.number).await?.as_ref() != Some(&origin.hash)
    {
        return Err(contradiction(origin));
    }
    outcome
}

pub fn contradiction(finalized: &BlockRef) -> Failure {
    Failure::new(Reason::Fork, format!("its chain lacks the finalized {finalized}"))
        .with_outlook(Outlook::ContradictsFinal)
}
