//! The one gate before an endpoint. Requests pass it in the order of their urgency, when they are
//! about to be sent.

mod allowance;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};
use tracing::warn;

use self::allowance::Allowance;
use super::{Failure, Outlook};
use crate::support::reminder::Reminder;

/// A longer Retry-After is an outage, not flow control. At the tip, so is a longer spell of
/// refusals.
pub const LONGEST_FLOW_CONTROL: Duration = Duration::from_secs(10);
/// Outlasts a limit that counts by the minute.
const HISTORY_PATIENCE: Duration = Duration::from_secs(65);

/// Within a kind, the oldest block goes first, because the later ones wait for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Does not count against the capacity, so that it never queues behind data.
    Poll,
    Tip(u64),
    History(u64),
}

pub struct Limiter {
    source: String,
    state: Mutex<State>,
}

struct State {
    allowance: Allowance,
    capacity: usize,
    in_flight: usize,
    last_was_poll: bool,
    queue: BTreeMap<(Urgency, u64), Arc<Notify>>,
    serial: u64,
    reminder: Reminder,
}

impl State {
    /// Polls go first, but not twice in a row while data waits, or they could take the whole rate.
    fn next_in_turn(&self) -> Option<(&(Urgency, u64), &Arc<Notify>)> {
        let poll =
            self.queue.first_key_value().filter(|((urgency, _), _)| *urgency == Urgency::Poll);
        let data = self
            .queue
            .range((Urgency::Tip(0), 0)..)
            .next()
            .filter(|_| self.in_flight < self.capacity);
        if self.last_was_poll { data.or(poll) } else { poll.or(data) }
    }

    fn wake_next(&self) {
        self.next_in_turn().inspect(|(_, waiter)| waiter.notify_one());
    }
}

/// Leave to send one request.
pub struct Turn<'a> {
    limiter: &'a Limiter,
    urgency: Urgency,
    sent: Instant,
    pub calls: usize,
}

/// A place in the queue, given up when it is dropped.
struct Place<'a>(&'a Limiter, (Urgency, u64));

impl Limiter {
    /// `capacity` is in requests, and `rate` in calls a second.
    pub fn new(source: &str, capacity: usize, rate: Option<f64>) -> Self {
        let allowance = Allowance::new(rate, Instant::now());
        let state = State {
            allowance,
            capacity,
            in_flight: 0,
            last_was_poll: false,
            queue: BTreeMap::new(),
            serial: 0,
            reminder: Reminder::default(),
        };
        Self { source: source.into(), state: state.into() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn rate(&self) -> Option<f64> {
        self.state().allowance.rate()
    }

    /// Whether a rate limit, and not the endpoint's health, explains why it is slow now.
    pub fn is_limiting(&self) -> bool {
        let allowance = &self.state().allowance;
        allowance.free_at > Instant::now()
            || allowance.last_refused.is_some_and(|at| at.elapsed() < LONGEST_FLOW_CONTROL)
    }

    /// Waits for a turn of at most `wanted` calls. Safe to cancel, but it holds up all others
    /// unless it is polled: see [`super::task`].
    pub async fn admit(&self, urgency: Urgency, wanted: usize) -> Turn<'_> {
        let (waker, mut was_delayed) = (Arc::new(Notify::new()), false);
        let place = self.enqueue(urgency, &waker);
        loop {
            let due = {
                let (mut state, now) = (self.state(), Instant::now());
                let is_next = state.next_in_turn().is_some_and(|(key, _)| *key == place.1);
                if is_next && state.allowance.free_at <= now {
                    state.last_was_poll = urgency == Urgency::Poll;
                    state.in_flight += usize::from(urgency != Urgency::Poll);
                    let calls = state.allowance.take(now, wanted, was_delayed);
                    return Turn { limiter: self, urgency, sent: now, calls };
                }
                is_next.then_some(state.allowance.free_at)
            };
            was_delayed |= due.is_some();
            match due {
                Some(due) => drop(timeout_at(due, waker.notified()).await),
                None => waker.notified().await,
            }
        }
    }

    fn enqueue(&self, urgency: Urgency, waker: &Arc<Notify>) -> Place<'_> {
        let mut state = self.state();
        state.serial += 1;
        let key = (urgency, state.serial);
        state.queue.insert(key, waker.clone());
        Place(self, key)
    }

    /// Makes a request of one call, again for as long as a rate limit is worth waiting out.
    pub async fn send<T, F>(&self, urgency: Urgency, request: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        loop {
            let turn = self.admit(urgency, 1).await;
            match request().await {
                Err(failure) if failure.is_throttling() => {
                    if !turn.refused(1, &failure) {
                        return Err(failure);
                    }
                }
                outcome => return outcome.inspect(|_| turn.passed()),
            }
        }
    }
}

impl Turn<'_> {
    /// No call was refused for the rate.
    pub fn passed(&self) {
        let allowance = &mut self.limiter.state().allowance;
        allowance.note_accepted(self.sent, self.calls);
        allowance.note_passed(Instant::now(), self.sent);
    }

    /// So many of its calls met a rate limit. Returns whether they should wait for another turn.
    pub fn refused(&self, calls: usize, cause: &Failure) -> bool {
        let pause =
            if let Outlook::Wait { pause, .. } = cause.outlook { pause } else { Duration::ZERO };
        let (mut state, now, is_short) =
            (self.limiter.state(), Instant::now(), pause <= LONGEST_FLOW_CONTROL);
        state.allowance.note_accepted(self.sent, self.calls - calls);
        state.allowance.note_refused(now, self.sent, if is_short { pause } else { Duration::ZERO });
        if state.reminder.is_due(()) {
            warn!(
                "source {} is rate limited, and is asked more slowly: {cause}",
                self.limiter.source
            );
        }
        let patience = if let Urgency::History(_) = self.urgency {
            HISTORY_PATIENCE
        } else {
            LONGEST_FLOW_CONTROL
        };
        is_short && state.allowance.refused_for(now) < patience
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.limiter.state();
        state.in_flight -= usize::from(self.urgency != Urgency::Poll);
        state.wake_next();
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.queue.remove(&self.1);
        state.wake_next();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn the_oldest_block_goes_first_and_a_poll_needs_no_capacity() {
        let limiter = Limiter::new("node", 1, None);
        let running = limiter.admit(Urgency::History(1), 5).await;
        let [mut later, mut older] =
            [9, 2].map(|block| limiter.admit(Urgency::History(block), 1).boxed());
        assert!((&mut later).now_or_never().is_none() && (&mut older).now_or_never().is_none());
        assert!(limiter.admit(Urgency::Poll, 1).now_or_never().is_some());
        drop(running);
        assert!((&mut later).now_or_never().is_none());
        drop(older.await);
        later.await;
    }
}
