//! squid indexes blockchains from a YAML manifest. `docs/architecture.md` explains how the modules fit together.

mod api;
mod chain;
pub mod cli;
mod entities;
mod failure;
mod fallback;
mod graphql_text;
mod json;
mod listen;
mod logging;
mod manifest;
mod metrics;
mod probe;
mod processor;
mod progress;
mod queue;
mod secrets;
mod source;
mod sql_text;
mod store;
mod table;
#[cfg(test)]
mod testing;
mod text_file;
mod tls;
