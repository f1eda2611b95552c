//! A chain's writer. It encodes rows while the write before them is under way.

use std::{
    future::pending,
    sync::{Arc, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::{
    client::classify,
    course::{Course, Stretch},
    ddl::{FINAL, TIP},
    load::Load,
    state::{self, Era, Pending, Span, Work},
    store::Store,
};
use crate::{
    model::BlockRows,
    sink::{Chores, Lane, Position, Report, Resumption, SinkError, Writer},
    support::secrets,
};

/// Rows go at once when there are this many.
const LOAD_BYTES: usize = 20 << 20;
/// Fewer wait this long after the write before them, so that merges keep up with the parts.
const TIP_PACE: Duration = Duration::from_millis(200);
const FINAL_PACE: Duration = Duration::from_millis(500);
/// How often rows that have become final are copied to the final tables.
const SETTLE_PACE: Duration = Duration::from_secs(3);

pub struct TableWriter {
    store: Arc<Store>,
    course: Course,
    renewals: AbortOnDropHandle<anyhow::Error>,
    /// The one write that is under way.
    writing: Option<AbortOnDropHandle<Result<()>>>,
    /// By lane.
    stretches: [Option<Stretch>; 2],
    era: u64,
    written: Instant,
    settled: Instant,
    /// The partitions before this one have left the tip's tables.
    swept: u64,
}

impl TableWriter {
    pub fn new(course: Course, renewals: AbortOnDropHandle<anyhow::Error>) -> Self {
        Self {
            store: course.store.clone(),
            course,
            renewals,
            writing: None,
            stretches: [None, None],
            era: 0,
            written: Instant::now(),
            settled: Instant::now(),
            swept: 0,
        }
    }

    fn position(&self) -> Position {
        let state = self.store.journal.state();
        let height = match self.course.shard() {
            Some(own) => state.held.iter().filter_map(|it| Some(it.within(own)?.last)).max(),
            None => state.height(),
        };
        Position { height, gap: state.gap().map(|gap| (gap.from, gap.last)), is_frozen: false }
    }

    fn stretch(&mut self, lane: Lane) -> Result<&mut Stretch> {
        self.stretches[lane as usize].as_mut().context("no blocks were asked for")
    }

    async fn add(&mut self, lane: Lane, batch: &[&BlockRows]) -> Result<()> {
        let plan = self.course.mandate.plan.clone();
        for part in batch {
            let Stretch { load, repeats, .. } = self.stretch(lane)?;
            // A repeated write takes nothing but its blocks.
            if part.last.is_none() && repeats.is_some() {
                continue;
            }
            if part.last.is_some() && load.as_ref().is_some_and(|it| it.is_final != part.is_final) {
                self.flush(lane).await?;
            }
            let Stretch { load, refill, .. } = self.stretch(lane)?;
            let target = |table: &str| match &refill {
                Some(refill) => refill.target(table),
                None => Some(format!("{}{table}", if part.is_final { FINAL } else { TIP })),
            };
            load.get_or_insert_with(|| Load::new(&plan, part.is_final, target)).add(&plan, part)?;
        }
        if self.stretch(lane)?.load.as_ref().is_some_and(|load| load.bytes() >= LOAD_BYTES) {
            self.flush(lane).await?;
        }
        self.start_what_is_due().await
    }

    /// Waits for the write that is under way. Safe to cancel.
    async fn finish(&mut self) -> Result<()> {
        let Some(writing) = &mut self.writing else { return Ok(()) };
        let outcome = writing.await;
        self.writing = None;
        outcome?
    }

    fn start(&mut self, work: impl Future<Output = Result<()>> + Send + 'static) {
        self.writing = Some(AbortOnDropHandle::new(tokio::spawn(work)));
    }

    /// Starts to write what a lane holds. A repeated write waits until it is whole.
    async fn flush(&mut self, lane: Lane) -> Result<()> {
        self.finish().await?;
        let (store, id) = (self.store.clone(), self.era);
        let Some(stretch) = self.stretches[lane as usize].as_mut() else { return Ok(()) };
        let is_free = stretch.repeats.is_none();
        let Some(load) = stretch.load.take_if(|_| is_free) else { return Ok(()) };
        let span = load.last.map(|last| stretch.advance(last));
        let work = stretch.work();
        match span.filter(|_| load.is_final) {
            Some(span) => self.start(async move {
                if work == Work::Fetch {
                    store.settle_all().await?;
                }
                store.write(Pending { id: fastrand::u64(..), span, work }, load, false).await
            }),
            None if work == Work::Refill => {}
            None => {
                let era = span.map(|span| Era { id, span });
                self.start(async move { store.write_tip(era, load).await });
            }
        }
        self.written = Instant::now();
        Ok(())
    }

    async fn drain(&mut self) -> Result<()> {
        self.flush(Lane::Tip).await?;
        self.flush(Lane::Gap).await?;
        self.finish().await
    }

    /// When the rows that wait are to be written, and whose they are.
    fn next_write(&self) -> Option<(Instant, Lane)> {
        let due = |lane: Lane| {
            let stretch = self.stretches[lane as usize].as_ref()?;
            let load = stretch.load.as_ref().filter(|_| stretch.repeats.is_none())?;
            Some((self.written + if load.is_final { FINAL_PACE } else { TIP_PACE }, lane))
        };
        due(Lane::Tip).or_else(|| due(Lane::Gap))
    }

    async fn start_what_is_due(&mut self) -> Result<()> {
        if self.writing.as_ref().is_some_and(|writing| !writing.is_finished()) {
            return Ok(());
        }
        self.finish().await?;
        if self.settled.elapsed() >= SETTLE_PACE && self.store.unsettled().is_some() {
            let (store, oldest) = (self.store.clone(), self.store.oldest_partition());
            let sweeps = std::mem::replace(&mut self.swept, oldest) < oldest;
            self.settled = Instant::now();
            self.start(async move {
                if sweeps {
                    store.sweep().await?;
                }
                store.settle().await
            });
        } else if let Some((_, lane)) = self.next_write().filter(|(at, _)| *at <= Instant::now()) {
            self.flush(lane).await?;
        }
        Ok(())
    }

    async fn restart(&mut self) -> Result<Resumption> {
        self.drain().await?;
        self.era = fastrand::u64(..);
        let [tip, gap] = self.course.next().await?.map(Option::unzip);
        self.stretches = [tip.0, gap.0];
        let state = self.store.journal.state();
        let identity = state.identity();
        let is_fresh = state.height().is_none() && identity.block.is_none();
        Ok(Resumption { position: self.position(), identity, is_fresh, tip: tip.1, gap: gap.1 })
    }

    async fn roll_back(&mut self, kept: Option<u64>) -> Result<()> {
        self.drain().await?;
        self.store.commit(|state| state.unwind(kept)).await?;
        self.era = fastrand::u64(..);
        self.stretch(Lane::Tip)?.span.from = self.position().height.map_or(0, |height| height + 1);
        Ok(())
    }

    /// The last write reaches the end of the stretch, which may be a number that the chain skipped.
    /// Returns whether all of it is in the final tables.
    async fn end(&mut self, lane: Lane) -> Result<bool> {
        self.drain().await?;
        self.store.settle().await?;
        let stretch = self.stretches[lane as usize].take().context("no blocks were asked for")?;
        let (work, Stretch { span, repeats, load, .. }) = (stretch.work(), stretch);
        let is_open = work == Work::Fetch && !self.store.journal.state().tip.is_empty();
        if is_open || span.last == Span::ALL.last {
            return Ok(false);
        }
        if span.from <= span.last {
            let write = Pending { id: repeats.unwrap_or_else(|| fastrand::u64(..)), span, work };
            self.store.write(write, load.unwrap_or_default(), repeats.is_some()).await?;
        }
        Ok(true)
    }
}

#[async_trait(?Send)]
impl Writer for TableWriter {
    async fn resume(&mut self) -> Result<Resumption, SinkError> {
        self.restart().await.map_err(classify)
    }

    async fn apply(&mut self, lane: Lane, batch: &[&BlockRows]) -> Result<Position, SinkError> {
        self.add(lane, batch).await.map(|()| self.position()).map_err(classify)
    }

    async fn unwind(&mut self, kept: Option<u64>) -> Result<Position, SinkError> {
        self.roll_back(kept).await.map(|()| self.position()).map_err(classify)
    }

    async fn complete(&mut self, lane: Lane) -> Result<(), SinkError> {
        // Another stretch may follow.
        if self.end(lane).await.map_err(classify)? { Err(SinkError::Outdated) } else { Ok(()) }
    }

    async fn tend(&mut self, report: Report) -> Result<(Position, Chores), SinkError> {
        let Report { head, rows, source, trouble, .. } = report;
        let trouble = trouble.map(|trouble| secrets::scrub(&trouble).into());
        *self.store.report.lock().unwrap_or_else(PoisonError::into_inner) =
            state::Report { head, rows, source, trouble };
        self.start_what_is_due().await.map_err(classify)?;
        Ok((self.position(), if self.writing.is_some() { Chores::Running } else { Chores::Done }))
    }

    async fn await_chore(&mut self) -> Result<(), SinkError> {
        let (due, Self { writing, renewals, .. }) = (self.next_write(), &mut *self);
        let progress = async {
            match (writing, due) {
                (Some(writing), _) => writing.await?,
                (None, Some((at, _))) => {
                    sleep_until(at).await;
                    Ok(())
                }
                (None, None) => pending().await,
            }
        };
        let outcome = tokio::select! {
            lost = renewals => Err(lost.unwrap_or_else(Into::into)),
            outcome = progress => outcome,
        };
        self.writing = None;
        outcome.map_err(classify)?;
        // Left to the heartbeat, a write that is due would end each call here before that came.
        self.start_what_is_due().await.map_err(classify)
    }

    async fn release(mut self: Box<Self>) -> Result<()> {
        self.drain().await?;
        self.store.settle().await?;
        self.store.leave(None).await
    }

    async fn give_up(mut self: Box<Self>, reason: String) {
        self.writing = None;
        let _ = self.store.leave(Some(&reason)).await;
    }
}
