//! Indexes one chain: sources to blocks to rows to a sink, all at once.

mod decode;
mod drive;
mod feed;
mod monitor;
mod part;
mod reads;
mod recall;
mod scout;

use std::sync::Arc;

pub use self::monitor::Monitor;
use crate::{fallback::Policy, source::NamedSource};

pub struct Pipeline {
    pub sources: Vec<NamedSource>,
    pub policy: Policy,
    pub monitor: Arc<Monitor>,
}
