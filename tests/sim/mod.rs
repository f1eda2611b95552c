//! A simulated EVM chain, served on loopback as a Portal and as a node. It shares no code with
//! squid, so that it can be the ground truth. Tests, benchmarks and the demo use it.
#![allow(dead_code, unused_imports, reason = "each of its users needs a part")]

mod block;
mod chain;
pub mod distance;
mod node;
mod portal;
mod receiver;
mod server;
mod signing;

pub use self::{
    block::{Block, Call, Log, Transaction},
    chain::{Chain, ECHO, TOKEN, TRANSFER, WITNESS, holder, transfer},
    portal::list,
    receiver::{Inbox, Mood, Receiver},
    server::{Fault, RUNTIME, Server, serve},
    signing::signer,
};
