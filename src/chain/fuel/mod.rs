//! Fuel. Its blocks have no parent hashes, and are final at once.

mod fields;
pub mod node;

pub use self::fields::FUEL;
