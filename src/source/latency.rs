//! What a kind of request usually takes, and so how long to wait for the next one.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use super::{Failure, Reason, http::within};

const MOST_DOUBLINGS: u32 = 4;

#[derive(Default)]
pub struct Latency(Mutex<Seen>);

#[derive(Clone, Copy, Default)]
struct Seen {
    usual: Option<Duration>,
    timeouts: u32,
}

impl Latency {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn usual(&self) -> Option<Duration> {
        self.seen().usual
    }

    /// Allows `least`, or three times the usual. Each timeout doubles that, so a source that has
    /// become slower is learned anew.
    pub async fn within<T>(
        &self,
        least: Duration,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let (Seen { usual, timeouts }, start) = (*self.seen(), Instant::now());
        // The first request also opens the connection.
        let limit = usual.map_or(least.saturating_mul(4), |usual| least.max(3 * usual));
        let outcome = within(limit.saturating_mul(1 << timeouts.min(MOST_DOUBLINGS)), work).await;
        let (mut seen, took) = (self.seen(), start.elapsed());
        match &outcome {
            Err(failure) => seen.timeouts = timeouts + u32::from(failure.reason == Reason::Timeout),
            Ok(_) => {
                *seen = Seen {
                    usual: Some(usual.map_or(took, |usual| (3 * usual + took) / 4)),
                    timeouts: 0,
                }
            }
        }
        outcome
    }
}
