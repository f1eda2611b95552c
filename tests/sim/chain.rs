//! The canonical chain: mining, reorgs, finality, and the rows that an indexer should hold.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use alloy_primitives::{Address, Bytes, I256, U256, address, keccak256};
use tokio::sync::watch;

use super::{Block, Log, Transaction, block::hex};

/// USDC's address, so that the example manifest works here.
pub const TOKEN: Address = address!("a0b86991c6218b36c1d19d4a2e9eb0ce3606eb48");
pub const TRANSFER: &str = "Transfer(address indexed from, address indexed to, uint256 value)";

/// Any function of it returns its arguments.
pub const ECHO: Address = Address::repeat_byte(0xec);
/// Any function of it returns the hash of the block that it is called in.
pub const WITNESS: Address = Address::repeat_byte(0x3e);

pub fn holder(index: u64) -> Address {
    Address::from_word(keccak256(index.to_be_bytes()))
}

pub fn transfer(token: Address, from: Address, to: Address, value: U256) -> Log {
    Log::new(
        token,
        "Transfer(address,address,uint256)",
        &[from.into_word(), to.into_word()],
        vec![value.into()],
    )
}

/// A handle: its clones are the same chain.
#[derive(Clone)]
pub struct Chain(pub(super) watch::Sender<State>);

#[derive(Clone)]
pub(super) struct State {
    pub blocks: Vec<Arc<Block>>,
    pub finalized: u64,
    pub id: u64,
    pub views: HashMap<(Address, Bytes), Bytes>,
    finality: u64,
    proven: bool,
    signed: bool,
    numbering: Option<fn(usize, usize) -> usize>,
    mined: u64,
    random: fastrand::Rng,
}

impl State {
    pub fn head(&self) -> &Block {
        &self.blocks[self.blocks.len() - 1]
    }

    fn push(&mut self, transactions: Vec<Transaction>) {
        self.mined += 1;
        let signed_for = self.signed.then_some(self.id);
        let mut block =
            Block::new(Some(self.head()), self.mined, transactions, self.proven, signed_for);
        block.numbering = self.numbering;
        self.blocks.push(block.into());
        self.finalized = self.finalized.max(self.head().number.saturating_sub(self.finality));
    }

    /// Up to three transactions of transfers among a few holders, some of another token.
    fn push_random(&mut self) {
        let random = &mut self.random;
        let mut transactions = vec![];
        for _ in 0..random.usize(0..4) {
            let logs = (0..random.usize(1..3)).map(|_| {
                let token = if random.u8(..5) == 0 { Address::repeat_byte(0x70) } else { TOKEN };
                transfer(
                    token,
                    holder(random.u64(..8)),
                    holder(random.u64(..8)),
                    U256::from(random.u128(..) >> 32),
                )
            });
            transactions.push(Transaction::emitting(logs));
        }
        self.push(transactions);
    }

    fn rewind(&mut self, depth: u64) {
        self.blocks.truncate(self.blocks.len() - depth as usize);
        self.finalized = self.finalized.min(self.head().number);
    }
}

impl Chain {
    /// Ethereum's chain id and a genesis block. A block is final once it is 10 deep.
    pub fn new(seed: u64) -> Self {
        let mined = (seed % (1 << 16)) << 24;
        Self(watch::Sender::new(State {
            blocks: vec![Block::new(None, mined, vec![], true, None).into()],
            finalized: 0,
            id: 1,
            views: HashMap::new(),
            finality: 10,
            proven: true,
            signed: false,
            numbering: None,
            mined,
            random: fastrand::Rng::with_seed(seed),
        }))
    }

    pub fn with_finality(self, depth: u64) -> Self {
        self.0.send_modify(|state| state.finality = depth);
        self
    }

    pub fn with_id(self, id: u64) -> Self {
        self.0.send_modify(|state| state.id = id);
        self
    }

    /// Quicker to mine, and fit only for a Portal.
    pub fn unproven(self) -> Self {
        self.0.send_modify(|state| state.proven = false);
        self
    }

    /// Slower to mine. Transactions take turns at each of Ethereum's types, and come from the
    /// [`signer`](super::signer) of their `from`.
    pub fn signed(self) -> Self {
        self.0.send_modify(|state| state.signed = true);
        self
    }

