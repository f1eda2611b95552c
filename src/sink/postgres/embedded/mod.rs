//! A private Postgres in a folder, shared by the squid commands that run there.
//!
//! Three file locks say what is so, even after `kill -9`: the server holds `server.lock`, each of
//! its users shares `users.lock`, and whoever starts or stops it holds `control.lock`.

mod launch;
mod programs;

use std::{
    fs::{
        DirBuilder, File, TryLockError, {self},
    },
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use self::launch::Launcher;

const POLL: Duration = Duration::from_millis(10);
const USER: &str = "squid";
/// A start may be cut short by another crash, or lose its port to another program.
const MOST_STARTS: u32 = 5;

pub struct Embedded {
    folder: PathBuf,
    /// Held from first use to release.
    membership: Mutex<Option<File>>,
}

/// What a server that takes connections says of itself.
struct Running {
    pid: Pid,
    port: u16,
}

impl Embedded {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder: std::path::absolute(&folder).unwrap_or(folder),
            membership: Mutex::default(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn exists(&self) -> bool {
        // A folder that cannot be entered may well hold one.
        self.data().try_exists().unwrap_or(true)
    }

    fn data(&self) -> PathBuf {
        self.folder.join("postgres/data")
    }

    pub async fn ensure_running(&self) -> Result<PgConnectOptions> {
        let mut membership = self.membership.lock().await;
        if membership.is_none() {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            fs::set_permissions(&self.folder, fs::Permissions::from_mode(0o700))
                .context("run squid as the user who owns that folder")?;
            fs::write(self.folder.join(".gitignore"), "*\n")?;
        }
        let _control = self.wait_for_lock("control.lock").await?;
        if membership.is_none() {
            let users = self.open("users.lock")?;
            users.lock_shared()?;
            *membership = Some(users);
        }
        let mut starts = 0;
        let running = loop {
            match (self.try_lock("server.lock")?, self.running()) {
                (Some(_), _) if starts == MOST_STARTS => {
                    bail!("it stopped at once:\n{}", self.end_of_log())
                }
                (Some(lock), _) => {
                    Launcher::new(&self.folder).await?.start(lock).await?;
                    starts += 1;
                }
                (None, Some(running)) => break running,
                (None, None) => sleep(POLL).await,
            }
        };
        let password = fs::read_to_string(self.folder.join("postgres/password"))?;
        let options = PgConnectOptions::new_without_pgpass()
            .hostaddr([127, 0, 0, 1])
            .host("127.0.0.1")
            .port(running.port);
        Ok(options
            .username(USER)
            .password(&password)
            .database("postgres")
            .ssl_mode(PgSslMode::Disable))
    }

    pub async fn release(&self, patience: Duration) -> Result<()> {
        let Some(membership) = self.membership.lock().await.take() else { return Ok(()) };
        let _control = self.wait_for_lock("control.lock").await?;
        drop(membership);
        if self.try_lock("users.lock")?.is_none() {
            return Ok(());
        }
        let (deadline, mut sent) = (Instant::now() + patience, None);
        while self.try_lock("server.lock")?.is_none() {
            let signal = if Instant::now() < deadline { Signal::SIGINT } else { Signal::SIGQUIT };
            if let Some(pid) = self.pid_file(0).filter(|_| sent != Some(signal)) {
                // It may have ended since.
                let _ = kill(Pid::from_raw(pid), signal);
                sent = Some(signal);
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    fn running(&self) -> Option<Running> {
        let running = Running { pid: Pid::from_raw(self.pid_file(0)?), port: self.pid_file(3)? };
        (self.pid_file::<String>(7)? == "ready" && kill(running.pid, None).is_ok())
            .then_some(running)
    }

    fn pid_file<T: std::str::FromStr>(&self, line: usize) -> Option<T> {
        fs::read_to_string(self.data().join("postmaster.pid"))
            .ok()?
            .lines()
            .nth(line)?
            .trim()
            .parse()
            .ok()
    }

    fn end_of_log(&self) -> String {
        let log = fs::read_to_string(self.folder.join("postgres.log")).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(5)..].join("\n")
    }

    fn open(&self, name: &str) -> Result<File> {
        Ok(File::options().read(true).append(true).create(true).open(self.folder.join(name))?)
    }

    fn try_lock(&self, name: &str) -> Result<Option<File>> {
        let file = self.open(name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    async fn wait_for_lock(&self, name: &str) -> Result<File> {
        loop {
            if let Some(lock) = self.try_lock(name)? {
                return Ok(lock);
            }
            sleep(POLL).await;
        }
    }
}
