//! How long to wait before trying again.

use std::time::Duration;

/// The pauses before a failed request is repeated in place. They add up to less than half a second.
pub const QUICK_RETRIES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(200)];

/// Pauses that double with each failure.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    pub const fn up_to(longest: Duration) -> Self {
        Self { first: QUICK_RETRIES[0], longest }
    }

    /// `earlier` counts the failures in a row before this one.
    pub fn pause(self, earlier: u32) -> Duration {
        self.first.saturating_mul(1 << earlier.min(20)).min(self.longest)
    }

    /// Any part of the pause, so that those who failed together do not meet again.
    pub fn jittered(self, earlier: u32) -> Duration {
        self.pause(earlier).mul_f64(fastrand::f64())
    }
}
