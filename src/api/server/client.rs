//! A client's socket, which fails if the client reads too slowly, or sends more than there is
//! memory for.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
    time::{Instant, Sleep, sleep},
};

use crate::api::memory::{Held, Memory, SMALL};

/// Bytes a second. Any progress at all would let a client keep a response in memory for ever.
const SLOWEST: f64 = 100_000.0;

/// How long a client may take to read this much.
pub fn time_for(bytes: usize) -> Duration {
    Duration::from_secs_f64(bytes as f64 / SLOWEST)
}

pub struct Client {
    stream: TcpStream,
    /// How far it may fall behind.
    patience: Duration,
    /// Set while it holds a response back.
    deadline: Option<Pin<Box<Sleep>>>,
    /// Set once it is a WebSocket. The bodies of HTTP are counted where they are read.
    meter: Option<Meter>,
    _place: OwnedSemaphorePermit,
}

struct Meter {
    memory: Memory,
    /// The bytes of the largest message.
    largest: usize,
    /// Read since the last whole message.
    pending: usize,
    /// Kept for good, because a WebSocket's buffer never shrinks.
    held: Held,
}

impl Client {
    pub fn new(stream: TcpStream, place: OwnedSemaphorePermit, patience: Duration) -> Self {
        let _ = stream.set_nodelay(true);
        Self { stream, patience, deadline: None, meter: None, _place: place }
    }

    /// From now on a large message is read only if memory for the `largest` is free.
    pub fn meter(&mut self, memory: Memory, largest: usize) {
        self.meter = Some(Meter { memory, largest, pending: 0, held: None });
    }

    pub fn end_message(&mut self) {
        self.meter.iter_mut().for_each(|meter| meter.pending = 0);
    }
}

impl AsyncRead for Client {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if let Some(meter) = self.meter.as_mut().filter(|meter| meter.held.is_none()) {
            meter.pending += buffer.filled().len() - before;
            if meter.pending > SMALL {
                let held = meter.memory.hold_now(meter.largest);
                meter.held = held.map_err(|_| io::ErrorKind::OutOfMemory)?;
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Client {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let (written, patience) =
            (Pin::new(&mut self.stream).poll_write_vectored(context, slices), self.patience);
        match (&written, &mut self.deadline) {
            (Poll::Ready(Ok(count)), Some(deadline)) => {
                let earned = deadline.deadline() + time_for(*count);
                deadline.as_mut().reset(earned.min(Instant::now() + patience));
            }
            (Poll::Pending, deadline) => {
                ready!(
                    deadline
                        .get_or_insert_with(|| Box::pin(sleep(patience)))
                        .as_mut()
                        .poll(context)
                );
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            _ => {}
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// Called once a whole response has been written.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.deadline = None;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
