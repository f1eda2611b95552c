//! From a span of blocks that a writer lacks to what the pipeline is asked for.

use anyhow::{Context, Result};

use super::{
    client::{ENDLESS, cell},
    state::{Refill, Span},
    store::Store,
    text::ident,
    types,
};
use crate::{
    chain::{Announced, Announcements, Announcer, Plan, evm::CONTRACT},
    model::BlockRange,
    sink::Demand,
};

/// Small, because the writer gathers batches into larger inserts.
const BATCH_BYTES: usize = 4 << 20;

impl Store {
    /// For the final tables, or for a refill's. `None` if the plan selects nothing in the span.
    pub async fn demand(
        &self,
        plan: &Plan,
        span: Span,
        refill: Option<&Refill>,
    ) -> Result<Option<Demand>> {
        let selected = BlockRange { from: plan.range.from, to: None };
        let Some(range) = span.range().intersect(selected) else { return Ok(None) };
        let (state, store_from) = (self.journal.state(), span.from);
        if span.from > state.settled().max(plan.range.from) {
            // The blocks before it are another shard's, and are fetched for what they announce.
            let demand = Demand::new(plan.storing(range).into(), BATCH_BYTES);
            return Ok(Some(Demand { store_from, ..demand }));
        }
        let mut demand = Demand::new(Plan { range, ..plan.clone() }.into(), BATCH_BYTES);
        let mut next = span.from;
        if refill.is_none() {
            demand.finalized = state.finalized().filter(|mark| mark.number + 1 == range.from);
            demand.unfinalized = self.branch().await?;
            next = state.tip.last().map_or(next, |era| era.span.last + 1);
        }
        let announcements = self.announcements(plan, next, refill).await?;
        Ok(Some(Demand { announcements, store_from, ..demand }))
    }

    /// What the blocks before `next` have announced and read.
    async fn announcements(
        &self,
        plan: &Plan,
        next: u64,
        refill: Option<&Refill>,
    ) -> Result<Announcements> {
        let mut found = Announcements::default();
        for factory in plan.factories() {
            found.children.insert(factory, self.addresses(plan, factory, next, refill).await?);
        }
        for table in plan.reads.iter().filter(|read| read.is_once).map(|read| read.table) {
            let column = plan.tables[table].column(CONTRACT).context("a read has no address")?;
            let own = Announcer { table, column, path: None };
            found.read.insert(table, self.addresses(plan, own, next, refill).await?);
        }
        Ok(found)
    }

    async fn addresses(
        &self,
        plan: &Plan,
        announcer: Announcer,
        next: u64,
        refill: Option<&Refill>,
    ) -> Result<Announced> {
        let table = &plan.tables[announcer.table];
        let mut column = ident(&table.columns[announcer.column].name);
        if types::of_table(plan, table)[announcer.column].depth > 0 {
            column = format!("toJSONString({column})");
        }
        let name = refill.and_then(|refill| refill.target(&table.name));
        let table = self.client().table(name.as_ref().unwrap_or(&table.name));
        let select =
            format!("select {column}, block_number from {table} where block_number < {next}");
        let (mut lines, mut addresses) =
            (self.client().select(&select, ENDLESS).await?, Announced::default());
        while let Some(row) = lines.next().await? {
            let block: u64 = cell(&row, 1)?;
            for address in plan.addresses(announcer, row[0].as_deref().unwrap_or_default()) {
                let first = addresses.entry(address).or_insert(block);
                *first = block.min(*first);
            }
        }
        Ok(addresses)
    }
}
