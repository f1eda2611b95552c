//! Blocks in, rows out. The files here serve every kind of chain; the subfolders alone know a particular one.

mod block;
mod coverage;
mod decoded;
mod decoder;
mod dialect;
pub mod evm;
mod line;
mod plan;
mod query;
mod raw;
mod wire;

pub use self::{
    block::{Block, BlockBuilder, BlockRef, Item, ItemWriter},
    coverage::{Coverage, READS, followers, plan_for_gaps, subtract},
    decoded::{Announcer, Decoded, Follow, ItemDecoder, Misfit},
    decoder::{Announced, Decoder},
    dialect::{Dialect, Field, Fields, Filter, Format, HEADER, ItemKind, Link, Place, Relation, Test},
    line::parse_line,
    plan::Plan,
    query::{BlockRange, Condition, Query, Request},
    raw::Raw,
    wire::{Wire, parse_number},
};

pub static DIALECTS: std::sync::LazyLock<[&Dialect; 1]> = std::sync::LazyLock::new(|| [&evm::EVM]);
