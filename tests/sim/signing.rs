//! Signed transactions of each of Ethereum's types.

use alloy_primitives::{Address, B256, U256, keccak256};
use alloy_rlp::{Encodable, encode};
use secp256k1::{Message, SecretKey, ecdsa::RecoverableSignature};
use serde_json::{Value, json};

use super::{
    Call,
    block::{GAS, enveloped, fields, hex, list},
};

/// Legacy comes twice: without a chain id, and with one by EIP-155.
const TYPES: [u8; 6] = [0, 0, 1, 2, 3, 4];

#[derive(Clone, Debug)]
pub(super) struct Signed {
    pub kind: u8,
    pub encoded: Vec<u8>,
    /// As a node gives them.
    pub fields: Value,
}

/// Who sends, on a signed chain, a transaction that was mined as from `name`.
pub fn signer(name: Address) -> Address {
    Address::from_raw_public_key(&key(name).public_key().serialize_uncompressed()[1..])
}

fn key(name: Address) -> SecretKey {
    SecretKey::from_secret_bytes(keccak256(name).0).expect("a hash is a key")
}

/// Fields in their order, in RLP and in JSON.
#[derive(Default)]
struct Draft {
    encoded: Vec<Vec<u8>>,
    shown: Value,
}

impl Draft {
    fn add(&mut self, name: &str, value: impl Encodable + std::fmt::LowerHex) -> &mut Self {
        self.add_list(name, encode(&value), hex(value).into())
    }

    fn add_list(&mut self, name: &str, encoded: Vec<u8>, shown: Value) -> &mut Self {
        self.encoded.push(encoded);
        self.shown[name] = shown;
        self
    }

    fn envelope(&self, kind: u8, suffix: &[Vec<u8>]) -> Vec<u8> {
        enveloped(kind, list(self.encoded.iter().chain(suffix).cloned()))
    }

    /// Adds `first_v` plus the parity under `v_name`, then `r` and `s`.
    fn sign(&mut self, message: &[u8], name: Address, v_name: &str, first_v: u64) {
        let digest = Message::from_digest(keccak256(message).0);
        let (parity, halves) =
            RecoverableSignature::sign_ecdsa_recoverable(digest, &key(name)).serialize_compact();
        self.add(v_name, first_v + parity.to_u8() as u64)
            .add("r", U256::from_be_slice(&halves[..32]))
            .add("s", U256::from_be_slice(&halves[32..]));
    }
}

/// `turn` picks the type.
pub(super) fn sign(turn: usize, chain_id: u64, name: Address, nonce: u64, call: &Call) -> Signed {
    let (kind, mut draft) = (TYPES[turn % TYPES.len()], Draft::default());
    if kind >= 1 {
        draft.add("chainId", chain_id);
    }
    draft.add("nonce", nonce);
    if kind >= 2 {
        draft.add("maxPriorityFeePerGas", 1u8).add("maxFeePerGas", 2u8);
    } else {
        draft.add("gasPrice", 1u8);
    }
    draft.add("gas", GAS).add("to", call.to).add("value", 0u8).add("input", call.input.clone());
    if kind >= 1 {
        let slot = B256::with_last_byte(1);
        let shown = json!([{"address": hex(call.to), "storageKeys": [hex(slot)]}]);
        draft.add_list("accessList", list([fields(&[&call.to, &vec![slot]])]), shown);
    }
    if kind == 3 {
        let blob = B256::repeat_byte(1);
        draft.add("maxFeePerBlobGas", 3u8);
        draft.add_list("blobVersionedHashes", encode(vec![blob]), json!([hex(blob)]));
    }
    if kind == 4 {
        let mut grant = Draft::default();
        grant.add("chainId", chain_id).add("address", call.to).add("nonce", nonce + 1);
        grant.sign(&grant.envelope(5, &[]), name, "yParity", 0);
        draft.add_list("authorizationList", list([grant.envelope(0, &[])]), json!([grant.shown]));
    }
    let (suffix, first_v) = match turn % TYPES.len() {
        0 => (vec![], 27),
        1 => ([chain_id, 0, 0].map(encode).to_vec(), 35 + 2 * chain_id),
        _ => (vec![], 0),
    };
    draft.sign(&draft.envelope(kind, &suffix), name, "v", first_v);
    Signed { kind, encoded: draft.envelope(kind, &[]), fields: draft.shown }
}
