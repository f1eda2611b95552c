//! What the judge is told, and what it answers.

use std::time::Duration;

use crate::{model::BlockRef, source::Failure};

/// Time since the supervisor started.
pub type Time = Duration;

#[derive(Clone, Debug)]
pub enum Input {
    /// The active source brought blocks, a rollback, or just a sign of life. Nothing is asked of it
    /// until `Waiting`.
    Delivered {
        position: Option<u64>,
        head: Option<u64>,
    },
    Waiting,
    StreamFailed(Failure),
    Polled(usize, Result<Sighting, Failure>),
    Probed(usize, Result<(), Failure>),
    Tick,
}

/// What a head poll saw.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub head: Option<BlockRef>,
    /// Whether the source has shown that it is on our chain.
    pub verified: bool,
    pub standing: Standing,
}

/// How a source's head relates to the delivered branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Compatible,
    /// We have another block at that number. Either branch may win.
    Rival,
    /// We have rolled that block back.
    Orphaned,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Drop any stream, and read from this source.
    Open(usize),
    /// Drop the stream, go back to where the shorter branch that ends at this head parts from ours,
    /// and read on.
    Rewind(usize, BlockRef),
    Close,
    Poll {
        source: usize,
        verify: bool,
    },
    Probe {
        source: usize,
        block: u64,
    },
    Report(Notice),
    GiveUp(Verdict),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Health(usize, Health),
    Switched {
        from: usize,
        to: usize,
    },
    Retrying(usize, Failure),
    Stalled(bool),
    /// Whether every source's head is below the stored position.
    Regressed(bool),
}

/// Why to stop: what holds for every source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    DownTooLong,
    Refused,
    FinalityContradicted,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Unknown,
    Healthy,
    Unhealthy(Check, Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Stream,
    Liveness,
    Capability,
}
