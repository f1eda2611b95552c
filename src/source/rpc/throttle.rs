//! Spaces an endpoint's calls: by the manifest's `rateLimit`, and more widely after the provider
//! has complained.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_GAP: Duration = Duration::from_millis(2);
const WIDEST_GAP: Duration = Duration::from_secs(1);
/// Requests that were under way together are refused together, and count as one complaint.
const ONE_COMPLAINT: Duration = Duration::from_millis(200);
/// The gap halves in this long without a complaint.
const RECOVERY: Duration = Duration::from_secs(5);

pub struct Throttle {
    least_gap: Duration,
    /// The gap that the last complaint led to, and when that was.
    complaint: Option<(Duration, Instant)>,
    free_at: Instant,
}

impl Throttle {
    pub fn new(calls_per_second: Option<f64>) -> Self {
        let least_gap = calls_per_second
            .and_then(|rate| Duration::try_from_secs_f64(rate.recip()).ok())
            .unwrap_or_default();
        Self { least_gap, complaint: None, free_at: Instant::now() }
    }

    fn gap(&self, now: Instant) -> Duration {
        let eased = |(gap, at): (Duration, Instant)| {
            gap.mul_f64(0.5f64.powf((now - at).div_duration_f64(RECOVERY)))
        };
        self.complaint.map_or(Duration::ZERO, eased).max(self.least_gap)
    }

    /// The most calls that a batch may hold, so that no one request exceeds a second's allowance.
    pub fn burst(&self, now: Instant) -> usize {
        (self.gap(now).as_secs_f64().recip() as usize / 2).max(1)
    }

    /// Books `calls`, and returns when they may be sent.
    pub fn book(&mut self, now: Instant, calls: usize) -> Instant {
        let turn = self.free_at.max(now);
        self.free_at = turn + self.gap(now) * calls as u32;
        turn
    }

    pub fn complain(&mut self, now: Instant, pause: Option<Duration>) {
        if self.complaint.is_none_or(|(_, at)| now - at >= ONE_COMPLAINT) {
            self.complaint = Some(((2 * self.gap(now)).clamp(FIRST_GAP, WIDEST_GAP), now));
        }
        self.free_at = self.free_at.max(now + pause.unwrap_or(ONE_COMPLAINT / 2));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_to_the_rate_and_recovers_from_a_complaint() {
        let (mut throttle, now) = (Throttle::new(Some(100.0)), Instant::now());
        throttle.book(now, 50);
        assert_eq!(throttle.book(now, 0) - now, Duration::from_millis(500));
        throttle.complain(now, Some(Duration::from_secs(3)));
        assert_eq!(
            (throttle.book(now, 1) - now, throttle.burst(now)),
            (Duration::from_secs(3), 25)
        );
        assert_eq!(throttle.burst(now + Duration::from_secs(60)), 50);
    }
}
