//! The times of single blocks, from a source that can only stream.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Failure, Source, StreamError, StreamRange};
use crate::{
    chain::{
        HEADER, Query,
        evm::{
            EVM,
            read::{Stamp, Stamps},
        },
    },
    model::BlockRange,
};

const AT_ONCE: usize = 8;

pub async fn by_streams<S: Source + ?Sized>(
    source: Arc<S>,
    heights: &[u64],
) -> Result<Stamps, Failure> {
    let mut query = Query::new(&EVM);
    query.stored_header = EVM.header().named("timestamp");
    query.fields[HEADER] |= query.stored_header;
    query.all_blocks.push(BlockRange::default());
    let query = Arc::new(query);
    let stamp = |height: u64| {
        let mut deliveries = source.clone().stream(StreamRange::single(query.clone(), height));
        async move {
            let stamp = match deliveries.next().await {
                None => None,
                Some(Err(StreamError::Failed(failure))) => return Err(failure),
                Some(delivery) => {
                    let block = delivery.ok().and_then(|mut delivery| delivery.blocks.pop());
                    Some(
                        block
                            .as_ref()
                            .and_then(Stamp::of)
                            .ok_or_else(|| Failure::lacks_block(height))?,
                    )
                }
            };
            Ok((height, stamp))
        }
    };
    stream::iter(heights.to_vec()).map(stamp).buffer_unordered(AT_ONCE).try_collect().await
}
