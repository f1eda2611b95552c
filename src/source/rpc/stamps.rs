//! The times of single blocks.

use itertools::Itertools;

use super::{Rpc, answers::Answer, bodies::block_call, client::SendOptions, invalid, skipped};
use crate::{
    chain::evm::{
        node::quantity,
        read::{Stamp, Stamps},
    },
    source::Failure,
    support::json::Object,
};

/// A header comes with the hashes of all its transactions.
const AT_ONCE: usize = 500;

pub async fn stamps(rpc: &Rpc, heights: &[u64]) -> Result<Stamps, Failure> {
    let mut stamps = Stamps::new();
    for heights in heights.chunks(AT_ONCE) {
        let calls = heights.iter().map(|&height| block_call(height, false)).collect_vec();
        let answers = rpc.client.send(&calls, SendOptions::history(heights[0])).await?;
        let skipped = skipped::among(rpc, heights.iter().copied().zip(&answers).collect()).await?;
        for (&height, answer) in heights.iter().zip(answers) {
            let stamp = (!skipped.contains(&height)).then(|| read(height, answer));
            stamps.insert(height, stamp.transpose()?);
        }
    }
    Ok(stamps)
}

fn read(height: u64, answer: Answer) -> Result<Stamp, Failure> {
    let reply = answer?;
    let header = Object::parse(reply.get().ok_or_else(|| Failure::lacks_block(height))?);
    let stamp = header.and_then(|header| {
        if quantity(header.need("number")?)? != height {
            return Err("the node sent another".into());
        }
        let time =
            i64::try_from(quantity(header.need("timestamp")?)?).map_err(|why| why.to_string())?;
        Ok(Stamp::new(header.need("hash")?.to_ascii_lowercase(), time))
    });
    stamp.map_err(invalid(height))
}
