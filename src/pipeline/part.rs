//! Blocks on their way through the stages that add rows.

use std::{mem, ops::RangeInclusive};

use crate::{
    chain::evm::read::Stamps,
    fallback::Basis,
    model::{
        BlockRef, BlockRows, Change,
        table::{Parcel, Rows},
    },
    support::queue,
};

const STAMP_BYTES: usize = 160;

pub enum Work {
    Part(Box<Part>),
    Rollback(Option<u64>),
}

/// Final blocks, or one that is not final with the blocks before it that the source left out.
pub struct Part {
    /// For each table of the plan.
    pub rows: Vec<Rows>,
    /// The first height that it stands for.
    pub first: u64,
    pub stamps: Stamps,
    pub basis: Basis,
    /// Otherwise it counts only for what it announces.
    pub is_stored: bool,
    /// The tables whose rows the sink has already.
    pub recalled: Vec<usize>,
    /// What the sink gets, without the rows.
    pub frame: BlockRows,
}

impl Part {
    /// `None` where only the finalized mark moved.
    pub fn span(&self) -> Option<RangeInclusive<u64>> {
        self.frame.last.as_ref().map(|last| self.first..=last.number)
    }

    /// Takes the blocks up to this one as a part of their own, unless that would leave none.
    pub fn take_up_to(&mut self, number: u64) -> Option<Box<Self>> {
        let end = self.frame.last.as_ref().filter(|end| number < end.number)?;
        let count = self.frame.earlier.partition_point(|block| block.number <= number);
        let (mut earlier, is_height_alone) =
            (self.frame.earlier[..count].to_vec(), end.hash.is_empty());
        let last = earlier.pop_if(|last| last.number == number);
        let last = last.or(is_height_alone.then(|| BlockRef { number, hash: String::new() }))?;
        self.frame.earlier.drain(..count);
        let later_stamps = self.stamps.split_off(&(number + 1));
        Some(Box::new(Self {
            rows: self.rows.iter_mut().map(|rows| take_rows_before(rows, number + 1)).collect(),
            first: mem::replace(&mut self.first, number + 1),
            stamps: mem::replace(&mut self.stamps, later_stamps),
            basis: self.basis.clone(),
            is_stored: self.is_stored,
            recalled: self.recalled.clone(),
            frame: BlockRows {
                rows: vec![],
                finalized: self.frame.finalized.as_ref().map(|_| last.clone()),
                last: Some(last),
                earlier,
                is_final: self.frame.is_final,
                identity: self.frame.identity.clone(),
            },
        }))
    }

    /// Whether `next` may be worked on and written as one with this.
    pub fn joins(&self, next: &Self, longest_span: u64) -> bool {
        let is_plain =
            |part: &Self| part.frame.is_final && part.is_stored && part.recalled.is_empty();
        let ends = self.frame.last.as_ref().zip(next.frame.last.as_ref());
        is_plain(self)
            && is_plain(next)
            && ends.is_some_and(|(own, last)| {
                !own.hash.is_empty() && last.number - self.first < longest_span
            })
    }

    pub fn append(&mut self, next: Self) {
        for (own, more) in self.rows.iter_mut().zip(next.rows) {
            *own = [mem::take(own), more].into_iter().collect();
        }
        self.stamps.extend(next.stamps);
        self.basis = next.basis;
        let BlockRows { mut earlier, last, finalized, .. } =
            mem::replace(&mut self.frame, next.frame);
        earlier.extend(last);
        earlier.append(&mut self.frame.earlier);
        self.frame.earlier = earlier;
        self.frame.finalized = self.frame.finalized.take().or(finalized);
    }

    pub fn bytes(&self) -> usize {
        let rows = self.rows.iter().map(|rows| rows.as_bytes().len());
        rows.sum::<usize>() + self.stamps.len() * STAMP_BYTES
    }
}

fn take_rows_before(rows: &mut Rows, number: u64) -> Rows {
    let taken = rows.before_block(number);
    let rest = Rows::from_bytes(rows.as_bytes()[taken.as_bytes().len()..].to_vec());
    // Joined to no rows of the same kind, the rest stays as wide as it was.
    *rows = [taken.before_block(0), rest].into_iter().collect();
    // A copy, without the room of the whole.
    taken.clone()
}

/// Where a stage puts its work.
pub enum Outlet {
    Stage(queue::Sender<Work>),
    Sink {
        changes: queue::Sender<Change>,
        /// Whether final rows wait compressed.
        packs: bool,
    },
}

impl Outlet {
    pub async fn send(&self, work: Work) {
        match (self, work) {
            (Self::Stage(next), work) => {
                let bytes = if let Work::Part(part) = &work { part.bytes() } else { 0 };
                next.send(next.reserve(bytes).await, work);
            }
            (Self::Sink { changes, .. }, Work::Rollback(kept)) => {
                changes.send(changes.reserve(0).await, Change::Rollback(kept));
            }
            (Self::Sink { changes, packs }, Work::Part(mut part)) if part.is_stored => {
                for &table in &part.recalled {
                    part.rows[table] = Rows::default();
                }
                let wrap =
                    if *packs && part.frame.is_final { Parcel::packed } else { Parcel::plain };
                let rows =
                    BlockRows { rows: part.rows.into_iter().map(wrap).collect(), ..part.frame };
                changes.send(changes.reserve(rows.bytes()).await, Change::Blocks(rows));
            }
            (Self::Sink { .. }, Work::Part(_)) => {}
        }
    }
}
