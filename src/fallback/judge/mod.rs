//! Which source to read, and when. A pure state machine: it is told the time and what happened, and
//! says what to do.

mod choice;
mod freshness;
mod health;

use std::time::Duration;

use self::freshness::BlockTime;
use super::{
    Policy,
    signals::{Action, Check, Health, Input, Notice, Standing, Time},
};
use crate::source::{Failure, Reason};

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
    /// Since when those have failed.
    failing_since: Option<Time>,
    /// Why its last poll failed, if it did.
    poll_failure: Option<Failure>,
    /// How far its head was below the position when it was polled, if it had risen since the poll
    /// before.
    trails: Option<u64>,
    block_time: BlockTime,
    /// Whether a rate limit holds it back. Set from outside before each step.
    pub is_throttled: bool,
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
    pub regressed: bool,
    /// Since when no source has had the stored position.
    regressed_since: Option<Time>,
    /// When the source being read last gave a sign of life, or could first have.
    heard_at: Time,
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
    /// While it lags: the fewest blocks by which it has, and when that was.
    least_lag: Option<(u64, Time)>,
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
            failing_since: None,
            poll_failure: None,
            trails: None,
            block_time: BlockTime::default(),
            is_throttled: false,
        };
        Self {
            policy,
            sources: vec![watched; sources],
            active: 0,
            switches: 0,
            stalled: false,
            regressed: false,
            regressed_since: None,
            heard_at: Time::ZERO,
            reading: 0,
            stream: Stream::OpensAt(Time::ZERO),
            first_block,
            position,
            waiting_since: Some(Time::ZERO),
            unanswered_since: None,
            outrun_since: None,
            least_lag: None,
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
            Input::Waiting => {
                (self.waiting_since, self.heard_at) =
                    (self.unanswered_since.take().or(Some(now)), now);
            }
            Input::StreamFailed(failure) => self.stream_failed(failure),
            Input::Polled(source, outcome) => self.polled(source, outcome),
            Input::Probed(source, outcome) => self.probed(source, outcome),
            Input::Tick => {}
        }
        self.end_cooldowns();
        // Between a delivery and the next wait the batch is still on its way to the store.
        if self.waiting_since.is_some() {
            self.judge_liveness();
            self.judge_freshness();
            self.judge_regression();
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
        (source.fails, source.not_before) = (0, now);
        // A source that fails at one block may well give signs of life in between.
        if moved || self.heard_at + ms(self.policy.freshness_tick_ms) <= now {
            (source.tries, source.failing_since) = (0, None);
        }
        source.verified |= moved;
        self.at_tip = !self.is_backfill() || self.sources[reading].head() <= position;
        self.activate(reading);
        self.set_health(reading, Health::Healthy);
        if moved && std::mem::take(&mut self.stalled) {
            self.report(Notice::Stalled(false));
        }
    }

    fn open(&mut self, at: usize) {
        if at != self.reading {
            (self.waiting_since, self.outrun_since, self.reading) = (Some(self.now), None, at);
            (self.heard_at, self.sources[at].failing_since) = (self.now, None);
            self.least_lag = None;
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
                self.report(Notice::Retrying(at, cause));
            }
            (before, health) if before != health => self.report(Notice::Health(at, health)),
            _ => {}
        }
    }

    fn report(&mut self, notice: Notice) {
        self.actions.push(Action::Report(notice));
    }
}
