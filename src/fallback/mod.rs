//! One canonical chain out of an ordered list of sources. It knows blocks only by their numbers and
//! hashes.

mod branch;
mod calls;
mod checks;
mod follower;
mod identity;
mod judge;
mod metrics;
mod policy;
mod shared_branch;
mod signals;
#[cfg(test)]
mod simulation;
mod supervisor;

pub use self::{
    branch::Branch,
    calls::{Basis, CALLS_IN_A_GROUP, Caller, GROUPS_AT_ONCE, Orphaned},
    follower::{Event, Job, Opener},
    identity::agree,
    metrics::FallbackMetrics,
    policy::{Policy, PreferPrimary},
    supervisor::{SourceStatus, Supervisor, Watchers},
};
