//! Tests of the binary. They are one program, so that they are linked once and share one Postgres.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod cli;
mod decoding;
mod embedded;
mod fallback;
mod manifest;
mod portal;
mod rpc;
mod sim;
mod soak;
mod support;
