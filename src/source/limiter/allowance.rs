//! How fast an endpoint may be asked: by the manifest's `rateLimit`, and by what it accepted until
//! it refused.

use std::{collections::VecDeque, time::Duration};

use itertools::Itertools;
use tokio::time::Instant;

/// No provider counts over a longer window, apart from quotas.
const REMEMBERED: Duration = Duration::from_secs(65);
/// Fewer accepted calls than this say nothing about a rate.
const EVIDENCE: usize = 10;
const SLOWEST: f64 = 1.0;
/// The share of a learned ceiling that is used at first.
const MARGIN: f64 = 0.97;
/// The rate is back at the ceiling after this long, or after this many calls if they take longer.
const PLATEAU: (f64, f64) = (4.0, 50.0);
/// A batch holds so many seconds' worth of calls. A provider's window has room for whole batches
/// only, so they are small, unless requests are too slow to use the rate in small ones.
const BATCH_SECONDS: (f64, f64) = (0.05, 0.1);
const PROBE_GAPS: (Duration, Duration) = (Duration::from_millis(25), Duration::from_secs(5));
/// A timer that fires this late costs none of the rate.
const SLACK: Duration = Duration::from_millis(10);

pub struct Allowance {
    configured: Option<f64>,
    /// When each accepted request was sent, and its calls.
    accepted: VecDeque<(Instant, usize)>,
    learned: Option<Learned>,
    refusals: Option<Refusals>,
    /// What was sent before this belongs to refusals that have ended.
    recovered_at: Instant,
    pub last_refused: Option<Instant>,
    pub free_at: Instant,
}

struct Learned {
    ceiling: f64,
    /// Calls that have had to wait since. Only they make the rate grow, so an idle source keeps
    /// what was learned.
    delayed: usize,
}

/// A spell in which nothing gets through.
struct Refusals {
    since: Instant,
    count: u32,
}

impl Allowance {
    pub fn new(configured: Option<f64>, now: Instant) -> Self {
        Self {
            configured,
            accepted: VecDeque::new(),
            learned: None,
            refusals: None,
            recovered_at: now,
            last_refused: None,
            free_at: now,
        }
    }

    /// Calls a second. It stays long near the ceiling, and leaves it ever faster in case that has
    /// been lifted.
    pub fn rate(&self) -> Option<f64> {
        let learned = self.learned.as_ref().map(|&Learned { ceiling, delayed }| {
            let plateaus = delayed as f64 / (PLATEAU.0 * ceiling).max(PLATEAU.1);
            ceiling * (MARGIN + (1.0 - MARGIN) * plateaus.powi(3))
        });
        learned.into_iter().chain(self.configured).reduce(f64::min)
    }

    /// How long nothing has got through.
    pub fn refused_for(&self, now: Instant) -> Duration {
        self.refusals.as_ref().map_or(Duration::ZERO, |refusals| now - refusals.since)
    }

    /// Books as many of `wanted` calls as one request may hold. Not before `free_at`.
    pub fn take(&mut self, now: Instant, wanted: usize, was_delayed: bool) -> usize {
        let rate = self.rate().unwrap_or(f64::INFINITY);
        let calls = if self.refusals.is_some() {
            1
        } else {
            let unused = (now - self.free_at).saturating_sub(SLACK).as_secs_f64();
            wanted.min((rate * (BATCH_SECONDS.0 + unused).min(BATCH_SECONDS.1)) as usize).max(1)
        };
        let mut gap = Duration::from_secs_f64(calls as f64 / rate);
        if self.refusals.is_some() {
            gap = gap.max((self.refused_for(now) / 8).clamp(PROBE_GAPS.0, PROBE_GAPS.1));
        }
        self.free_at = (if now - self.free_at < SLACK { self.free_at } else { now }) + gap;
        if let Some(learned) = self.learned.as_mut().filter(|_| was_delayed) {
            learned.delayed += calls;
        }
        calls
    }

    pub fn note_accepted(&mut self, sent: Instant, calls: usize) {
        while self.accepted.pop_front_if(|(old, _)| sent - *old > REMEMBERED).is_some() {}
        self.accepted.push_back((sent, calls));
    }

    pub fn note_refused(&mut self, now: Instant, sent: Instant, pause: Duration) {
        self.last_refused = Some(now);
        self.free_at = self.free_at.max(now + pause.max(PROBE_GAPS.0));
        if sent >= self.recovered_at {
            self.refusals.get_or_insert(Refusals { since: now, count: 0 }).count += 1;
        }
    }

