//! The values that every layer shares: block references, tables, rows, entities, and the changes
//! that sinks take.

mod block;
mod change;
pub mod entities;
pub mod mapping;
pub mod table;

pub use self::{
    block::{BlockRange, BlockRef, Identity},
    change::{BlockRows, Change},
};
