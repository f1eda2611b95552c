//! Which source to read, and when. A pure state machine: it is told the time and what happened, and
//! says what to do.

use std::time::Duration;

use super::{
    Policy, PreferPrimary,
    signals::{Action, Check, Health, Input, Notice, Sighting, Standing, Time, Verdict},
};
use crate::{
    source::{Failure, Outlook, Reason},
    support::retry::{Backoff, QUICK_RETRIES},
};

/// A longer Retry-After is an outage, not flow control.
const LONGEST_FLOW_CONTROL: Duration = Duration::from_secs(10);
/// More blocks than this still to read is a backfill.
const BACKFILL_BLOCKS: u64 = 100;

#[derive(Clone, Debug)]
pub struct Watched {
    pub health: Health,
    pub benched_until: Time,
    /// Set by Retry-After, and by back-off while every source is down.
    not_before: Time,
    /// Its head, and when the question was put.
    head: Option<(u64, Time)>,
    verified: bool,
    standing: Standing,
    passes: u32,
    fails: u32,
    next_poll: Time,
    polling_since: Option<Time>,
    probing: bool,
    /// Failed tries since it last delivered.
    tries: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stream {
    Closed,
    OpensAt(Time),
    Open,
}

#[derive(Debug)]
pub struct Judge {
    policy: Policy,
    pub sources: Vec<Watched>,
    /// The source in use or, while every source is down, the one that was last.
    pub active: usize,
    pub switches: u64,
    pub stalled: bool,
    /// The source being read, which is not yet `active` while it is only being tried.
    reading: usize,
    stream: Stream,
    first_block: u64,
    position: Option<u64>,
    /// Since when the next blocks have been outstanding. `None` while the database is the one
    /// being waited for.
    waiting_since: Option<Time>,
    /// The wait that a sign of life interrupted.
    unanswered_since: Option<Time>,
    /// Since when another source has had blocks that this one has not brought.
    outrun_since: Option<Time>,
    at_tip: bool,
    down_since: Option<Time>,
    ever_delivered: bool,
    now: Time,
    actions: Vec<Action>,
}

fn ms(millis: u32) -> Duration {
    Duration::from_millis(millis.into())
}

impl Watched {
    fn is_benched(&self) -> bool {
        matches!(self.health, Health::Unhealthy(..))
    }

    fn head(&self) -> Option<u64> {
        self.head.map(|(number, _)| number)
    }
}

impl Judge {
    pub fn new(policy: Policy, sources: usize, first_block: u64, position: Option<u64>) -> Self {
        let watched = Watched {
            health: Health::Unknown,
            benched_until: Time::ZERO,
            not_before: Time::ZERO,
            head: None,
            verified: false,
            standing: Standing::Compatible,
            passes: 0,
            fails: 0,
            next_poll: Time::ZERO,
            polling_since: None,
            probing: false,
            tries: 0,
        };
        Self {
            policy,
            sources: vec![watched; sources],
            active: 0,
            switches: 0,
            stalled: false,
            reading: 0,
            stream: Stream::OpensAt(Time::ZERO),
            first_block,
            position,
            waiting_since: Some(Time::ZERO),
            unanswered_since: None,
            outrun_since: None,
            at_tip: false,
            down_since: None,
            ever_delivered: false,
            now: Time::ZERO,
            actions: vec![],
        }
    }

    pub fn step(&mut self, now: Time, input: Input) -> Vec<Action> {
        self.now = now;
        match input {
            Input::Delivered { position, head } => self.delivered(position, head),
            Input::Waiting => self.waiting_since = self.unanswered_since.take().or(Some(now)),
            Input::StreamFailed(failure) => self.stream_failed(failure),
            Input::Polled(source, outcome) => self.polled(source, outcome),
            Input::Probed(source, outcome) => self.probed(source, outcome),
            Input::Tick => {}
        }
        self.end_cooldowns();
        // Between a delivery and the next wait the batch is still on its way to the store.
        if self.waiting_since.is_some() {
            self.judge_freshness();
            self.choose();
        }
        self.schedule_checks();
        std::mem::take(&mut self.actions)
    }

    /// When to send a `Tick` if nothing else happens.
    pub fn wake_at(&self) -> Time {
        let polls = self
            .sources
            .iter()
            .filter(|source| source.polling_since.is_none())
            .map(|source| source.next_poll);
        let benches =
            self.sources.iter().flat_map(|source| [source.benched_until, source.not_before]);
        let opening = if let Stream::OpensAt(at) = self.stream { Some(at) } else { None };
        let timeout = self
            .down_since
            .zip(self.policy.all_down_timeout_ms)
            .map(|(since, limit)| since + ms(limit));
        let due = polls.chain(benches).chain(opening).chain(timeout).filter(|&at| at > self.now);
        due.fold(self.now + ms(self.policy.freshness_tick_ms), Time::min)
    }

