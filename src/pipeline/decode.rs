//! The stage that turns the chain's events into a store's changes, cut at the finalized mark.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use alloy_primitives::map::HashMap;
use anyhow::Result;
use tracing::warn;

use super::{Monitor, Processor, reads::Reads};
use crate::{
    chain::{Announced, Announcer, Block, Decoder, Misfit, Plan},
    fallback::Event,
    model::{
        BlockRows, Change,
        table::{Parcel, Rows},
    },
    support::queue,
};

const MISFIT_WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// What the blocks before a feed's first have announced.
#[derive(Default)]
pub struct Known {
    pub children: HashMap<Announcer, Announced>,
    /// The addresses that have been read, by table.
    pub read: HashMap<usize, Announced>,
    /// Blocks before this one are fetched only to learn the rest.
    pub store_from: u64,
}

pub struct Decoding {
    plan: Arc<Plan>,
    decoder: Decoder,
    reads: Reads,
    store_from: u64,
    mark: Option<u64>,
    monitor: Arc<Monitor>,
    watched: bool,
    packs: bool,
    warned: Vec<Option<Instant>>,
}

impl Decoding {
    pub fn new(
        processor: &Processor,
        plan: Arc<Plan>,
        known: Known,
        mark: Option<u64>,
        watched: bool,
        packs: bool,
    ) -> Self {
        Self {
            decoder: Decoder::new(plan.clone(), known.children),
            reads: Reads::new(processor, plan.clone(), known.read),
            store_from: known.store_from,
            monitor: processor.monitor.clone(),
            warned: vec![None; plan.tables.len()],
            plan,
            mark,
            watched,
            packs,
        }
    }

    pub async fn run(
        mut self,
        mut events: queue::Receiver<Event>,
        changes: queue::Sender<Change>,
    ) -> Result<()> {
        while let Some(event) = events.recv().await {
            let (blocks, mut finalized, source_finalized) = match &event.value {
                Event::Blocks { blocks, finalized, source_finalized, .. } => {
                    (blocks, finalized.clone(), source_finalized)
                }
                Event::Rollback(kept) => {
                    let kept = kept.as_ref().map(|block| block.number);
                    self.roll_back(kept);
                    changes.send(changes.reserve(0).await, Change::Rollback(kept));
                    continue;
                }
            };
            if let Some(head) =
                source_finalized.as_ref().filter(|_| self.watched && self.plan.finalized_only)
            {
                self.monitor.limit_to_finalized(head.number);
            }
            self.mark = finalized.as_ref().map(|mark| mark.number).or(self.mark);
            let (earlier, blocks) =
                blocks.split_at(blocks.partition_point(|block| block.id.number < self.store_from));
            self.learn_from(earlier);
            let (settled, recent) =
                blocks.split_at(blocks.partition_point(|block| Some(block.id.number) <= self.mark));
            let only_mark = finalized.is_some() && blocks.is_empty() && earlier.is_empty();
            for part in (!settled.is_empty() || only_mark)
                .then_some(settled)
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
                let witness = source_finalized.clone().filter(|_| last.is_some());
                let chunk =
                    BlockRows { rows, last, is_final, finalized: finalized.take(), witness };
                changes.send(changes.reserve(chunk.bytes()).await, Change::Blocks(chunk));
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
                if self.warned[table].is_none_or(|at| at.elapsed() > MISFIT_WARNING_INTERVAL) {
                    warn!(
                        "an item of block {} does not fit its declaration for table {name}, and \
                         is left out ({} so far): {why}",
                        block.id.number,
                        count.get()
                    );
                    self.warned[table] = Some(Instant::now());
                }
            });
        }
        rows
    }
}
