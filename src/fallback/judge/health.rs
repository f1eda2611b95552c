//! What failures, polls and probes say of a source.

use super::{Judge, Stream, Watched, ms};
use crate::{
    fallback::signals::{Action, Check, Health, Notice, Sighting, Standing, Time},
    source::{Failure, LONGEST_FLOW_CONTROL, Outlook, Reason},
    support::retry::{Backoff, QUICK_RETRIES},
};

impl Watched {
    /// Whether it is a failure that passes by itself.
    fn is_outage(&self, failure: &Failure) -> bool {
        failure.outlook != Outlook::Refused
            && match failure.reason {
                Reason::Http | Reason::Rpc => true,
                // One that has never answered is more likely a wrong address.
                Reason::Connection => self.head.is_some(),
                _ => false,
            }
    }
}

impl Judge {
    pub(super) fn stream_failed(&mut self, failure: Failure) {
        let (reading, now, backfill, policy) =
            (self.reading, self.now, self.is_backfill(), &self.policy);
        let source = &mut self.sources[reading];
        let asked = if let Outlook::Wait { pause, .. } = failure.outlook {
            pause
        } else {
            Default::default()
        };
        // Data that fails a check does so again, and fetching it costs much more than a refused
        // connection.
        let longest = policy.all_down_poll_ms.max(if failure.reason == Reason::Invalid {
            policy.cooldown_ms
        } else {
            0
        });
        let backoff = Backoff::up_to(ms(longest)).pause(source.tries).max(asked);
        let has_patience = now + backoff
            < *source.failing_since.get_or_insert(now) + ms(policy.backfill_patience_ms);
        let pause = match failure.outlook {
            _ if source.is_benched() => None,
            // History is in no hurry, and the next source may charge for it.
            _ if backfill && failure.is_throttling() && asked <= LONGEST_FLOW_CONTROL => {
                Some(backoff)
            }
            _ if backfill && source.is_outage(&failure) && has_patience => Some(backoff),
            Outlook::Passing => QUICK_RETRIES.get(source.tries as usize).copied(),
            _ => None,
        };
        source.tries = source.tries.saturating_add(1);
        match pause {
            Some(pause) => {
                self.stream = Stream::OpensAt(now + pause);
                self.report(Notice::Retrying(reading, failure));
            }
            None => {
                (source.not_before, self.stream) = (now + backoff, Stream::Closed);
                self.bench(reading, Check::Stream, failure);
            }
        }
    }

    pub(super) fn polled(&mut self, at: usize, outcome: Result<Sighting, Failure>) {
        let (now, policy, source) = (self.now, &self.policy, &mut self.sources[at]);
        let asked = source.polling_since.take().unwrap_or(now);
        let interval =
            policy.head_ttl_ms.min(self.down_since.map_or(u32::MAX, |_| policy.all_down_poll_ms));
        source.next_poll = (asked + ms(interval)).max(source.not_before);
        let failure = match outcome {
            Ok(sighting) => return self.sighted(at, sighting, asked),
            Err(Failure { outlook: Outlook::Wait { pause, throttled: true }, .. }) => {
                source.next_poll = source.next_poll.max(now + pause);
                return;
            }
            Err(failure) => failure,
        };
        (source.passes, source.fails) = (0, source.fails.saturating_add(1));
        let (other_chain, has_failed) =
            (failure.reason == Reason::Fork, source.fails >= policy.liveness_fail_threshold);
        if !has_failed {
            source.next_poll = source.next_poll.min(now + ms(policy.freshness_tick_ms));
        }
        source.poll_failure = Some(failure.clone());
        if other_chain || (has_failed && at != self.reading && !source.is_benched()) {
            self.bench(at, Check::Liveness, failure);
        }
    }

    fn sighted(&mut self, at: usize, Sighting { head, verified, standing }: Sighting, asked: Time) {
        let (number, is_outdone) = (
            head.as_ref().map(|head| head.number),
            self.best_other().is_some_and(|(best, _)| Some(best) >= self.position),
        );
        let source = &mut self.sources[at];
        let lasts = source.standing == standing;
        let is_stuck = lasts && standing == Standing::Orphaned && source.head() == number;
        source.trails = number
            .filter(|_| source.head().is_some() && number > source.head())
            .map(|head| self.position.unwrap_or(0).saturating_sub(head));
        source.head = number.map(|head| (head, asked));
        (source.standing, source.passes, source.fails) =
            (standing, source.passes.saturating_add(1), 0);
        source.verified |= verified;
        number.inspect(|&head| source.block_time.saw(head, asked));
        if is_stuck && at != self.reading && !source.is_benched() {
            self.bench(
                at,
                Check::Liveness,
                Failure::new(Reason::Fork, "it is stuck on an orphaned branch"),
            );
        } else if let Some(head) =
            head.filter(|_| standing == Standing::Rival && at == self.reading && !is_outdone)
        {
            // A stream meets a fork only at its next block, which a shorter branch may not have for
            // long.
            source.next_poll = source.next_poll.min(self.now + ms(self.policy.freshness_tick_ms));
            if lasts && self.waiting_since.is_some() && self.stream == Stream::Open {
                source.standing = Standing::Compatible;
                self.actions.push(Action::Rewind(at, head));
            }
        }
    }

    /// Failed polls bench the source being read only if its stream is silent too.
    pub(super) fn judge_liveness(&mut self) {
        let (source, policy) = (&self.sources[self.reading], &self.policy);
        let mut silence = ms(policy.head_ttl_ms) + ms(policy.freshness_tick_ms);
        let is_outage =
            source.poll_failure.as_ref().is_some_and(|failure| source.is_outage(failure));
        if self.is_backfill() && (source.head.is_some() || is_outage) {
            silence = silence.max(ms(policy.backfill_patience_ms));
        }
        let has_failed =
            source.fails >= policy.liveness_fail_threshold && self.now >= self.heard_at + silence;
        if let Some(failure) =
            source.poll_failure.clone().filter(|_| has_failed && !source.is_benched())
        {
            self.bench(self.reading, Check::Liveness, failure);
        }
    }

    pub(super) fn probed(&mut self, at: usize, outcome: Result<(), Failure>) {
        self.sources[at].probing = false;
        match outcome {
            _ if self.sources[at].health != Health::Unknown || at == self.reading => {}
            Ok(()) => self.set_health(at, Health::Healthy),
            Err(failure) => self.bench(at, Check::Capability, failure),
        }
    }

    pub(super) fn end_cooldowns(&mut self) {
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

    pub(super) fn schedule_checks(&mut self) {
        let (now, policy, lone) = (self.now, &self.policy, self.sources.len() == 1);
        for (at, source) in self.sources.iter_mut().enumerate() {
            if source.polling_since.is_none() && source.next_poll <= now {
                source.polling_since = Some(now);
                // A head below the position may be that of a chain that has started over.
                let is_low = source
                    .head()
                    .is_some_and(|head| at == self.reading && Some(head) < self.position);
                self.actions.push(Action::Poll {
                    source: at,
                    verify: is_low || (!source.verified && !lone),
                });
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
}
