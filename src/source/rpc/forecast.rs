//! What a verified backfill will cost, said before it is spent.

use std::time::Duration;

use indicatif::{HumanCount, HumanDuration};

use super::{Backfill, Rpc, ranged::Ranged};
use crate::{chain::Query, model::BlockRange};

/// Fewer blocks than this are not worth a word.
const LONG: u64 = 10_000;
/// What a modest plan allows, in calls a second.
const MODEST_RATE: f64 = 50.0;

/// `None` for a short backfill, and for one that reads ranges.
pub fn of_verified(rpc: &Rpc, query: &Query, history: BlockRange) -> Option<String> {
    let (blocks, can_range) =
        (history.last().checked_sub(history.from)? + 1, Ranged::can_read(query));
    if blocks < LONG || (can_range && rpc.settings.backfill == Backfill::Ranged) {
        return None;
    }
    let at = |rate: f64| {
        HumanDuration(Duration::try_from_secs_f64(blocks as f64 / rate).unwrap_or(Duration::MAX))
    };
    let time = match rpc.client.limiter.rate() {
        Some(rate) => format!("{} or more at its limit of {rate:.0} calls a second", at(rate)),
        None => {
            let round_trip = rpc.client.latency.usual().unwrap_or_default().as_secs_f64();
            let fastest = (rpc.settings.capacity * rpc.client.batch_limit()) as f64 / round_trip;
            format!(
                "{} or more with no rate limit, and {} or more at {MODEST_RATE} calls a second",
                at(fastest),
                at(MODEST_RATE)
            )
        }
    };
    let ranged = match can_range {
        true => {
            "`backfill: ranged` takes a few calls for each range of blocks, and proves only a \
             sample"
        }
        false => "`backfill: ranged` would too, for a manifest that selects by logs alone",
    };
    Some(format!(
        "proving {0} blocks takes {0} to {1} calls, and {time}. A Portal before it in `sources` \
         spares these calls. {ranged}",
        HumanCount(blocks),
        HumanCount(blocks.saturating_mul(3)),
    ))
}
