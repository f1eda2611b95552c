//! The stage that turns the chain's events into rows, cut at the finalized mark.

use std::{mem, sync::Arc};

use tracing::warn;

use super::{
    Monitor,
    part::{Outlet, Part, Work},
    reads::{Inquirer, Reader},
};
use crate::{
    chain::{
        Block, Decoder, Misfit,
        evm::read::{Stamp, Stamps},
    },
    fallback::{Basis, Event, Orphaned},
    model::{BlockRef, BlockRows, Identity, table::Rows},
    sink::{Demand, Lane},
    support::{queue, reminder::Reminder},
};

pub struct Decoding {
    inquirer: Arc<Inquirer>,
    decoder: Decoder,
    /// The reads that factories wait for, in order.
    readers: Vec<Reader>,
    store_from: u64,
    /// The first height of the next part, and the time of the block before it.
    next: (u64, Option<Stamp>),
    /// A rollback to no block keeps the blocks before this one.
    floor: u64,
    mark: Option<u64>,
    /// A mark that no part has carried yet.
    risen_mark: Option<BlockRef>,
    identity: Identity,
    monitor: Arc<Monitor>,
    lane: Lane,
    warnings: Vec<Reminder>,
}

impl Decoding {
    pub fn new(
        demand: Demand,
        lane: Lane,
        (inquirer, readers): (Arc<Inquirer>, Vec<Reader>),
        monitor: Arc<Monitor>,
    ) -> Self {
        let Demand { plan, announcements, store_from, finalized, unfinalized, range, .. } = demand;
        Self {
            warnings: vec![Reminder::default(); plan.tables.len()],
            decoder: Decoder::new(plan, announcements.children),
            next: (unfinalized.last().map_or(range.from, |last| last.number + 1), None),
            floor: range.from,
            mark: finalized.map(|mark| mark.number),
            risen_mark: None,
            identity: Identity::default(),
            inquirer,
            readers,
            store_from,
            monitor,
            lane,
        }
    }

