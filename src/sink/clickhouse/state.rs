//! What is stored of a chain, and who writes it. The names here are stored, as format 1.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    model::{BlockRange, BlockRef, Identity},
    sink::format::{self, Stored},
};

pub const FORMAT: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub chain: String,
    /// Its row of `squid_manifests`.
    pub manifest: Option<u64>,
    identity: Option<format::Identity>,
    finalized: Option<format::BlockRef>,
    /// The blocks of the final tables, in order and apart. Those before the range count as held.
    pub held: Vec<Span>,
    /// The blocks after them, in order, which are read from the tip's tables.
    pub tip: Vec<Era>,
    pub pending: Vec<Pending>,
    pub refill: Option<Refill>,
    pub leases: Vec<Lease>,
    /// Why the last writer stopped.
    pub trouble: Option<String>,
}

/// Both ends are inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub from: u64,
    pub last: u64,
}

/// Blocks that one writer stored with no reorg or failure between them. Their rows carry its id.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Era {
    pub id: u64,
    pub span: Span,
}

/// A write that has begun, and may have reached any of its tables.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pending {
    /// Its token.
    pub id: u64,
    pub span: Span,
    pub work: Work,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    /// From a source to the final tables.
    Fetch,
    /// From a source to the tables of the refill.
    Refill,
    /// From the tip's tables to the final ones.
    Settle,
    /// Out of the final tables.
    Purge,
}

/// Tables that are being filled anew.
#[derive(Clone, Serialize, Deserialize)]
pub struct Refill {
    pub id: u64,
    pub tables: Vec<String>,
    /// The first block that they lack.
    pub next: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Lease {
    pub id: u64,
    pub span: Span,
    pub host: String,
    pub pid: u32,
    /// Equal for processes that can see one another's ids.
    pub machine: Option<String>,
    /// In milliseconds, by the server's clock.
    pub expires: u64,
    pub report: Report,
}

/// What a writer tells `squid status`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub head: Option<u64>,
    pub rows: Option<u64>,
    pub source: Option<String>,
    pub trouble: Option<String>,
}

impl Span {
    pub const ALL: Self = Self { from: 0, last: u64::MAX };

    pub fn of(range: BlockRange) -> Self {
        Self { from: range.from, last: range.last() }
    }

    pub fn range(self) -> BlockRange {
        BlockRange { from: self.from, to: (self.last < u64::MAX).then_some(self.last) }
    }

    pub fn within(self, other: Self) -> Option<Self> {
        self.range().intersect(other.range()).map(Self::of)
    }

    /// As a condition in SQL.
    pub fn sql(self) -> String {
        format!("block_number between {} and {}", self.from, self.last)
    }
}

impl State {
    pub fn new(chain: &str) -> Self {
        Self { chain: chain.into(), ..Self::default() }
    }

    pub fn identity(&self) -> Identity {
        self.identity.clone().live().unwrap_or_default()
    }

    pub fn finalized(&self) -> Option<BlockRef> {
        self.finalized.clone().live()
    }

    /// The mark only rises.
    pub fn learn(&mut self, identity: Option<&Identity>, mark: Option<&BlockRef>) {
        self.identity = identity.map(Stored::of).or(self.identity.take());
        let known = self.finalized().map(|mark| mark.number);
        let risen = mark.filter(|mark| Some(mark.number) > known);
        self.finalized = risen.map(Stored::of).or(self.finalized.take());
    }

    /// The first block that the final tables lack.
    pub fn settled(&self) -> u64 {
        self.held.first().filter(|span| span.from == 0).map_or(0, |span| span.last + 1)
    }

    /// What shards have stored beyond a block that is missing.
    pub fn islands(&self) -> impl Iterator<Item = &Span> {
        self.held.iter().filter(|span| span.from > 0)
    }

    pub fn height(&self) -> Option<u64> {
        self.tip.last().map(|era| &era.span).or(self.held.last()).map(|span| span.last)
    }

