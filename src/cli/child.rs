//! A squid that this one starts, and starts again when it fails.

use std::{
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::Options;
use crate::support::{
    logging::{self, LogFormat},
    retry::Backoff,
};

/// For the children to end, after a signal.
pub const GRACE: Duration = Duration::from_millis(1900);
/// What has run for the longest pause starts from the first again.
pub const RESTART: Backoff =
    Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(30) };

pub struct Child {
    label: String,
    arguments: Vec<OsString>,
    /// It has no end of its own, though it exits with 0 when someone else sends it a signal.
    pub endless: bool,
    log_format: LogFormat,
}

impl Child {
    pub fn process(options: &Options, chain: &str, endless: bool) -> Self {
        Self::new(options, chain.into(), "process", Some(chain), endless)
    }

    pub fn serve(options: &Options, chain: Option<&str>) -> Self {
        let label = chain.map_or("api".into(), |chain| format!("{chain} api"));
        Self::new(options, label, "serve", chain, true)
    }

    fn new(
        options: &Options,
        label: String,
        command: &str,
        chain: Option<&str>,
        endless: bool,
    ) -> Self {
        let format = if options.log_format == LogFormat::Json { "json" } else { "text" };
        let mut manifest = OsString::from("--manifest=");
        manifest.push(&options.manifest);
        let fixed = [command, "--supervised", "--log-format", format].map(OsString::from);
        Self {
            label,
            endless,
            log_format: options.log_format,
            arguments: fixed
                .into_iter()
                .chain([manifest])
                .chain(chain.map(|chain| format!("--chain={chain}").into()))
                .collect(),
        }
    }

    /// Returns when the child has finished its job, or has been stopped.
    pub async fn keep_running(&self, stop: &CancellationToken) -> Result<()> {
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let status = self.run_once(stop).await?;
            if (status.success() && !self.endless) || stop.is_cancelled() {
                return Ok(());
            }
            if started.elapsed() > RESTART.longest {
                failures = 0;
            }
            let pause = RESTART.pause(failures);
            let how = status.code().map_or_else(
                || format!("signal {}", status.signal().unwrap_or(0)),
                |code| format!("exit code {code}"),
            );
            warn!("{} ended with {how}, and starts again in {pause:?}", self.label);
            if stop.run_until_cancelled(sleep(pause)).await.is_none() {
                return Ok(());
            }
            failures += 1;
        }
    }

    async fn run_once(&self, stop: &CancellationToken) -> Result<ExitStatus> {
        // Its own group, so that Ctrl-C reaches it once, through us. Closing its stdin tells it to
        // stop.
        let mut command = Command::new(own_program()?);
        let mut child = command
            .arg0("squid")
            .args(&self.arguments)
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        let (stdin, mut lines) = (
            child.stdin.take(),
            BufReader::new(child.stderr.take().expect("it is piped")).split(b'\n'),
        );
        let stopping = async {
            stop.cancelled().await;
            drop(stdin);
            std::future::pending::<()>().await;
        };
        let relaying = async {
            while let Some(line) = lines.next_segment().await? {
                logging::print(&self.labelled(&String::from_utf8_lossy(&line)));
            }
            anyhow::Ok(())
        };
        let mut relaying = std::pin::pin!(relaying);
        tokio::select! {
            () = stopping => unreachable!("it never ends"),
            relayed = &mut relaying => relayed?,
            // A program that the child started may keep the pipe open.
            _ = child.wait() => drop(tokio::time::timeout(Duration::from_millis(100), relaying).await),
        }
        Ok(child.wait().await?)
    }

    fn labelled(&self, line: &str) -> String {
        if self.log_format == LogFormat::Text {
            return format!("[{}] {line}\n", self.label);
        }
        let mut record: serde_json::Map<_, _> = serde_json::from_str(line)
            .unwrap_or_else(|_| [("message".into(), line.into())].into_iter().collect());
        record.insert("chain".into(), self.label.as_str().into());
        format!("{}\n", Value::Object(record))
    }
}

/// On Linux this is still there after an upgrade has replaced the file.
fn own_program() -> std::io::Result<std::path::PathBuf> {
    let path = std::env::current_exe()?;
    Ok(if path.exists() { path } else { "/proc/self/exe".into() })
}
