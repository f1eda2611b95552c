//! One writer for each range of a folder. A lease is a small object that says who writes and how it
//! goes. On disk its holder also locks a file. In a bucket it keeps rewriting the object, which
//! another may delete once it has stood still.

use std::{
    fs::{
        File, {self},
    },
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use futures_util::TryStreamExt;
use object_store::{
    Error as StoreError, ObjectMeta, ObjectStoreExt, PutMode, UpdateVersion, path::Path,
};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::Folder;
use crate::{
    model::BlockRange,
    sink::format::{self, Stored},
    support::secrets,
};

const LEASES: &str = "_squid/writers";
const RENEWAL: Duration = Duration::from_secs(2);
const EXPIRY: Duration = Duration::from_secs(8);
/// For one renewal. Each write that was given up on may land late, and spoil one.
const MOST_PUTS: usize = 3;

/// Its names and the report's are stored, and part of the folder's format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Holder {
    chain: String,
    host: String,
    pid: u32,
    range: format::BlockRange,
    renewals: u64,
    /// It has ended, and the lease stays only to say why.
    failed: bool,
    report: Report,
}

/// What a writer tells `squid status`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The last block of its open chunk.
    pub height: Option<u64>,
    pub head: Option<u64>,
    pub rows: Option<u64>,
    pub source: Option<String>,
    pub trouble: Option<String>,
}

pub struct Lease {
    folder: Arc<Folder>,
    path: Path,
    held: Mutex<(Holder, Option<UpdateVersion>)>,
    _lock: Option<File>,
}

impl Lease {
    /// Announces itself first and looks for others second, so that of two that start at once at
    /// least one sees the other.
    pub async fn take(folder: &Arc<Folder>, chain: &str, range: BlockRange) -> Result<Self> {
        let (host, pid) =
            (nix::unistd::gethostname()?.to_string_lossy().into_owned(), std::process::id());
        let holder = Holder {
            chain: chain.into(),
            host,
            pid,
            range: Stored::of(&range),
            renewals: 0,
            failed: false,
            report: Report::default(),
        };
        let path = Path::from(format!("{LEASES}/{:016x}.json", fastrand::u64(..)));
        let announce = async {
            let Some(root) = &folder.local else {
                return Ok((
                    None,
                    Some(
                        folder.store.put(&path, serde_json::to_vec(&holder)?.into()).await?.into(),
                    ),
                ));
            };
            fs::create_dir_all(root.join(LEASES))?;
            let lock = File::create(root.join(path.as_ref()).with_extension("lock"))?;
            lock.lock()?;
            replace(&root.join(path.as_ref()), &holder)?;
            anyhow::Ok((Some(lock), None))
        };
        let (lock, version) =
            announce.await.with_context(|| format!("cannot write to {}", folder.location))?;
        let lease =
            Self { folder: folder.clone(), path, held: Mutex::new((holder, version)), _lock: lock };
        let outcome = tokio::select! {
            lost = lease.keep(Report::default) => Err(lost),
            outcome = lease.displace_others(range) => outcome,
        };
        match outcome {
            Ok(()) => Ok(lease),
            Err(error) => lease.release().await.and(Err(error)),
        }
    }

    async fn displace_others(&self, range: BlockRange) -> Result<()> {
        let (leases, watched) = (self.folder.leases().await?, Instant::now());
        for (ObjectMeta { location: path, .. }, holder) in leases {
            let theirs = holder.range.clone().live();
            if path == self.path || theirs.intersect(range).is_none() {
                continue;
            }
            if self.is_alive(&path, &holder, watched).await? {
                let Holder { chain, host, pid, .. } = holder;
                let to = theirs.to.map(|to| format!(" to {to}")).unwrap_or_default();
                bail!(
                    "process {pid} on {host} is writing chain {chain} to {}, from block {}{to}: \
                     stop it first",
                    self.folder.location,
                    theirs.from
                );
            }
            self.folder.remove_lease(&path).await?;
        }
        // Not left halfway by the end of this function, which would lose the object's version.
        drop(self.held.lock().await);
        Ok(())
    }

    /// Trusts no other machine's clock.
    async fn is_alive(&self, path: &Path, holder: &Holder, watched: Instant) -> Result<bool> {
        if let Some(locked) = self.folder.is_locked(path) {
            return Ok(locked);
        }
        loop {
            match self.folder.read::<Holder>(path.as_ref()).await?.filter(|now| !now.failed) {
                Some(now) if now != *holder => return Ok(true),
                Some(_) if watched.elapsed() < EXPIRY => sleep(RENEWAL / 4).await,
                _ => return Ok(false),
            }
        }
    }

    /// Returns only if the lease is lost.
    pub async fn keep(&self, report: impl Fn() -> Report) -> anyhow::Error {
        loop {
            sleep(RENEWAL).await;
            if let Err(error) = self.rewrite(|holder| holder.report = report()).await {
                return error;
            }
        }
    }

