//! What a writer does next: first what an earlier one left unfinished, then what is missing.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use tokio::time::Instant;
use tracing::{info, warn};

use super::{
    load::Load,
    state::{Pending, Refill, Span, State, Work},
    store::Store,
};
use crate::{
    chain::Plan,
    model::BlockRange,
    sink::{Demand, Mandate},
};

/// A refill runs after the tip in rounds. The tip waits for its last, which follows a round that
/// was this short, or this many others.
const SHORT_ROUND: Duration = Duration::from_secs(30);
const MOST_ROUNDS: u32 = 8;

/// The blocks that a lane is fetching.
pub struct Stretch {
    /// Those that no write has taken yet.
    pub span: Span,
    pub refill: Option<Refill>,
    /// The id of the write that it repeats.
    pub repeats: Option<u64>,
    pub load: Option<Load>,
}

type Assignment = Option<(Stretch, Demand)>;

impl Stretch {
    pub fn work(&self) -> Work {
        if self.refill.is_some() { Work::Refill } else { Work::Fetch }
    }

    /// Takes the blocks up to this one.
    pub fn advance(&mut self, last: u64) -> Span {
        Span { from: std::mem::replace(&mut self.span.from, last + 1), last }
    }
}

pub struct Course {
    pub store: Arc<Store>,
    pub mandate: Mandate,
    /// How many rounds of the refill have ended, and the start and last block of the latest.
    rounds: (u32, Option<(Instant, u64)>),
}

/// The blocks of a process's lease. The first shard also has those before the range.
pub fn lease_span(Mandate { shard, plan, .. }: &Mandate) -> Span {
    match shard.map(Span::of) {
        Some(slice) if slice.from > plan.range.from => slice,
        Some(slice) => Span { from: 0, ..slice },
        None => Span::ALL,
    }
}

impl Course {
    pub fn new(store: Arc<Store>, mandate: &Mandate) -> Self {
        Self { store, mandate: mandate.clone(), rounds: (0, None) }
    }

    pub fn shard(&self) -> Option<Span> {
        self.mandate.shard.map(|_| lease_span(&self.mandate))
    }

    /// For the tip's lane and the gap's.
    pub async fn next(&mut self) -> Result<[Assignment; 2]> {
        loop {
            if let Some(lanes) = self.step().await? {
                return Ok(lanes);
            }
        }
    }

    /// `None` where it has changed the state, and must look again.
    async fn step(&mut self) -> Result<Option<[Assignment; 2]>> {
        let (store, own) = (self.store.clone(), lease_span(&self.mandate));
        let state = store.journal.state();
        self.check_shard(&state)?;
        if let Some(refill) = &state.refill {
            store.prepare(refill).await?;
        }
        let unfinished = state.pending.iter().filter(|write| write.span.within(own).is_some());
        if let Some(write) = unfinished.min_by_key(|write| write.work != Work::Purge) {
            return self.repeat(write.clone(), &state).await;
        }
        if store.unsettled().is_some() {
            return store.settle().await.map(|()| None);
        }
        if self.shard().is_none() {
            store.drop_leftovers().await?;
        }
        let mut gap = None;
        if let Some(refill) = &state.refill {
            let Some(span) = state.gap() else {
                store.swap(refill, &self.mandate.plan).await?;
                info!("the gap is filled");
                return Ok(None);
            };
            info!("fetching what the tables lack from block {} to {}", span.from, span.last);
            gap = self.assign(span, Some(refill), None).await?;
            if gap.is_none() {
                return Ok(None);
            }
            if self.is_last_round(span) {
                return Ok(Some([None, gap]));
            }
        }
        let plan = &self.mandate.plan;
        let wanted = self.shard().map_or(BlockRange { from: 0, to: plan.range.to }, Span::range);
        let Some(span) = state.missing(wanted).first().copied().map(Span::of) else {
            if let Some((height, to)) = state.height().zip(plan.range.to).filter(|(at, to)| at > to)
            {
                warn!(
                    "blocks up to {height} are stored, past `range.to`: `squid rollback --to \
                     {to}` drops them"
                );
            }
            return Ok(Some([None, gap]));
        };
        let Some((mut stretch, demand)) = self.assign(span, None, None).await? else {
            return Ok(None);
        };
        stretch.span.from = state.tip.last().map_or(span.from, |era| era.span.last + 1);
        info!("writing chain {} from block {}", plan.chain, stretch.span.from.max(plan.range.from));
        Ok(Some([Some((stretch, demand)), gap]))
    }

    /// A shard leaves alone what reaches beyond its own blocks.
    fn check_shard(&self, state: &State) -> Result<()> {
        let Some(own) = self.shard() else { return Ok(()) };
        let straddles = |write: &Pending| write.span.within(own).is_some_and(|it| it != write.span);
        ensure!(
            state.refill.is_none() && state.tip.is_empty() && !state.pending.iter().any(straddles),
            "chain {} has work left that shards cannot share, from a migration or a run with \
             other shards or none: run `squid process` without --shard",
            state.chain
        );
        Ok(())
    }

    fn is_last_round(&mut self, gap: Span) -> bool {
        let (count, latest) = &mut self.rounds;
        let ended = latest.take_if(|(_, last)| *last < gap.from);
        *count += u32::from(ended.is_some());
        latest.get_or_insert((Instant::now(), gap.last));
        ended.is_some_and(|(start, _)| start.elapsed() < SHORT_ROUND) || *count >= MOST_ROUNDS
    }

    async fn repeat(&self, write: Pending, state: &State) -> Result<Option<[Assignment; 2]>> {
        let (span, id) = (write.span, Some(write.id));
        Ok(match write.work {
            Work::Purge => self.store.purge(&write).await.map(|()| None)?,
            Work::Settle => self.store.copy(write, true).await.map(|()| None)?,
            Work::Fetch => self.assign(span, None, id).await?.map(|tip| [Some(tip), None]),
            Work::Refill => {
                self.assign(span, state.refill.as_ref(), id).await?.map(|gap| [None, Some(gap)])
            }
        })
    }

    /// `None` where nothing is selected in the span, which then counts as stored.
    async fn assign(
        &self,
        span: Span,
        refill: Option<&Refill>,
        repeats: Option<u64>,
    ) -> Result<Assignment> {
        let whole = &*self.mandate.plan;
        let stretch = Stretch { span, refill: refill.cloned(), repeats, load: None };
        // Only what lies above all that is stored can be the tip.
        let is_tip = (self.shard(), repeats, refill.is_none()) == (None, None, true)
            && self.store.journal.state().islands().next().is_none();
        let plan = refill.map_or_else(|| Some(whole.clone()), |refill| refill.plan(whole));
        if let Some(plan) = plan {
            let plan = Plan { finalized_only: plan.finalized_only || !is_tip, ..plan };
            if let Some(demand) = self.store.demand(&plan, span, refill).await? {
                return Ok(Some((stretch, demand)));
            }
        }
        let write = Pending { id: repeats.unwrap_or(0), span, work: stretch.work() };
        self.store.commit(|state| state.end(&write)).await.map(|()| None)
    }
}
