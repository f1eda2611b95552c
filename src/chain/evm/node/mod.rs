//! What an EVM node says, checked and turned into what a Portal would have said. No I/O happens
//! here.

mod bloom;
mod body;
mod checks;
pub mod cronos;
mod diffs;
mod frames;
mod header;
mod normalize;
mod preset;
mod receipts;
mod reply;
mod rlp;
mod tempo;
#[cfg(test)]
mod tests;
mod traces;
mod transaction;
mod unproven;
mod verify;

pub use self::{
    bloom::BloomFilter,
    checks::{Check, Checks, Rules},
    diffs::{add_prestate_diffs, add_replayed_diffs},
    frames::{FrameValidation, add_call_frames},
    normalize::{Sent, needs_receipts, write_block, write_header, write_log},
    preset::{Family, PRESETS, Preset},
    reply::{Log, NodeBlock, quantity},
    traces::{add_replayed_traces, add_trace_block},
    unproven::Unproven,
    verify::{run_check, verify, verify_header},
};
