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
    calls::{Benched, Caller},
    checks,
    follower::Follower,
    judge::Judge,
    shared_branch::SharedBranch,
    signals::{Action, Health, Input, Notice, Verdict},
};
use crate::{
    chain::Block,
    source::{Failure, Latency, NamedSource, Reason},
    support::{queue, reminder::Reminder, steps::Steps},
};

/// What the rest of the process sees of the sources.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceStatus {
    pub head: Option<u64>,
    pub source: String,
    /// Why no blocks are coming, if that is the sources' doing.
    pub trouble: Option<String>,
}

/// Where a supervisor shows how its sources are.
pub struct Watchers {
    pub metrics: FallbackMetrics,
    pub status: watch::Sender<SourceStatus>,
}

pub struct Supervisor {
    sources: Vec<NamedSource>,
    job: Job,
    branch: SharedBranch,
    judge: Judge,
    start: Instant,
    poll_timeout: Duration,
    /// Of each source's head polls.
    latencies: Vec<Arc<Latency>>,
    stream: Option<BoxStream<'static, Result<Event, Failure>>>,
    checks: JoinSet<Input>,
    reminders: Vec<Reminder<(Reason, Option<i64>)>>,
    benched: watch::Sender<Vec<Benched>>,
    watchers: Option<Watchers>,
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
    pub fn new(
        sources: Vec<NamedSource>,
        policy: Policy,
        job: Job,
        branch: Branch,
        watchers: Option<Watchers>,
    ) -> Self {
        let position = branch.position().map(|block| block.number);
        sources.iter().for_each(|named| named.source.recall_checks(&branch.identity.checks));
        Self {
            poll_timeout: policy
                .head_poll_timeout_ms
                .map_or(Duration::MAX, |ms| Duration::from_millis(ms.into())),
            judge: Judge::new(policy, sources.len(), job.range.from, position),
            start: Instant::now(),
            latencies: sources.iter().map(|_| Arc::default()).collect(),
            reminders: vec![Reminder::default(); sources.len()],
            benched: watch::Sender::new(vec![None; sources.len()]),
            branch: SharedBranch::new(branch),
            stream: None,
            checks: JoinSet::new(),
            sources,
            job,
            watchers,
        }
    }

    pub fn caller(&self, tell: impl Fn(Option<String>) + Send + Sync + 'static) -> Caller {
        Caller::new(self.sources.clone(), self.benched.subscribe(), Box::new(tell))
    }

    /// Sends the canonical chain after its branch to `events`. Returns when the job's range is
    /// delivered and final.
    pub async fn run(mut self, events: queue::Sender<Event>) -> Result<()> {
        let (mut input, mut outgoing) = (Input::Tick, None::<Event>);
        self.publish_sources();
        loop {
            self.step(input)?;
            input = tokio::select! {
                biased;
                Some(checked) = self.checks.join_next() => checked?,
                room = events.reserve(outgoing.as_ref().map_or(0, weight)), if outgoing.is_some() => {
                    outgoing.take().into_iter().zip([room]).for_each(|(event, room)| events.send(room, event));
                    // A source that is never short of data would keep the thread to itself.
                    tokio::task::yield_now().await;
                    Input::Waiting
                }
                next = next_of(&mut self.stream), if outgoing.is_none() => match next {
                    None => return Ok(()),
                    Some(Ok(event)) => self.delivered(outgoing.insert(self.with_checks_held(event))),
                    Some(Err(failure)) => {
                        self.stream = None;
                        Input::StreamFailed(failure)
                    }
                },
                () = sleep_until(self.start + self.judge.wake_at()) => Input::Tick,
            };
        }
    }

    fn step(&mut self, input: Input) -> Result<()> {
        for (watched, named) in self.judge.sources.iter_mut().zip(&self.sources) {
            watched.is_throttled = named.source.is_throttled();
        }
        let actions = self.judge.step(self.start.elapsed(), input);
        let has_news = actions.iter().any(|action| matches!(action, Action::Report(_)));
        actions.into_iter().try_for_each(|action| self.perform(action))?;
        if has_news {
            self.publish_sources();
        }
        if let Some(Watchers { metrics, status }) = &self.watchers {
            metrics.show_freshness(&self.judge);
            status.send_modify(|status| status.head = self.judge.best_head());
        }
        Ok(())
    }

