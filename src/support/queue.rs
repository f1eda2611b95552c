//! A channel that is bounded by the bytes in it, not by its messages.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

pub struct Sender<T> {
    messages: mpsc::UnboundedSender<Held<T>>,
    room: Arc<Semaphore>,
    capacity: usize,
}

pub type Receiver<T> = mpsc::UnboundedReceiver<Held<T>>;

/// A message, which counts against the channel until it is dropped.
pub struct Held<T> {
    pub value: T,
    room: Room,
}

pub struct Room(OwnedSemaphorePermit);

pub fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let (messages, receiver) = mpsc::unbounded_channel();
    (Sender { messages, room: Arc::new(Semaphore::new(capacity)), capacity }, receiver)
}

impl<T> Sender<T> {
    /// Waits for room. A message larger than the whole channel waits until it is empty. Safe to
    /// cancel.
    pub async fn reserve(&self, bytes: usize) -> Room {
        let bytes = (bytes + size_of::<Held<T>>()).min(self.capacity) as u32;
        Room(
            self.room
                .clone()
                .acquire_many_owned(bytes)
                .await
                .expect("the semaphore is never closed"),
        )
    }

    /// With the receiver gone the message is dropped: whoever dropped it ends the sender's task
    /// too.
    pub fn send(&self, room: Room, value: T) {
        let _ = self.messages.send(Held { value, room });
    }
}

impl<T> Held<T> {
    pub fn split(self) -> (T, Room) {
        (self.value, self.room)
    }

    /// The room that its channel has left.
    pub fn free_bytes(&self) -> usize {
        self.room.0.semaphore().available_permits()
    }

    pub fn bytes(&self) -> usize {
        self.room.0.num_permits()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_sender_waits_until_the_receiver_has_let_go() {
        let (sender, mut receiver) = channel(1000);
        sender.send(sender.reserve(600).now_or_never().unwrap(), "first");
        let held = receiver.try_recv().unwrap();
        assert!(sender.reserve(600).now_or_never().is_none());
        drop(held);
        assert!(sender.reserve(5000).now_or_never().is_some());
    }
}
