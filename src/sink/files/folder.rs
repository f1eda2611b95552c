//! A chain's folder, on disk or in a bucket: its chunks, and how a chunk appears whole.

use std::{fs, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail};
use futures_util::TryStreamExt;
use itertools::Itertools;
use object_store::{
    ObjectStore, ObjectStoreExt, aws::AmazonS3Builder, buffered::BufWriter, local::LocalFileSystem,
    path::Path, prefix::PrefixStore,
};
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;

use super::{Lease, Location};
use crate::{
    model::{BlockRange, BlockRef},
    sink::format::{self, Stored},
    support::secrets,
};

/// Holds the chunk's last block. In a bucket, a chunk counts only once this is there.
pub(super) const MARKER: &str = "_chunk.json";

pub struct Folder {
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) local: Option<PathBuf>,
    pub location: Location,
}

impl Folder {
    pub fn open(location: &Location) -> Result<Self> {
        let (store, local): (Arc<dyn ObjectStore>, _) = match location {
            Location::Local(path) => {
                fs::create_dir_all(path).with_context(|| format!("cannot create {location}"))?;
                (
                    Arc::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true)),
                    Some(path.clone()),
                )
            }
            Location::S3 { bucket, prefix, variables } => {
                let mut builder = AmazonS3Builder::new().with_bucket_name(bucket);
                for (name, value) in variables {
                    if ["SECRET", "TOKEN", "KEY_ID"].iter().any(|part| name.contains(part)) {
                        secrets::hide(value);
                    }
                    if name.starts_with("AWS_ENDPOINT") && value.starts_with("http://") {
                        builder = builder.with_allow_http(true);
                    }
                    if let Ok(key) = name.to_ascii_lowercase().parse() {
                        builder = builder.with_config(key, value);
                    }
                }
                (Arc::new(PrefixStore::new(builder.build()?, prefix.as_str())), None)
            }
        };
        Ok(Self { store, local, location: location.clone() })
    }

    pub fn is_bucket(&self) -> bool {
        self.local.is_none()
    }

    pub(super) async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let context = || format!("cannot read {path} in {}", self.location);
        match self.store.get(&path.into()).await {
            Ok(found) => Ok(Some(
                serde_json::from_slice(&found.bytes().await.with_context(context)?)
                    .with_context(context)?,
            )),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error).with_context(context),
        }
    }

    pub(super) async fn remove(&self, path: &Path) -> Result<()> {
        match self.store.delete(path).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => {
                Err(error).with_context(|| format!("cannot delete {path} in {}", self.location))
            }
        }
    }

    pub(super) async fn chunk_folders(&self) -> Result<Vec<BlockRange>> {
        let listed = self
            .store
            .list_with_delimiter(None)
            .await
            .with_context(|| format!("cannot list {}", self.location))?;
        Ok(listed.common_prefixes.iter().filter_map(range_of).collect())
    }

    /// The ranges of the whole chunks, in order.
    pub async fn chunks(&self) -> Result<Vec<BlockRange>> {
        let mut chunks = match self.local {
            Some(_) => self.chunk_folders().await?,
            None => self
                .objects()
                .await?
                .iter()
                .filter(|path| path.filename() == Some(MARKER))
                .filter_map(range_of)
                .collect(),
        };
        chunks.sort_by_key(|range| range.from);
        Ok(chunks)
    }

    async fn objects(&self) -> Result<Vec<Path>> {
        self.store
            .list(None)
            .map_ok(|object| object.location)
            .try_collect()
            .await
            .with_context(|| format!("cannot list {}", self.location))
    }

    pub async fn last_block(&self, chunk: BlockRange) -> Result<Option<BlockRef>> {
        Ok(self
            .read::<Option<format::BlockRef>>(&format!("{}/{MARKER}", name(chunk)))
            .await?
            .flatten()
            .live())
    }

    /// Two chunks with the same blocks, which a copy from another folder can bring, would double
    /// their rows.
    pub fn check_apart(&self, chunks: &[BlockRange]) -> Result<()> {
        if let Some((&first, &second)) =
            chunks.iter().tuple_windows().find(|(first, next)| first.last() >= next.from)
        {
            bail!(
                "chunks {} and {} of {} overlap: delete one of them",
                name(first),
                name(second),
                self.location
            );
        }
        Ok(())
    }

    /// Removes what a run that ended abruptly left in a range.
    pub async fn clear(&self, range: BlockRange) -> Result<()> {
        if self.is_bucket() {
            let whole = self.chunks().await?;
            let is_debris = |path: &Path| {
                range_of(path).is_some_and(|chunk| {
                    chunk.intersect(range).is_some() && !whole.contains(&chunk)
                })
            };
            for path in self.objects().await?.into_iter().filter(is_debris).collect_vec() {
                self.remove(&path).await?;
            }
        }
        let (root, prefix) = self.staging_names();
        for entry in fs::read_dir(root).into_iter().flatten().flatten() {
            let first = entry
                .file_name()
                .to_str()
                .and_then(|name| name.strip_prefix(&prefix)?.parse().ok());
            if first.is_some_and(|first| range.contains(first)) {
                fs::remove_dir_all(entry.path())
                    .with_context(|| format!("cannot delete {}", entry.path().display()))?;
            }
        }
        Ok(())
    }

    /// Where the chunk that starts at a block is written. On disk it is on the same file system, to
    /// be renamed.
    pub fn staging(&self, first: u64) -> PathBuf {
        let (root, prefix) = self.staging_names();
        root.join(format!("{prefix}{first}"))
    }

    /// The folder that staged chunks are in, and how their names start.
    fn staging_names(&self) -> (PathBuf, String) {
        match &self.local {
            Some(path) => (path.join("_squid/staging"), String::new()),
            None => (
                std::env::temp_dir(),
                format!("squid_{:x}_", alloy_primitives::keccak256(self.location.to_string())),
            ),
        }
    }

    /// Makes the files of a staged chunk appear under its range.
    pub async fn publish(&self, range: BlockRange, lease: &Lease) -> Result<()> {
        let staged = self.staging(range.from);
        if let Some(root) = &self.local {
            fs::File::open(&staged)?.sync_all()?;
            fs::rename(staged, root.join(name(range)))?;
            return Ok(fs::File::open(root)?.sync_all()?);
        }
        let files: Vec<_> = fs::read_dir(&staged)?
            .map_ok(|entry| entry.file_name().to_string_lossy().into_owned())
            .try_collect()?;
        for file in files.iter().sorted_by_key(|&file| file == MARKER) {
            // Before each, because an upload can outlast the lease, and its successor will have
            // cleared the range.
            lease.confirm().await?;
            let mut upload =
                BufWriter::new(self.store.clone(), Path::from_iter([name(range), file.clone()]))
                    .with_max_concurrency(2);
            tokio::io::copy(&mut tokio::fs::File::open(staged.join(file)).await?, &mut upload)
                .await?;
            upload.shutdown().await?;
        }
        Ok(fs::remove_dir_all(staged)?)
    }

    /// As the Squid SDK writes it, for readers that watch it.
    pub async fn write_status(&self, last: &BlockRef) -> Result<()> {
        self.store
            .put(&"status.txt".into(), format!("{}\n{}", last.number, last.hash).into())
            .await
            .map(drop)
            .with_context(|| format!("cannot write to {}", self.location))
    }

    /// Removes the chunks that reach above a block, last first.
    pub async fn roll_back_to(&self, limit: Option<u64>) -> Result<()> {
        let (kept, dropped): (Vec<_>, Vec<_>) =
            self.chunks().await?.into_iter().partition(|chunk| Some(chunk.last()) <= limit);
        for chunk in dropped.into_iter().rev() {
            match &self.local {
                Some(root) => fs::create_dir_all(self.staging_names().0)
                    .and_then(|()| fs::rename(root.join(name(chunk)), self.staging(chunk.from)))?,
                None => self.remove(&format!("{}/{MARKER}", name(chunk)).into()).await?,
            }
            self.clear(chunk).await?;
        }
        let last = match kept.last() {
            Some(&chunk) => self.last_block(chunk).await?,
            None => None,
        };
        match last {
            Some(last) => self.write_status(&last).await,
            None => self.remove(&"status.txt".into()).await,
        }
    }
}

