//! Makes a plan's contract reads, once for each address.

use std::sync::Arc;

use alloy_primitives::{Address, map::HashMap};
use itertools::Itertools;

use super::Monitor;
use crate::{
    chain::{Announced, Block, Plan, evm::Read},
    fallback::{Caller, Orphaned},
    model::table::Rows,
    source::ViewCall,
};

const CALLS_AT_ONCE: usize = 1000;

pub struct Reads {
    plan: Arc<Plan>,
    caller: Caller,
    monitor: Arc<Monitor>,
    done: HashMap<usize, Announced>,
}

impl Reads {
    pub fn new(
        plan: Arc<Plan>,
        caller: Caller,
        monitor: Arc<Monitor>,
        done: HashMap<usize, Announced>,
    ) -> Self {
        Self { plan, caller, monitor, done }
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
    ) -> Result<(), Orphaned> {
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
                let results =
                    self.caller.call(&calls, |why| self.monitor.set_unreadable(why)).await?;
                for ((number, address), results) in
                    addresses.iter().zip(results.chunks(selectors.len()))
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
        let plan = &self.plan;
        let named = read.announcers.iter().flat_map(|&announcer| {
            rows[announcer.table].iter().flat_map(move |row| {
                let number = row.block_number().unwrap_or_default();
                plan.addresses_in_row(announcer, row)
                    .into_iter()
                    .map(move |address| (number, address))
            })
        });
        let done = self.done.entry(read.table).or_default();
        let mut is_new = |number: u64, address: Address| {
            !done.contains_key(&address) && done.insert(address, number).is_none()
        };
        let new = named
            .sorted_by_key(|(number, _)| *number)
            .filter(|&(number, address)| is_new(number, address));
        new.map(|(number, address)| (number, format!("{address:#x}"))).collect()
    }
}
