//! Blocks with real hashes, roots and blooms. Their transactions are signed on request.

use std::sync::OnceLock;

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::{Address, B64, B256, Bloom, BloomInput, Bytes, b256, keccak256};
use alloy_rlp::{Encodable, Header};
use alloy_trie::{EMPTY_ROOT_HASH, root::ordered_trie_root_encoded};
use serde_json::{Value, json};

use super::signing::{Signed, sign, signer};

const NO_UNCLES: B256 = b256!("1dcc4de8dec75d7aab85b567b6ccd41ad312451b948a7413f0a142fd40d49347");
const GAS_LIMIT: u64 = 1 << 40;
pub const GAS: u64 = 21_000;

#[derive(Clone, Debug)]
pub struct Log {
    pub address: Address,
    pub topics: Vec<B256>,
    pub data: Bytes,
}

impl Log {
    /// `signature` is canonical, like `Transfer(address,address,uint256)`.
    pub fn new(
        address: Address,
        signature: &str,
        indexed: &[B256],
        values: Vec<DynSolValue>,
    ) -> Self {
        let topics = [&[keccak256(signature)], indexed].concat();
        Self { address, topics, data: DynSolValue::Tuple(values).abi_encode_params().into() }
    }

    fn encoded(&self) -> Vec<u8> {
        fields(&[&self.address, &self.topics, &self.data])
    }
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub to: Address,
    pub input: Bytes,
    pub failed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Transaction {
    pub from: Address,
    pub call: Call,
    /// What the called contract calls in turn.
    pub inner: Vec<Call>,
    pub logs: Vec<Log>,
}

impl Transaction {
    pub fn emitting(logs: impl IntoIterator<Item = Log>) -> Self {
        let logs: Vec<_> = logs.into_iter().collect();
        let to = logs.first().map(|log| log.address).unwrap_or_default();
        Self {
            from: Address::repeat_byte(0xee),
            call: Call { to, ..Call::default() },
            inner: vec![],
            logs,
        }
    }

    pub fn bloom(&self) -> Bloom {
        let mut bloom = Bloom::ZERO;
        for log in &self.logs {
            bloom.accrue(BloomInput::Raw(log.address.as_slice()));
            log.topics.iter().for_each(|topic| bloom.accrue(BloomInput::Raw(topic.as_slice())));
        }
        bloom
    }

    fn encoded(&self, nonce: u64) -> Vec<u8> {
        fields(&[&nonce, &1u8, &GAS, &self.call.to, &0u8, &self.call.input, &27u8, &0u8, &0u8])
    }

    fn receipt(&self, kind: u8, index: usize, bloom: &Bloom) -> Vec<u8> {
        let (status, gas) =
            (alloy_rlp::encode(!self.call.failed), alloy_rlp::encode(cumulative_gas(index)));
        let logs = list(self.logs.iter().map(Log::encoded));
        enveloped(kind, list([status, gas, alloy_rlp::encode(bloom), logs]))
    }
}

pub fn cumulative_gas(index: usize) -> u64 {
    (index as u64 + 1) * GAS
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub number: u64,
    pub hash: B256,
    pub parent_hash: B256,
    pub transactions: Vec<Transaction>,
    pub transaction_hashes: Vec<B256>,
    /// For each transaction, or empty on a chain that does not sign.
    pub(super) signed: Vec<Signed>,
    /// Stands for a height with no block, and has the hash of the block before.
    pub(super) is_skipped: bool,
    /// How a node numbers a log, given its places in the block and in its transaction.
    pub(super) numbering: Option<fn(usize, usize) -> usize>,
    /// Counts the blocks ever mined, so that no two branches share a hash.
    serial: u64,
    transactions_root: B256,
    receipts_root: B256,
    bloom: Bloom,
    /// A node's replies, made once.
    pub(super) replies: [OnceLock<String>; 3],
    pub(super) log_replies: OnceLock<Vec<String>>,
}

impl Block {
    pub(super) fn skipped_after(&self) -> Self {
        Self { number: self.number + 1, hash: self.hash, is_skipped: true, ..Self::default() }
    }

