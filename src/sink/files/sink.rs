//! A chain's folder as a sink.

use std::{
    cell::{OnceCell, RefCell},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;

use super::{
    FileSettings, Location,
    folder::{Folder, missing},
    lease::Lease,
    writer::ChunkWriter,
};
use crate::{
    chain::Coverage,
    model::BlockRange,
    sink::{Abilities, Mandate, Sink, SinkError, Status, Writer},
};

pub struct Files {
    chain: String,
    settings: FileSettings,
    folder: OnceCell<Arc<Folder>>,
    /// With the number of writers at the time. Listing a bucket is slow and costs money, so it
    /// waits for that to change.
    listed: RefCell<Option<(usize, Vec<BlockRange>)>>,
}

impl Files {
    pub fn new(chain: &str, settings: FileSettings) -> Self {
        Self { chain: chain.into(), settings, folder: OnceCell::new(), listed: RefCell::default() }
    }

    async fn folder(&self) -> Result<&Arc<Folder>> {
        if let Some(folder) = self.folder.get() {
            return Ok(folder);
        }
        let folder = Folder::open(&self.settings.location)?;
        folder.check_chain(&self.chain).await?;
        Ok(self.folder.get_or_init(|| folder.into()))
    }

    async fn chunks(&self, folder: &Folder, writers: usize) -> Result<Vec<BlockRange>> {
        let chunks = match self.listed.take() {
            Some((then, chunks)) if then == writers && folder.is_bucket() => chunks,
            _ => folder.chunks().await?,
        };
        self.listed.replace(Some((writers, chunks.clone())));
        folder.check_apart(&chunks).map(|()| chunks)
    }
}

#[async_trait(?Send)]
impl Sink for Files {
    fn abilities(&self) -> Abilities {
        // An upload gets most of the 10 s that Docker allows.
        let grace = match self.settings.location {
            Location::Local(_) => Duration::from_millis(1800),
            Location::S3 { .. } => Duration::from_secs(8),
        };
        Abilities { unfinalized: false, gaps: false, shards: true, grace }
    }

    async fn status(&self, range: Result<BlockRange>) -> Result<Status> {
        let (range, mut writers, mut chunks) = (range?, vec![], vec![]);
        if !self.settings.location.is_absent() {
            let folder = self.folder().await?;
            writers = folder.writers().await?;
            chunks =
                self.chunks(folder, writers.iter().filter(|(is_live, _)| *is_live).count()).await?;
        }
        let live =
            writers.iter().filter(|(is_live, _)| *is_live).map(|(_, report)| report).collect_vec();
        let height = chunks.last().map(|chunk| chunk.last());
        let troubles =
            writers.iter().filter_map(|(_, report)| report.trouble.as_ref()).unique().join("; ");
        let status = Status {
            chain: self.chain.clone(),
            location: self.settings.location.to_string(),
            running: !live.is_empty(),
            height,
            finalized_height: height,
            head: range.to.or(live.iter().filter_map(|report| report.head).max()),
            source: live.iter().find_map(|report| report.source.clone()),
            trouble: Some(troubles).filter(|troubles| !troubles.is_empty()),
            missing: missing(range, &chunks).into_iter().filter(|part| part.to.is_some()).collect(),
            open_chunk_height: live
                .iter()
                .filter_map(|report| report.height)
                .max()
                .filter(|&open| Some(open) > height),
            rows: live.iter().filter_map(|report| report.rows).sum1(),
            ..Status::default()
        };
        Ok(status.with_state(range.to))
    }

    async fn coverage(&self) -> Result<Vec<Coverage>> {
        match self.settings.location.is_absent() {
            true => Ok(vec![]),
            false => self.folder().await?.coverage().await,
        }
    }

    async fn drop_above(&self, kept: Option<u64>) -> Result<()> {
        let folder = self.folder().await?;
        let lease = Lease::take(folder, &self.chain, BlockRange::default()).await?;
        folder.roll_back_to(kept).await.and(lease.release().await)
    }

    async fn lead(&self, mandate: &Mandate, _: &dyn Fn()) -> Result<Box<dyn Writer>, SinkError> {
        let folder = self.folder().await?;
        folder.claim(&mandate.plan, self.settings.format).await?;
        Ok(Box::new(ChunkWriter::new(folder.clone(), self.settings.clone(), mandate).await?))
    }
}
