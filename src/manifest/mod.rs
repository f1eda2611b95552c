//! YAML in, checked settings out. Each part is read when a command asks for it, and nothing
//! downstream checks it again.

mod api;
mod cells;
mod clickhouse;
mod decoded;
mod destination;
mod error;
mod evm;
mod fixture;
mod handlers;
mod json_schema;
mod operands;
mod place;
mod plan;
mod raw;
mod reads;
#[cfg(test)]
mod reference;
mod root;
mod sdk_variables;
mod solana;
mod sources;
mod spec;
mod streams;
mod values;
mod variables;
mod yaml;

pub use self::{
    error::{ManifestError, suggest},
    json_schema::{fixture_schema, json_schema},
    place::whole_number,
    root::{Chain, Manifest, Monitoring},
};
