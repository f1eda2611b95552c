//! Our encodings of random transactions, receipts and headers, against alloy's.

use alloy_consensus::{
    Eip658Value, Receipt, ReceiptEnvelope, SignableTransaction, TxEip1559, TxEip2930, TxEip4844,
    TxEip7702, TxLegacy, TxType, transaction::RlpEcdsaEncodableTx,
};
use alloy_eips::{
    eip2718::Encodable2718,
    eip2930::{AccessList, AccessListItem},
    eip7702::{Authorization, SignedAuthorization},
};
use alloy_primitives::{B64, Signature, TxKind, U256};
use op_alloy_consensus::{
    OpReceiptEnvelope, OpTxType, PostExecPayload, SDMGasEntry, TxDeposit, TxPostExec,
};
use proptest::{collection::vec, option, prelude::*};
use secp256k1::{Message, SecretKey, ecdsa::RecoverableSignature};

use super::*;
use crate::{
    chain::evm::node::{header, receipts, transaction},
    support::testing::seeded,
};

/// Often zero or short, where RLP has its special cases.
fn number() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..80u32).prop_map(|(bits, shift)| bits.checked_shr(shift).unwrap_or(0))
}

fn amount() -> impl Strategy<Value = U256> {
    (any::<[u8; 32]>(), 0..300usize).prop_map(|(bits, shift)| U256::from_be_bytes(bits) >> shift)
}

fn word() -> impl Strategy<Value = B256> {
    amount().prop_map(B256::from)
}

fn address() -> impl Strategy<Value = Address> {
    word().prop_map(Address::from_word)
}

fn bytes() -> impl Strategy<Value = Bytes> {
    prop_oneof![vec(any::<u8>(), 0..3), vec(any::<u8>(), 50..300)].prop_map(Bytes::from)
}

fn access_list() -> impl Strategy<Value = AccessList> {
    let item = |(address, storage_keys)| AccessListItem { address, storage_keys };
    vec((address(), vec(word(), 0..3)).prop_map(item), 0..3).prop_map(AccessList)
}

fn authorization() -> impl Strategy<Value = SignedAuthorization> {
    (amount(), address(), number(), any::<u8>(), amount(), amount()).prop_map(
        |(chain_id, address, nonce, parity, r, s)| {
            let grant = Authorization { chain_id, address, nonce };
            SignedAuthorization::new_unchecked(grant, parity, r, s)
        },
    )
}

fn logs() -> impl Strategy<Value = Vec<Log>> {
    let log = |(address, topics, data)| Log::new_unchecked(address, topics, data);
    vec((address(), vec(word(), 0..5), bytes()).prop_map(log), 0..3)
}

fn show_transaction(sent: &impl alloy_consensus::Transaction) -> Value {
    let accesses = sent.access_list().into_iter().flat_map(|list| list.iter());
    let accesses =
        accesses.map(|item| json!({"address": item.address, "storageKeys": item.storage_keys}));
    let grants = sent.authorization_list().into_iter().flatten().map(|grant| {
        json!({
            "chainId": grant.chain_id, "address": grant.address, "nonce": hex(grant.nonce),
            "yParity": hex(grant.y_parity()), "r": grant.r(), "s": grant.s(),
        })
    });
    json!({
        "type": hex(sent.ty()), "chainId": sent.chain_id().map(hex), "nonce": hex(sent.nonce()),
        "gas": hex(sent.gas_limit()), "gasPrice": sent.gas_price().map(hex),
        "maxFeePerGas": hex(sent.max_fee_per_gas()),
        "maxPriorityFeePerGas": sent.max_priority_fee_per_gas().map(hex),
        "maxFeePerBlobGas": sent.max_fee_per_blob_gas().map(hex), "to": sent.to(),
        "value": sent.value(), "input": sent.input(), "accessList": Value::from_iter(accesses),
        "blobVersionedHashes": sent.blob_versioned_hashes(),
        "authorizationList": Value::from_iter(grants),
    })
}

