//! What the rows of a table are.

use std::fmt;

/// Chains that share a table must agree on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meaning {
    pub kind: RowKind,
    /// What tells it from others of its kind, such as an event's signature.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKind {
    Raw,
    Event,
    Call,
    InternalCall,
    Instruction,
    Read,
    Misfit,
}

impl fmt::Display for Meaning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            RowKind::Raw => "raw",
            RowKind::Event => "event",
            RowKind::Call => "call",
            RowKind::InternalCall => "internal call",
            RowKind::Instruction => "instruction",
            RowKind::Read => "contract reads",
            RowKind::Misfit => "misfits",
        };
        f.write_str(format!("{kind} {}", self.detail).trim_end())
    }
}
