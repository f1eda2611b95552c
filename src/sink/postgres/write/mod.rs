//! Stores blocks, and takes them back.

mod announced;
pub mod copy;
pub mod gaps;
mod resume;
pub mod rewind;
mod transaction;
pub mod writer;
