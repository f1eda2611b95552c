//! The loop that fills a folder's missing ranges with chunks.

use std::{str::FromStr, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::{
    task::block_in_place,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::{
    Processor,
    decode::Known,
    feed::{Next, Start},
};
use crate::{
    chain::Plan,
    fallback::{Branch, agree},
    model::{BlockRange, Identity},
    sink::files::{FileSettings, Folder, Lease, OpenChunk, Report, missing},
    support::failure::describe,
};

const BATCH_BYTES: usize = 8 << 20;
/// A chunk with no rows only saves a restart from scanning its blocks again.
const EMPTY_CHUNK_AGE: Duration = Duration::from_secs(24 * 3600);

/// One of several equal slices of a bounded range.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.split_once('/').and_then(|(index, count)| {
            Some(Self { index: index.trim().parse().ok()?, count: count.trim().parse().ok()? })
        });
        parsed
            .filter(|shard| shard.index < shard.count)
            .ok_or("write I/N, where I counts from 0 to N-1")
    }
}

impl Shard {
    /// `None` where there are more shards than blocks. The first also takes the factories' earlier
    /// blocks.
    fn slice(self, plan: &Plan, to: u64) -> Option<BlockRange> {
        let start = plan.start_without_factories().min(to);
        let edge = |index: u32| {
            start + (u128::from(to - start + 1) * u128::from(index) / u128::from(self.count)) as u64
        };
        let from = if self.index == 0 { plan.range.from } else { edge(self.index) };
        let next = edge(self.index + 1);
        (from < next).then(|| BlockRange { from, to: Some(next - 1) })
    }
}

struct Run<'a> {
    processor: &'a Processor,
    settings: &'a FileSettings,
    folder: Arc<Folder>,
    lease: &'a Lease,
    writes_status: bool,
    stop: &'a CancellationToken,
}

impl Processor {
    /// Returns when a bounded range is stored or, after closing its chunk, on `stop`.
    pub async fn index_to_files(
        &self,
        settings: &FileSettings,
        shard: Option<Shard>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let range = match (shard, self.plan.range.to) {
            (Some(shard), Some(to)) => shard.slice(&self.plan, to),
            (Some(_), None) => {
                bail!("a shard is a slice of a bounded range: set the chain's `range.to`")
            }
            (None, _) => Some(self.plan.range),
        };
        let Some(range) = range else { return Ok(()) };
        let folder = Arc::new(Folder::open(&settings.location)?);
        let taking = async {
            folder.claim(&self.plan, settings.format).await?;
            Lease::take(&folder, &self.plan.chain, range).await
        };
        let Some(lease) = stop.run_until_cancelled(taking).await.transpose()? else {
            return Ok(());
        };
        let run = Run {
            processor: self,
            settings,
            folder,
            lease: &lease,
            writes_status: shard.is_none(),
            stop,
        };
        let outcome = tokio::select! {
            lost = lease.keep(|| self.report_for_files()) => Err(lost),
            outcome = run.fill_missing(range) => outcome,
        };
        if let Err(error) = outcome {
            lease.give_up(describe(&error)).await;
            return Err(error);
        }
        lease.release().await
    }

    fn report_for_files(&self) -> Report {
        let (reading, outside) = (self.monitor.reading(), self.monitor.outside());
        let source = Some(outside.source).filter(|source| !source.is_empty());
        Report {
            height: reading.height,
            head: reading.target,
            rows: reading.rows,
            source,
            trouble: outside.trouble,
        }
    }
}