    /// How a node numbers a log, given its places in the block and in its transaction.
    pub fn numbering_logs(self, numbering: fn(usize, usize) -> usize) -> Self {
        self.0.send_modify(|state| state.numbering = Some(numbering));
        self
    }

    /// Heights with no block, and then a block. Fit only for a node.
    pub fn skip(&self, count: u64) -> &Self {
        self.0.send_modify(|state| {
            (0..count).for_each(|_| state.blocks.push(state.head().skipped_after().into()));
            state.push_random();
        });
        self
    }

    /// Another chain with the same past.
    pub fn snapshot(&self) -> Self {
        Self(watch::Sender::new(self.0.borrow().clone()))
    }

    /// Blocks of random transfers.
    pub fn mine(&self, count: u64) -> &Self {
        self.0.send_modify(|state| (0..count).for_each(|_| state.push_random()));
        self
    }

    /// One block.
    pub fn mine_with(&self, transactions: impl IntoIterator<Item = Transaction>) -> &Self {
        self.0.send_modify(|state| state.push(transactions.into_iter().collect()));
        self
    }

    /// One block of one transaction.
    pub fn mine_logs(&self, logs: impl IntoIterator<Item = Log>) -> &Self {
        self.mine_with([Transaction::emitting(logs)])
    }

    /// Drops the last blocks, even final ones.
    pub fn rewind(&self, depth: u64) -> &Self {
        self.0.send_modify(|state| state.rewind(depth));
        self
    }

    /// Replaces the last blocks by a random branch that is one longer, in one step.
    pub fn reorg(&self, depth: u64) -> &Self {
        self.0.send_modify(|state| {
            state.rewind(depth);
            (0..=depth).for_each(|_| state.push_random());
        });
        self
    }

    /// As a development node does when it is started again.
    pub fn start_over(&self, seed: u64) -> &Self {
        let id = self.0.borrow().id;
        self.0.send_replace(Self::new(seed).with_id(id).0.borrow().clone());
        self
    }

    /// Makes the head final.
    pub fn finalize(&self) -> &Self {
        self.0.send_modify(|state| state.finalized = state.head().number);
        self
    }

    /// What `eth_call` returns for a function like `symbol()`. Any other call reverts.
    pub fn set_view(&self, contract: Address, function: &str, result: impl Into<Bytes>) {
        let selector = Bytes::copy_from_slice(&keccak256(function)[..4]);
        self.0.send_modify(|state| drop(state.views.insert((contract, selector), result.into())));
    }

    pub fn head(&self) -> Arc<Block> {
        self.0.borrow().blocks.last().cloned().expect("there is a genesis block")
    }

    pub fn finalized(&self) -> u64 {
        self.0.borrow().finalized
    }

    pub fn blocks(&self) -> Vec<Arc<Block>> {
        self.0.borrow().blocks.clone()
    }

    /// [`TOKEN`]'s transfers in order, as `block|log index|transaction hash|from|to|value`.
    pub fn transfers(&self) -> Vec<String> {
        let mut rows = vec![];
        self.each_transfer(|block, index, transaction, [from, to], value| {
            let hash = block.transaction_hashes[transaction];
            rows.push(format!("{}|{index}|{hash}|{from:#x}|{to:#x}|{value}", block.number));
        });
        rows
    }

    /// [`TOKEN`]'s balances by holder, as `holder|value`.
    pub fn balances(&self) -> Vec<String> {
        let mut balances = BTreeMap::<Address, I256>::new();
        self.each_transfer(|_, _, _, [from, to], value| {
            *balances.entry(from).or_default() -= I256::from_raw(value);
            *balances.entry(to).or_default() += I256::from_raw(value);
        });
        balances.into_iter().map(|(holder, value)| format!("{}|{value}", hex(holder))).collect()
    }

    fn each_transfer(&self, mut each: impl FnMut(&Block, usize, usize, [Address; 2], U256)) {
        let wanted = transfer(TOKEN, Address::ZERO, Address::ZERO, U256::ZERO);
        for block in self.blocks() {
            for (index, (transaction, log)) in block.logs().enumerate() {
                if log.address == TOKEN
                    && log.topics.len() == 3
                    && log.topics[0] == wanted.topics[0]
                {
                    let parties = [1, 2].map(|at| Address::from_word(log.topics[at]));
                    each(&block, index, transaction, parties, U256::from_be_slice(&log.data));
                }
            }
        }
    }
}
