//! One writer for each block. A lease only keeps writers from getting in each other's way: one that
//! has lost its lease cannot commit, whatever any clock says.

use std::{fs, time::Duration};

use anyhow::Result;
use nix::{errno::Errno, sys::signal::kill, unistd::Pid};

use super::{
    journal::Journal,
    state::{Lease, Report, Span, State},
};

pub const RENEWAL: Duration = Duration::from_secs(2);
const EXPIRY: Duration = Duration::from_secs(10);

impl Lease {
    pub fn new(id: u64, span: Span) -> Result<Self> {
        let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let (pid, report) = (std::process::id(), Report::default());
        Ok(Self { id, span, host, pid, machine: machine(), expires: 0, report })
    }

    pub fn renew(&mut self, now: u64) {
        self.expires = now + EXPIRY.as_millis() as u64;
    }

    /// A process that was killed on this machine need not be waited for.
    pub fn is_alive(&self, now: u64) -> bool {
        let is_gone = || kill(Pid::from_raw(self.pid as i32), None) == Err(Errno::ESRCH);
        self.expires > now && !(self.machine.is_some() && self.machine == machine() && is_gone())
    }

    /// The lease that is in this one's way.
    pub fn rival<'a>(&self, state: &'a State, now: u64) -> Option<&'a Self> {
        let mut others = state.leases.iter().filter(|other| other.id != self.id);
        others.find(|other| other.span.within(self.span).is_some() && other.is_alive(now))
    }

    /// Returns false if there is a rival, or if the manifest is no longer this one.
    pub async fn take(&self, journal: &Journal, manifest: Option<u64>) -> Result<bool> {
        let taken = journal.update(|state| {
            if state.manifest != manifest || self.rival(state, journal.now()).is_some() {
                return Ok(None);
            }
            let mut own = self.clone();
            own.renew(journal.now());
            state.leases.retain(|other| other.span.within(self.span).is_none());
            state.leases.push(own);
            state.trouble = None;
            Ok(Some(()))
        });
        Ok(taken.await?.is_some())
    }
}

/// Only on Linux. Containers may share a host's name, and not its process ids.
fn machine() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{} {}", boot.trim(), fs::read_link("/proc/self/ns/pid").ok()?.display()))
}
