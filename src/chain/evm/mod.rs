//! Ethereum and the chains like it.

pub mod abi;
mod call;
mod event;
mod fields;
mod included;
pub mod node;
pub mod read;

pub use self::{
    call::CallDecoder,
    event::EventDecoder,
    fields::{ADDRESS, EVM, LOGS, STATE_DIFFS, TRACES, TRANSACTIONS},
    included::Included,
};

/// The filter that names the contracts of an event, and the column that holds them.
pub const CONTRACT: &str = "address";
