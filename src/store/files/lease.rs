//! One writer for each range of a folder. On disk a lease is a locked file. In a bucket it is an object that its
//! holder keeps rewriting, and that another may delete once it has stood still.

use std::{
    fs::{self, File},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures_util::TryStreamExt;
use object_store::{ObjectStoreExt, PutMode, UpdateVersion, path::Path};
use serde::{Deserialize, Serialize};
use tokio::{sync::Mutex, time::sleep};

use super::Folder;
use crate::chain::BlockRange;

const LEASES: &str = "_squid/writers";
const RENEWAL: Duration = Duration::from_secs(2);
const EXPIRY: Duration = Duration::from_secs(8);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Holder {
    chain: String,
    host: String,
    pid: u32,
    range: BlockRange,
    renewals: u64,
}

pub struct Lease {
    folder: Arc<Folder>,
    path: Path,
    held: Mutex<(Holder, Option<UpdateVersion>)>,
    _lock: Option<File>,
}

impl Lease {
    /// Announces itself first and looks for others second, so that of two that start at once at least one sees the other.
    pub async fn take(folder: &Arc<Folder>, chain: &str, range: BlockRange) -> Result<Self> {
        let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let holder = Holder { chain: chain.into(), host, pid: std::process::id(), range, renewals: 0 };
        let path = Path::from(format!("{LEASES}/{:016x}.json", fastrand::u64(..)));
        let (mut lock, mut version) = (None, None);
        match &folder.local {
            Some(root) => {
                // Locked before it has its name, so that it is never seen unlocked.
                let (unnamed, named) = (root.join(format!("{path}.new")), root.join(path.as_ref()));
                fs::create_dir_all(root.join(LEASES))?;
                fs::write(&unnamed, serde_json::to_vec(&holder)?)?;
                lock.insert(File::options().write(true).open(&unnamed)?).lock()?;
                fs::rename(unnamed, named)?;
            }
            None => version = Some(folder.store.put(&path, serde_json::to_vec(&holder)?.into()).await?.into()),
        }
        let lease = Self { folder: folder.clone(), path, held: Mutex::new((holder, version)), _lock: lock };
        let outcome = tokio::select! {
            lost = lease.keep() => Err(lost),
            outcome = lease.displace_others(range) => outcome,
        };
        match outcome {
            Ok(()) => Ok(lease),
            Err(error) => lease.release().await.and(Err(error)),
        }
    }

    async fn displace_others(&self, range: BlockRange) -> Result<()> {
        let paths: Vec<_> =
            self.folder.store.list(Some(&LEASES.into())).map_ok(|object| object.location).try_collect().await?;
        let mut rivals = vec![];
        for path in paths.into_iter().filter(|path| *path != self.path && path.extension() == Some("json")) {
            let holder = self.folder.read::<Holder>(path.as_ref()).await?;
            rivals.extend(holder.filter(|holder| holder.range.intersect(range).is_some()).map(|holder| (path, holder)));
        }
        let watched = tokio::time::Instant::now();
        for (path, holder) in rivals {
            if self.is_alive(&path, &holder, watched).await? {
                let Holder { chain, host, pid, range, .. } = holder;
                let to = range.to.map(|to| format!(" to {to}")).unwrap_or_default();
                bail!(
                    "process {pid} on {host} is writing chain {chain} to {}, from block {}{to}: stop it first",
                    self.folder.location,
                    range.from
                );
            }
            match self.folder.store.delete(&path).await {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        // Not left halfway by the end of this function, which would lose the object's version.
        drop(self.held.lock().await);
        Ok(())
    }

    async fn is_alive(&self, path: &Path, holder: &Holder, watched: tokio::time::Instant) -> Result<bool> {
        if let Some(root) = &self.folder.local {
            return Ok(File::options()
                .write(true)
                .open(root.join(path.as_ref()))
                .is_ok_and(|file| file.try_lock().is_err()));
        }
        loop {
            match self.folder.read::<Holder>(path.as_ref()).await? {
                Some(now) if now != *holder => return Ok(true),
                Some(_) if watched.elapsed() < EXPIRY => sleep(RENEWAL / 4).await,
                _ => return Ok(false),
            }
        }
    }

    /// Returns only if the lease is lost.
    pub async fn keep(&self) -> anyhow::Error {
        loop {
            sleep(RENEWAL).await;
            if let Err(error) = self.renew().await {
                return error;
            }
        }
    }

    /// Fails if another writer has taken over.
    pub async fn renew(&self) -> Result<()> {
        let (holder, Some(version)) = &mut *self.held.lock().await else { return Ok(()) };
        holder.renewals += 1;
        let put = self
            .folder
            .store
            .put_opts(&self.path, serde_json::to_vec(holder)?.into(), PutMode::Update(version.clone()).into())
            .await;
        *version = put.with_context(|| format!("this process may no longer write to {}", self.folder.location))?.into();
        Ok(())
    }

    pub async fn release(&self) -> Result<()> {
        Ok(self.folder.store.delete(&self.path).await?)
    }
}
