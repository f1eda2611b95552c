//! Blocks made by alloy, or by hand where alloy lacks a chain's rules.

mod against_alloy;
mod forks;
mod other_chains;

use alloy_consensus::Header;
use alloy_primitives::{Address, B256, Bloom, Bytes, Log, keccak256, logs_bloom};
use alloy_rlp::{Encodable, encode};
use alloy_trie::root::ordered_trie_root_encoded;
use serde_json::{Value, json};

use super::{Check, Checks, Family, NodeBlock, Unproven, run_check, verify};
use crate::support::json::Object;

fn hex(value: impl std::fmt::LowerHex) -> String {
    format!("{value:#x}")
}

fn merged(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn read<T>(object: &Value, with: impl FnOnce(&Object<'_>) -> T) -> T {
    with(&Object::parse(&object.to_string()).unwrap())
}

fn rlp_list(fields: &[&dyn Encodable]) -> Vec<u8> {
    let mut out = vec![];
    alloy_rlp::encode_list::<_, dyn Encodable>(fields, &mut out);
    out
}

fn typed(kind: u8, payload: Vec<u8>) -> Vec<u8> {
    (kind != 0).then_some(kind).into_iter().chain(payload).collect()
}

fn show_header(header: &Header) -> Value {
    json!({
        "hash": header.hash_slow(), "parentHash": header.parent_hash,
        "sha3Uncles": header.ommers_hash, "miner": header.beneficiary,
        "stateRoot": header.state_root, "transactionsRoot": header.transactions_root,
        "receiptsRoot": header.receipts_root, "logsBloom": header.logs_bloom,
        "difficulty": header.difficulty, "number": hex(header.number),
        "gasLimit": hex(header.gas_limit), "gasUsed": hex(header.gas_used),
        "timestamp": hex(header.timestamp), "extraData": header.extra_data,
        "mixHash": header.mix_hash, "nonce": header.nonce,
        "baseFeePerGas": header.base_fee_per_gas.map(hex),
        "withdrawalsRoot": header.withdrawals_root, "blobGasUsed": header.blob_gas_used.map(hex),
        "excessBlobGas": header.excess_blob_gas.map(hex),
        "parentBeaconBlockRoot": header.parent_beacon_block_root,
        "requestsHash": header.requests_hash, "blockAccessListHash": header.block_access_list_hash,
        "slotNumber": header.slot_number.map(hex),
    })
}

/// The fields of a header with more after them, or with its seal replaced, under their hash.
fn rehashed(header: &Header, dropped_bytes: usize, more: &[&dyn Encodable]) -> Value {
    let encoded = encode(header);
    let fields = alloy_rlp::Header::decode_bytes(&mut &encoded[..], true).unwrap();
    let mut payload = fields[..fields.len() - dropped_bytes].to_vec();
    more.iter().for_each(|field| field.encode(&mut payload));
    let mut whole = vec![];
    alloy_rlp::Header { list: true, payload_length: payload.len() }.encode(&mut whole);
    merged(show_header(header), json!({"hash": keccak256([whole, payload].concat())}))
}

/// A transaction's bytes, and its fields as a node shows them.
type Sent = (Vec<u8>, Value);

fn unsigned_legacy(nonce: u8) -> Sent {
    let encoded = rlp_list(&[&nonce, &0u8, &0u8, &0u8, &0u8, &0u8, &27u8, &0u8, &0u8]);
    (encoded, json!({"type": "0x0", "nonce": hex(nonce), "from": Address::ZERO, "v": "0x1b"}))
}

/// An honest node's replies, which a test may then change.
#[derive(Clone)]
struct Replies {
    family: Family,
    header: Header,
    block: Value,
    receipts: Option<Value>,
}

impl Replies {
    /// Each transaction has one log. `root` takes the place of the status.
    fn new(family: Family, number: u64, sent: &[Sent], root: Option<B256>) -> Self {
        let logs = vec![Log::new_unchecked(Address::repeat_byte(1), vec![B256::ZERO], [7].into())];
        let bloom = if sent.is_empty() { Bloom::ZERO } else { logs_bloom(&logs) };
        let outcome = root.map_or(Bytes::from([1]), Bytes::from);
        let (mut transactions, mut receipts, mut encoded) = (vec![], vec![], vec![]);
        for (at, (bytes, fields)) in sent.iter().enumerate() {
            let kind = if bytes[0] < 0x80 { bytes[0] } else { 0 };
            let place = json!({"hash": keccak256(bytes), "transactionIndex": hex(at)});
            transactions.push(merged(fields.clone(), place));
            encoded.push(typed(kind, rlp_list(&[&outcome, &(at + 1), &bloom, &logs])));
            receipts.push(json!({
                "type": hex(kind), "transactionHash": keccak256(bytes), "root": root,
                "status": "0x1", "gasUsed": "0x1", "cumulativeGasUsed": hex(at + 1),
                "logsBloom": bloom, "logs": [merged(json!(logs[0]), json!({"logIndex": hex(at)}))],
            }));
        }
        let bodies: Vec<_> = sent.iter().map(|(bytes, _)| bytes).collect();
        let header = Header {
            number,
            transactions_root: ordered_trie_root_encoded(&bodies),
            receipts_root: ordered_trie_root_encoded(&encoded),
            logs_bloom: bloom,
            ..Header::default()
        };
        let block = merged(show_header(&header), json!({"transactions": transactions}));
        Self { family, header, block, receipts: Some(receipts.into()) }
    }

    fn with_header(mut self, shown: Value) -> Self {
        self.block = merged(self.block, shown);
        self
    }

    /// Sets a member, named by a JSON pointer that starts with `/transactions` or `/receipts`.
    fn with(&self, pointer: &str, value: impl serde::Serialize) -> Self {
        let mut changed = self.clone();
        let member = match pointer.strip_prefix("/receipts/") {
            Some(rest) => changed.receipts.as_mut().unwrap().pointer_mut(&format!("/{rest}")),
            None => changed.block.pointer_mut(pointer),
        };
        *member.unwrap() = json!(value);
        changed
    }

    fn parsed<T>(
        &self,
        then: impl FnOnce(NodeBlock<'_>) -> Result<T, String>,
    ) -> Result<T, String> {
        let (block, receipts) =
            (self.block.to_string(), self.receipts.as_ref().map(Value::to_string));
        let receipts = receipts.as_deref().map(|text| [text]);
        then(NodeBlock::parse(self.family, &block, receipts.as_ref().map(|it| &it[..]))?)
    }

    fn verify(&self) -> Result<Vec<Unproven>, String> {
        self.parsed(|block| verify(&block, Checks::ALL, Checks::NONE))
    }

    /// Also that trying the checks would keep them all.
    #[track_caller]
    fn assert_passes(&self, unproven: &[Unproven]) {
        assert_eq!(self.verify().as_deref(), Ok(unproven));
        for check in Check::ALL {
            assert_eq!(self.parsed(|block| run_check(&block, check)), Ok(()), "{check:?}");
        }
    }

    #[track_caller]
    fn assert_fails(&self, check: Check) {
        let why = self.verify().unwrap_err();
        assert!(why.starts_with(check.setting()), "{why}");
    }
}
