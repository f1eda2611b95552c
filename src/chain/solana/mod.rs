//! Solana and the chains like it. A block's number is its slot.

mod batch;
mod borsh;
mod decoder;
mod fields;
mod idl;
mod resolver;
mod spellings;
#[cfg(test)]
mod tests;

pub use self::{
    batch::BatchDecoder,
    decoder::{Carrier, ProgramDecoder, Unknown},
    fields::{INSTRUCTIONS, LOGS, PUBLIC_KEY, SOLANA},
    idl::{Definition, Idl},
};
