//! What commands share: the manifest, the database, and how a signal ends them.

use std::{
    cell::{Cell, OnceCell},
    process::ExitCode,
    rc::Rc,
    time::Duration,
};

use anyhow::Result;
use nix::sys::signal::Signal;
use prometheus::Registry;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::Options;
use crate::{
    manifest::{Chain, Manifest},
    sink::{
        self, Sink,
        postgres::{Database, DatabaseSettings},
    },
    source,
    source::NamedSource,
    support::metrics,
};

/// How long the embedded server may take to stop cleanly, after a signal and otherwise.
const HURRIED: Duration = Duration::from_millis(1000);
const UNHURRIED: Duration = Duration::from_secs(120);

/// A wrong command line. Ends the program with exit code 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

pub struct Invocation<'a> {
    pub options: &'a Options,
    pub manifest: Manifest,
    /// Set by a signal.
    pub stop: CancellationToken,
    /// How long the command gets after that, to finish what it is doing.
    pub grace: Cell<Duration>,
    /// Whether a signal is this command's normal end.
    pub endless: Cell<bool>,
    database: OnceCell<Database>,
    /// Runs for as long as the command does, however often the manifest is read.
    embedded: Rc<OnceCell<Database>>,
}

impl<'a> Invocation<'a> {
    pub fn run(
        options: &'a Options,
        command: impl AsyncFnOnce(&Invocation<'a>) -> Result<()>,
    ) -> Result<ExitCode> {
        let invocation = Self::load(options, Rc::default())?;
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(invocation.supervise(command));
        // A blocked read of stdin or a slow name lookup must not hold the exit back.
        runtime.shutdown_background();
        outcome
    }

    fn load(options: &'a Options, embedded: Rc<OnceCell<Database>>) -> Result<Self> {
        Ok(Self {
            options,
            manifest: Manifest::load(&options.manifest)?,
            stop: Default::default(),
            grace: Cell::default(),
            endless: Cell::default(),
            database: OnceCell::new(),
            embedded,
        })
    }

    /// With the manifest as it is now. No signal reaches it.
    pub fn reload(&self) -> Result<Self> {
        Self::load(self.options, self.embedded.clone())
    }

    async fn supervise(&self, command: impl AsyncFnOnce(&Self) -> Result<()>) -> Result<ExitCode> {
        let signalled = listen(self.options.supervised)?;
        let (outcome, signal) = {
            let mut work = std::pin::pin!(command(self));
            tokio::select! {
                outcome = &mut work => (outcome, None),
                signal = signalled => {
                    self.stop.cancel();
                    (timeout(self.grace.get(), work).await.unwrap_or(Ok(())), Some(signal))
                }
            }
        };
        if let Some(database) = self.embedded.get() {
            database.close(if signal.is_some() { HURRIED } else { UNHURRIED }).await;
        }
        outcome.map(|()| {
            signal
                .filter(|_| !self.endless.get())
                .map_or(ExitCode::SUCCESS, |signal| ExitCode::from(128 + signal as u8))
        })
    }

    pub fn chains(&self) -> Result<Vec<Chain<'_>>> {
        Ok(self.manifest.chains(self.options.chain.as_deref())?)
    }

    pub fn chain(&self) -> Result<Chain<'_>> {
        Ok(self.manifest.chain(self.options.chain.as_deref())?)
    }

    /// Connects to nothing yet.
    pub fn sink(&self, chain: &Chain<'_>) -> Result<Box<dyn Sink>> {
        sink::open(chain.name, chain.destination()?, || self.database().cloned())
    }

    /// Connects to nothing yet.
    pub fn database(&self) -> Result<&Database> {
        let settings = self.manifest.database()?;
        Ok(self.database.get_or_init(|| self.open(settings)))
    }

    /// Connects to nothing yet.
    pub fn open(&self, settings: DatabaseSettings) -> Database {
        let (isolation, mut database) = (settings.isolation, Database::new(settings));
        if database.is_embedded() {
            database = self.embedded.get_or_init(|| database).clone();
        }
        database.isolation = isolation;
        database
    }
}

/// For a command that has no metrics.
pub fn open_sources(chain: &Chain<'_>) -> Result<Vec<NamedSource>> {
    Ok(source::open(chain.sources()?, &metrics::rpc_calls(&Registry::new())?)?)
}

/// A supervised process's stdin is a pipe from its parent, which closes even if that is killed.
fn listen(supervised: bool) -> Result<impl Future<Output = Signal>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let orphaned = async || {
        tokio::task::spawn_blocking(|| std::io::copy(&mut std::io::stdin(), &mut std::io::sink()))
            .await
    };
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => Signal::SIGINT,
            _ = terminate.recv() => Signal::SIGTERM,
            _ = orphaned(), if supervised => Signal::SIGTERM,
        }
    })
}