    /// A whole request has got through. If it ends a spell of refusals, the provider's window has
    /// just turned.
    pub fn note_passed(&mut self, now: Instant, sent: Instant) {
        let Some(refusals) = self.refusals.take_if(|refusals| sent >= refusals.since) else {
            return;
        };
        self.recovered_at = now;
        let rate = self.rate().unwrap_or(f64::INFINITY);
        // Gateways refuse a request now and then, whatever the rate.
        let is_chance = refusals.count == 1
            && self.learned.as_ref().is_some_and(|learned| rate <= learned.ceiling);
        if let Some(accepted) = self.accepted_rate(sent).filter(|_| !is_chance) {
            self.learned = Some(Learned { ceiling: accepted.min(rate).max(SLOWEST), delayed: 0 });
        }
    }

    /// The provider's window is unknown, so this is the rate of the fullest one that ends at `end`.
    fn accepted_rate(&self, end: Instant) -> Option<f64> {
        let earlier = self.accepted.iter().filter(|(sent, _)| *sent < end).sorted().rev();
        let windows = earlier.scan(0, |total, (sent, calls)| {
            *total += calls;
            Some((*total, (end - *sent).as_secs_f64().max(1.0)))
        });
        windows
            .filter(|(calls, _)| *calls >= EVIDENCE)
            .map(|(calls, seconds)| calls as f64 / seconds)
            .reduce(f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROUND_TRIP: Duration = Duration::from_millis(100);

    /// Asks as fast as it may for so many seconds. Returns the calls that were accepted, and those
    /// that were refused.
    fn press(
        configured: Option<f64>,
        batch: usize,
        seconds: u64,
        mut admits: impl FnMut(Instant) -> bool,
    ) -> (usize, usize) {
        let start = Instant::now();
        let (mut allowance, mut in_flight) =
            (Allowance::new(configured, start), VecDeque::<(Instant, _, _)>::new());
        let (mut accepted, mut refused) = (0, 0);
        for now in (0..seconds * 1000).map(|ms| start + Duration::from_millis(ms)) {
            while let Some((sent, calls, passed)) =
                in_flight.pop_front_if(|(sent, ..)| now - *sent >= ROUND_TRIP)
            {
                allowance.note_accepted(sent, passed);
                match passed == calls {
                    true => allowance.note_passed(now, sent),
                    false => allowance.note_refused(now, sent, Duration::ZERO),
                }
                (accepted, refused) = (accepted + passed, refused + calls - passed);
            }
            if in_flight.len() < 10 && now >= allowance.free_at {
                let calls = allowance.take(now, batch, true);
                in_flight.push_back((now, calls, (0..calls).filter(|_| admits(now)).count()));
            }
        }
        (accepted, refused)
    }

    fn window(count: usize, seconds: u64) -> impl FnMut(Instant) -> bool {
        let mut admitted = VecDeque::new();
        move |now| {
            admitted.retain(|at: &Instant| now - *at < Duration::from_secs(seconds));
            let has_room = admitted.len() < count;
            admitted.extend(has_room.then_some(now));
            has_room
        }
    }

    #[test]
    fn learns_a_window_of_any_length() {
        for (count, seconds, batch) in
            [(50, 1, 40), (5, 1, 10), (500, 1, 100), (20, 10, 1), (600, 60, 20)]
        {
            let (accepted, refused) = press(None, batch, 300, window(count, seconds));
            let allowed = count * 300 / seconds as usize;
            assert!(
                accepted * 100 >= allowed * 90 && refused * 100 <= accepted * 25,
                "{count} in {seconds} s: {accepted}, {refused}"
            );
        }
    }

    #[test]
    fn a_configured_rate_is_kept_and_used() {
        let (accepted, refused) = press(Some(42.0), 40, 40, window(50, 1));
        assert!((1660..=1690).contains(&accepted) && refused == 0, "{accepted}, {refused}");
    }

    #[test]
    fn a_lifted_limit_is_left_behind() {
        let (mut limit, start) = (window(20, 1), Instant::now());
        let (accepted, _) =
            press(None, 100, 60, |now| now - start > Duration::from_secs(10) || limit(now));
        assert!(accepted > 200_000, "{accepted}");
    }

    #[test]
    fn refusals_by_chance_do_not_choke_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let (accepted, _) = press(None, 1, 600, |_| random.u8(..100) >= 3);
        assert!(accepted > 600 * 30, "{accepted}");
    }
}
