//! Runs the SQL that fills the entities.

pub mod blame;
pub mod diagnosis;
pub mod independence;
pub mod inputs;
pub mod journal;
pub mod mapper;
pub mod rebuild;
pub mod replay;
pub mod routines;
pub mod script;
mod trial;