#[track_caller]
fn assert_read_as(shown: &Value, encoded: Vec<u8>, sender: Option<Address>) {
    read(shown, |sent| {
        assert_eq!(transaction::encode(Family::Ethereum, sent), Ok(encoded), "{shown}");
        assert_eq!(transaction::sender(Family::Ethereum, sent), Ok(sender), "{shown}");
    });
}

fn assert_signed(sent: impl SignableTransaction<Signature> + RlpEcdsaEncodableTx, seed: B256) {
    let key = SecretKey::from_secret_bytes(keccak256(seed).0).unwrap();
    let sender = Address::from_raw_public_key(&key.public_key().serialize_uncompressed()[1..]);
    let digest = Message::from_digest(sent.signature_hash().0);
    let (parity, halves) =
        RecoverableSignature::sign_ecdsa_recoverable(digest, &key).serialize_compact();
    let signature = Signature::from_bytes_and_parity(&halves, parity.to_u8() == 1);
    let mut encoded = vec![];
    match sent.ty() {
        0 => sent.rlp_encode_signed(&signature, &mut encoded),
        _ => sent.eip2718_encode(&signature, &mut encoded),
    }
    let (name, v) = match sent.ty() {
        0 => ("v", alloy_consensus::transaction::to_eip155_value(signature.v(), sent.chain_id())),
        // Nodes give either name.
        _ => (["v", "yParity"][usize::from(seed[31] % 2)], signature.v().into()),
    };
    let signed = json!({name: hex(v), "r": signature.r(), "s": signature.s()});
    assert_read_as(&merged(show_transaction(&sent), signed), encoded, Some(sender));
}

