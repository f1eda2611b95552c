//! Handlers in TypeScript: the engine that runs them and the cache that they write to. It knows no
//! database.

mod batch;
mod compile;
mod decimal;
mod declarations;
mod engine;
mod events;
mod fetch;
mod given;
mod knowledge;
mod layout;
mod native;
mod outside;
mod program;
mod runner;
mod session;
mod store;
mod worker;

pub use self::{
    batch::Batch,
    declarations::declarations,
    fetch::{FetchSettings, Fetcher},
    given::{ANY_BLOCK, Given},
    knowledge::{Answer, Change, Lookup, Question},
    layout::Layout,
    outside::{Bearings, Outside},
    program::{Module, Program},
    runner::Runner,
    session::{HandlerFailure, Log},
    store::{Outcome, Store, versions_of},
};
pub use crate::fallback::Orphaned;
