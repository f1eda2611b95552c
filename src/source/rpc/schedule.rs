//! Reads a range of blocks as pieces that are fetched side by side and delivered in order.

use std::{collections::VecDeque, ops::RangeInclusive, sync::Arc};

use async_stream::try_stream;
use async_trait::async_trait;
use futures_util::stream::BoxStream;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    chain::Block,
    source::{Failure, Outlook, Reason},
    support::retry::QUICK_RETRIES,
};

#[async_trait]
pub trait Reader: Send + Sync + 'static {
    /// How many blocks the next piece should have, and how many pieces may be under way.
    fn stride(&self) -> (u64, usize);

    /// The piece's blocks, of which the last is always there. `None` if it was too large: `stride`
    /// is then smaller.
    async fn read(&self, piece: RangeInclusive<u64>) -> Result<Option<Vec<Block>>, Failure>;
}

struct Piece {
    range: RangeInclusive<u64>,
    task: Option<AbortOnDropHandle<Result<Option<Vec<Block>>, Failure>>>,
}

pub fn in_order(
    reader: Arc<dyn Reader>,
    range: RangeInclusive<u64>,
) -> BoxStream<'static, Result<Vec<Block>, Failure>> {
    Box::pin(try_stream! {
        let mut pieces = VecDeque::from([Piece { range, task: None }]);
        loop {
            start(&reader, &mut pieces);
            let Some(Piece { range, task: Some(task) }) = pieces.pop_front() else { break };
            match task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))? {
                Some(blocks) => yield blocks,
                None => pieces.push_front(Piece { range, task: None }),
            }
        }
    })
}

/// Cuts and starts the first pieces.
fn start(reader: &Arc<dyn Reader>, pieces: &mut VecDeque<Piece>) {
    let (stride, parallel) = reader.stride();
    for at in 0..parallel {
        let Some(piece) = pieces.get_mut(at) else { break };
        if piece.task.is_some() {
            continue;
        }
        let (first, last) = piece.range.clone().into_inner();
        let end = last.min(first.saturating_add(stride - 1));
        *piece = Piece {
            range: first..=end,
            task: Some(AbortOnDropHandle::new(tokio::spawn(read(reader.clone(), first..=end)))),
        };
        if end < last {
            pieces.insert(at + 1, Piece { range: end + 1..=last, task: None });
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
