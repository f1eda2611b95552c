//! From saved files to versions that are fit to install.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use futures_util::Stream;
use itertools::Itertools;
use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};

use super::{Restarted, version::Version};
use crate::{
    cli::{consent, handlers, invocation::Invocation},
    sink::{Risk, describe},
};

/// Looking at a few files this often costs little, and works on every kind of mount.
const POLL: Duration = Duration::from_millis(25);
/// A mistake may be mended by a file that nothing has named yet, or by a server that comes up.
const RETRY: Duration = Duration::from_secs(1);

/// The inode, the size and the time of the last change. `None` for a missing file.
type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

struct Watch<'r> {
    restarted: &'r Restarted,
    /// How many of those the last version knew of.
    restarts: usize,
    files: BTreeMap<PathBuf, Stamp>,
    settings: [PathBuf; 2],
    settings_changes: u32,
}

impl<'r> Watch<'r> {
    fn new(invocation: &Invocation<'_>, restarted: &'r Restarted) -> Self {
        let settings =
            [invocation.options.manifest.clone(), invocation.manifest.folder().join(".env")];
        let files = settings.iter().map(|path| (path.clone(), stamp(path))).collect();
        Self { restarted, restarts: 0, files, settings, settings_changes: 0 }
    }

    fn add(&mut self, paths: Vec<PathBuf>) {
        for path in paths {
            self.files.entry(path).or_insert_with_key(|path| stamp(path));
        }
    }

    fn has_changed(&self) -> bool {
        self.restarts != self.restarted.borrow().len()
            || self.files.iter().any(|(path, known)| stamp(path) != *known)
    }

    /// Safe to cancel.
    async fn change(&self) {
        while !self.has_changed() {
            sleep(POLL).await;
        }
    }

    /// An editor may take several writes to save.
    async fn await_rest(&mut self) {
        while self.has_changed() {
            self.settings_changes +=
                u32::from(self.settings.iter().any(|it| stamp(it) != self.files[it]));
            self.restarts = self.restarted.borrow().len();
            self.files.iter_mut().for_each(|(path, known)| *known = stamp(path));
            sleep(POLL).await;
        }
    }

    async fn load<'a>(&mut self, first: &Invocation<'a>) -> Result<(Invocation<'a>, Version)> {
        let invocation = first.reload()?;
        let version = Version::new(&invocation, self.settings_changes, self.restarted).await;
        self.add(invocation.manifest.files());
        Ok((invocation, version?))
    }
}

/// The first is that of the files as they are. Mistakes are shown, and passed over.
pub fn versions(first: &Invocation<'_>, restarted: &Restarted) -> impl Stream<Item = Version> {
    let (mut watch, mut mistake) = (Watch::new(first, restarted), None);
    async_stream::stream! {
        loop {
            watch.await_rest().await;
            let accepted = async {
                let (invocation, version) = watch.load(first).await?;
                if !is_accepted(&version, &watch).await {
                    return anyhow::Ok(None);
                }
                handlers::prepare_rebuild(&invocation).map(|()| Some(version))
            };
            match accepted.await {
                Ok(version) => {
                    if let Some(version) = version {
                        yield version;
                    }
                    watch.change().await;
                    mistake = None;
                }
                Err(failure) => {
                    let words = describe(&failure);
                    if mistake.replace(words.clone()).as_ref() != Some(&words) {
                        error!("{words}");
                    }
                    if timeout(RETRY, watch.change()).await.is_ok() {
                        mistake = None;
                    }
                }
            }
        }
    }
}

async fn is_accepted(version: &Version, watch: &Watch<'_>) -> bool {
    let lossy = version.steps.iter().filter(|step| step.risk == Risk::Lossy);
    let losses = lossy.map(|step| format!("\n  - {}", step.words)).unique().join("");
    if !losses.is_empty() {
        if !io::stdin().is_terminal() {
            error!(
                "this change would lose rows:{losses}\nUndo it, or run `squid migrate --allow-data-loss` and save again"
            );
            return false;
        }
        warn!("this change would lose rows:{losses}\nType y and Enter to go on, or undo it");
        tokio::select! {
            () = watch.change() => return false,
            is_given = consent::is_given() => version.may_lose_rows.set(is_given),
        }
        if !version.may_lose_rows.get() {
            info!("nothing was changed");
            return false;
        }
    }
    version
        .steps
        .iter()
        .map(|step| &step.words)
        .unique()
        .for_each(|words| info!("migrating: {words}"));
    true
}
