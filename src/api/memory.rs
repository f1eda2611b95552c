//! Bounds what requests and responses take, over all clients. Memory is set aside before it is
//! spent, and counts until the last byte has been sent.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{Limits, failed::Failed};

/// Up to this nothing is counted, so that large responses cannot crowd out the usual ones. The
/// number of clients bounds these.
pub const SMALL: usize = 64 << 10;

/// Counted in kB.
#[derive(Clone)]
pub struct Memory {
    free: Arc<Semaphore>,
    total: u32,
    /// The bytes of the largest response.
    pub largest: usize,
    patience: Duration,
}

pub type Held = Option<OwnedSemaphorePermit>;

impl Memory {
    /// For responses, of which the largest always fits.
    pub fn new(limits: &Limits) -> Self {
        // A WebSocket's message and its request are held beside the response.
        let least = limits.response_mb.saturating_add(limits.body_kb / 512 + 1);
        Self::of(limits.memory_mb.max(least), limits)
    }

    /// For what is held while other memory is awaited, which from one budget could be for ever.
    pub fn side(limits: &Limits) -> Self {
        Self::of(limits.memory_mb.div_ceil(4), limits)
    }

    fn of(megabytes: u32, limits: &Limits) -> Self {
        let total = megabytes.saturating_mul(1024);
        Self {
            free: Semaphore::new(total as usize).into(),
            total,
            largest: (limits.response_mb as usize) << 20,
            patience: limits.statement_time(),
        }
    }

    fn units(&self, bytes: usize) -> u32 {
        u32::try_from(bytes.div_ceil(1024)).unwrap_or(u32::MAX).min(self.total)
    }

    /// Waits for this much.
    pub async fn hold(&self, bytes: usize) -> Result<Held, Failed> {
        if bytes <= SMALL {
            return Ok(None);
        }
        let held =
            timeout(self.patience, self.free.clone().acquire_many_owned(self.units(bytes))).await;
        held.ok().and_then(Result::ok).map(Some).ok_or(Failed::Crowded)
    }

    pub fn hold_now(&self, bytes: usize) -> Result<Held, Failed> {
        if bytes <= SMALL {
            Ok(None)
        } else {
            self.try_hold(bytes).map(Some).ok_or(Failed::Crowded)
        }
    }

    fn try_hold(&self, bytes: usize) -> Held {
        self.free.clone().try_acquire_many_owned(self.units(bytes)).ok()
    }
}

/// A response as it is written, with the memory that it has been granted.
pub struct Response {
    pub text: String,
    memory: Memory,
    held: Held,
    /// Whether that is enough for the largest response.
    is_reserved: bool,
}

impl Response {
    pub fn new(memory: &Memory) -> Self {
        Self { text: String::new(), memory: memory.clone(), held: None, is_reserved: false }
    }

    /// The bytes that it may still grow by.
    pub fn room(&self) -> usize {
        self.memory.largest.saturating_sub(self.text.len())
    }

    /// Sets enough aside for any response, if as much again stays free for those that wait.
    pub fn try_reserve(&mut self) -> bool {
        let Memory { free, largest, .. } = &self.memory;
        if !self.is_reserved
            && free.available_permits() >= 2 * self.memory.units(*largest) as usize
            && let Some(held) = self.memory.try_hold(*largest)
        {
            (self.held, self.is_reserved) = (Some(held), true);
        }
        self.is_reserved
    }

    pub async fn reserve(&mut self) -> Result<(), Failed> {
        self.held = self.memory.hold(self.memory.largest).await?;
        self.is_reserved = true;
        Ok(())
    }

    /// Adds the text, if the memory for it is free now.
    pub fn try_push(&mut self, text: &str) -> bool {
        let length = self.text.len() + text.len();
        if !self.is_reserved && length > SMALL {
            let Some(held) = self.memory.try_hold(length) else { return false };
            self.held = Some(held);
        }
        // Doubling would take more than was set aside.
        self.text.reserve_exact(text.len() + 2);
        self.text.push_str(text);
        true
    }

    /// Gives back what it does not need. The rest is free once all copies of the bytes are dropped.
    pub fn finish(self) -> Bytes {
        until_sent(self.text.into_bytes(), self.held)
    }
}

pub fn shrink(held: &mut Held, bytes: usize) {
    if let Some(permits) = held {
        drop(permits.split(permits.num_permits().saturating_sub(bytes.div_ceil(1024))));
    }
}

/// Keeps as much of `held` as the bytes take, until all their copies are dropped.
pub fn until_sent(mut bytes: Vec<u8>, mut held: Held) -> Bytes {
    struct Sending(Vec<u8>, #[expect(dead_code, reason = "it is only held")] Held);
    impl AsRef<[u8]> for Sending {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    if bytes.len() <= SMALL {
        return bytes.into();
    }
    shrink(&mut held, bytes.len());
    bytes.shrink_to_fit();
    Bytes::from_owner(Sending(bytes, held))
}
