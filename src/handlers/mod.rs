//! Handlers in TypeScript: the engine that runs them and the cache that they write to. It knows no
//! database.

mod compile;
mod decimal;
mod declarations;
mod engine;
mod events;
mod fetch;
mod knowledge;
mod layout;
mod native;
mod outside;
mod program;
mod runner;
mod worker;

pub use self::{
    declarations::declarations,
    fetch::{FetchSettings, Fetcher},
    knowledge::{Answer, Change, Lookup},
    layout::Layout,
    outside::{Bearings, Outside},
    program::{Module, Program},
    runner::{Batch, HandlerFailure, Outcome, Runner, Store},
};
pub use crate::fallback::Orphaned;
