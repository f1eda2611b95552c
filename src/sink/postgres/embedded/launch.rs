//! Creates and starts the embedded server. Postgres refuses to run as root, so root runs it as
//! another user.

use std::{
    fs::{
        DirBuilder, File, {self},
    },
    net::TcpListener,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt, chown},
    },
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    unistd::{Uid, User},
};
use tokio::process::Command;

use super::{USER, programs};

const SETTINGS: [&str; 5] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "shared_buffers=256MB",
    "max_wal_size=4GB",
    "log_checkpoints=off",
];

pub struct Launcher {
    folder: PathBuf,
    /// The server's own folder, as this process reaches it and as the server does.
    home: PathBuf,
    home_for_server: PathBuf,
    /// The server reaches its folder through this, where the path to it is root's alone.
    _handle: File,
    programs: PathBuf,
    owner: Option<(u32, u32)>,
}

impl Launcher {
    pub async fn new(folder: &Path) -> Result<Self> {
        let home = folder.join("postgres");
        DirBuilder::new().recursive(true).mode(0o700).create(&home)?;
        let handle = File::open(&home)?;
        let owner = Uid::effective().is_root().then(|| take_owner(&home)).transpose()?;
        let mut home_for_server = home.clone();
        if owner.is_some() && cfg!(target_os = "linux") {
            fcntl(&handle, FcntlArg::F_SETFD(FdFlag::empty()))?;
            home_for_server = format!("/proc/self/fd/{}", handle.as_raw_fd()).into();
        }
        let major = fs::read_to_string(home.join("data/PG_VERSION"))
            .ok()
            .map(|text| text.trim().parse())
            .transpose()?;
        let programs = programs::find_or_download(major).await?;
        Ok(Self { folder: folder.into(), home, home_for_server, _handle: handle, programs, owner })
    }

    /// The server inherits `lock`, and so holds it for as long as any of its processes lives.
    pub async fn start(self, lock: File) -> Result<()> {
        if !self.home.join("data").exists() {
            self.create(lock.try_clone()?).await?;
        }
        // With the lock free it is stale, even if its process id is in use again.
        let _ = fs::remove_file(self.home.join("data/postmaster.pid"));
        let log = File::create(self.folder.join("postgres.log"))?;
        let mut server = self.command("postgres", "data");
        server
            .args(["-p", &self.port()?.to_string()])
            .args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]));
        let mut child = server
            .stdin(lock)
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .context("postgres does not run")?;
        tokio::spawn(async move { child.wait().await });
        Ok(())
    }

    async fn create(&self, lock: File) -> Result<()> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret)?;
        fs::write(self.home.join("password"), const_hex::encode(secret))?;
        chown(self.home.join("password"), self.owner.map(|(user, _)| user), None)?;
        // Under another name until it is whole.
        let _ = fs::remove_dir_all(self.home.join("new"));
        let mut initdb = self.command("initdb", "new");
        initdb
            .args(["-U", USER, "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--pwfile"])
            .arg(self.home_for_server.join("password"));
        let output = initdb
            .stdin(lock)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .context("initdb does not run")?
            .wait_with_output()
            .await?;
        ensure!(
            output.status.success(),
            "initdb failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(fs::rename(self.home.join("new"), self.home.join("data"))?)
    }

    /// The last one if it is free, so that open pools find a restarted server.
    fn port(&self) -> Result<u16> {
        let file = self.folder.join("port");
        let last = fs::read_to_string(&file).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
        let port = TcpListener::bind(("127.0.0.1", last))
            .or_else(|_| TcpListener::bind(("127.0.0.1", 0)))?
            .local_addr()?
            .port();
        fs::write(file, port.to_string())?;
        Ok(port)
    }

    fn command(&self, program: &str, data: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        // In a group of its own, so that Ctrl-C in one terminal does not stop it under the others.
        command.arg("-D").arg(self.home_for_server.join(data)).current_dir("/").process_group(0);
        command.env_clear().env("LC_ALL", "C").envs(
            ["PATH", "LD_LIBRARY_PATH"]
                .into_iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }
}

/// The folder's owner, after giving a folder of root's to an ordinary user.
fn take_owner(home: &Path) -> Result<(u32, u32)> {
    let metadata = fs::metadata(home)?;
    if metadata.uid() != 0 {
        return Ok((metadata.uid(), metadata.gid()));
    }
    let known =
        ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
    let user = known.context(
        "Postgres will not run as root, and there is no user `postgres` or `nobody`: run squid as \
         another user",
    )?;
    give(home, &user)?;
    Ok((user.uid.as_raw(), user.gid.as_raw()))
}

/// All of it, because root may have copied the folder.
fn give(path: &Path, user: &User) -> std::io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| give(&entry?.path(), user))?;
    }
    std::os::unix::fs::lchown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
}
