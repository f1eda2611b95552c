//! squid indexes blockchains from a YAML manifest. `docs/architecture.md` explains how the modules
//! fit together.

mod api;
mod chain;
pub mod cli;
mod fallback;
mod fixture;
mod handlers;
mod manifest;
mod model;
mod pipeline;
mod probe;
mod sink;
mod source;
mod stream;
mod support;
