//! Carries out the judge's decisions: one stream on the data path, with polls and probes beside it.

use std::{future::pending, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use futures_util::{StreamExt, stream::BoxStream};
use itertools::Itertools;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tracing::{debug, info, warn};

use super::{
    Branch, Event, FallbackMetrics, Job, Policy,
    follower::{SharedBranch, session},
    judge::Judge,
    signals::{Action, Health, Input, Notice, Sighting, Standing, Verdict},
};
use crate::{
    chain::Block,
    source::{Failure, NamedSource, Reason, Source, StreamError, StreamRange, http::within},
    support::queue,
};

/// For a probe, and for checking a source's chain.
const CHECK_TIMEOUT: Duration = Duration::from_secs(30);
/// A source that keeps failing is mentioned again after this long, or sooner if its cause changes.
const REMINDER: Duration = Duration::from_secs(30);

/// What the rest of the process sees of the sources.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceStatus {
    pub head: Option<u64>,
    pub source: String,
    /// Why no blocks are coming, if that is the sources' doing.
    pub trouble: Option<String>,
}

struct Supervisor {
    sources: Vec<NamedSource>,
    job: Job,
    branch: SharedBranch,
    judge: Judge,
    poll_timeout: Duration,
    stream: Option<BoxStream<'static, Result<Event, Failure>>>,
    checks: JoinSet<Input>,
    mentioned: Vec<Option<(Reason, Option<i64>, Instant)>>,
}

/// Sends the canonical chain after `branch` to `events`. Returns when the job's range is delivered
/// and final.
pub async fn supervise(
    sources: Vec<NamedSource>,
    policy: Policy,
    job: Job,
    branch: Branch,
    events: queue::Sender<Event>,
    watchers: Option<(FallbackMetrics, watch::Sender<SourceStatus>)>,
) -> Result<()> {
    let position = branch.position().map(|block| block.number);
    let mut this = Supervisor {
        poll_timeout: policy
            .head_poll_timeout_ms
            .map_or(Duration::MAX, |ms| Duration::from_millis(ms.into())),
        judge: Judge::new(policy, sources.len(), job.range.from, position),
        mentioned: vec![None; sources.len()],
        branch: SharedBranch::new(branch),
        stream: None,
        checks: JoinSet::new(),
        sources,
        job,
    };
    let start = Instant::now();
    let (mut input, mut outgoing, mut first) = (Input::Tick, None::<Event>, true);
    loop {
        let actions = this.judge.step(start.elapsed(), input);
        let changed = std::mem::take(&mut first)
            || actions.iter().any(|action| matches!(action, Action::Report(_)));
        actions.into_iter().try_for_each(|action| this.perform(action))?;
        if let Some((metrics, status)) = &watchers {
            this.publish(metrics, status, changed);
        }
        input = tokio::select! {
            biased;
            Some(checked) = this.checks.join_next() => checked?,
            room = events.reserve(outgoing.as_ref().map_or(0, weight)), if outgoing.is_some() => {
                outgoing.take().into_iter().zip([room]).for_each(|(event, room)| events.send(room, event));
                // A source that is never short of data would otherwise keep the worker thread to itself.
                tokio::task::yield_now().await;
                Input::Waiting
            }
            next = next_of(&mut this.stream), if outgoing.is_none() => match next {
                None => return Ok(()),
                Some(Err(failure)) => {
                    this.stream = None;
                    Input::StreamFailed(failure)
                }
                Some(Ok(event)) => {
                    let head = if let Event::Blocks { head, .. } = event { head } else { None };
                    outgoing = Some(event);
                    let position = this.branch.position().map(|block| block.number);
                    // While the last block waits for finality, a source has nothing more to bring than its head.
                    let at_end = position.is_some_and(|position| position >= this.job.range.last());
                    Input::Delivered { position: if at_end { position.max(head) } else { position }, head }
                }
            },
            () = sleep_until(start + this.judge.wake_at()) => Input::Tick,
        };
    }
}

fn weight(event: &Event) -> usize {
    if let Event::Blocks { blocks, .. } = event {
        blocks.iter().map(Block::weight).sum()
    } else {
        0
    }
}

async fn next_of<T>(stream: &mut Option<BoxStream<'static, T>>) -> Option<T> {
    match stream {
        Some(stream) => stream.next().await,
        None => pending().await,
    }
}

impl Supervisor {
    fn perform(&mut self, action: Action) -> Result<()> {
        let source = |at: usize| self.sources[at].source.clone();
        match action {
            Action::Open(at) => {
                self.stream = Some(session(source(at), self.job.clone(), self.branch.clone()))
            }
            Action::Close => self.stream = None,
            Action::Poll { source: at, verify } => {
                let polled = poll(
                    source(at),
                    self.branch.clone(),
                    self.job.finalized_only,
                    self.poll_timeout,
                    verify,
                );
                self.checks.spawn(async move { Input::Polled(at, polled.await) });
            }
            Action::Probe { source: at, block } => {
                let probed = probe(source(at), self.job.clone(), block);
                self.checks.spawn(async move { Input::Probed(at, probed.await) });
            }
            Action::Report(notice) => self.log(notice),
            Action::GiveUp(verdict) => return Err(self.explain(verdict)),
        }
        Ok(())
    }

