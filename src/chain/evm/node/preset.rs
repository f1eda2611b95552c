//! What is known of each network.

use super::{
    Check::{
        BlockHash, CumulativeGasUsed, LogIndex, ReceiptsRoot, TxRoot, TxSender, WithdrawalsRoot,
    },
    Checks,
};

/// A set of departures from Ethereum's rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Also the OP stack and Arbitrum, whose own transaction types are known everywhere.
    Ethereum,
    /// Ethereum itself, which alone has blocks from before Byzantium.
    Mainnet,
    /// Anvil and Hardhat.
    Development,
    Avalanche,
    Celo,
    Scroll,
    ZkSync,
    Polygon,
    Hyperliquid,
    Cronos,
    Stable,
    Tempo,
    Hedera,
}

/// The first block that Celo made on the OP stack after the one that migrated its state.
pub(super) const CELO_ON_OP_STACK: u64 = 31_056_501;

#[derive(Debug)]
pub struct Preset {
    pub slug: &'static str,
    pub chain_id: u64,
    pub family: Family,
    pub checks: Checks,
    /// Earlier blocks were made by other software, under other rules.
    pub proven_from: u64,
    pub trace_api: bool,
    pub debug_state_diffs: bool,
    /// In place of the `finalized` tag.
    pub confirmations: Option<u64>,
}

const ETHEREUM: Preset = Preset {
    slug: "",
    chain_id: 0,
    family: Family::Ethereum,
    checks: Checks::ALL,
    proven_from: 0,
    trace_api: false,
    debug_state_diffs: false,
    confirmations: None,
};
const OP_STACK: Preset =
    Preset { checks: Checks::except(&[WithdrawalsRoot]), debug_state_diffs: true, ..ETHEREUM };
const GNOSIS: Preset =
    Preset { checks: Checks::except(&[TxRoot, TxSender]), trace_api: true, ..ETHEREUM };
const POLYGON: Preset = Preset { family: Family::Polygon, confirmations: Some(500), ..ETHEREUM };
const HYPERLIQUID: Preset = Preset { family: Family::Hyperliquid, ..ETHEREUM };
const STABLE: Preset =
    Preset { family: Family::Stable, checks: Checks::except(&[BlockHash]), ..ETHEREUM };
const TEMPO: Preset = Preset { family: Family::Tempo, ..ETHEREUM };
const FRONTIER: Preset = Preset { checks: Checks::except(&[BlockHash]), ..ETHEREUM };
const CRONOS: Preset = Preset {
    family: Family::Cronos,
    checks: Checks::except(&[
        BlockHash,
        TxRoot,
        ReceiptsRoot,
        WithdrawalsRoot,
        LogIndex,
        CumulativeGasUsed,
    ]),
    ..ETHEREUM
};
const HEDERA: Preset = Preset {
    family: Family::Hedera,
    checks: Checks::except(&[BlockHash, TxRoot, ReceiptsRoot, WithdrawalsRoot, CumulativeGasUsed]),
    ..ETHEREUM
};
/// A genesis block is written by hand, and need not follow its chain's rules.
const AFTER_GENESIS: Preset = Preset { proven_from: 1, ..ETHEREUM };
const NO_WITHDRAWALS: Preset =
    Preset { checks: Checks::except(&[WithdrawalsRoot]), ..AFTER_GENESIS };
const AVALANCHE: Preset = Preset { family: Family::Avalanche, ..NO_WITHDRAWALS };
const CELO: Preset = Preset { family: Family::Celo, proven_from: CELO_ON_OP_STACK, ..OP_STACK };
/// Its header's hash is not known to follow Ethereum's rule in every fork.
const SCROLL: Preset = Preset {
    family: Family::Scroll,
    checks: Checks::except(&[BlockHash, WithdrawalsRoot]),
    ..AFTER_GENESIS
};
/// Its hash covers neither root, and its receipts do not add up their gas.
const ZKSYNC: Preset = Preset { family: Family::ZkSync, checks: Checks::NONE, ..ETHEREUM };

