//! Streams: the stored rows as messages, in order and at least once, with a rollback for each
//! fork. The tables are the log, so a receiver that is behind costs nothing.

mod cursor;
mod ledger;
mod log;
mod message;
mod metrics;
mod page;
mod sender;
mod settings;
mod webhook;

pub use self::{
    cursor::Cursor,
    ledger::{Ledger, StreamStatus},
    log::{Log, Step},
    metrics::StreamMetrics,
    sender::{Sender, Tidings},
    settings::{Comparison, Filter, Receiver, Route, StreamSettings},
};
