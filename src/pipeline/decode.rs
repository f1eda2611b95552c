//! The stage that turns the chain's events into a sink's changes, cut at the finalized mark.

use std::sync::Arc;

use tracing::warn;

use super::{Monitor, reads::Reads};
use crate::{
    chain::{Block, Decoder, Misfit, Plan},
    fallback::{Caller, Event, Orphaned},
    model::{
        BlockRows, Change,
        table::{Parcel, Rows},
    },
    sink::{Demand, Lane},
    support::{queue, reminder::Reminder},
};

/// A sink that asks for larger batches gains from having more rows in them, so they are held
/// compressed.
const LARGEST_PLAIN_BATCH: usize = 16 << 20;

pub struct Decoding {
    plan: Arc<Plan>,
    decoder: Decoder,
    reads: Reads,
    store_from: u64,
    mark: Option<u64>,
    monitor: Arc<Monitor>,
    lane: Lane,
    packs: bool,
    warnings: Vec<Reminder>,
}

impl Decoding {
    pub fn new(demand: Demand, lane: Lane, caller: Caller, monitor: Arc<Monitor>) -> Self {
        let Demand { plan, announcements, store_from, finalized, batch_bytes, .. } = demand;
        Self {
            decoder: Decoder::new(plan.clone(), announcements.children),
            reads: Reads::new(plan.clone(), caller, monitor.clone(), announcements.read),
            warnings: vec![Reminder::default(); plan.tables.len()],
            mark: finalized.map(|mark| mark.number),
            packs: batch_bytes > LARGEST_PLAIN_BATCH,
            plan,
            store_from,
            monitor,
            lane,
        }
    }

    pub async fn run(
        mut self,
        mut events: queue::Receiver<Event>,
        changes: queue::Sender<Change>,
    ) -> Result<(), Orphaned> {
        while let Some(event) = events.recv().await {
            let (blocks, mut finalized, source_finalized, identity) = match &event.value {
                Event::Blocks { blocks, finalized, source_finalized, identity, .. } => {
                    (blocks, finalized.clone(), source_finalized, identity)
                }
                Event::Rollback(kept) => {
                    let kept = kept.as_ref().map(|block| block.number);
                    self.roll_back(kept);
                    changes.send(changes.reserve(0).await, Change::Rollback(kept));
                    continue;
                }
            };
            if let Some(head) = source_finalized
                .as_ref()
                .filter(|_| self.lane == Lane::Tip && self.plan.finalized_only)
            {
                self.monitor.limit_to_finalized(head.number);
            }
            self.mark = finalized.as_ref().map(|mark| mark.number).or(self.mark);
            let (earlier, blocks) =
                blocks.split_at(blocks.partition_point(|block| block.id.number < self.store_from));
            self.learn_from(earlier);
            let (all_final, recent) =
                blocks.split_at(blocks.partition_point(|block| Some(block.id.number) <= self.mark));
            let only_mark = finalized.is_some() && blocks.is_empty() && earlier.is_empty();
            for part in (!all_final.is_empty() || only_mark)
                .then_some(all_final)
                .into_iter()
                .chain(recent.chunks(1))
            {
                let last = part.last().map(|block| block.id.clone());
                let is_final = last.as_ref().is_some_and(|last| Some(last.number) <= self.mark);
                let mut rows = self.decode(part);
                self.reads.add(part, is_final, &mut rows).await?;
                let rows = rows
                    .into_iter()
                    .map(if self.packs && is_final { Parcel::packed } else { Parcel::plain })
                    .collect();
                let identity = identity.clone();
                let earlier =
                    part.iter().rev().skip(1).rev().map(|block| block.id.clone()).collect();
                let rows = BlockRows {
                    rows,
                    last,
                    earlier,
                    is_final,
                    finalized: finalized.take(),
                    identity,
                };
                changes.send(changes.reserve(rows.bytes()).await, Change::Blocks(rows));
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn roll_back(&mut self, kept: Option<u64>) {
        // A feed that starts after a rollback below finality has no mark of its own.
        let kept = kept.max(self.store_from.checked_sub(1));
        self.decoder.roll_back(kept);
        self.reads.roll_back(kept);
    }

    fn learn_from(&mut self, blocks: &[Block]) {
        if !blocks.is_empty() {
            let rows = self.decode(blocks);
            self.reads.note(&rows);
        }
    }

    fn decode(&mut self, blocks: &[Block]) -> Vec<Rows> {
        let mut rows = vec![Rows::default(); self.plan.tables.len()];
        for block in blocks {
            self.decoder.decode(block, &mut rows, |table, Misfit(why)| {
                let name = &self.plan.tables[table].name;
                let count = self.monitor.misfits.with_label_values(&[name]);
                count.inc();
                if self.warnings[table].is_due(()) {
                    warn!(
                        "an item of block {} does not fit its declaration for table {name}, and \
                         is left out ({} so far): {why}",
                        block.id.number,
                        count.get()
                    );
                }
            });
        }
        rows
    }
}