    /// The highest head of any source that is believed.
    pub fn best_head(&self) -> Option<u64> {
        self.best_other().map(|(head, _)| head).max(self.sources[self.active].head())
    }

    pub fn lag(&self) -> u64 {
        let own = self.sources[self.active].head().max(self.position);
        self.best_other().zip(own).map_or(0, |((best, _), own)| best.saturating_sub(own))
    }

    /// How long the next blocks have been outstanding.
    pub fn staleness(&self) -> Duration {
        self.waiting_since
            .or(self.unanswered_since)
            .map_or(Duration::ZERO, |since| self.now.saturating_sub(since))
    }

    fn best_other(&self) -> Option<(u64, Time)> {
        let others = self
            .sources
            .iter()
            .enumerate()
            .filter(|&(at, _)| at != self.reading)
            .map(|(_, source)| source);
        others
            .filter(|source| source.verified && !source.is_benched() && source.fails == 0)
            .filter_map(|source| source.head)
            .max()
    }

    fn is_backfill(&self) -> bool {
        self.best_head().is_none_or(|head| {
            head > self.position.unwrap_or(self.first_block).saturating_add(BACKFILL_BLOCKS)
        })
    }

    fn delivered(&mut self, position: Option<u64>, head: Option<u64>) {
        let (moved, now, reading) = (position != self.position, self.now, self.reading);
        self.unanswered_since = self.waiting_since.take().filter(|_| !moved);
        self.outrun_since = self.outrun_since.filter(|_| !moved);
        (self.position, self.down_since, self.ever_delivered) = (position, None, true);
        let source = &mut self.sources[reading];
        // Its date stays: the batch may have waited, so only a poll says how fresh the head is.
        let polled_at = source.head.map_or(Time::ZERO, |(_, at)| at);
        source.head =
            source.head().max(head).max(position.filter(|_| moved)).map(|head| (head, polled_at));
        (source.tries, source.fails, source.not_before) = (0, 0, now);
        source.verified |= moved;
        self.at_tip = !self.is_backfill() || self.sources[reading].head() <= position;
        self.activate(reading);
        self.set_health(reading, Health::Healthy);
        if moved && std::mem::take(&mut self.stalled) {
            self.report(Notice::Stalled(false));
        }
    }

    fn stream_failed(&mut self, failure: Failure) {
        let (reading, now, backfill) = (self.reading, self.now, self.is_backfill());
        let source = &mut self.sources[reading];
        let pause = match failure.outlook {
            _ if source.is_benched() => None,
            Outlook::Wait { pause, throttled: true }
                if backfill && pause <= LONGEST_FLOW_CONTROL =>
            {
                Some(pause.max(QUICK_RETRIES[0]))
            }
            Outlook::Passing => QUICK_RETRIES.get(source.tries as usize).copied(),
            _ => None,
        };
        source.tries = source.tries.saturating_add(1);
        let backoff = Backoff::up_to(ms(self.policy.all_down_poll_ms)).pause(source.tries);
        match pause {
            Some(pause) => {
                self.stream = Stream::OpensAt(now + pause);
                self.report(Notice::Retrying(reading, failure));
            }
            None => {
                source.not_before = now
                    + if let Outlook::Wait { pause, .. } = failure.outlook {
                        pause.max(backoff)
                    } else {
                        backoff
                    };
                self.stream = Stream::Closed;
                self.bench(reading, Check::Stream, failure);
            }
        }
    }

    fn polled(&mut self, at: usize, outcome: Result<Sighting, Failure>) {
        let (now, policy) = (self.now, &self.policy);
        let source = &mut self.sources[at];
        let asked = source.polling_since.take().unwrap_or(now);
        let interval = if self.down_since.is_some() {
            policy.head_ttl_ms.min(policy.all_down_poll_ms)
        } else {
            policy.head_ttl_ms
        };
        source.next_poll = (asked + ms(interval)).max(source.not_before);
        match outcome {
            Ok(Sighting { head, verified, standing }) => {
                let stuck = standing == Standing::Orphaned
                    && source.standing == standing
                    && source.head() == head;
                source.head = head.map(|head| (head, asked));
                (source.standing, source.passes, source.fails) =
                    (standing, source.passes.saturating_add(1), 0);
                source.verified |= verified;
                if stuck && at != self.reading && !source.is_benched() {
                    self.bench(
                        at,
                        Check::Liveness,
                        Failure::new(Reason::Fork, "it is stuck on an orphaned branch"),
                    );
                }
            }
            Err(Failure { outlook: Outlook::Wait { pause, throttled: true }, .. }) => {
                source.next_poll = source.next_poll.max(now + pause);
            }
            Err(failure) => {
                (source.passes, source.fails) = (0, source.fails.saturating_add(1));
                let other_chain = failure.reason == Reason::Fork;
                if source.fails < policy.liveness_fail_threshold && !other_chain {
                    source.next_poll = source.next_poll.min(now + ms(policy.freshness_tick_ms));
                } else if !source.is_benched()
                    && (at != self.reading || self.staleness() >= ms(self.policy.freshness_tick_ms))
                {
                    self.bench(at, Check::Liveness, failure);
                }
            }
        }
    }

