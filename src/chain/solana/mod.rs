//! Solana and the chains like it. A block's number is its slot.

mod borsh;
mod decoder;
mod fields;
mod idl;
mod resolver;
#[cfg(test)]
mod tests;

pub use self::{
    decoder::{Carrier, ProgramDecoder, Unknown},
    fields::{INSTRUCTIONS, LOGS, PUBLIC_KEY, SOLANA},
    idl::{Definition, Idl},
};
