//! Stores blocks, and takes them back.

pub mod copy;
pub mod gaps;
pub mod rewind;
pub mod writer;
