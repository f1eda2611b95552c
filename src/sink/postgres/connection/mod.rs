//! Reaching the server, and keeping a session with it.

pub mod address;
pub mod array_text;
pub mod database;
pub mod locks;
pub mod recovery;
pub mod sql;
pub mod watchdog;
