//! Tests of the binary. They are one program, so that they are linked once and share one Postgres.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod api;
mod cli;
mod corpus;
mod decoding;
mod embedded;
mod examples;
mod factories;
mod fallback;
mod files;
mod formats;
mod fuel;
mod handlers;
mod hosted;
mod layers;
mod manifest;
mod mapping_checks;
mod mappings;
mod migrate;
mod misfits;
mod mocks;
mod multichain;
mod odd_nodes;
mod portal;
mod reads;
mod replicas;
mod rpc;
mod run;
mod signed;
mod sim;
mod soak;
mod solana;
mod streams;
mod support;