    /// Fails if another writer has taken over.
    pub(super) async fn confirm(&self) -> Result<()> {
        self.rewrite(|_| {}).await
    }

    async fn rewrite(&self, change: impl FnOnce(&mut Holder)) -> Result<()> {
        let ((holder, version), location) = (&mut *self.held.lock().await, &self.folder.location);
        change(holder);
        holder.report.trouble =
            holder.report.trouble.take().map(|trouble| secrets::scrub(&trouble).into());
        holder.renewals += 1;
        if let Some(root) = &self.folder.local {
            return replace(&root.join(self.path.as_ref()), holder)
                .with_context(|| format!("cannot write to {location}"));
        }
        let is_held = self.put_if_held(holder, version).await;
        ensure!(
            is_held.with_context(|| format!("cannot write to {location}"))?,
            "this process was silent for too long, and another has taken its blocks of {location} \
             over"
        );
        Ok(())
    }

    /// A write whose answer was lost leaves `version` behind, so a refusal alone does not mean that
    /// the lease is lost.
    async fn put_if_held(
        &self,
        holder: &Holder,
        version: &mut Option<UpdateVersion>,
    ) -> Result<bool> {
        let store = &self.folder.store;
        for _ in 0..MOST_PUTS {
            let mode = version.clone().map_or(PutMode::Overwrite, PutMode::Update);
            match store.put_opts(&self.path, serde_json::to_vec(holder)?.into(), mode.into()).await
            {
                Ok(put) => {
                    *version = Some(put.into());
                    return Ok(true);
                }
                Err(StoreError::Precondition { .. } | StoreError::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
            let found = match store.get(&self.path).await {
                Err(StoreError::NotFound { .. }) => return Ok(false),
                found => found?,
            };
            let meta = found.meta.clone();
            let stored: Holder = serde_json::from_slice(&found.bytes().await?)?;
            if (&stored.host, stored.pid) != (&holder.host, holder.pid) {
                return Ok(false);
            }
            *version = Some(UpdateVersion { e_tag: meta.e_tag, version: meta.version });
            if stored == *holder {
                return Ok(true);
            }
        }
        bail!("it refuses conditional writes to an object that has not changed")
    }

    /// Leaves the reason for `squid status`, if the folder still takes it.
    pub async fn give_up(&self, reason: String) {
        if self
            .rewrite(|holder| (holder.failed, holder.report.trouble) = (true, Some(reason)))
            .await
            .is_err()
        {
            let _ = self.release().await;
        }
    }

    pub async fn release(&self) -> Result<()> {
        self.folder.remove_lease(&self.path).await
    }
}

impl Folder {
    /// Each writer's last report, with whether it still runs. Only for show: in a bucket it goes by
    /// this machine's clock.
    pub async fn writers(&self) -> Result<Vec<(bool, Report)>> {
        let is_fresh = |object: &ObjectMeta| {
            SystemTime::from(object.last_modified) + 2 * EXPIRY > SystemTime::now()
        };
        let writer = |(object, holder): (ObjectMeta, Holder)| {
            (
                self.is_locked(&object.location)
                    .unwrap_or_else(|| !holder.failed && is_fresh(&object)),
                holder.report,
            )
        };
        Ok(self.leases().await?.into_iter().map(writer).collect())
    }

    async fn leases(&self) -> Result<Vec<(ObjectMeta, Holder)>> {
        let listed = self.store.list(Some(&LEASES.into())).try_collect::<Vec<_>>().await;
        let mut leases = vec![];
        for object in listed.with_context(|| format!("cannot list {}", self.location))? {
            // A power cut can leave an empty one.
            if object.location.extension() == Some("json") && object.size > 0 {
                leases.extend(
                    self.read(object.location.as_ref()).await?.map(|holder| (object, holder)),
                );
            }
        }
        Ok(leases)
    }

    /// `None` in a bucket. Asks for a shared lock, so that two who ask do not take each other for
    /// the holder.
    fn is_locked(&self, lease: &Path) -> Option<bool> {
        let lock = File::open(self.local.as_ref()?.join(lease.as_ref()).with_extension("lock"));
        Some(lock.is_ok_and(|lock| lock.try_lock_shared().is_err()))
    }

    async fn remove_lease(&self, lease: &Path) -> Result<()> {
        self.remove(lease).await?;
        if let Some(root) = &self.local {
            for companion in ["lock", "new"] {
                let _ = fs::remove_file(root.join(lease.as_ref()).with_extension(companion));
            }
        }
        Ok(())
    }
}

/// Not through the store, whose write would go on after it was cancelled and bring a released lease
/// back.
fn replace(path: &std::path::Path, holder: &Holder) -> Result<()> {
    let new = path.with_extension("new");
    fs::write(&new, serde_json::to_vec(holder)?)?;
    Ok(fs::rename(new, path)?)
}

#[cfg(test)]
mod tests;
