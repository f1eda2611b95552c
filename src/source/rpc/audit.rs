//! Spot checks of what `eth_getLogs` said of a range, made before any of it is delivered.

use std::{
    collections::BTreeSet,
    ops::RangeInclusive,
    sync::{
        Arc, Mutex, MutexGuard, Once, PoisonError,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
};

use itertools::Itertools;
use serde_json::json;
use tracing::warn;

use super::{
    Rpc,
    client::SendOptions,
    hex,
    verified::{Header, Verified},
};
use crate::{
    chain::{
        Block, Query,
        evm::{EVM, LOGS, node::Rules},
    },
    source::{Failure, Outlook},
};

/// The headers tested among the blocks with no log: one for so many of them, up to a limit.
const QUIET_SAMPLE: (usize, usize) = (20, 3);
/// A bloom often matches by chance, and each such block costs its receipts.
const MOST_SUSPECTS: usize = 2;
/// Where a proof takes a call for each transaction, one range in so many is audited.
const SPARING: u32 = 16;

/// The blocks at which a node has failed. Each is sampled until it passes, so that another try is
/// not just another draw.
#[derive(Default)]
pub struct Failed(Mutex<BTreeSet<u64>>);

impl Failed {
    fn blocks(&self) -> MutexGuard<'_, BTreeSet<u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, number: u64, why: String) -> Failure {
        self.blocks().insert(number);
        Failure::invalid(why).with_outlook(Outlook::Lasting)
    }
}

enum Density {
    Dense,
    Sparse,
}

pub struct Audit {
    rpc: Arc<Rpc>,
    rules: Rules,
    query: Arc<Query>,
    verified: Verified,
    passed: AtomicU32,
    /// Whether the last audit passed, in a range where a block drawn blindly mostly has a log.
    draws: AtomicBool,
    impossible: Once,
}

impl Audit {
    pub fn new(rpc: Arc<Rpc>, rules: Rules, query: Arc<Query>, verified: Verified) -> Self {
        let (passed, draws) = (0.into(), false.into());
        Self { rpc, rules, query, verified, passed, draws, impossible: Once::new() }
    }

    /// A block to ask for together with the range's logs, which saves the audit a round trip.
    pub fn draw(&self, range: &RangeInclusive<u64>) -> Option<u64> {
        (self.draws.load(Relaxed) && self.verified.has_plain_bodies())
            .then(|| fastrand::u64(range.clone()))
            .filter(|&number| number > 0)
    }

    /// `found` has the range's blocks with logs. With `are_proven`, those are about to be read
    /// whole anyway. `drawn` is what [`Self::draw`] gave, with that block if it has come and is proven.
    pub async fn check(
        &self,
        range: &RangeInclusive<u64>,
        found: &[Block],
        are_proven: bool,
        drawn: Option<(u64, Option<Block>)>,
    ) -> Result<(), Failure> {
        let failed = self.rpc.failed_audits.blocks().range(range.clone()).copied().collect_vec();
        let is_due = !failed.is_empty()
            || self.rpc.block_receipts.are_served()
            || self.passed.load(Relaxed).is_multiple_of(SPARING);
        if is_due && !self.query.requests.is_empty() {
            let sampled = self.sample(range, found, are_proven, drawn, &failed).await;
            self.draws.store(matches!(sampled, Ok(Density::Dense)), Relaxed);
            match sampled {
                Err(failure) if failure.outlook == Outlook::Refused => {
                    self.impossible.call_once(|| {
                        warn!(
                            "the logs of source {} cannot be audited, and are taken on trust: \
                             {failure}",
                            self.rpc.settings.name
                        );
                    });
                }
                outcome => _ = outcome?,
            }
        }
        self.rpc.failed_audits.blocks().retain(|number| !failed.contains(number));
        self.passed.fetch_add(1, Relaxed);
        Ok(())
    }

    async fn sample(
        &self,
        range: &RangeInclusive<u64>,
        found: &[Block],
        are_proven: bool,
        drawn: Option<(u64, Option<Block>)>,
        failed: &[u64],
    ) -> Result<Density, Failure> {
        let with_logs = found
            .iter()
            .filter(|block| block.items(LOGS).len() > 0)
            .map(|block| block.id.number)
            .collect_vec();
        // The genesis block follows no rule.
        let quiet = range
            .clone()
            .filter(|number| *number > 0 && with_logs.binary_search(number).is_err())
            .collect_vec();
        let is_dense = !are_proven && with_logs.len() > quiet.len();
        let quiet = fastrand::choose_multiple(
            &quiet,
            quiet.len().div_ceil(QUIET_SAMPLE.0).min(QUIET_SAMPLE.1),
        );
        let quiet = quiet.into_iter().chain(failed).copied().sorted().dedup().collect_vec();
        let (mut headers, _) = self.verified.headers(&quiet).await?;
        let suspects =
            headers.iter().filter(|header| header.may_match).map(|header| header.block.id.number);
        let (drawn, at_hand) = drawn.map_or((None, None), |(at, block)| (Some(at), block));
        let needs_another = !are_proven && drawn.is_none_or(|drawn| !with_logs.contains(&drawn));
        let numbers = suspects
            .take(MOST_SUSPECTS)
            .chain(fastrand::choice(&with_logs).copied().filter(|_| needs_another))
            .chain(drawn.filter(|_| at_hand.is_none()))
            .chain(failed.iter().copied())
            .sorted()
            .dedup()
            .collect_vec();
        for proven in self.verified.whole(&numbers).await?.0.into_iter().chain(at_hand) {
            let number = proven.id.number;
            let claimed = found
                .iter()
                .filter(|block| block.id.number == number)
                .flat_map(|block| self.matches(block));
            if !claimed.eq(self.matches(&proven)) {
                return Err(self.rpc.failed_audits.note(
                    number,
                    format!("its eth_getLogs differs from the receipts of block {number}"),
                ));
            }
        }
        headers.sort_by_key(|header| !failed.contains(&header.block.id.number));
        if with_logs.is_empty() {
            self.check_for_any_log(&headers).await?;
        }
        Ok(if is_dense { Density::Dense } else { Density::Sparse })
    }

    fn matches<'a>(&'a self, block: &'a Block) -> impl Iterator<Item = Vec<Option<&'a str>>> {
        let (logs, fields) = (&EVM.kinds[LOGS], self.query.fields[LOGS]);
        // Some nodes number logs in one way here, and in another there.
        let content = fields.without(logs.position());
        let matching = block
            .items(LOGS)
            .filter(|&log| self.query.requests.iter().any(|request| request.matches(logs, log)));
        matching.map(move |log| content.iter().map(|field| log.get(field)).collect())
    }

    /// A sample seldom meets a rare event, but a node whose index is gone finds no log of any kind.
    async fn check_for_any_log(&self, headers: &[Header]) -> Result<(), Failure> {
        let mut busy =
            headers.iter().filter(|header| header.has_logs).map(|header| header.block.id.number);
        let Some(number) = busy.find(|&number| self.rules.trusts_bloom(number)) else {
            return Ok(());
        };
        let filter = json!([{"fromBlock": hex(number), "toBlock": hex(number)}]);
        // Some providers refuse a filter with no address, which says nothing.
        let answer =
            self.rpc.client.call("eth_getLogs", filter, SendOptions::history(number)).await?;
        if answer.is_ok_and(|logs| logs.get().is_none_or(|logs| logs == "[]")) {
            return Err(self.rpc.failed_audits.note(
                number,
                format!(
                    "its eth_getLogs finds no log at all in block {number}, whose bloom has some"
                ),
            ));
        }
        Ok(())
    }
}
