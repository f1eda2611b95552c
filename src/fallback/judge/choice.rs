//! Which source to read.

use super::{BACKFILL_BLOCKS, Judge, Stream, Watched, ms};
use crate::{
    fallback::{
        PreferPrimary,
        signals::{Action, Health, Standing, Verdict},
    },
    source::Outlook,
};

impl Judge {
    pub(super) fn choose(&mut self) {
        let usable = |at: &usize| !self.sources[*at].is_benched();
        let mut all = 0..self.sources.len();
        if usable(&self.reading) && self.stream != Stream::Closed {
            match (0..self.reading).find(|&at| self.is_worth_going_back_to(at)) {
                Some(better) => self.open(better),
                None if matches!(self.stream, Stream::OpensAt(at) if at <= self.now) => {
                    self.open(self.reading);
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
        let (source, half_lag) = (&self.sources[at], ms(self.policy.max_lag_ms) / 2);
        let Some(head) = source.head() else { return false };
        let keeps_up = !self.is_far(self.best_head().unwrap_or(0).saturating_sub(head), half_lag)
            && Some(head) >= self.position;
        // On a fast chain no poll ever finds it level with the source being read.
        let is_on_its_heels = !self.is_backfill()
            && source.trails.is_some_and(|blocks| !self.is_far(blocks, half_lag));
        let has_history =
            head > self.position.unwrap_or(self.first_block).saturating_add(BACKFILL_BLOCKS);
        self.policy.prefer_primary == PreferPrimary::Eager
            && (source.health == Health::Healthy
                && source.fails == 0
                && source.standing == Standing::Compatible)
            && (keeps_up || is_on_its_heels || has_history)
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
}
