//! When to poll for the next block: often around the time it is due, and rarely otherwise. It goes
//! by when blocks were seen to arrive, because their timestamps say little about that.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

const REMEMBERED: usize = 16;
/// Polls within the time in which most blocks arrive.
const POLLS_WHEN_DUE: u32 = 6;
const SHORTEST: Duration = Duration::from_millis(10);
const UNPRACTISED: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(3);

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

    /// How long to wait before the next poll.
    pub fn wait(&mut self, now: Instant) -> Duration {
        let waited = now - *self.last_seen.get_or_insert(now);
        let mut gaps = Vec::from(self.gaps.clone());
        gaps.sort();
        if gaps.len() < 3 {
            return (waited / 4).clamp(UNPRACTISED, LONGEST / 3);
        }
        let [early, usual, late] =
            [gaps.len() / 8, gaps.len() / 2, gaps.len() - 1 - gaps.len() / 4].map(|at| gaps[at]);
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
    fn finds_blocks_soon_in_few_polls() {
        for (gaps, delay_ms) in
            [(500..=500, 15), (400..=600, 20), (2000..=2000, 50), (11_500..=12_500, 100)]
        {
            let (delay, polls) = follow(gaps.clone());
            assert!(delay <= delay_ms && polls <= 9, "{gaps:?}: {delay} ms, {polls} polls");
        }
    }
}