    /// Without `proven` the roots stay empty, which is quicker and enough for a Portal. With
    /// `signed_for`, a chain id, the transactions are signed and take turns at each type.
    pub(super) fn new(
        parent: Option<&Self>,
        serial: u64,
        mut transactions: Vec<Transaction>,
        proven: bool,
        signed_for: Option<u64>,
    ) -> Self {
        let (number, parent_hash) =
            parent.map_or((0, B256::ZERO), |parent| (parent.number + 1, parent.hash));
        let mut block = Self { number, parent_hash, serial, ..Self::default() };
        let mut encoded = vec![];
        for (at, sent) in transactions.iter_mut().enumerate() {
            let Some(chain_id) = signed_for else {
                encoded.push(sent.encoded(block.nonce(at)));
                continue;
            };
            let turn = number as usize + at;
            let signed = sign(turn, chain_id, sent.from, block.nonce(at), &sent.call);
            sent.from = signer(sent.from);
            encoded.push(signed.encoded.clone());
            block.signed.push(signed);
        }
        block.transaction_hashes = encoded.iter().map(keccak256).collect();
        if proven {
            let blooms: Vec<_> = transactions.iter().map(Transaction::bloom).collect();
            let receipts: Vec<_> = transactions
                .iter()
                .enumerate()
                .map(|(at, sent)| sent.receipt(block.kind(at), at, &blooms[at]))
                .collect();
            block.transactions_root = ordered_trie_root_encoded(&encoded);
            block.receipts_root = ordered_trie_root_encoded(&receipts);
            block.bloom = blooms.into_iter().fold(Bloom::ZERO, |all, own| all | own);
        }
        block.transactions = transactions;
        block.hash = keccak256(block.encoded());
        block
    }

    pub fn timestamp(&self) -> u64 {
        1_700_000_000 + 12 * self.number
    }

    pub fn nonce(&self, index: usize) -> u64 {
        self.serial << 20 | index as u64
    }

    /// The type of a transaction.
    pub fn kind(&self, index: usize) -> u8 {
        self.signed.get(index).map_or(0, |signed| signed.kind)
    }

    /// In the order of their indexes, each with the index of its transaction.
    pub fn logs(&self) -> impl Iterator<Item = (usize, &Log)> {
        self.transactions
            .iter()
            .enumerate()
            .flat_map(|(at, sent)| sent.logs.iter().map(move |log| (at, log)))
    }

    fn gas_used(&self) -> u64 {
        self.transactions.len() as u64 * GAS
    }

    fn encoded(&self) -> Vec<u8> {
        fields(&[
            &self.parent_hash,
            &NO_UNCLES,
            &Address::ZERO,
            &EMPTY_ROOT_HASH,
            &self.transactions_root,
            &self.receipts_root,
            &self.bloom,
            &0u8,
            &self.number,
            &GAS_LIMIT,
            &self.gas_used(),
            &self.timestamp(),
            &B64::from(self.serial),
            &B256::ZERO,
            &B64::ZERO,
        ])
    }

    /// As a node gives it.
    pub(super) fn header(&self) -> Value {
        json!({
            "number": hex(self.number), "hash": hex(self.hash), "parentHash": hex(self.parent_hash),
            "sha3Uncles": hex(NO_UNCLES), "miner": hex(Address::ZERO), "stateRoot": hex(EMPTY_ROOT_HASH),
            "transactionsRoot": hex(self.transactions_root), "receiptsRoot": hex(self.receipts_root),
            "logsBloom": hex(self.bloom), "difficulty": "0x0", "gasLimit": hex(GAS_LIMIT), "gasUsed": hex(self.gas_used()),
            "timestamp": hex(self.timestamp()), "extraData": hex(B64::from(self.serial)), "mixHash": hex(B256::ZERO),
            "nonce": hex(B64::ZERO),
        })
    }
}

pub(super) fn hex(value: impl std::fmt::LowerHex) -> String {
    format!("{value:#x}")
}

/// By EIP-2718.
pub(super) fn enveloped(kind: u8, mut payload: Vec<u8>) -> Vec<u8> {
    if kind != 0 {
        payload.insert(0, kind);
    }
    payload
}

pub(super) fn fields(values: &[&dyn Encodable]) -> Vec<u8> {
    list(values.iter().map(alloy_rlp::encode))
}

pub(super) fn list(encoded: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let (payload, mut out) = (encoded.into_iter().collect::<Vec<_>>().concat(), vec![]);
    Header { list: true, payload_length: payload.len() }.encode(&mut out);
    out.extend(payload);
    out
}
