//! Reads a range of blocks as pieces that are fetched side by side and delivered in order.

use std::{collections::VecDeque, ops::RangeInclusive, sync::Arc};

use async_trait::async_trait;

use crate::{
    chain::Block,
    source::{Failure, Outlook, Reason, task::Task},
    support::retry::QUICK_RETRIES,
};

#[async_trait]
pub trait Reader: Send + Sync + 'static {
    /// How many blocks the next piece should have, and how many pieces may be under way.
    fn stride(&self) -> (u64, usize);

    /// Whether blocks without a match come too, so that each is the parent of the next.
    fn reads_every_block(&self) -> bool {
        false
    }

    /// The piece's blocks, of which the last that the chain has is always there. `None` if it was
    /// too large: `stride` is then smaller.
    async fn read(&self, piece: RangeInclusive<u64>) -> Result<Option<Vec<Block>>, Failure>;
}

struct Piece {
    range: RangeInclusive<u64>,
    task: Option<Task<Result<Option<Vec<Block>>, Failure>>>,
}

pub struct InOrder {
    reader: Arc<dyn Reader>,
    pieces: VecDeque<Piece>,
}

impl InOrder {
    pub fn new(reader: Arc<dyn Reader>) -> Self {
        Self { reader, pieces: VecDeque::new() }
    }

    /// Adds the blocks that follow those it has.
    pub fn push(&mut self, range: RangeInclusive<u64>) {
        let waiting = self.pieces.pop_back_if(|last| last.task.is_none());
        let first = waiting.map_or(*range.start(), |waiting| *waiting.range.start());
        self.pieces.push_back(Piece { range: first..=*range.end(), task: None });
    }

    /// Adds a block that `shortcut` may bring. If it does not, the block is read like any other.
    pub fn push_with(
        &mut self,
        number: u64,
        shortcut: impl Future<Output = Option<Block>> + Send + 'static,
    ) {
        if self.pieces.len() >= self.reader.stride().1 {
            return self.push(number..=number);
        }
        let task = Task::spawn(async { Ok(shortcut.await.map(|block| vec![block])) });
        self.pieces.push_back(Piece { range: number..=number, task: Some(task) });
    }

    /// The blocks that are delivered next.
    pub fn first(&self) -> Option<RangeInclusive<u64>> {
        self.pieces.front().map(|piece| piece.range.clone())
    }

    pub fn reads_every_block(&self) -> bool {
        self.reader.reads_every_block()
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// `None` once all that was pushed is delivered. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Vec<Block>>, Failure> {
        loop {
            self.start();
            let Some(Piece { task: Some(task), .. }) = self.pieces.front_mut() else {
                return Ok(None);
            };
            let read = task.await;
            self.pieces[0].task = None;
            if let Some(blocks) = read? {
                self.pieces.pop_front();
                return Ok(Some(blocks));
            }
        }
    }

    /// Cuts and starts the first pieces.
    fn start(&mut self) {
        let (stride, parallel) = self.reader.stride();
        for at in 0..parallel {
            let Some(piece) = self.pieces.get_mut(at) else { break };
            if piece.task.is_some() {
                continue;
            }
            let (first, last) = piece.range.clone().into_inner();
            let end = last.min(first.saturating_add(stride - 1));
            let task = Task::spawn(read(self.reader.clone(), first..=end));
            *piece = Piece { range: first..=end, task: Some(task) };
            if end < last {
                self.pieces.insert(at + 1, Piece { range: end + 1..=last, task: None });
            }
        }
    }
}

async fn read(
    reader: Arc<dyn Reader>,
    piece: RangeInclusive<u64>,
) -> Result<Option<Vec<Block>>, Failure> {
    let mut pauses = QUICK_RETRIES.into_iter();
    loop {
        match reader.read(piece.clone()).await {
            // A node behind a load balancer may lack a block that its neighbour has announced.
            Err(failure)
                if failure.outlook == Outlook::Passing || failure.reason == Reason::Stale =>
            {
                match pauses.next() {
                    Some(pause) => tokio::time::sleep(pause).await,
                    None => return Err(failure.with_outlook(Outlook::Lasting)),
                }
            }
            outcome => return outcome,
        }
    }
}
