//! The ClickHouse sink. ClickHouse has no transaction over several tables, so one row of state says
//! which stored rows count, and readers go through views that obey it.
//!
//! - The state changes by compare-and-swap, built on the deduplication of inserts (`journal`).
//! - Final rows are inserted once: the state notes a write first, and whoever finds the note makes
//!   the same write under the same token (`store`).
//! - Rows that a reorg may undo go to tables of their own, and are copied once final (`tip`).
//! - A table whose selection changes is filled anew beside the old one (`refill`).

mod client;
mod console;
mod course;
mod ddl;
mod demand;
mod journal;
mod lease;
mod load;
mod migration;
mod native;
mod refill;
mod sink;
mod state;
mod store;
mod text;
mod tip;
mod types;
mod writer;

use url::Url;

pub use self::{console::Console, sink::ClickHouse, types::column_types};

#[derive(Clone)]
pub struct ClickHouseSettings {
    /// Of the HTTP interface, with no user or password.
    pub url: Url,
    pub user: Option<String>,
    pub password: Option<String>,
    pub database: String,
    pub cluster: Option<String>,
    /// Whether rows are compressed on their way.
    pub compresses: bool,
}
