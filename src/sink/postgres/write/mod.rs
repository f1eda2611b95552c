//! Stores blocks, and takes them back.

mod announced;
mod blocks;
pub mod forks;
pub mod gaps;
pub mod load;
mod resume;
pub mod rewind;
mod stored_rows;
mod transaction;
mod widening;
pub mod writer;
