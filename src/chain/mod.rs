//! Blocks in, rows out. The files here serve every kind of chain; the subfolders alone know a
//! particular one.

mod announcements;
mod block;
mod children;
mod coverage;
mod decoded;
mod decoder;
mod dialect;
pub mod evm;
mod flaws;
pub mod fuel;
mod gaps;
mod line;
pub mod misfits;
mod plan;
mod query;
mod raw;
pub mod solana;
mod wire;

use std::sync::LazyLock;

pub use self::{
    announcements::Announcements,
    block::{Block, BlockBuilder, Item, ItemWriter},
    children::Children,
    coverage::{Coverage, followers, subtract},
    decoded::{AddressPlace, Alias, Announcer, Decoded, Fill, Follow, ItemDecoder, Misfit},
    decoder::{Announced, Decoder},
    dialect::{Dialect, Fields, Filter, Format, HEADER, ItemKind, Link, Place, Test},
    gaps::{due_gaps, plan_for_gaps},
    line::parse_line,
    plan::{Plan, upstream},
    query::{Condition, Query, Request},
    raw::Raw,
    wire::{Wire, parse_number},
};

pub static DIALECTS: LazyLock<[&Dialect; 3]> =
    LazyLock::new(|| [&evm::EVM, &solana::SOLANA, &fuel::FUEL]);