pub const PRESETS: &[Preset] = &[
    Preset { slug: "ethereum-mainnet", chain_id: 1, family: Family::Mainnet, ..ETHEREUM },
    Preset { slug: "ethereum-sepolia", chain_id: 11_155_111, ..ETHEREUM },
    Preset { slug: "ethereum-hoodi", chain_id: 560_048, ..ETHEREUM },
    Preset { slug: "polygon-mainnet", chain_id: 137, ..POLYGON },
    Preset { slug: "polygon-amoy-testnet", chain_id: 80_002, ..POLYGON },
    Preset { slug: "shibarium", chain_id: 109, ..POLYGON },
    Preset { slug: "gnosis-mainnet", chain_id: 100, ..GNOSIS },
    Preset { slug: "gnosis-chiado", chain_id: 10_200, ..GNOSIS },
    Preset { slug: "cronos-mainnet", chain_id: 25, ..CRONOS },
    Preset { slug: "cronos-testnet", chain_id: 338, ..CRONOS },
    Preset { slug: "arbitrum-one", chain_id: 42_161, proven_from: 22_207_818, ..ETHEREUM },
    Preset { slug: "arbitrum-sepolia", chain_id: 421_614, ..ETHEREUM },
    Preset { slug: "base-mainnet", chain_id: 8453, ..OP_STACK },
    Preset { slug: "base-sepolia", chain_id: 84_532, ..OP_STACK },
    Preset { slug: "optimism-mainnet", chain_id: 10, proven_from: 105_235_063, ..OP_STACK },
    Preset { slug: "optimism-sepolia", chain_id: 11_155_420, ..OP_STACK },
    Preset { slug: "mode-mainnet", chain_id: 34_443, ..OP_STACK },
    Preset { slug: "unichain-mainnet", chain_id: 130, ..OP_STACK },
    Preset { slug: "celo-mainnet", chain_id: 42_220, ..CELO },
    Preset { slug: "binance-mainnet", chain_id: 56, ..NO_WITHDRAWALS },
    Preset { slug: "avalanche-mainnet", chain_id: 43_114, ..AVALANCHE },
    Preset { slug: "avalanche-testnet", chain_id: 43_113, ..AVALANCHE },
    Preset { slug: "linea-mainnet", chain_id: 59_144, ..NO_WITHDRAWALS },
    Preset { slug: "scroll-mainnet", chain_id: 534_352, ..SCROLL },
    Preset { slug: "zksync-mainnet", chain_id: 324, ..ZKSYNC },
    Preset { slug: "zksync-sepolia", chain_id: 300, ..ZKSYNC },
    Preset { slug: "monad-mainnet", chain_id: 143, ..NO_WITHDRAWALS },
    Preset { slug: "hyperliquid-mainnet", chain_id: 999, ..HYPERLIQUID },
    Preset { slug: "hyperliquid-testnet", chain_id: 998, ..HYPERLIQUID },
    Preset { slug: "stable-mainnet", chain_id: 988, ..STABLE },
    Preset { slug: "stable-testnet", chain_id: 2201, ..STABLE },
    Preset { slug: "tempo-mainnet", chain_id: 4217, ..TEMPO },
    Preset { slug: "tempo-moderato", chain_id: 42_431, ..TEMPO },
    Preset { slug: "tempo-andantino", chain_id: 42_429, ..TEMPO },
    Preset { slug: "hedera-mainnet", chain_id: 295, ..HEDERA },
    Preset { slug: "bittensor-mainnet", chain_id: 964, ..FRONTIER },
    Preset { slug: "bittensor-testnet", chain_id: 945, ..FRONTIER },
    Preset { slug: "anvil", chain_id: 31_337, family: Family::Development, ..ETHEREUM },
];

impl Preset {
    pub fn by_slug(slug: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.slug.eq_ignore_ascii_case(slug.trim()))
    }

    pub fn by_id(chain_id: u64) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.chain_id == chain_id)
    }
}
