//! What a block's hashes cannot prove, through no fault of the node.

use std::fmt;

/// Each rests on a fact under a proven hash, so that a node cannot claim one at will.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unproven {
    /// The receipts root shows a transaction of this type, whose encoding is not known.
    UnknownType(u64),
    /// Before Byzantium a receipt held a state root, which reth and Erigon do not keep.
    ReceiptsWithoutRoot,
    /// Avalanche executes a block after it is made, so later headers commit to its receipts.
    DeferredReceipts,
    /// Celo hashes a base fee into such a transaction's receipt, and its nodes do not show it.
    FeeCurrencyReceipt,
}

impl Unproven {
    /// Why a manifest that stores transactions stops at an unknown type, and how it can go on.
    pub fn refusal(self) -> Option<String> {
        let Self::UnknownType(kind) = self else { return None };
        Some(format!(
            "transactions of type {kind:#x} are not known to this squid, so those of a block that \
             has one are unproven, and the manifest stores transactions: upgrade squid, or take \
             them on trust with `rpc: {{verifyTxRoot: false, verifyTxSender: false}}` on the \
             source"
        ))
    }

    /// Whether the receipts root proved the logs' content all the same.
    pub fn spares_logs(self) -> bool {
        matches!(self, Self::UnknownType(_))
    }
}

impl fmt::Display for Unproven {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const BLOOM_ONLY: &str = "so logs are checked against the bloom alone, and their data and \
                                  each transaction's status are not proven";
        match self {
            Self::UnknownType(kind) => write!(
                f,
                "this squid does not know transactions of type {kind:#x}, so in a block that has \
                 one the logs are proven, but not the transactions or a log's transaction hash"
            ),
            Self::ReceiptsWithoutRoot => {
                write!(f, "the node's receipts from before Byzantium have no `root`, {BLOOM_ONLY}")
            }
            Self::DeferredReceipts => f.write_str(
                "this chain's headers do not commit to their own block's receipts, so logs and \
                 each transaction's status are not proven",
            ),
            Self::FeeCurrencyReceipt => write!(
                f,
                "a node does not show the whole receipt of a transaction that pays its fee in a \
                 token, {BLOOM_ONLY} in a block that has one"
            ),
        }
    }
}