fn encode_receipt(shown: &Value) -> Vec<u8> {
    receipts::encode(&serde_json::from_str(&shown.to_string()).unwrap()).unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn signed_transactions(
        (chain_id, nonce, gas_limit) in (number(), number(), number()),
        fees in [number(), number(), number()],
        (target, value, input) in (option::of(address()), amount(), bytes()),
        (access_list, authorization_list) in (access_list(), vec(authorization(), 0..3)),
        (blob_versioned_hashes, key) in (vec(word(), 0..3), word()),
    ) {
        let [max_fee_per_gas, max_priority_fee_per_gas, max_fee_per_blob_gas] = fees.map(u128::from);
        let (to, gas_price) = (TxKind::from(target), max_fee_per_gas);
        // Each type takes the variables above that are named as its fields are.
        macro_rules! check {
            ($kind:ident { $($field:ident $(: $value:expr)?),* }) => {
                assert_signed(
                    $kind { nonce, gas_limit, value, input: input.clone(), $($field $(: $value)?),* },
                    key,
                )
            };
        }
        check!(TxLegacy { chain_id: None, gas_price, to });
        check!(TxLegacy { chain_id: Some(chain_id), gas_price, to });
        check!(TxEip2930 { chain_id, gas_price, to, access_list: access_list.clone() });
        check!(TxEip1559 {
            chain_id, max_fee_per_gas, max_priority_fee_per_gas, to,
            access_list: access_list.clone()
        });
        let to = target.unwrap_or_default();
        check!(TxEip4844 {
            chain_id, max_fee_per_gas, max_priority_fee_per_gas, to,
            access_list: access_list.clone(), max_fee_per_blob_gas, blob_versioned_hashes
        });
        check!(TxEip7702 {
            chain_id, max_fee_per_gas, max_priority_fee_per_gas, to, access_list, authorization_list
        });
    }

    #[test]
    fn op_deposits(
        (source_hash, from, to) in (word(), address(), option::of(address())),
        (mint, value, gas_limit) in (number(), amount(), number()),
        (is_system_transaction, input) in (any::<bool>(), bytes()),
    ) {
        let (to, mint) = (to.into(), mint.into());
        let sent =
            TxDeposit { source_hash, from, to, mint, value, gas_limit, is_system_transaction, input };
        let own = json!({
            "sourceHash": source_hash, "from": from, "mint": (mint > 0).then(|| hex(mint)),
            "isSystemTx": is_system_transaction.then_some(true),
        });
        assert_read_as(&merged(show_transaction(&sent), own), sent.encoded_2718(), None);
    }

    #[test]
    fn op_post_exec(block_number in number(), refunds in vec((number(), number()), 0..20)) {
        let entry = |(index, gas_refund)| SDMGasEntry { index, gas_refund };
        let gas_refund_entries = refunds.into_iter().map(entry).collect();
        let sent = TxPostExec::new(PostExecPayload { version: 1, block_number, gas_refund_entries });
        assert_read_as(&show_transaction(&sent), sent.encoded_2718(), Some(sent.signer_address()));
    }

    #[test]
    fn receipts_of_each_type(
        (kind, succeeded, root) in (0..5u8, any::<bool>(), option::of(word())),
        (gas, logs, deposit_nonce) in (number(), logs(), number()),
    ) {
        let shown = json!({
            "status": hex(u8::from(succeeded)), "cumulativeGasUsed": hex(gas),
            "logsBloom": logs_bloom(&logs), "logs": logs,
        });
        let status = root.map_or(Eip658Value::Eip658(succeeded), Eip658Value::PostState);
        let receipt = Receipt { status, cumulative_gas_used: gas, logs: logs.clone() };
        let theirs = ReceiptEnvelope::from_typed(TxType::try_from(kind).unwrap(), receipt.with_bloom());
        let own = json!({"type": hex(kind), "root": root});
        prop_assert_eq!(encode_receipt(&merged(shown.clone(), own)), theirs.encoded_2718());

        for (kind, version) in
            [(OpTxType::PostExec, None), (OpTxType::Deposit, None), (OpTxType::Deposit, Some(1))]
        {
            // Before Canyon a node shows the nonce, but the root does not cover it.
            let hashed_nonce = version.and(Some(deposit_nonce));
            let theirs =
                OpReceiptEnvelope::from_parts(succeeded, gas, &logs, kind, hashed_nonce, version);
            let own = json!({
                "type": hex(u8::from(kind)), "depositNonce": hex(deposit_nonce),
                "depositReceiptVersion": version.map(hex),
            });
            prop_assert_eq!(encode_receipt(&merged(shown.clone(), own)), theirs.encoded_2718());
        }
    }

    #[test]
    fn headers_of_each_fork(
        (words, numbers) in (vec(word(), 10), vec(number(), 9)),
        (beneficiary, difficulty, extra_data) in (address(), amount(), bytes()),
        (logs, forks) in (logs(), 0..7),
    ) {
        let made = Header {
            parent_hash: words[0],
            ommers_hash: words[1],
            beneficiary,
            state_root: words[2],
            transactions_root: words[3],
            receipts_root: words[4],
            logs_bloom: logs_bloom(&logs),
            difficulty,
            number: numbers[0],
            gas_limit: numbers[1],
            gas_used: numbers[2],
            timestamp: numbers[3],
            extra_data,
            mix_hash: words[5],
            nonce: B64::from(numbers[4]),
            base_fee_per_gas: (forks > 0).then_some(numbers[5]),
            withdrawals_root: (forks > 1).then_some(words[6]),
            blob_gas_used: (forks > 2).then_some(numbers[6]),
            excess_blob_gas: (forks > 2).then_some(numbers[7]),
            parent_beacon_block_root: (forks > 2).then_some(words[7]),
            requests_hash: (forks > 3).then_some(words[8]),
            block_access_list_hash: (forks > 4).then_some(words[9]),
            slot_number: (forks > 5).then_some(numbers[8]),
        };
        let outcome = read(&show_header(&made), |shown| header::check_hash(Family::Ethereum, shown));
        prop_assert_eq!(outcome, Ok(()));
    }
}
