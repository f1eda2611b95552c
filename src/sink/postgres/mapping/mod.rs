//! Runs the SQL that fills the entities.

pub mod blame;
pub mod inputs;
pub mod mapper;
pub mod rebuild;
pub mod routines;
