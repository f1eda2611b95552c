//! One canonical chain out of an ordered list of sources. It knows blocks only by their numbers and hashes.

mod branch;
mod identity;
mod judge;
mod metrics;
mod policy;
mod session;
mod signals;
#[cfg(test)]
mod simulation;
mod supervisor;

pub use self::{
    branch::{Branch, Identity},
    identity::agree,
    metrics::FallbackMetrics,
    policy::{Policy, PreferPrimary},
    session::{Event, Job},
    supervisor::{Outside, supervise},
};
