//! A query of any size over any range: one stretch of blocks at a time, from as many Portal queries
//! as it takes.

use std::{collections::VecDeque, sync::Arc};

use async_stream::try_stream;
use futures_util::{TryStreamExt, future::try_join_all};

use super::{Transport, cursor::Cursor, query::bodies};
use crate::{
    chain::Block,
    model::BlockRef,
    source::{BlockStream, Delivery, StreamError, StreamRange},
};

pub fn stream(transport: Arc<dyn Transport>, mut range: StreamRange) -> BlockStream {
    Box::pin(try_stream! {
        while !range.is_done() {
            let (query, mut end) = range.query.at(range.from);
            let mut bodies = bodies(&query);
            if bodies.len() > 1 && !range.finalized_only {
                match transport.head(true).await?.filter(|finalized| finalized.number >= range.from) {
                    Some(finalized) => end = Some(end.unwrap_or(u64::MAX).min(finalized.number)),
                    // The parts could be on different branches, which shows only in a block that all of them bring.
                    None => bodies.iter_mut().for_each(|body| drop(body.insert("includeAllBlocks".into(), true.into()))),
                }
            }
            let stretch = StreamRange { to: end.into_iter().chain(range.to).min(), ..range.clone() };
            let open = |body| Part::new(Cursor::stream(transport.clone(), body, stretch.clone()));
            let mut parts: Vec<_> = bodies.into_iter().map(open).collect();
            while let Some(delivery) = next_delivery(&mut parts).await? {
                if let Some(last) = delivery.blocks.last() {
                    range.advance_past(&last.id);
                }
                yield delivery;
            }
            let Some(end) = stretch.to else { break };
            range.from = end.saturating_add(1);
        }
    })
}

struct Part {
    stream: BlockStream,
    ended: bool,
    blocks: VecDeque<Block>,
    head: Option<u64>,
    finalized: Option<BlockRef>,
}

impl Part {
    fn new(stream: BlockStream) -> Self {
        Self { stream, ended: false, blocks: VecDeque::new(), head: None, finalized: None }
    }

    async fn fill(&mut self) -> Result<(), StreamError> {
        match self.stream.try_next().await? {
            Some(delivery) => {
                (self.blocks, self.head, self.finalized) =
                    (delivery.blocks.into(), delivery.head, delivery.finalized);
            }
            None => self.ended = true,
        }
        Ok(())
    }
}

/// The blocks that every part has got past.
async fn next_delivery(parts: &mut [Part]) -> Result<Option<Delivery>, StreamError> {
    try_join_all(
        parts.iter_mut().filter(|part| part.blocks.is_empty() && !part.ended).map(Part::fill),
    )
    .await?;
    let open = || parts.iter().filter(|part| !part.ended);
    let Some(reached) = open().map(|part| part.blocks.back().map(|block| block.id.number)).min()
    else {
        return Ok(None);
    };
    let head = open().map(|part| part.head).min().flatten();
    let finalized = open()
        .map(|part| &part.finalized)
        .min_by_key(|mark| mark.as_ref().map(|mark| mark.number))
        .cloned()
        .flatten();
    let mut blocks = vec![];
    for part in parts.iter_mut() {
        let count = part.blocks.partition_point(|block| Some(block.id.number) <= reached);
        blocks.extend(part.blocks.drain(..count));
    }
    if parts.len() > 1 {
        blocks = join(blocks)?;
    }
    Ok(Some(Delivery { blocks, head, finalized }))
}

/// Joins the parts' views of each block.
fn join(mut views: Vec<Block>) -> Result<Vec<Block>, StreamError> {
    views.sort_by_key(|block| block.id.number);
    let mut blocks: Vec<Block> = vec![];
    for view in views {
        match blocks.last_mut() {
            Some(block) if block.id == view.id => block.merge(&view),
            Some(block) if block.id.number == view.id.number => {
                return Err(StreamError::Fork(vec![]));
            }
            _ => blocks.push(view),
        }
    }
    Ok(blocks)
}
