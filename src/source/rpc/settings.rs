//! What the manifest says about a JSON-RPC source.

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::{
    chain::evm::node::{Check, Checks, FrameValidation},
    source::http::Endpoint,
};

#[derive(Clone, Debug)]
pub struct RpcSettings {
    pub name: String,
    pub endpoint: Endpoint,
    /// For `newHeads`.
    pub ws: Option<Url>,
    pub chain_id: Option<u64>,
    pub backfill: Backfill,
    /// Requests in flight.
    pub capacity: usize,
    pub overrides: Overrides,
    pub methods: Methods,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Backfill {
    #[default]
    Verified,
    Ranged,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Overrides {
    /// Recompute each block's hash from its header.
    verify_block_hash: Option<bool>,
    /// Recompute the transactions' hashes and their root.
    verify_tx_root: Option<bool>,
    /// Recover each transaction's sender from its signature.
    verify_tx_sender: Option<bool>,
    /// Recompute the receipts' root, which covers the logs.
    verify_receipts_root: Option<bool>,
    /// Recompute the withdrawals' root.
    verify_withdrawals_root: Option<bool>,
    /// Check the header's bloom against the logs.
    verify_logs_bloom: Option<bool>,
    /// Check that the logs are numbered without a gap.
    check_log_index: Option<bool>,
    /// Check that the receipts' gas adds up.
    check_cumulative_gas_used: Option<bool>,
    /// Count a block this deep as final, in place of the `finalized` tag.
    pub finality_confirmation: Option<u64>,
    /// What to do about call frames that contradict their transaction. `observe` by default.
    pub call_frame_validation: FrameValidation,
}

impl Overrides {
    /// The label of the settings that a diagnosis proposes.
    pub const PROPOSED: &str = "overrides to paste";
    /// The label of what a verified backfill would cost.
    pub const FORECAST: &str = "backfill";

    pub fn get(&self, check: Check) -> Option<bool> {
        match check {
            Check::BlockHash => self.verify_block_hash,
            Check::TxRoot => self.verify_tx_root,
            Check::TxSender => self.verify_tx_sender,
            Check::ReceiptsRoot => self.verify_receipts_root,
            Check::WithdrawalsRoot => self.verify_withdrawals_root,
            Check::LogsBloom => self.verify_logs_bloom,
            Check::LogIndex => self.check_log_index,
            Check::CumulativeGasUsed => self.check_cumulative_gas_used,
        }
    }

    pub fn apply(&self, checks: Checks) -> Checks {
        Check::ALL.into_iter().fold(checks, |checks, check| {
            self.get(check).map_or(checks, |on| checks.with(check, on))
        })
    }

    /// Frames are compared with their transactions, so refusing them makes sense only where those
    /// are proven.
    pub fn check_frame_validation(&self, checks: Checks) -> Result<(), &'static str> {
        let anchored = checks.has(Check::TxRoot) && checks.has(Check::TxSender);
        match self.call_frame_validation {
            FrameValidation::Reject if !anchored => Err("`callFrameValidation: reject` needs \
                                                         verifyTxRoot and verifyTxSender: turn \
                                                         both on, or use `observe`"),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Methods {
    /// Read traces with `trace_block`, in place of `callTracer`.
    pub use_trace_api: Option<bool>,
    /// Trace a block by its number, for a node that cannot by its hash.
    pub use_debug_trace_block_by_number: bool,
    /// Read state diffs with `prestateTracer`, in place of `trace_replayBlockTransactions`.
    pub use_debug_api_for_state_diffs: Option<bool>,
    /// As geth spells a duration: `60s`.
    pub debug_trace_timeout: Option<String>,
}
