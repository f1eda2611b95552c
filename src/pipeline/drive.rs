//! The one loop that keeps any sink equal to the chain: lead, resume, write, and start again when
//! something gives way.

use std::{future::pending, time::Duration};

use anyhow::{Result, anyhow};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    Pipeline,
    feed::{Feed, Next},
};
use crate::{
    fallback::agree,
    sink::{Chores, Lane, Mandate, Resumption, Sink, SinkError, Writer, describe},
    support::{reminder::Reminder, retry::Backoff},
};

const HEARTBEAT: Duration = Duration::from_secs(1);
const RECONNECT: Backoff = Backoff::up_to(Duration::from_secs(2));
/// A spell of writing that has lasted this long was no part of the outage before it.
const RECOVERED: Duration = Duration::from_secs(30);

/// How long the tip is followed alone before a gap that no source would serve is asked for again.
const GAP_RETRY: Duration = Duration::from_secs(300);

struct Driver<'a> {
    pipeline: &'a Pipeline,
    sink: &'a dyn Sink,
    mandate: &'a Mandate,
    stop: &'a CancellationToken,
}

enum Outcome {
    /// The range is stored, or a signal has come.
    Done,
    /// The feeds start again from what is stored.
    Resume,
}

impl Pipeline {
    /// Returns when a bounded range is stored and final, or on `stop`.
    pub async fn drive(
        &self,
        sink: &dyn Sink,
        mandate: &Mandate,
        stop: &CancellationToken,
    ) -> Result<()> {
        let driver = Driver { pipeline: self, sink, mandate, stop };
        let (mut failures, mut reminder) = (0, Reminder::default());
        loop {
            let started = Instant::now();
            let error = match driver.lead().await {
                Err(SinkError::Unavailable(error)) => error,
                Err(SinkError::Outdated) => continue,
                Err(SinkError::Fatal(error)) => return Err(error),
                Ok(()) => {
                    self.monitor.end();
                    return Ok(());
                }
            };
            let words =
                format!("the database failed, and will be tried again: {}", describe(&error));
            // Numbers, such as those of files and sessions, make no new kind.
            if reminder.is_due(words.replace(|c: char| c.is_ascii_digit(), "")) {
                warn!("{words}");
            }
            self.monitor.connecting(words);
            failures = if started.elapsed() > RECOVERED { 0 } else { failures };
            sleep(RECONNECT.pause(failures)).await;
            failures += 1;
        }
    }
}

impl Driver<'_> {
    async fn lead(&self) -> Result<(), SinkError> {
        let standing_by = || self.pipeline.monitor.stand_by();
        let Some(writer) =
            self.stop.run_until_cancelled(self.sink.lead(self.mandate, &standing_by)).await
        else {
            return Ok(());
        };
        let mut writer = writer?;
        loop {
            match self.write(&mut *writer).await {
                Ok(Outcome::Done) => return Ok(writer.release().await?),
                Ok(Outcome::Resume) | Err(SinkError::Outdated) => {}
                Err(SinkError::Fatal(error)) => {
                    writer.give_up(describe(&error)).await;
                    return Err(SinkError::Fatal(error));
                }
                Err(unavailable) => return Err(unavailable),
            }
        }
    }

    async fn write(&self, writer: &mut dyn Writer) -> Result<Outcome, SinkError> {
        let (monitor, [mut tip, mut gap]) = (&self.pipeline.monitor, self.resume(writer).await?);
        let (mut heartbeat, mut refused_gap) =
            (interval(HEARTBEAT), None::<(anyhow::Error, Instant)>);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let (lane, next) = tokio::select! {
                biased;
                () = self.stop.cancelled() => return Ok(Outcome::Done),
                ended = writer.await_chore() => {
                    heartbeat.reset_immediately();
                    ended?;
                    continue;
                }
                _ = heartbeat.tick() => {
                    let (position, chores) = writer.tend(monitor.report(tip.is_none())).await?;
                    monitor.stored(position, 0);
                    match refused_gap.take_if(|(_, at)| tip.is_none() || at.elapsed() > GAP_RETRY) {
                        Some((error, _)) if tip.is_none() => return Err(error.into()),
                        Some(_) => return Ok(Outcome::Resume),
                        None if tip.is_none() && gap.is_none() && chores == Chores::Done => return Ok(Outcome::Done),
                        None => continue,
                    }
                }
                next = next_of(&mut tip) => (Lane::Tip, next?),
                next = next_of(&mut gap) => match next {
                    Ok(next) => (Lane::Gap, next),
                    Err(error) => {
                        monitor.refuse_gap(&error);
                        (gap, refused_gap) = (None, Some((error, Instant::now())));
                        continue;
                    }
                },
            };
            match next {
                Next::Blocks(batch) => {
                    if let Some(next) =
                        tip.as_mut().filter(|_| lane == Lane::Tip).and_then(Feed::foresee)
                    {
                        writer.foresee(&next.parts());
                    }
                    monitor.stored(writer.apply(lane, &batch.parts()).await?, batch.row_count());
                }
                Next::Rollback(kept) => self.unwind(writer, lane, kept).await?,
                Next::Orphaned => return Ok(Outcome::Resume),
                Next::End => {
                    writer.complete(lane).await?;
                    *(if lane == Lane::Tip { &mut tip } else { &mut gap }) = None;
                    heartbeat.reset_immediately();
                }
            }
        }
    }

    /// Starts the feeds of the tip and of the gap, where the sink wants them.
    async fn resume(&self, writer: &mut dyn Writer) -> Result<[Option<Feed>; 2], SinkError> {
        let Resumption { position, mut identity, is_fresh, tip, gap } = writer.resume().await?;
        let range = self.mandate.shard.unwrap_or(self.mandate.plan.range);
        self.pipeline.monitor.start(range, position);
        if is_fresh && tip.is_some() {
            (identity.chain_id, identity.block) = agree(&self.pipeline.sources).await?;
        }
        Ok([(Lane::Tip, tip), (Lane::Gap, gap)]
            .map(|(lane, demand)| Some(self.pipeline.feed(lane, demand?, identity.clone()))))
    }

    async fn unwind(
        &self,
        writer: &mut dyn Writer,
        lane: Lane,
        kept: Option<u64>,
    ) -> Result<(), SinkError> {
        if lane == Lane::Gap || !self.sink.abilities().unfinalized {
            return Err(anyhow!(
                "a source has taken back a finalized block: check the sources with `squid probe`"
            )
            .into());
        }
        let position = writer.unwind(kept).await?;
        let after = position.height.map_or("the start".into(), |kept| format!("block {kept}"));
        // A sink that holds writes back may not have reported the blocks that it has undone.
        let before =
            self.pipeline.monitor.reading().height.filter(|&it| Some(it) > position.height);
        let before = before.map(|height| format!(" from block {height}")).unwrap_or_default();
        info!("the chain has forked: rolled back{before} to {after}");
        self.pipeline.monitor.stored(position, 0);
        self.pipeline.monitor.rollbacks.inc();
        Ok(())
    }
}

async fn next_of(feed: &mut Option<Feed>) -> Result<Next> {
    match feed {
        Some(feed) => feed.next().await,
        None => pending().await,
    }
}
