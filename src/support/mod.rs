//! Plumbing that knows no chain.

pub mod failure;
pub mod graphql_text;
pub mod json;
pub mod listen;
pub mod logging;
pub mod metrics;
pub mod nesting;
pub mod progress;
pub mod queue;
pub mod reminder;
pub mod retry;
pub mod secrets;
pub mod sql_text;
pub mod steps;
#[cfg(test)]
pub mod testing;
pub mod text_file;
pub mod tls;
pub mod yaml_text;
