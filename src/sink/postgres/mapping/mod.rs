//! Runs the SQL that fills the entities.

pub mod answers;
pub mod blame;
mod copying;
pub mod diagnosis;
mod flush;
pub mod handler_store;
pub mod handling;
pub mod independence;
pub mod inputs;
pub mod journal;
pub mod mapper;
mod portions;
pub mod rebuild;
pub mod replay;
pub mod routines;
pub mod script;
mod trial;