fn name(range: BlockRange) -> String {
    format!("{:010}-{:010}", range.from, range.last())
}

fn range_of(path: &Path) -> Option<BlockRange> {
    let (from, to) = path.as_ref().split('/').next()?.split_once('-')?;
    (from.len() >= 10)
        .then_some(BlockRange { from: from.parse().ok()?, to: Some(to.parse().ok()?) })
}

/// The parts of a range that no chunk holds. The chunks are in order.
pub fn missing(range: BlockRange, chunks: &[BlockRange]) -> Vec<BlockRange> {
    let starts =
        std::iter::once(0).chain(chunks.iter().map(|chunk| chunk.last().saturating_add(1)));
    let ends = chunks.iter().map(|chunk| Some(chunk.from)).chain([None]);
    let between = starts.zip(ends).filter(|(from, next)| next.is_none_or(|next| next > *from));
    between
        .filter_map(|(from, next)| {
            range.intersect(BlockRange { from, to: next.map(|next| next - 1) })
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]
        #[test]
        fn every_block_is_held_or_missing(cuts in prop::collection::btree_map(0..30u64, any::<bool>(), 0..8), from in 0..20u64) {
            let pieces = cuts.iter().tuple_windows().filter(|((_, held), _)| **held);
            let chunks: Vec<_> = pieces.map(|((&from, _), (next, _))| BlockRange { from, to: Some(next - 1) }).collect();
            let missing = missing(BlockRange { from, to: None }, &chunks);
            for block in 0..40 {
                let count = |ranges: &[BlockRange]| ranges.iter().filter(|range| range.contains(block)).count();
                prop_assert_eq!(count(&missing), usize::from(block >= from && count(&chunks) == 0));
            }
        }
    }
}
