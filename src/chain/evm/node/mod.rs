//! What an EVM node says, checked and turned into what a Portal would have said. No I/O happens
//! here.

mod bloom;
mod checks;
pub mod cronos;
mod diffs;
mod frames;
mod normalize;
mod preset;
mod reply;
mod rlp;
mod tempo;
mod traces;
mod transaction;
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
    verify::{run_check, verify, verify_header},
};
