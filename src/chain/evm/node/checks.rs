//! The checks that tie a node's data to a block's hash, and which of them apply.

use super::{Family, Preset};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    BlockHash,
    TxRoot,
    TxSender,
    ReceiptsRoot,
    WithdrawalsRoot,
    LogsBloom,
    LogIndex,
    CumulativeGasUsed,
}

impl Check {
    pub const ALL: [Self; 8] = [
        Self::BlockHash,
        Self::TxRoot,
        Self::TxSender,
        Self::ReceiptsRoot,
        Self::WithdrawalsRoot,
        Self::LogsBloom,
        Self::LogIndex,
        Self::CumulativeGasUsed,
    ];

    /// Its key under a source's `rpc`.
    pub fn setting(self) -> &'static str {
        match self {
            Self::BlockHash => "verifyBlockHash",
            Self::TxRoot => "verifyTxRoot",
            Self::TxSender => "verifyTxSender",
            Self::ReceiptsRoot => "verifyReceiptsRoot",
            Self::WithdrawalsRoot => "verifyWithdrawalsRoot",
            Self::LogsBloom => "verifyLogsBloom",
            Self::LogIndex => "checkLogIndex",
            Self::CumulativeGasUsed => "checkCumulativeGasUsed",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks(u8);

impl Checks {
    pub const ALL: Self = Self(u8::MAX);
    pub const NONE: Self = Self(0);

    pub const fn except(off: &[Check]) -> Self {
        let (mut checks, mut at) = (Self::ALL, 0);
        while at < off.len() {
            checks = checks.with(off[at], false);
            at += 1;
        }
        checks
    }

    pub const fn with(self, check: Check, on: bool) -> Self {
        let bit = 1 << check as u8;
        Self(if on { self.0 | bit } else { self.0 & !bit })
    }

    pub fn has(self, check: Check) -> bool {
        self.0 & (1 << check as u8) != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Check> {
        Check::ALL.into_iter().filter(move |&check| self.has(check))
    }
}

/// How the blocks of one node are read.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub preset: Option<&'static Preset>,
    pub checks: Checks,
}

impl Rules {
    pub fn family(&self) -> Family {
        self.preset.map_or(Family::Ethereum, |preset| preset.family)
    }

    pub fn checks_at(&self, number: u64) -> Checks {
        if self.preset.is_some_and(|preset| number < preset.proven_from) {
            Checks::NONE
        } else {
            self.checks
        }
    }

    /// Whether a header's bloom proves that a block has no matching log.
    pub fn trusts_bloom(&self, number: u64) -> bool {
        let checks = self.checks_at(number);
        let covers_every_log = !matches!(self.family(), Family::Polygon | Family::Hyperliquid);
        self.preset.is_some()
            && covers_every_log
            && checks.has(Check::BlockHash)
            && checks.has(Check::LogsBloom)
    }
}