    pub async fn run(
        mut self,
        mut events: queue::Receiver<Event>,
        outlet: Outlet,
    ) -> Result<(), Orphaned> {
        while let Some(event) = events.recv().await {
            match &event.value {
                Event::Blocks { blocks, finalized, source_finalized, identity, .. } => {
                    let is_limit = self.lane == Lane::Tip && self.inquirer.plan.finalized_only;
                    if let Some(head) = source_finalized.as_ref().filter(|_| is_limit) {
                        self.monitor.limit_to_finalized(head.number);
                    }
                    self.mark = finalized.as_ref().map(|mark| mark.number).or(self.mark);
                    (self.risen_mark, self.identity) = (finalized.clone(), identity.clone());
                    self.pass_blocks(blocks, &outlet).await?;
                }
                Event::Rollback(kept) => {
                    let kept = kept.as_ref().map(|block| block.number);
                    outlet.send(Work::Rollback(self.roll_back(kept))).await;
                }
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    async fn pass_blocks(&mut self, blocks: &[Block], outlet: &Outlet) -> Result<(), Orphaned> {
        let (mut rest, recent) =
            blocks.split_at(blocks.partition_point(|block| Some(block.id.number) <= self.mark));
        while let Some(last) = rest.last() {
            let end = self.end_of_final_part(last).await?;
            let count = rest.partition_point(|block| block.id.number <= end.0.number);
            let blocks = rest.split_off(..count).unwrap_or_default();
            self.pass(blocks, Some(end), outlet).await?;
        }
        for block in recent.chunks(1) {
            self.pass(block, Some(self.end_at(&block[0])), outlet).await?;
        }
        if blocks.is_empty() && self.risen_mark.is_some() {
            self.pass(&[], None, outlet).await?;
        }
        Ok(())
    }

    fn end_at(&self, block: &Block) -> (BlockRef, Option<Stamp>) {
        (block.id.clone(), self.stamp(block))
    }

    fn stamp(&self, block: &Block) -> Option<Stamp> {
        (!self.inquirer.plan.reads.is_empty()).then(|| Stamp::of(block)).flatten()
    }

    /// A sparse source may cross more ticks in one step than are worked on at once.
    async fn end_of_final_part(&self, last: &Block) -> Result<(BlockRef, Option<Stamp>), Orphaned> {
        let basis = Basis { block: Some(last.id.clone()), is_final: true };
        for number in self.next.0.saturating_add(self.inquirer.plan.longest_span())..last.id.number
        {
            if let Some((_, Some(stamp))) =
                self.inquirer.caller.stamps(&[number], &basis).await?.pop_first()
            {
                return Ok((BlockRef { number, hash: stamp.hash.clone() }, Some(stamp)));
            }
        }
        Ok(self.end_at(last))
    }

    /// Sends the blocks on as one part, or as two where only the later ones are stored.
    async fn pass(
        &mut self,
        blocks: &[Block],
        end: Option<(BlockRef, Option<Stamp>)>,
        outlet: &Outlet,
    ) -> Result<(), Orphaned> {
        let (mut blocks, store_from) = (blocks, self.store_from);
        if self.next.0 < store_from
            && end.as_ref().is_some_and(|(last, _)| last.number >= store_from)
        {
            let count = blocks.partition_point(|block| block.id.number < store_from);
            let earlier = blocks.split_off(..count).unwrap_or_default();
            let mut part = self.frame(earlier, end.clone());
            part.frame.last = Some(BlockRef { number: store_from - 1, hash: String::new() });
            (part.is_stored, self.next) = (false, (store_from, None));
            outlet.send(Work::Part(self.fill(earlier, part).await?)).await;
        }
        let mut part = self.frame(blocks, end);
        if part.is_stored {
            part.frame.finalized = self.take_mark(part.frame.last.as_ref());
        }
        outlet.send(Work::Part(self.fill(blocks, part).await?)).await;
        Ok(())
    }

    /// The mark is never above the position.
    fn take_mark(&mut self, last: Option<&BlockRef>) -> Option<BlockRef> {
        let reached =
            self.risen_mark.take_if(|mark| last.is_none_or(|last| mark.number <= last.number));
        reached.or_else(|| self.risen_mark.as_ref().and(last).cloned())
    }

    /// The next part, without its rows.
    fn frame(&mut self, blocks: &[Block], end: Option<(BlockRef, Option<Stamp>)>) -> Box<Part> {
        let (first, before) = match &end {
            Some((last, stamp)) => mem::replace(&mut self.next, (last.number + 1, stamp.clone())),
            None => (self.next.0, None),
        };
        let (last, stamp) = end.unzip();
        let number = last.as_ref().map(|last| last.number);
        let own = blocks.iter().filter_map(|block| Some((block.id.number, self.stamp(block)?)));
        let ends = first.checked_sub(1).zip(before).into_iter().chain(number.zip(stamp.flatten()));
        let stamps: Stamps = own.chain(ends).map(|(height, stamp)| (height, Some(stamp))).collect();
        let is_final = number.is_some() && number <= self.mark;
        let earlier = blocks.iter().map(|block| &block.id).filter(|id| Some(id.number) < number);
        let frame = BlockRows {
            earlier: earlier.cloned().collect(),
            last: last.clone(),
            is_final,
            identity: self.identity.clone(),
            ..BlockRows::default()
        };
        let is_stored = number.is_none_or(|number| number >= self.store_from);
        Box::new(Part {
            rows: vec![],
            first,
            stamps,
            basis: Basis { block: last, is_final },
            is_stored,
            recalled: vec![],
            frame,
        })
    }

    /// Blocks are decoded again once a read has found contracts that may have acted in them.
    async fn fill(&mut self, blocks: &[Block], mut part: Box<Part>) -> Result<Box<Part>, Orphaned> {
        let mut misfits;
        (part.rows, misfits) = self.decode(blocks);
        for at in 0..self.readers.len() {
            part = self.readers[at].start(part).await?;
            if self.decoder.note_children(self.readers[at].table(), &part.rows) {
                let mut rows;
                (rows, misfits) = self.decode(blocks);
                for table in self.readers[..=at].iter().map(Reader::table) {
                    rows[table] = mem::take(&mut part.rows[table]);
                }
                part.rows = rows;
            }
        }
        misfits.into_iter().for_each(|misfit| self.report(misfit));
        Ok(part)
    }

    /// Returns the block that is kept.
    fn roll_back(&mut self, kept: Option<u64>) -> Option<u64> {
        // A feed that starts after a rollback below finality has no mark of its own.
        let kept = kept.max(self.mark).max(self.store_from.checked_sub(1));
        self.decoder.roll_back(kept);
        self.readers.iter_mut().for_each(|reader| reader.roll_back(kept));
        self.next = (kept.map_or(self.floor, |kept| kept + 1), None);
        kept
    }

    /// The rows, and each misfit with its block and its table.
    fn decode(&mut self, blocks: &[Block]) -> (Vec<Rows>, Vec<(u64, usize, Misfit)>) {
        let (mut rows, mut misfits) = (vec![Rows::default(); self.warnings.len()], vec![]);
        for block in blocks {
            let note = |table, misfit| misfits.push((block.id.number, table, misfit));
            self.decoder.decode(block, &mut rows, note);
        }
        (rows, misfits)
    }

    fn report(&mut self, (block, table, Misfit(why)): (u64, usize, Misfit)) {
        let name = &self.inquirer.plan.tables[table].name;
        let count = self.monitor.misfits.with_label_values(&[name]);
        count.inc();
        if self.warnings[table].is_due(()) {
            warn!(
                "an item of block {block} does not fit its declaration for table {name}, and is \
                 left out ({} so far): {why}",
                count.get()
            );
        }
    }
}
