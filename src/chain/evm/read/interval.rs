//! Finds the blocks of an interval from a few headers, where a source sends only some blocks.

use std::{collections::BTreeMap, ops::RangeInclusive};

use itertools::Itertools;

use crate::chain::{Block, evm::EVM, wire::in_seconds};

/// About so many ticks are worked on as one.
const TICKS_AT_ONCE: u64 = 2000;
/// Few chains take longer for a block.
const SLOW_BLOCK_SECONDS: u64 = 15;

/// What reads need to know of a block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Needed only where the block is not final.
    pub hash: String,
    /// In seconds since 1970.
    pub time: i64,
}

/// By height, with `None` where the chain has skipped it.
pub type Stamps = BTreeMap<u64, Option<Stamp>>;

impl Stamp {
    pub fn new(hash: String, timestamp: i64) -> Self {
        Self { hash, time: in_seconds(timestamp) }
    }

    pub fn of(block: &Block) -> Option<Self> {
        let timestamp = block.header().int(EVM.header().field("timestamp"))?;
        Some(Self::new(block.id.hash.clone(), timestamp))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interval {
    /// Each block whose number this divides.
    Blocks(u64),
    /// The first block of each period of this length, counted from 1970.
    Seconds(u64),
}

impl Interval {
    /// The most blocks to take at once.
    pub fn longest_span(self) -> u64 {
        TICKS_AT_ONCE.saturating_mul(match self {
            Self::Blocks(blocks) => blocks,
            Self::Seconds(seconds) => seconds.div_ceil(SLOW_BLOCK_SECONDS),
        })
    }

    /// The heights to look up next. Once there is none, [`Self::ticks`] is exact.
    pub fn wanted(self, span: &RangeInclusive<u64>, known: &Stamps) -> Vec<u64> {
        let wanted = match self {
            Self::Blocks(blocks) => multiples(blocks, span).collect(),
            Self::Seconds(seconds) => {
                let ends = around(span, known);
                let between = stamped(known, ends[0]..=ends[1]).tuple_windows();
                let probes = between.flat_map(|(low, high)| probes(seconds, low, high, known));
                ends.into_iter().chain(probes).collect_vec()
            }
        };
        wanted.into_iter().filter(|height| !known.contains_key(height)).sorted().dedup().collect()
    }

    pub fn ticks<'a>(self, span: &RangeInclusive<u64>, known: &'a Stamps) -> Vec<(u64, &'a Stamp)> {
        match self {
            Self::Blocks(blocks) => {
                stamped(known, span.clone()).filter(|(height, _)| height % blocks == 0).collect()
            }
            Self::Seconds(seconds) => {
                let [first, last] = around(span, known);
                let firsts = stamped(known, first..=last).dedup_by(|(_, one), (_, other)| {
                    period(seconds, one) >= period(seconds, other)
                });
                firsts.filter(|(height, _)| span.contains(height)).collect()
            }
        }
    }
}

fn multiples(of: u64, span: &RangeInclusive<u64>) -> impl Iterator<Item = u64> {
    (span.start().div_ceil(of)..=span.end() / of).map(move |count| count * of)
}

fn period(seconds: u64, stamp: &Stamp) -> u64 {
    stamp.time as u64 / seconds
}

fn stamped(known: &Stamps, span: RangeInclusive<u64>) -> impl Iterator<Item = (u64, &Stamp)> {
    known.range(span).filter_map(|(&height, stamp)| Some((height, stamp.as_ref()?)))
}

/// The block before the span, and its last.
fn around(span: &RangeInclusive<u64>, known: &Stamps) -> [u64; 2] {
    [span.start().saturating_sub(1), *span.end()]
        .map(|top| (0..=top).rfind(|height| known.get(height) != Some(&None)).unwrap_or(0))
}

/// Where periods would start if the blocks between two came evenly, and the middle in case they do
/// not.
fn probes(
    seconds: u64,
    (low, earlier): (u64, &Stamp),
    (high, later): (u64, &Stamp),
    known: &Stamps,
) -> Vec<u64> {
    let periods = period(seconds, earlier) + 1..=period(seconds, later);
    let is_open = |height: &u64| (low + 1..high).contains(height) && !known.contains_key(height);
    let Some(first_open) = (low + 1..high).find(is_open).filter(|_| !periods.is_empty()) else {
        return vec![];
    };
    // Such a leap is a halt, or the start of a chain whose genesis is dated 1970.
    if periods.end() - periods.start() > 2 * TICKS_AT_ONCE {
        return vec![first_open, low.midpoint(high)];
    }
    let guesses = periods.flat_map(|period| {
        let elapsed = u128::from(period * seconds - earlier.time as u64);
        let blocks =
            (elapsed * u128::from(high - low)).div_ceil((later.time - earlier.time) as u128);
        [low + blocks as u64 - 1, low + blocks as u64]
    });
    let probes = guesses.chain([low.midpoint(high)]).filter(is_open).collect_vec();
    if probes.is_empty() { vec![first_open] } else { probes }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The ticks, and how many heights it looked up.
    fn search(
        interval: Interval,
        span: RangeInclusive<u64>,
        time_of: impl Fn(u64) -> Option<i64>,
    ) -> (Vec<u64>, usize) {
        let mut known = Stamps::new();
        while let wanted @ [_, ..] = &interval.wanted(&span, &known)[..] {
            let stamp = |height| time_of(height).map(|time| Stamp::new(String::new(), time));
            known.extend(wanted.iter().map(|&height| (height, stamp(height))));
        }
        (interval.ticks(&span, &known).into_iter().map(|(height, _)| height).collect(), known.len())
    }

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]
        #[test]
        fn the_ticks_are_those_that_every_header_would_show(
            steps in prop::collection::vec(prop::option::weighted(0.9, prop_oneof![9 => 0..4i64, 1 => 0..500i64]), 1..300),
            length in 1..100u64,
            ends: [prop::sample::Index; 2],
        ) {
            let mut time = 1_700_000_000;
            let later = steps.iter().map(|step| step.map(|step| { time += step; time }));
            let times = [Some(0)].into_iter().chain(later).collect_vec();
            let [one, other] = ends.map(|end| end.index(times.len()) as u64);
            let span = one.min(other)..=one.max(other);
            let blocks = (0..).zip(&times).filter_map(|(height, time)| Some((height, (*time)? as u64)));
            let firsts = blocks.clone().unique_by(|(_, time)| time / length).collect_vec();
            let divided = blocks.filter(|(height, _)| height % length == 0).collect_vec();
            for (interval, all) in [(Interval::Seconds(length), firsts), (Interval::Blocks(length), divided)] {
                let expected = all.iter().map(|(height, _)| *height).filter(|height| span.contains(height));
                let (ticks, _) = search(interval, span.clone(), |height| times[height as usize]);
                prop_assert_eq!(ticks, expected.collect_vec());
            }
        }
    }

    #[test]
    fn an_hour_of_a_steady_chain_costs_a_few_headers() {
        let time_of =
            |height| Some(if height == 0 { 0 } else { 1_700_000_000 + 12 * height as i64 });
        let (ticks, lookups) = search(Interval::Seconds(3600), 0..=300_000, time_of);
        assert!(ticks.len() == 1002 && lookups < 2100, "{} in {lookups}", ticks.len());
    }
}
