//! Polls and probes: what is asked of sources beside the data path.

use std::{sync::Arc, time::Duration};

use futures_util::StreamExt;

use super::{
    Job,
    shared_branch::SharedBranch,
    signals::{Sighting, Standing},
};
use crate::{
    model::BlockRef,
    source::{Failure, Latency, Reason, Source, StreamError, StreamRange, http::within},
};

/// For a probe, and for checking a source's chain.
const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Poll {
    pub source: Arc<dyn Source>,
    pub latency: Arc<Latency>,
    pub least_time: Duration,
    /// Whether it is the finalized head that matters.
    pub finalized: bool,
}

impl Poll {
    /// With `verify`, the source is also checked against the delivered chain.
    pub async fn run(self, branch: SharedBranch, verify: bool) -> Result<Sighting, Failure> {
        let source = &*self.source;
        let asked = if self.finalized { source.finalized_head() } else { source.head() };
        let head = match self.latency.within(self.least_time, asked).await {
            Err(failure) if failure.reason == Reason::Timeout && source.is_throttled() => {
                return Err(Failure::throttled());
            }
            head => head?,
        };
        let verified = verify
            && match within(CHECK_TIMEOUT, branch.verify(source)).await {
                Err(failure) if failure.reason == Reason::Fork => return Err(failure),
                // A source that lacks the blocks to compare is alive, and is asked again next time.
                checked => checked.is_ok(),
            };
        let parts_below = match head.as_ref().filter(|_| verify) {
            Some(head) => parts_below(source, &branch, head).await,
            None => false,
        };
        let branch = branch.get();
        let standing = match &head {
            Some(head) if branch.has_orphaned(head) => Standing::Orphaned,
            Some(head) if parts_below || branch.conflicts_with(head) => Standing::Rival,
            _ => Standing::Compatible,
        };
        Ok(Sighting { head, verified, standing })
    }
}

/// For a head below the position that no stored block can be compared with: whether the source has
/// another block in place of the nearest stored one.
async fn parts_below(source: &dyn Source, branch: &SharedBranch, head: &BlockRef) -> bool {
    let is_low = branch.position().is_some_and(|position| head.number < position.number);
    let nearest =
        branch.get().blocks().take_while(|ours| ours.number <= head.number).last().cloned();
    let Some(ours) = nearest.filter(|ours| is_low && ours.number < head.number) else {
        return false;
    };
    let theirs = within(CHECK_TIMEOUT, source.hash_at(ours.number)).await;
    theirs.is_ok_and(|hash| hash != Some(ours.hash))
}

pub async fn probe(source: Arc<dyn Source>, job: Job, block: u64) -> Result<(), Failure> {
    let mut stream = source
        .stream(StreamRange::single(job.query, block.max(job.range.from).min(job.range.last())));
    within(CHECK_TIMEOUT, async {
        match stream.next().await {
            Some(Err(StreamError::Failed(failure))) => Err(failure),
            _ => Ok(()),
        }
    })
    .await
}
