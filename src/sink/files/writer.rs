//! Fills a folder's missing ranges with chunks, one range after another.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use tokio::{sync::watch, task::block_in_place, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use tracing::info;

use super::{
    FileFormat, FileSettings,
    chunk::OpenChunk,
    folder::{Folder, missing},
    lease::{self, Lease},
};
use crate::{
    chain::Plan,
    model::{BlockRange, BlockRef, BlockRows, Identity, table::Parcel},
    sink::{Chores, Demand, Lane, Mandate, Position, Report, Resumption, SinkError, Writer},
};

const BATCH_BYTES: usize = 8 << 20;
/// A chunk with no rows only saves a restart from scanning its blocks again.
const EMPTY_CHUNK_AGE: Duration = Duration::from_secs(24 * 3600);

pub struct ChunkWriter {
    folder: Arc<Folder>,
    settings: FileSettings,
    plan: Arc<Plan>,
    range: BlockRange,
    writes_status: bool,
    lease: Arc<Lease>,
    /// Ends only if the lease is lost.
    renewals: AbortOnDropHandle<anyhow::Error>,
    report: watch::Sender<lease::Report>,
    /// The first range that the folder lacks.
    filling: Option<BlockRange>,
    open: Option<Open>,
    /// As the folder has them.
    checks: Vec<String>,
    /// Whether an index has needed 64 bits.
    is_wide: bool,
}

struct Open {
    first: u64,
    since: Instant,
    chunk: OpenChunk,
}

impl Open {
    fn last(&self) -> Option<u64> {
        self.chunk.last.as_ref().map(|last| last.number)
    }
}

impl ChunkWriter {
    pub async fn new(
        folder: Arc<Folder>,
        settings: FileSettings,
        mandate: &Mandate,
    ) -> Result<Self> {
        let (plan, range) = (mandate.plan.clone(), mandate.shard.unwrap_or(mandate.plan.range));
        let lease = Arc::new(Lease::take(&folder, &plan.chain, range).await?);
        let ((report, latest), kept) = (watch::channel(lease::Report::default()), lease.clone());
        let renewals = AbortOnDropHandle::new(tokio::spawn(async move {
            kept.keep(|| latest.borrow().clone()).await
        }));
        let writes_status = mandate.shard.is_none();
        Ok(Self {
            folder,
            settings,
            plan,
            range,
            writes_status,
            lease,
            renewals,
            report,
            filling: None,
            open: None,
            checks: vec![],
            is_wide: false,
        })
    }

    /// Returns the last block that the folder holds.
    async fn survey(&mut self) -> Result<Option<BlockRef>> {
        self.folder.clear(self.range).await?;
        let chunks = self.folder.chunks().await?;
        self.folder.check_apart(&chunks)?;
        self.filling = missing(self.range, &chunks).first().copied();
        let Some(&last) = chunks.last() else { return Ok(None) };
        self.folder.last_block(last).await
    }

    fn start_chunk(&mut self, first: u64) -> Result<()> {
        let chunk = OpenChunk::new(
            self.plan.clone(),
            self.folder.staging(first),
            self.settings.format,
            self.is_wide,
        )?;
        self.open = Some(Open { first, since: Instant::now(), chunk });
        Ok(())
    }

    /// A Parquet file's types are fixed when it is opened, so wider indexes start a new chunk.
    async fn widen(&mut self) -> Result<()> {
        let Some(open) = &self.open else { return Ok(()) };
        let (first, last) = (open.first, open.last());
        self.is_wide = true;
        self.close_chunk(last).await?;
        self.start_chunk(last.map_or(first, |last| last + 1))
    }

    /// Closes the open chunk and starts the next, if it is large or old enough.
    async fn turn_over_if_due(&mut self) -> Result<()> {
        let Some((open, last)) = self.open.as_ref().and_then(|open| Some((open, open.last()?)))
        else {
            return Ok(());
        };
        let age = if open.chunk.bytes == 0 { EMPTY_CHUNK_AGE } else { self.settings.chunk_age };
        if open.chunk.bytes >= self.settings.chunk_bytes || open.since.elapsed() >= age {
            self.close_chunk(Some(last)).await?;
            self.start_chunk(last + 1)?;
        }
        Ok(())
    }