    fn probed(&mut self, at: usize, outcome: Result<(), Failure>) {
        self.sources[at].probing = false;
        match outcome {
            _ if self.sources[at].health != Health::Unknown || at == self.reading => {}
            Ok(()) => self.set_health(at, Health::Healthy),
            Err(failure) => self.bench(at, Check::Capability, failure),
        }
    }

    fn end_cooldowns(&mut self) {
        // While every source is down each is tried anyway, and keeps its cause until it delivers.
        for at in 0..self.sources.len() {
            let source = &mut self.sources[at];
            if self.down_since.is_none()
                && source.is_benched()
                && self.now >= source.benched_until.max(source.not_before)
            {
                (source.passes, source.fails, source.tries) = (0, 0, 0);
                self.set_health(at, Health::Unknown);
            }
        }
    }

    /// Benches the source being read if it trails another, or has brought nothing for too long
    /// while another is ahead.
    fn judge_freshness(&mut self) {
        self.at_tip |= !self.is_backfill();
        let (reading, waited, best) = (self.reading, self.staleness(), self.best_other());
        let source = &self.sources[reading];
        let position = self.position.or(self.first_block.checked_sub(1));
        let stale = self.policy.max_staleness_ms.is_some_and(|limit| waited >= ms(limit));
        let Some((best, seen_at)) = best.filter(|&(best, _)| Some(best) > position) else {
            if stale && !self.stalled && !source.is_benched() && source.head() <= position {
                self.stalled = true;
                self.report(Notice::Stalled(true));
            }
            return;
        };
        if source.is_benched() {
            return;
        }
        // The delay lets it deliver the blocks that end a stall of the whole chain.
        let outrun = self.now
            >= *self.outrun_since.get_or_insert(self.now) + ms(self.policy.freshness_tick_ms);
        let behind = best - position.unwrap_or(0);
        let lagging = self.policy.max_lag_blocks.is_some_and(|limit| behind > limit);
        let has_more = source.head.is_none_or(|(head, _)| Some(head) > position);
        let silent = outrun
            && self.at_tip
            && waited >= ms(self.policy.head_ttl_ms.max(self.policy.freshness_tick_ms));
        // A head that is older than the other's says nothing: we may be the slow ones.
        let confirmed = source.head.is_some_and(|(_, asked)| asked >= seen_at);
        if lagging && (silent || (!has_more && confirmed)) {
            self.bench(
                reading,
                Check::Stream,
                Failure::new(Reason::Lag, format!("it is {behind} blocks behind another source")),
            );
        } else if stale && outrun {
            let message = format!(
                "it has brought nothing for {} s while another source is ahead",
                waited.as_secs()
            );
            self.bench(reading, Check::Stream, Failure::new(Reason::Stale, message));
        } else if lagging && !has_more && source.fails == 0 {
            self.sources[reading].next_poll = self.now;
        }
    }

    fn choose(&mut self) {
        let usable = |at: &usize| !self.sources[*at].is_benched();
        let mut all = 0..self.sources.len();
        if usable(&self.reading) && self.stream != Stream::Closed {
            match (0..self.reading).find(|&at| self.is_worth_going_back_to(at)) {
                Some(better) => self.open(better),
                None if matches!(self.stream, Stream::OpensAt(at) if at <= self.now) => {
                    self.open(self.reading)
                }
                None => {}
            }
        } else if let Some(next) = all
            .clone()
            .filter(usable)
            .find(|&at| !self.is_far_behind(at))
            .or_else(|| all.find(usable))
        {
            self.open(next);
        } else {
            self.try_while_all_down();
        }
    }

    fn is_far_behind(&self, at: usize) -> bool {
        let head = self.sources[at].head().zip(self.policy.max_lag_blocks);
        head.is_some_and(|(head, limit)| {
            Some(head.saturating_add(limit + BACKFILL_BLOCKS)) < self.position
        })
    }

