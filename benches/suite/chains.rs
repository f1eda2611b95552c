//! The chains that workloads read. All their blocks are final.

use std::sync::LazyLock;

use alloy_primitives::U256;

use crate::sim::{Chain, Log, TOKEN, Transaction, holder, transfer};

pub const PER_BLOCK: u64 = 50;
const HOLDERS: u64 = 100_000;

/// A million transfers.
pub static DENSE: LazyLock<Chain> =
    LazyLock::new(|| of_logs(Chain::new(1), 20_000, |_| random_transfer()));

pub fn scaled(count: u64) -> u64 {
    (count as f64 * std::env::var("SCALE").map_or(1.0, |scale| scale.parse().unwrap())) as u64
}

pub fn random_transfer() -> Log {
    let value = U256::from(fastrand::u128(..) >> fastrand::u32(40..110));
    transfer(TOKEN, holder(fastrand::u64(..HOLDERS)), holder(fastrand::u64(..HOLDERS)), value)
}

/// Two logs to a transaction. `log` is given a number that counts from 0.
pub fn of_logs(chain: Chain, blocks: u64, log: impl Fn(u64) -> Log) -> Chain {
    of_transactions(chain, blocks, PER_BLOCK / 2, |at| {
        Transaction::emitting([log(2 * at), log(2 * at + 1)])
    })
}

pub fn of_transactions(
    chain: Chain,
    blocks: u64,
    per_block: u64,
    transaction: impl Fn(u64) -> Transaction,
) -> Chain {
    fastrand::seed(1);
    for block in 0..scaled(blocks) {
        chain.mine_with((0..per_block).map(|at| transaction(block * per_block + at)));
    }
    chain.finalize().clone()
}

/// 10,000 transfers in 200,000 blocks.
pub fn sparse() -> Chain {
    let chain = Chain::new(1);
    for number in 0..scaled(200_000) {
        chain.mine_with((number % 20 == 0).then(|| Transaction::emitting([random_transfer()])));
    }
    chain.finalize().clone()
}