    /// Publishes the open chunk as reaching to block `last`, or drops it if that leaves it no
    /// block.
    async fn close_chunk(&mut self, last: Option<u64>) -> Result<()> {
        let Some(Open { first, chunk, .. }) = self.open.take() else { return Ok(()) };
        if last < Some(first) {
            return Ok(std::fs::remove_dir_all(self.folder.staging(first))?);
        }
        let block = chunk.last.clone();
        tokio::task::spawn_blocking(|| chunk.finish()).await??;
        let published =
            self.folder.publish(BlockRange { from: first, to: last }, &self.lease).await;
        published.with_context(|| format!("cannot write to {}", self.folder.location))?;
        self.write_status(block.as_ref()).await
    }

    async fn write_status(&self, last: Option<&BlockRef>) -> Result<()> {
        match last.filter(|_| self.writes_status) {
            Some(last) => self.folder.write_status(last).await,
            None => Ok(()),
        }
    }

    fn position(&self) -> Position {
        let height = match &self.open {
            Some(open) => open.last().or((open.first > self.range.from).then(|| open.first - 1)),
            None => self.range.to,
        };
        Position { height, ..Position::default() }
    }

    /// A renewal that is under way would bring a released lease back.
    async fn stop_renewals(&mut self) {
        if !self.renewals.is_finished() {
            self.renewals.abort();
            let _ = (&mut self.renewals).await;
        }
    }
}

#[async_trait(?Send)]
impl Writer for ChunkWriter {
    async fn resume(&mut self) -> Result<Resumption, SinkError> {
        let (last, mut tip) = (self.survey().await?, None);
        if let Some(part) = self.filling {
            info!(
                "writing chain {} from block {} to {}",
                self.plan.chain, part.from, self.folder.location
            );
            self.start_chunk(part.from)?;
            tip = Some(Demand {
                store_from: part.from,
                ..Demand::new(self.plan.storing(part).into(), BATCH_BYTES)
            });
        } else {
            self.write_status(last.as_ref()).await?;
        }
        self.checks = self.folder.checks().await?;
        let (is_fresh, checks) = (last.is_none(), self.checks.clone());
        let identity = Identity { block: last, checks, ..Identity::default() };
        Ok(Resumption { position: self.position(), identity, is_fresh, tip, gap: None })
    }

    async fn apply(&mut self, _: Lane, batch: &[&BlockRows]) -> Result<Position, SinkError> {
        for rows in batch {
            if rows.identity.checks.len() > self.checks.len() {
                self.checks.clone_from(&rows.identity.checks);
                self.folder.write_checks(&self.checks).await?;
            }
            let is_narrow = self.settings.format == FileFormat::Parquet && !self.is_wide;
            if is_narrow && rows.rows.iter().any(Parcel::is_wide) {
                self.widen().await?;
            }
            let open = self.open.as_mut().context("no range is being filled")?;
            block_in_place(|| open.chunk.add(rows))?;
            self.turn_over_if_due().await?;
        }
        Ok(self.position())
    }

    async fn unwind(&mut self, _: Option<u64>) -> Result<Position, SinkError> {
        Err(anyhow!("files take only finalized blocks").into())
    }

    async fn complete(&mut self, _: Lane) -> Result<(), SinkError> {
        // Not its last block, because the range may end on a number that the chain skipped.
        self.close_chunk(self.filling.map(BlockRange::last)).await?;
        Err(SinkError::Outdated)
    }

    async fn tend(&mut self, report: Report) -> Result<(Position, Chores), SinkError> {
        let Report { height, head, rows, source, trouble, .. } = report;
        self.report.send_replace(lease::Report { height, head, rows, source, trouble });
        self.turn_over_if_due().await?;
        Ok((self.position(), Chores::Done))
    }

    async fn await_chore(&mut self) -> Result<(), SinkError> {
        Err((&mut self.renewals).await.unwrap_or_else(anyhow::Error::from).into())
    }

    async fn release(mut self: Box<Self>) -> Result<()> {
        let closed = self.close_chunk(self.open.as_ref().and_then(Open::last)).await;
        self.stop_renewals().await;
        closed.and(self.lease.release().await)
    }

    async fn give_up(mut self: Box<Self>, reason: String) {
        self.stop_renewals().await;
        self.lease.give_up(reason).await;
    }
}