    pub fn finalized_height(&self) -> Option<u64> {
        self.finalized().map(|mark| mark.number).max(self.held.last().map(|span| span.last))
    }

    /// The last block that may have rows in the tables.
    pub fn reach(&self) -> Option<u64> {
        let begun = self.pending.iter().filter(|write| write.work != Work::Purge);
        begun.map(|write| write.span.last).max().max(self.height())
    }

    pub fn missing(&self, range: BlockRange) -> Vec<BlockRange> {
        crate::sink::files::missing(range, &self.held.iter().map(|it| it.range()).collect_vec())
    }

    /// What a refill has still to fetch.
    pub fn gap(&self) -> Option<Span> {
        let gap = Span { from: self.refill.as_ref()?.next, last: self.settled().checked_sub(1)? };
        (gap.from <= gap.last).then_some(gap)
    }

    pub fn begin(&mut self, write: &Pending) {
        self.pending.retain(|other| other.id != write.id);
        self.pending.push(write.clone());
    }

    pub fn end(&mut self, write: &Pending) {
        self.pending.retain(|other| other.id != write.id);
        match write.work {
            Work::Fetch | Work::Settle => self.hold(write.span),
            Work::Refill => self.refill.iter_mut().for_each(|it| it.next = write.span.last + 1),
            Work::Purge => {}
        }
    }

    fn hold(&mut self, span: Span) {
        let all = self.held.iter().copied().chain([span]).sorted_by_key(|span| span.from);
        let join = |first: Span, next: Span| match next.from <= first.last + 1 {
            true => Ok(Span { last: first.last.max(next.last), ..first }),
            false => Err((first, next)),
        };
        self.held = all.coalesce(join).collect();
        self.tip = self.eras(Span { from: span.last + 1, ..Span::ALL });
    }

    pub fn eras(&self, span: Span) -> Vec<Era> {
        let clip = |era: &Era| Some(Era { span: era.span.within(span)?, ..*era });
        self.tip.iter().filter_map(clip).collect()
    }

    pub fn extend_tip(&mut self, era: Era) {
        match self.tip.last_mut().filter(|last| last.id == era.id) {
            Some(last) => last.span.last = era.span.last,
            None => self.tip.push(era),
        }
    }

    /// Hides the blocks above `kept`, as far as they are not final.
    pub fn unwind(&mut self, kept: Option<u64>) {
        let kept = kept.max(self.finalized_height());
        self.tip = kept.map_or(vec![], |last| self.eras(Span { from: 0, last }));
    }

    /// Starts to fill these tables anew, with those that were being filled.
    pub fn start_refill(&mut self, id: u64, more: impl IntoIterator<Item = String>) {
        let earlier = self.refill.take().into_iter().flat_map(|refill| refill.tables);
        let tables = earlier.chain(more).unique().collect_vec();
        self.refill = (!tables.is_empty()).then_some(Refill { id, tables, next: 0 });
        self.pending.retain(|write| write.work != Work::Refill);
    }

    /// Hides the blocks above one, even a final one, and notes that their rows must go.
    pub fn roll_back(&mut self, last: Option<u64>) {
        if self.finalized_height() > last || last.is_none() {
            let mut identity = self.identity();
            identity.block.take_if(|known| Some(known.number) > last);
            identity.origin = None;
            (self.identity, self.finalized) = (Some(Stored::of(&identity)), None);
        }
        let kept = last.map(|last| Span { from: 0, last });
        self.tip = kept.map_or_else(Vec::new, |kept| self.eras(kept));
        self.held = self.held.iter().filter_map(|span| span.within(kept?)).collect();
        self.start_refill(fastrand::u64(..), []);
        let span = Span { from: last.map_or(0, |last| last.saturating_add(1)), ..Span::ALL };
        for write in self.pending.iter_mut().filter(|write| write.span.last >= span.from) {
            write.work = Work::Purge;
        }
        self.begin(&Pending { id: last.unwrap_or(0), span, work: Work::Purge });
    }
}
