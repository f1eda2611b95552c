//! Where rows are kept.

mod definition;
pub mod files;
mod format;
mod holdings;
pub mod postgres;

pub use self::definition::Definition;