    fn log(&mut self, notice: Notice) {
        let name = |at: usize| &self.sources[at].name;
        match notice {
            Notice::Health(at, Health::Unhealthy(check, cause)) => {
                warn!(
                    check = check.label(),
                    reason = cause.reason.label(),
                    "source {} is unhealthy: {cause}",
                    name(at)
                );
                self.mentioned[at] = Some((cause.reason, cause.code, Instant::now()));
            }
            Notice::Health(at, Health::Healthy) => info!("source {} is healthy", name(at)),
            Notice::Health(at, Health::Unknown) => {
                info!("source {} has served its cooldown", name(at))
            }
            Notice::Switched { from, to } => match &self.judge.sources[from].health {
                Health::Unhealthy(_, cause) => {
                    warn!("switched from source {} to {}: {cause}", name(from), name(to))
                }
                _ => info!(
                    "switched from source {} back to {}, which is healthy again",
                    name(from),
                    name(to)
                ),
            },
            Notice::Retrying(at, cause) => {
                let is_known = |(reason, code, at): (_, _, Instant)| {
                    (reason, code) == (cause.reason, cause.code) && at.elapsed() < REMINDER
                };
                if self.mentioned[at].is_some_and(is_known) {
                    return debug!("source {} failed again: {cause}", name(at));
                }
                warn!("source {} failed, and will be tried again: {cause}", name(at));
                self.mentioned[at] = Some((cause.reason, cause.code, Instant::now()));
            }
            Notice::Stalled(true) => {
                warn!("no source has had a new block for {} s", self.judge.staleness().as_secs())
            }
            Notice::Stalled(false) => info!("the chain has new blocks again"),
        }
    }

    fn causes(&self) -> Option<Vec<(&str, &Failure)>> {
        let causes = self.sources.iter().zip(&self.judge.sources).map(|(named, watched)| {
            match &watched.health {
                Health::Unhealthy(_, cause) => Some((named.name.as_str(), cause)),
                _ => None,
            }
        });
        causes.collect()
    }

    fn explain(&self, verdict: Verdict) -> anyhow::Error {
        let causes = self.causes().unwrap_or_default();
        let list = causes
            .iter()
            .map(|(name, cause)| format!("\n  {name}: {cause} ({})", cause.remedy()))
            .join("");
        match verdict {
            Verdict::DownTooLong => {
                anyhow!("every source has been down for allDownTimeoutMs:{list}")
            }
            Verdict::Refused => anyhow!("no source will serve this manifest:{list}"),
            Verdict::FinalityContradicted => anyhow!(
                "the chain has changed below the finalized mark, so nothing more is \
                 stored:{list}\nIf the sources are right, run `squid rollback --to BLOCK` with a \
                 block below the fork, and start again."
            ),
        }
    }

    fn publish(
        &self,
        metrics: &FallbackMetrics,
        status: &watch::Sender<SourceStatus>,
        changed: bool,
    ) {
        metrics.show_freshness(&self.judge);
        if changed {
            metrics.show_sources(
                &self.judge,
                &self.sources.iter().map(|named| named.name.as_str()).collect_vec(),
            );
        }
        status.send_modify(|status| {
            status.head = self.judge.best_head();
            if changed {
                status.source.clone_from(&self.sources[self.judge.active].name);
                let down = self.causes().map(|causes| {
                    causes.iter().map(|(name, cause)| format!("{name}: {cause}")).join("; ")
                });
                status.trouble =
                    down.or_else(|| self.judge.stalled.then(|| "no source has a new block".into()));
            }
        });
    }
}

async fn poll(
    source: Arc<dyn Source>,
    branch: SharedBranch,
    finalized: bool,
    limit: Duration,
    verify: bool,
) -> Result<Sighting, Failure> {
    let head =
        within(limit, if finalized { source.finalized_head() } else { source.head() }).await?;
    let verified = verify
        && match within(CHECK_TIMEOUT, branch.verify(&*source)).await {
            Err(failure) if failure.reason == Reason::Fork => return Err(failure),
            // A source that lacks the blocks to compare is alive, and is asked again next time.
            checked => checked.is_ok(),
        };
    let branch = branch.get();
    let standing = match &head {
        Some(head) if branch.has_orphaned(head) => Standing::Orphaned,
        Some(head) if branch.conflicts_with(head) => Standing::Rival,
        _ => Standing::Compatible,
    };
    Ok(Sighting { head: head.map(|head| head.number), verified, standing })
}

async fn probe(source: Arc<dyn Source>, job: Job, block: u64) -> Result<(), Failure> {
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
