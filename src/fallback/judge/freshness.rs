//! Whether a source that works keeps up with the others, in blocks and in time.

use std::time::Duration;

use super::{Judge, ms};
use crate::{
    fallback::signals::{Check, Notice, Time},
    source::{Failure, Reason},
};

/// The chain's pace is taken over up to this long.
const WINDOW: Duration = Duration::from_secs(120);

/// How long the chain takes for a block, going by one source's polls.
#[derive(Clone, Debug, Default)]
pub struct BlockTime {
    first: Option<(u64, Time)>,
    mean: Option<Duration>,
}

impl BlockTime {
    pub fn saw(&mut self, head: u64, at: Time) {
        let (first, since) = *self.first.get_or_insert((head, at));
        if head > first {
            self.mean = Some((at - since).div_f64((head - first) as f64));
        }
        if head < first || at - since > WINDOW {
            self.first = Some((head, at));
        }
    }
}

impl Judge {
    /// Whether so many blocks exceed `maxLagBlocks`, and are also more than `time` of the chain.
    pub(super) fn is_far(&self, blocks: u64, time: Duration) -> bool {
        let leader = self
            .sources
            .iter()
            .filter(|source| !source.is_benched())
            .max_by_key(|source| source.head());
        let mean = leader.and_then(|leader| leader.block_time.mean);
        let is_long =
            mean.is_none_or(|mean| mean.as_secs_f64() * blocks as f64 >= time.as_secs_f64());
        is_long && self.policy.max_lag_blocks.is_some_and(|limit| blocks > limit)
    }

    /// Benches the source being read if it trails another, or has brought nothing for too long
    /// while another is ahead.
    pub(super) fn judge_freshness(&mut self) {
        self.at_tip |= !self.is_backfill();
        let (reading, waited, best) = (self.reading, self.staleness(), self.best_other());
        let (source, policy) = (&self.sources[reading], &self.policy);
        let least_lag = self.least_lag.take();
        let position = self.position.or(self.first_block.checked_sub(1));
        let stale = policy.max_staleness_ms.is_some_and(|limit| waited >= ms(limit));
        if source.is_benched() {
            return;
        }
        let Some((best, seen_at)) = best.filter(|&(best, _)| Some(best) > position) else {
            if stale && !self.stalled && source.head() <= position {
                self.stalled = true;
                self.report(Notice::Stalled(true));
            }
            return;
        };
        let outrun_for = self.now - *self.outrun_since.get_or_insert(self.now);
        // The delay lets it deliver the blocks that end a stall of the whole chain.
        let outrun = outrun_for >= ms(policy.freshness_tick_ms);
        let (behind, limit) = (
            best - position.unwrap_or(0),
            ms(policy.max_lag_ms) * if source.is_throttled { 2 } else { 1 },
        );
        let lagging = self.is_far(behind, limit.saturating_sub(outrun_for));
        let least_lag =
            least_lag.filter(|&(least, _)| least <= behind).unwrap_or((behind, self.now));
        self.least_lag = lagging.then_some(least_lag);
        // Under a rate limit it may deliver and still never catch up. Only the other's next poll
        // shows that.
        let gains_nothing = source.is_throttled
            && self.now > least_lag.1 + ms(policy.head_ttl_ms) + ms(policy.freshness_tick_ms);
        let has_more = source.head.is_none_or(|(head, _)| Some(head) > position);
        let silent = outrun && waited >= ms(policy.head_ttl_ms.max(policy.freshness_tick_ms));
        // A head that is older than the other's says nothing: we may be the slow ones.
        let confirmed = source.head.is_some_and(|(_, asked)| asked >= seen_at);
        if lagging && ((self.at_tip && (silent || gains_nothing)) || (!has_more && confirmed)) {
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
        } else if lagging && !has_more && source.fails == 0 && !source.is_throttled {
            self.sources[reading].next_poll = self.now;
        }
    }

    /// One low head may come from a lagging backend, so it has to last.
    pub(super) fn judge_regression(&mut self) {
        let is_below = self.best_head().is_some_and(|head| Some(head) < self.position);
        self.regressed_since = is_below.then(|| self.regressed_since.unwrap_or(self.now));
        let regressed = self
            .regressed_since
            .is_some_and(|since| self.now > since + ms(self.policy.head_ttl_ms));
        if std::mem::replace(&mut self.regressed, regressed) != regressed {
            self.report(Notice::Regressed(regressed));
        }
    }
}
