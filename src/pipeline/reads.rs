//! Makes a plan's contract reads, once for each address.

use std::{sync::Arc, time::Duration};

use alloy_primitives::{Address, map::HashMap};
use itertools::Itertools;
use tracing::warn;

use super::{Monitor, Processor};
use crate::{
    chain::{Announced, Block, Plan, evm::Read},
    model::table::Rows,
    source::{NamedSource, ViewCall},
};

const CALLS_AT_ONCE: usize = 1000;
/// After this many failures, an unfinalized block is taken to be orphaned.
const TRIES: u32 = 4;

/// The feed starts again from the stored position, and so meets the fork if there was one.
#[derive(Debug, thiserror::Error)]
#[error("no node can make the calls of an unfinalized block")]
pub struct Unreadable;

pub struct Reads {
    plan: Arc<Plan>,
    sources: Vec<NamedSource>,
    monitor: Arc<Monitor>,
    done: HashMap<usize, Announced>,
}

impl Reads {
    pub fn new(processor: &Processor, plan: Arc<Plan>, done: HashMap<usize, Announced>) -> Self {
        Self { plan, sources: processor.sources.clone(), monitor: processor.monitor.clone(), done }
    }

    pub fn roll_back(&mut self, kept: Option<u64>) {
        self.done.values_mut().for_each(|done| done.retain(|_, block| Some(*block) <= kept));
    }

    /// Takes the addresses in these rows as read.
    pub fn note(&mut self, rows: &[Rows]) {
        for read in &self.plan.clone().reads {
            self.take_new(read, rows);
        }
    }

    /// Adds a row for each address that the blocks' rows are the first to name.
    pub async fn add(
        &mut self,
        blocks: &[Block],
        is_final: bool,
        rows: &mut [Rows],
    ) -> Result<(), Unreadable> {
        let plan = self.plan.clone();
        for read in &plan.reads {
            let (table, selectors) = (
                &plan.tables[read.table],
                read.functions.iter().map(|function| function.sighash()).collect_vec(),
            );
            for addresses in
                self.take_new(read, rows).chunks(CALLS_AT_ONCE.div_ceil(selectors.len()))
            {
                let call = |((number, to), data): (&(u64, String), &String)| {
                    let block = blocks[blocks.partition_point(|block| block.id.number < *number)]
                        .id
                        .clone();
                    ViewCall { to: to.clone(), data: data.clone(), block, is_final }
                };
                let calls = addresses.iter().cartesian_product(&selectors).map(call).collect_vec();
                for ((number, address), results) in
                    addresses.iter().zip(self.call(&calls, is_final).await?.chunks(selectors.len()))
                {
                    let Ok(_) = rows[read.table].push(table, &plan.chain, *number, |row| {
                        read.write(table, address, results, row)
                    });
                }
            }
        }
        Ok(())
    }

    fn take_new(&mut self, read: &Read, rows: &[Rows]) -> Vec<(u64, String)> {
        let named = read.announcers.iter().flat_map(|announcer| {
            rows[announcer.table]
                .iter()
                .filter_map(|row| Some((row.block_number()?, row.text(announcer.column)?)))
        });
        let done = self.done.entry(read.table).or_default();
        let mut is_new = |number: u64, address: Address| {
            !done.contains_key(&address) && done.insert(address, number).is_none()
        };
        let new = named
            .sorted_by_key(|(number, _)| *number)
            .filter(|(number, text)| text.parse().is_ok_and(|address| is_new(*number, address)));
        new.map(|(number, text)| (number, text.into())).collect()
    }

    async fn call(
        &self,
        calls: &[ViewCall],
        is_final: bool,
    ) -> Result<Vec<Option<String>>, Unreadable> {
        for tries in (0..).take_while(|&tries| is_final || tries < TRIES) {
            for NamedSource { name, source } in &self.sources {
                match source.view(calls).await {
                    Some(Ok(results)) => {
                        self.monitor.set_unreadable(None);
                        return Ok(results);
                    }
                    Some(Err(failure)) if is_final || tries + 1 == TRIES => {
                        let block = calls[0].block.number;
                        let why = format!(
                            "source {name} cannot make the reads of block {block}, which need its \
                             state: {failure}"
                        );
                        warn!("{why}");
                        self.monitor.set_unreadable(Some(why));
                    }
                    _ => {}
                }
            }
            tokio::time::sleep(Duration::from_millis(100 << tries.min(8))).await;
        }
        Err(Unreadable)
    }
}