impl Run<'_> {
    async fn fill_missing(&self, range: BlockRange) -> Result<()> {
        self.folder.clear(range).await?;
        let chunks = self.folder.chunks().await?;
        self.folder.check_apart(&chunks)?;
        let witness = match chunks.last() {
            Some(&chunk) => self.folder.last_block(chunk).await?,
            None => None,
        };
        let identity = match witness {
            Some(block) => Identity { chain_id: None, block: Some(block) },
            None => agree(&self.processor.sources).await?,
        };
        self.processor.monitor.start(range, range.to);
        for part in missing(range, &chunks).into_iter().take_while(|_| !self.stop.is_cancelled()) {
            info!(
                "writing chain {} from block {} to {}",
                self.processor.plan.chain, part.from, self.folder.location
            );
            self.processor
                .monitor
                .stored(part.from.checked_sub(1).filter(|_| part.from > range.from), 0);
            self.fill(part, identity.clone()).await?;
        }
        if let Some(&last) = self
            .folder
            .chunks()
            .await?
            .last()
            .filter(|_| self.writes_status && !self.stop.is_cancelled())
        {
            self.write_status(self.folder.last_block(last).await?).await?;
        }
        Ok(())
    }

    async fn fill(&self, part: BlockRange, identity: Identity) -> Result<()> {
        let plan = Arc::new(self.processor.plan.storing(part));
        let (known, branch) = (
            Known { store_from: part.from, ..Known::default() },
            Branch::new(identity, None, vec![]),
        );
        let mut feed = self.processor.feed(Start {
            range: plan.range,
            plan,
            branch,
            known,
            batch_bytes: BATCH_BYTES,
            watched: true,
        });
        let mut open = self.open(part.from)?;
        loop {
            let age = if open.chunk.bytes == 0 { EMPTY_CHUNK_AGE } else { self.settings.chunk_age };
            let next = tokio::select! {
                biased;
                () = self.stop.cancelled() => break,
                () = sleep_until(open.since + age), if open.chunk.last.is_some() => {
                    open = self.turn_over(open).await?;
                    continue;
                }
                next = feed.next(|_, _| true) => next?,
            };
            let batch = match next {
                Next::Blocks(batch) => batch,
                Next::Rollback(_) => {
                    bail!(
                        "a source has taken back a finalized block: check the sources with `squid \
                         probe`"
                    )
                }
                // The range may end on a number that the chain skipped.
                Next::End if part.contains(open.first) => {
                    return self.close(open, part.last()).await;
                }
                Next::End => break,
            };
            for chunk in batch.chunks() {
                block_in_place(|| open.chunk.add(chunk))?;
                self.processor.monitor.stored(
                    open.chunk.last.as_ref().map(|last| last.number).or(open.first.checked_sub(1)),
                    chunk.row_count(),
                );
                if open.chunk.bytes >= self.settings.chunk_bytes {
                    open = self.turn_over(open).await?;
                }
            }
        }
        match open.chunk.last.as_ref().map(|last| last.number) {
            Some(last) => self.close(open, last).await,
            None => Ok(std::fs::remove_dir_all(self.folder.staging(open.first))?),
        }
    }

    fn open(&self, first: u64) -> Result<Open> {
        let chunk = OpenChunk::new(
            self.processor.plan.clone(),
            self.folder.staging(first),
            self.settings.format,
        )?;
        Ok(Open { first, since: Instant::now(), chunk })
    }

    async fn turn_over(&self, open: Open) -> Result<Open> {
        let last = open.chunk.last.as_ref().context("a chunk has rows and no block")?.number;
        self.close(open, last).await?;
        self.open(last + 1)
    }

    async fn close(&self, Open { first, chunk, .. }: Open, last: u64) -> Result<()> {
        let block = chunk.last.clone();
        tokio::task::spawn_blocking(|| chunk.finish()).await??;
        self.folder
            .publish(BlockRange { from: first, to: Some(last) }, self.lease)
            .await
            .with_context(|| format!("cannot write to {}", self.folder.location))?;
        self.write_status(block).await
    }

    async fn write_status(&self, last: Option<crate::model::BlockRef>) -> Result<()> {
        match last.filter(|_| self.writes_status) {
            Some(last) => self.folder.write_status(&last).await,
            None => Ok(()),
        }
    }
}

struct Open {
    first: u64,
    since: Instant,
    chunk: OpenChunk,
}