    /// A check may have held on a standby, while another source is being read.
    fn with_checks_held(&self, mut event: Event) -> Event {
        if let Event::Blocks { identity, .. } = &mut event {
            let held = self.sources.iter().map(|named| named.source.checks_held());
            let stored = std::mem::take(&mut identity.checks);
            identity.checks = held.chain([stored]).max_by_key(Vec::len).unwrap_or_default();
        }
        event
    }

    fn delivered(&self, event: &Event) -> Input {
        let head = if let Event::Blocks { head, .. } = *event { head } else { None };
        let position = self.branch.position().map(|block| block.number);
        // While the last block waits for finality, a source has nothing more to bring than its
        // head.
        let at_end = position.is_some_and(|position| position >= self.job.range.last());
        Input::Delivered { position: if at_end { position.max(head) } else { position }, head }
    }

    fn perform(&mut self, action: Action) -> Result<()> {
        let source = |at: usize| self.sources[at].source.clone();
        let follower = |at: usize| Follower::new(source(at), self.job.clone(), self.branch.clone());
        match action {
            Action::Open(at) => self.stream = Some(follower(at).into_stream()),
            Action::Rewind(at, head) => {
                self.stream = Some(follower(at).rewound_to(head).into_stream());
            }
            Action::Close => self.stream = None,
            // Its stream tells its head, and needs the whole allowance.
            Action::Poll { source: at, .. }
                if at == self.judge.active
                    && self.stream.is_some()
                    && source(at).is_throttled() =>
            {
                self.checks.spawn(async move { Input::Polled(at, Err(Failure::throttled())) });
            }
            Action::Poll { source: at, verify } => {
                let poll = checks::Poll {
                    source: source(at),
                    latency: self.latencies[at].clone(),
                    least_time: self.poll_timeout,
                    finalized: self.job.finalized_only,
                };
                let polled = poll.run(self.branch.clone(), verify);
                self.checks.spawn(async move { Input::Polled(at, polled.await) });
            }
            Action::Probe { source: at, block } => {
                let probed = checks::probe(source(at), self.job.clone(), block);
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
                self.reminders[at].is_due((cause.reason, cause.code));
            }
            Notice::Health(at, Health::Healthy) => info!("source {} is healthy", name(at)),
            Notice::Health(at, Health::Unknown) => {
                info!("source {} has served its cooldown", name(at));
            }
            Notice::Switched { from, to } => match &self.judge.sources[from].health {
                Health::Unhealthy(_, cause) => {
                    warn!("switched from source {} to {}: {cause}", name(from), name(to));
                }
                _ => info!(
                    "switched from source {} back to {}, which is healthy again",
                    name(from),
                    name(to)
                ),
            },
            Notice::Retrying(at, cause) => {
                match self.reminders[at].is_due((cause.reason, cause.code)) {
                    true => warn!("source {} failed, and will be tried again: {cause}", name(at)),
                    false => debug!("source {} failed again: {cause}", name(at)),
                }
            }
            Notice::Stalled(true) => {
                warn!("no source has had a new block for {} s", self.judge.staleness().as_secs());
            }
            Notice::Regressed(true) => warn!("{}", self.regression()),
            Notice::Regressed(false) => info!("a source has the stored blocks again"),
            Notice::Stalled(false) => info!("the chain has new blocks again"),
        }
    }

    fn regression(&self) -> String {
        let (head, stored) = (
            self.judge.best_head().unwrap_or(0),
            self.branch.position().map_or(0, |block| block.number),
        );
        format!(
            "block {stored} is stored, and no source is past block {head}: wait for them to catch \
             up or, if a development node has started over, run `squid rollback --to 0`"
        )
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
                 block below the fork (0 if a development node has started over), and start again."
            ),
        }
    }

    fn publish_sources(&self) {
        let benched = self.judge.sources.iter().map(|watched| match &watched.health {
            Health::Unhealthy(_, cause) => {
                Some((cause.clone(), self.start + watched.benched_until))
            }
            _ => None,
        });
        self.benched.send_replace(benched.collect());
        let Some(Watchers { metrics, status }) = &self.watchers else { return };
        metrics.show_sources(
            &self.judge,
            &self.sources.iter().map(|named| named.name.as_str()).collect_vec(),
        );
        let down = self
            .causes()
            .map(|causes| causes.iter().map(|(name, cause)| format!("{name}: {cause}")).join("; "));
        status.send_modify(|status| {
            status.source.clone_from(&self.sources[self.judge.active].name);
            let regression = self.judge.regressed.then(|| self.regression());
            status.trouble = regression
                .or(down)
                .or_else(|| self.judge.stalled.then(|| "no source has a new block".into()));
        });
    }
}
