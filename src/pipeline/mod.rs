//! Indexes one chain: sources to blocks to rows to a store, all at once.

mod decode;
mod feed;
mod monitor;
mod reads;
mod to_files;
mod to_postgres;

use std::sync::Arc;

pub use self::{monitor::Monitor, to_files::Shard};
use crate::{chain::Plan, fallback::Policy, source::NamedSource};

pub struct Processor {
    pub plan: Arc<Plan>,
    pub sources: Vec<NamedSource>,
    pub policy: Policy,
    pub monitor: Arc<Monitor>,
}
