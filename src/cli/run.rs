//! `squid run`.

use std::{
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use itertools::Itertools;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::sleep,
};
use tracing::{info, warn};

use super::{invocation::Invocation, migrate::migratable};
use crate::{
    model::BlockRange,
    sink::{Risk, Sink},
    support::{
        logging::{self, LogFormat},
        progress::Meter,
        retry::Backoff,
    },
};

const GRACE: Duration = Duration::from_millis(1900);
/// For a child to exit once its own time is up.
const EXIT: Duration = Duration::from_millis(100);
/// A child that has run for the longest pause starts from the first again.
const RESTART: Backoff =
    Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(30) };
const REFRESH: Duration = Duration::from_secs(1);

struct Child {
    label: String,
    arguments: Vec<OsString>,
    /// It has no end of its own, though it exits with 0 when someone else sends it a signal.
    endless: bool,
}

pub async fn run(invocation: &Invocation<'_>) -> Result<()> {
    let (chains, only) = (invocation.chains()?, invocation.options.chain.as_deref());
    let (mut children, mut watched, mut grace) = (vec![], vec![], GRACE);
    for chain in &chains {
        let range = chain.plan()?.range;
        chain.sources().and(chain.policy()).and(chain.monitoring())?;
        chain.streams()?.iter().try_for_each(|stream| stream.receiver().map(drop))?;
        let sink = invocation.sink(chain)?;
        grace = grace.max(sink.abilities().grace + EXIT);
        watched.push(show_progress(chain.name, sink, range));
        children.push(Child::new(
            invocation,
            chain.name.into(),
            "process",
            Some(chain.name),
            range.to.is_none(),
        ));
    }
    let apis = invocation.manifest.served(only)?;
    invocation.manifest.check_ports(&chains, &apis)?;
    for chain in apis {
        children.push(Child::new(
            invocation,
            chain.map_or("api".into(), |chain| format!("{chain} api")),
            "serve",
            chain,
            true,
        ));
    }
    invocation.endless.set(children.iter().any(|child| child.endless));
    migrate(invocation).await?;
    invocation.grace.set(grace);
    tokio::select! {
        ended = try_join_all(children.iter().map(|child| child.keep_running(invocation))) => ended.map(drop),
        _ = join_all(watched) => Ok(()),
    }
}

/// Takes the safe steps, and leaves the slow work to the children.
async fn migrate(invocation: &Invocation<'_>) -> Result<()> {
    let chains = migratable(invocation)?;
    for server in chains.iter().filter_map(|chain| chain.sink.server()).unique() {
        info!("database: {server}");
    }
    for chain in chains {
        chain.sink.migrate(&chain.definition, Risk::Safe).await?;
    }
    Ok(())
}

async fn show_progress(chain: &str, sink: Box<dyn Sink>, range: BlockRange) {
    let mut meter = Meter::new(chain, true);
    loop {
        sleep(REFRESH).await;
        // The children report what is wrong.
        if let Ok(status) = sink.status(Ok(range)).await {
            meter.show(status.reading(range.from));
        }
    }
}

impl Child {
    fn new(
        invocation: &Invocation<'_>,
        label: String,
        command: &str,
        chain: Option<&str>,
        endless: bool,
    ) -> Self {
        let format = if invocation.options.log_format == LogFormat::Json { "json" } else { "text" };
        let mut manifest = OsString::from("--manifest=");
        manifest.push(&invocation.options.manifest);
        let fixed = [command, "--supervised", "--log-format", format].map(OsString::from);
        Self {
            label,
            endless,
            arguments: fixed
                .into_iter()
                .chain([manifest])
                .chain(chain.map(|chain| format!("--chain={chain}").into()))
                .collect(),
        }
    }

    /// Returns when the child has finished its job, or has been stopped.
    async fn keep_running(&self, invocation: &Invocation<'_>) -> Result<()> {
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let status = self.run_once(invocation).await?;
            if (status.success() && !self.endless) || invocation.stop.is_cancelled() {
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
            if invocation.stop.run_until_cancelled(sleep(pause)).await.is_none() {
                return Ok(());
            }
            failures += 1;
        }
    }

    async fn run_once(&self, invocation: &Invocation<'_>) -> Result<ExitStatus> {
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
            invocation.stop.cancelled().await;
            drop(stdin);
            std::future::pending::<()>().await;
        };
        let relaying = async {
            while let Some(line) = lines.next_segment().await? {
                logging::print(
                    &self.labelled(&String::from_utf8_lossy(&line), invocation.options.log_format),
                );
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

    fn labelled(&self, line: &str, format: LogFormat) -> String {
        if format == LogFormat::Text {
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