    fn is_worth_going_back_to(&self, at: usize) -> bool {
        let source = &self.sources[at];
        let Some(head) = source.head().filter(|&head| Some(head) >= self.position) else {
            return false;
        };
        let keeps_up = self
            .policy
            .max_lag_blocks
            .is_none_or(|limit| Some(head.saturating_add(limit)) >= self.best_head());
        let has_history =
            head > self.position.unwrap_or(self.first_block).saturating_add(BACKFILL_BLOCKS);
        self.policy.prefer_primary == PreferPrimary::Eager
            && (source.health == Health::Healthy
                && source.fails == 0
                && source.standing == Standing::Compatible)
            && (keeps_up || has_history)
    }

    fn try_while_all_down(&mut self) {
        let since = *self.down_since.get_or_insert(self.now);
        let all = |outlooks: &[Outlook]| {
            self.sources.iter().all(|source| matches!(&source.health, Health::Unhealthy(_, cause) if outlooks.contains(&cause.outlook)))
        };
        let reading = &self.sources[self.reading];
        let promising = self.stream == Stream::Open && reading.fails == 0 && reading.passes > 0;
        let verdict = match self.policy.all_down_timeout_ms {
            _ if all(&[Outlook::ContradictsFinal]) => Some(Verdict::FinalityContradicted),
            // Once it has worked, a refusal may be a gateway's passing mood.
            _ if !self.ever_delivered && all(&[Outlook::Refused, Outlook::ContradictsFinal]) => {
                Some(Verdict::Refused)
            }
            Some(limit) if self.now >= since + ms(limit) && !promising => {
                Some(Verdict::DownTooLong)
            }
            _ => None,
        };
        if let Some(verdict) = verdict {
            return self.actions.push(Action::GiveUp(verdict));
        }
        // A try that hangs, or has nothing to give, makes way for a source that has.
        let overdue = self.now
            >= reading.not_before + ms(self.policy.all_down_poll_ms.max(self.policy.head_ttl_ms));
        let outdoes = |other: &Watched| {
            other.fails == 0 && (reading.fails > 0 || (overdue && other.head() > self.position))
        };
        let candidates = self.sources.iter().enumerate().filter(|&(at, source)| {
            source.not_before <= self.now
                && (self.stream != Stream::Open || (at != self.reading && outdoes(source)))
        });
        if let Some((next, _)) =
            candidates.min_by_key(|(_, source)| (source.fails > 0, source.not_before))
        {
            self.sources[next].not_before = self.now;
            self.open(next);
        }
    }

    fn schedule_checks(&mut self) {
        let (now, policy, lone) = (self.now, &self.policy, self.sources.len() == 1);
        for (at, source) in self.sources.iter_mut().enumerate() {
            if source.polling_since.is_none() && source.next_poll <= now {
                source.polling_since = Some(now);
                self.actions.push(Action::Poll { source: at, verify: !source.verified && !lone });
            }
            let recovered = source.health == Health::Unknown
                && source.passes >= policy.liveness_recover_threshold;
            if let Some(head) = source
                .head()
                .filter(|_| recovered && source.verified && !source.probing && at != self.reading)
            {
                let ahead = self
                    .position
                    .unwrap_or(self.first_block)
                    .saturating_add(policy.capability_lookahead);
                source.probing = true;
                self.actions.push(Action::Probe {
                    source: at,
                    block: ahead.min(head.saturating_sub(policy.capability_tip_margin)),
                });
            }
        }
    }

    fn open(&mut self, at: usize) {
        if at != self.reading {
            (self.waiting_since, self.outrun_since, self.reading) = (Some(self.now), None, at);
        }
        if !self.sources[at].is_benched() {
            self.activate(at);
        }
        self.stream = Stream::Open;
        self.actions.push(Action::Open(at));
    }

    fn activate(&mut self, at: usize) {
        if at != self.active {
            self.switches += 1;
            self.report(Notice::Switched { from: self.active, to: at });
            self.active = at;
        }
    }

    fn bench(&mut self, at: usize, check: Check, failure: Failure) {
        let source = &mut self.sources[at];
        source.benched_until = self.now + ms(self.policy.cooldown_ms);
        // An endpoint may come back as another chain.
        (source.verified, source.passes) = (source.verified && failure.reason == Reason::Lag, 0);
        self.set_health(at, Health::Unhealthy(check, failure));
        let has_alternative = self.sources.iter().any(|source| !source.is_benched());
        if at == self.reading && self.stream != Stream::Closed && has_alternative {
            self.stream = Stream::Closed;
            self.actions.push(Action::Close);
        }
    }

    fn set_health(&mut self, at: usize, health: Health) {
        match (std::mem::replace(&mut self.sources[at].health, health.clone()), health) {
            (Health::Unhealthy(..), Health::Unhealthy(_, cause)) => {
                self.report(Notice::Retrying(at, cause))
            }
            (before, health) if before != health => self.report(Notice::Health(at, health)),
            _ => {}
        }
    }

    fn report(&mut self, notice: Notice) {
        self.actions.push(Action::Report(notice));
    }
}
