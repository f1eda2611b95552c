//! Heights with no block, such as Filecoin's null rounds. Whatever a node says of one, it counts as
//! skipped only if the block after it names the block before it as its parent.

use itertools::Itertools;

use super::{
    Rpc, answers::Answer, bodies::block_call, client::SendOptions, errors::Action, invalid,
    read_header,
};
use crate::{
    chain::evm::node::{self, Checks, Preset, Rules, quantity},
    model::BlockRef,
    source::{Failure, Source},
    support::json::Object,
};

/// A neighbour is looked for up to 2^13 heights away: almost three days of Filecoin.
const FARTHEST_STEP: u32 = 13;

/// Two blocks with none between them.
pub struct Neighbours {
    pub before: BlockRef,
    pub after: u64,
}

/// Those of the heights that the chain skipped, by the answers to calls for their blocks. It stops
/// at the first missing block that it cannot account for.
pub async fn among(rpc: &Rpc, answers: Vec<(u64, &Answer)>) -> Result<Vec<u64>, Failure> {
    let (mut skipped, mut proven) = (vec![], 0..0);
    for (number, answer) in answers {
        if !proven.contains(&number) {
            match around(rpc, number, answer).await? {
                Some(Neighbours { before, after }) => proven = before.number + 1..after,
                None if may_be_skipped(rpc, number, answer) => break,
                None => continue,
            }
        }
        skipped.push(number);
    }
    Ok(skipped)
}

/// The blocks around a height, if the chain skipped it. `answer` is to a call for its block.
pub async fn around(
    rpc: &Rpc,
    number: u64,
    answer: &Answer,
) -> Result<Option<Neighbours>, Failure> {
    if !may_be_skipped(rpc, number, answer) {
        return Ok(None);
    }
    let Some(head) = rpc.head().await?.filter(|head| head.number > number) else { return Ok(None) };
    let below = nearest(rpc, |distance| number.saturating_sub(distance)).await?;
    let Some((before, _)) = below.filter(|(block, _)| block.number < number) else {
        return Ok(None);
    };
    let above = nearest(rpc, |distance| (number + distance).min(head.number)).await?;
    Ok(above
        .filter(|(after, parent)| after.number > number && *parent == before.hash)
        .map(|(after, _)| Neighbours { before, after: after.number }))
}

/// Nodes answer with an error, with null, or with the block before. No preset's chain skips any.
fn may_be_skipped(rpc: &Rpc, number: u64, answer: &Answer) -> bool {
    rpc.chain_id.get().is_none_or(|&id| Preset::by_id(id).is_none())
        && match answer {
            Ok(reply) => reply.get().is_none_or(|block| glimpse_number(block) != Some(number)),
            Err(error) => !matches!(error.action, Action::BackOff | Action::Fatal),
        }
}

/// Spares parsing a whole block twice.
fn glimpse_number(block: &str) -> Option<u64> {
    let (_, rest) = block.split_once("\"number\"")?;
    let mut words = rest.split(|c: char| !c.is_ascii_alphanumeric());
    quantity(words.find(|word| !word.is_empty())?).ok()
}

/// The first block in one direction, and its parent's hash. The steps double first, so that a
/// pruned node is given up on after a few calls.
async fn nearest(
    rpc: &Rpc,
    height_at: impl Fn(u64) -> u64,
) -> Result<Option<(BlockRef, String)>, Failure> {
    for step in 0..=FARTHEST_STEP {
        if let Some(far) = first_block(rpc, vec![height_at(1 << step)]).await? {
            let nearer = (1..1 << step).map(&height_at).dedup().collect_vec();
            return Ok(first_block(rpc, nearer).await?.or(Some(far)));
        }
    }
    Ok(None)
}

async fn first_block(rpc: &Rpc, heights: Vec<u64>) -> Result<Option<(BlockRef, String)>, Failure> {
    let calls = heights.iter().map(|&number| block_call(number, false)).collect_vec();
    let options = SendOptions::tip(heights.first().copied().unwrap_or_default());
    for (number, answer) in heights.into_iter().zip(rpc.client.send(&calls, options).await?) {
        let reply = match answer {
            Ok(reply) => reply,
            Err(error) if error.action == Action::BackOff => return Err(error.into()),
            Err(_) => continue,
        };
        if let Some(found) = read_header(&reply)?.filter(|(block, _)| block.number == number) {
            let untried = Rules { preset: None, checks: Checks::NONE };
            let rules = rpc.in_force(rpc.rules.get().copied().unwrap_or(untried));
            let checks = if number == 0 { Checks::NONE } else { rules.checks_at(number) };
            Object::parse(reply.get().unwrap_or_default())
                .and_then(|header| {
                    node::verify_header(rules.family(), &header, checks, rpc.held(rules))
                })
                .map_err(invalid(number))?;
            return Ok(Some(found));
        }
    }
    Ok(None)
}
