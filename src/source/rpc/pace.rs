//! When to poll for the next block: often around the time it is due, and rarely otherwise. It goes
//! by when blocks were seen to arrive, because their timestamps say little about that.

use std::{collections::VecDeque, time::Duration};

use itertools::Itertools;
use tokio::time::Instant;

const REMEMBERED: usize = 16;
/// Polls within the time in which most blocks arrive.
const POLLS_WHEN_DUE: u32 = 6;
const SHORTEST: Duration = Duration::from_millis(10);
const UNPRACTISED: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(3);

/// A node that answers sooner than this is better polled often, for its head alone.
const NEAR: Duration = Duration::from_millis(30);

#[derive(Default)]
pub struct Pace {
    last_seen: Option<Instant>,
    gaps: VecDeque<Duration>,
}

impl Pace {
    pub fn saw_blocks(&mut self, now: Instant, count: u64) {
        if let Some(last) = self.last_seen.replace(now) {
            self.gaps.push_back((now - last).div_f64(count.max(1) as f64));
            self.gaps.drain(..self.gaps.len().saturating_sub(REMEMBERED));
        }
    }

    /// For a steady chain on a distant node, where one poll outlasts the time in which a block is
    /// due: how long to wait for the one poll that should find it. Each comes a little earlier
    /// than the last, and one that is too early is repeated at once.
    pub fn aim(&self, now: Instant, round_trip: Duration) -> Option<Duration> {
        let ([early, usual, late], waited) = (self.spread()?, now - self.last_seen?);
        let mean =
            (self.gaps.iter().sum::<Duration>() / self.gaps.len() as u32).min(usual + round_trip);
        let is_steady = late - early < 2 * round_trip && waited < mean + 2 * round_trip;
        (round_trip > NEAR && is_steady)
            .then(|| mean.saturating_sub(round_trip / 5).saturating_sub(waited))
    }

    /// The short, the usual and the long gaps between blocks.
    fn spread(&self) -> Option<[Duration; 3]> {
        let (gaps, count) = (self.gaps.iter().copied().sorted().collect_vec(), self.gaps.len());
        (count >= 3).then(|| [count / 8, count / 2, count - 1 - count / 4].map(|at| gaps[at]))
    }

    /// How long to wait before the next poll.
    pub fn wait(&mut self, now: Instant) -> Duration {
        let waited = now - *self.last_seen.get_or_insert(now);
        let Some([early, usual, late]) = self.spread() else {
            return (waited / 4).clamp(UNPRACTISED, LONGEST / 3);
        };
        let step =
            ((late - early) / POLLS_WHEN_DUE).max((usual / 25).min(10 * SHORTEST)).max(SHORTEST);
        // The last block was itself seen late, and a pace that quickens must be noticed.
        let wait = match early.saturating_sub(step + step / 2).checked_sub(waited) {
            Some(until_due) if until_due >= SHORTEST / 2 => {
                until_due.min(usual / 2).max(SHORTEST / 2)
            }
            _ => step.max(waited.saturating_sub(late) / 3).min(LONGEST / 3),
        };
        wait.min(LONGEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The median delay in milliseconds, and the polls for each block.
    fn follow(gap_ms: std::ops::RangeInclusive<u64>) -> (u128, usize) {
        let (mut random, mut pace, start) =
            (fastrand::Rng::with_seed(1), Pace::default(), Instant::now());
        let (mut now, mut mined, mut delays, mut polls) = (start, start, vec![], 0);
        for _ in 0..300 {
            mined += Duration::from_millis(random.u64(gap_ms.clone()));
            while now < mined {
                now += pace.wait(now);
                polls += 1;
            }
            pace.saw_blocks(now, 1);
            delays.push((now - mined).as_millis());
        }
        delays.sort();
        (delays[150], polls / 300)
    }

    #[test]
    fn a_distant_node_is_polled_little_more_than_once_a_block() {
        let (round_trip, gap) = (Duration::from_millis(150), Duration::from_secs(1));
        let (mut pace, start, mut delays, mut polls) = (Pace::default(), Instant::now(), vec![], 0);
        let mut now = start;
        for mined in (1..=300).map(|number| start + gap * number) {
            let sent = loop {
                let sent = now + pace.aim(now, round_trip).unwrap_or_else(|| pace.wait(now));
                (now, polls) = (sent + round_trip, polls + 1);
                if sent + round_trip / 2 >= mined {
                    break sent;
                }
            };
            pace.saw_blocks(sent, 1);
            delays.push((now - mined).as_millis());
        }
        delays.sort();
        assert!(delays[150] <= 200 && polls <= 450, "{} ms, {polls} polls", delays[150]);
    }

    #[test]
    fn finds_blocks_soon_in_few_polls() {
        for (gaps, delay_ms) in
            [(500..=500, 15), (400..=600, 20), (2000..=2000, 50), (11_500..=12_500, 100)]
        {
            let (delay, polls) = follow(gaps.clone());
            assert!(delay <= delay_ms && polls <= 9, "{gaps:?}: {delay} ms, {polls} polls");
        }
    }
}
