//! Keeps a lasting trouble from flooding the log.

use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Reminder<Kind = ()>(Option<(Kind, Instant)>);

impl<Kind> Default for Reminder<Kind> {
    fn default() -> Self {
        Self(None)
    }
}

impl<Kind: PartialEq> Reminder<Kind> {
    /// Whether to mention it now: it is of another kind than the last, or has not been mentioned
    /// for a while.
    pub fn is_due(&mut self, kind: Kind) -> bool {
        let is_due =
            self.0.as_ref().is_none_or(|(last, at)| *last != kind || at.elapsed() >= INTERVAL);
        if is_due {
            self.0 = Some((kind, Instant::now()));
        }
        is_due
    }
}
