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

use super::{invocation::Invocation, migrate::definitions, observer::Observer};
use crate::{
    manifest::{Chain, Destination},
    sink::{postgres, postgres::Risk},
    support::{logging, logging::LogFormat, progress::Meter},
};

const GRACE: Duration = Duration::from_millis(1900);
/// For a child to exit once its own time is up.
const EXIT: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A child that has run this long starts from the first pause again.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const REFRESH: Duration = Duration::from_secs(1);

struct Child {
    label: String,
    arguments: Vec<OsString>,
    /// It has no end of its own, though it exits with 0 when someone else sends it a signal.
    endless: bool,
}

pub async fn run(invocation: &Invocation<'_>) -> Result<()> {
    let (chains, only) = (invocation.chains()?, invocation.options.chain.as_deref());
    let (mut children, mut firsts, mut grace) = (vec![], vec![], GRACE);
    for chain in &chains {
        let range = chain.plan()?.range;
        chain.sources().and(chain.policy()).and(chain.monitoring())?;
        if let Destination::Files(settings) = chain.destination()? {
            grace = grace.max(settings.grace() + EXIT);
        }
        firsts.push(range.from);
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
        () = show_progress(invocation, &chains, &firsts) => Ok(()),
    }
}

/// Takes the safe steps, and leaves the slow work to the children.
async fn migrate(invocation: &Invocation<'_>) -> Result<()> {
    let definitions = definitions(invocation)?;
    if !definitions.is_empty() {
        let database = invocation.database()?;
        info!("database: {}", database.describe());
        let mut connection = database.connect().await?;
        for (schemas, definition) in &definitions {
            postgres::migrate(&mut connection, schemas, definition, Risk::Safe).await?;
        }
    }
    Ok(())
}

/// The database's chains share a connection. Each folder is read apart, so that one that hangs
/// holds no other back.
async fn show_progress(invocation: &Invocation<'_>, chains: &[Chain<'_>], firsts: &[u64]) {
    let lines = chains
        .iter()
        .zip(firsts)
        .map(|(chain, &first)| (chain, first, Meter::new(chain.name, true)));
    let places = lines.into_group_map_by(|&(chain, ..)| {
        matches!(chain.destination(), Ok(Destination::Files(_))).then_some(chain.name)
    });
    join_all(places.into_values().map(async |mut lines| {
        let mut observer = Observer::new(invocation);
        loop {
            sleep(REFRESH).await;
            for (chain, first, meter) in &mut lines {
                // The children report what is wrong.
                if let Ok(status) = observer.look(chain).await {
                    meter.show(status.reading(*first));
                }
            }
        }
    }))
    .await;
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
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            let status = self.run_once(invocation).await?;
            if (status.success() && !self.endless) || invocation.stop.is_cancelled() {
                return Ok(());
            }
            if started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            let how = status.code().map_or_else(
                || format!("signal {}", status.signal().unwrap_or(0)),
                |code| format!("exit code {code}"),
            );
            warn!("{} ended with {how}, and starts again in {pause:?}", self.label);
            if invocation.stop.run_until_cancelled(sleep(pause)).await.is_none() {
                return Ok(());
            }
            pause = (2 * pause).min(LONGEST_PAUSE);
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
