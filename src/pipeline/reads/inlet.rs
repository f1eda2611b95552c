//! Joins the parts that have queued up. A source may send a block at a time, and each part costs a
//! look at the node's chain and a batch of its own.

use crate::{
    pipeline::part::Work,
    support::queue::{self, Held, Room},
};

/// Some thousands of rows.
const JOINED_BYTES: usize = 512 << 10;

pub struct Inlet {
    queue: queue::Receiver<Work>,
    put_back: Option<Held<Work>>,
    longest_span: u64,
}

impl Inlet {
    pub fn new(queue: queue::Receiver<Work>, longest_span: u64) -> Self {
        Self { queue, put_back: None, longest_span }
    }

    /// The work, with its room in the queue. Safe to cancel.
    pub async fn next(&mut self) -> Option<(Work, Vec<Room>)> {
        let (mut work, room) = match self.put_back.take() {
            Some(held) => held.split(),
            None => self.queue.recv().await?.split(),
        };
        let mut rooms = vec![room];
        while let Work::Part(part) = &mut work
            && part.bytes() < JOINED_BYTES
            && let Ok(held) = self.queue.try_recv()
        {
            if !matches!(&held.value, Work::Part(next) if part.joins(next, self.longest_span)) {
                self.put_back = Some(held);
                break;
            }
            if let (Work::Part(next), room) = held.split() {
                part.append(*next);
                rooms.push(room);
            }
        }
        Some((work, rooms))
    }
}
