//! Encodings that alloy lacks, written out in the order of each client's own structures.

use itertools::Itertools;

use super::{Check::*, *};
use crate::chain::{
    BlockBuilder, Query, Request,
    evm::{
        EVM, LOGS,
        node::{BloomFilter, PRESETS, transaction, write_block},
    },
};

const FROM: Address = Address::repeat_byte(0xf0);
const TO: Address = Address::repeat_byte(0x70);
/// It starts with zeros, which a number would lose.
const ID: B256 = B256::with_last_byte(0x1d);

#[test]
fn arbitrum_and_scroll_have_their_own_unsigned_types() {
    let [refund_to, retry_to, beneficiary] = [1, 2, 3].map(Address::with_last_byte);
    let (input, retry_data) = (Bytes::from([0, 1]), Bytes::from([0, 2]));
    let (chain, nonce, fee, gas, value) = (42_161u64, 11u8, 12u8, 13u8, 14u8);
    let shown = json!({
        "chainId": hex(chain), "nonce": hex(nonce), "gasPrice": hex(fee), "gas": hex(gas),
        "value": hex(value), "from": FROM, "to": TO, "input": input, "requestId": ID,
        "ticketId": ID, "refundTo": refund_to, "maxRefund": "0x1", "submissionFeeRefund": "0x2",
        "l1BaseFee": "0x3", "depositValue": "0x4", "retryTo": retry_to, "retryValue": "0x5",
        "beneficiary": beneficiary, "maxSubmissionFee": "0x6", "retryData": retry_data,
        "queueIndex": "0x7",
    });
    let assert_encodes = |family, kind: u8, fields: &[&dyn Encodable]| {
        read(&merged(shown.clone(), json!({"type": hex(kind)})), |sent| {
            let expected = typed(kind, rlp_list(fields));
            assert_eq!(transaction::encode(family, sent), Ok(expected), "{kind:#x}");
            assert_eq!(transaction::sender(family, sent), Ok(None));
        });
    };
    let nitro = |kind, fields: &[&[&dyn Encodable]]| {
        assert_encodes(Family::Ethereum, kind, &fields.concat());
    };
    let call: &[&dyn Encodable] = &[&fee, &gas, &TO, &value, &input];
    nitro(0x64, &[&[&chain, &ID, &FROM, &TO, &value]]);
    nitro(0x65, &[&[&chain, &FROM, &nonce], call]);
    nitro(0x66, &[&[&chain, &ID, &FROM], call]);
    nitro(0x68, &[&[&chain, &nonce, &FROM], call, &[&ID, &refund_to, &1u8, &2u8]]);
    let retry: &[&dyn Encodable] = &[&retry_to, &5u8, &beneficiary, &6u8, &refund_to, &retry_data];
    nitro(0x69, &[&[&chain, &ID, &FROM, &3u8, &4u8, &fee, &gas], retry]);
    nitro(0x6a, &[&[&chain, &input]]);
    assert_encodes(Family::Scroll, 0x7e, &[&7u8, &gas, &TO, &value, &input, &FROM]);
}

#[test]
fn avalanche_proves_receipts_until_its_headers_settle_earlier_blocks() {
    let block = Replies::new(Family::Avalanche, 9, &[unsigned_legacy(0)], None);
    let early = merged(rehashed(&block.header, 0, &[&ID]), json!({"extDataHash": ID}));
    let early = block.clone().with_header(early);
    early.assert_passes(&[]);
    early.with("/receipts/0/logs/0/data", "0x08").assert_fails(ReceiptsRoot);
    early.with_header(json!({"settledHeight": "0x7"})).assert_fails(BlockHash);

    let header = Header { receipts_root: ID, logs_bloom: Bloom::ZERO, ..block.header.clone() };
    let absent: &[&dyn Encodable] = &[&0u8 as &dyn Encodable; 9];
    let settling =
        rehashed(&header, 0, &[&[&ID as &dyn Encodable, &1u8], absent, &[&7u8]].concat());
    let shown = json!({"extDataHash": ID, "baseFeePerGas": "0x1", "settledHeight": "0x7"});
    let settling = block.with_header(merged(settling, shown));
    settling.assert_passes(&[Unproven::DeferredReceipts]);
    let filter = BloomFilter::new(&all_logs()).unwrap();
    assert!(read(&settling.block, |header| filter.may_match(header)));
}

#[test]
fn celo_proves_receipts_unless_a_fee_is_paid_in_a_token() {
    let (none, zero) = (Vec::<B256>::new(), 0u8);
    let unsigned: &[&dyn Encodable] = &[&zero as &dyn Encodable; 8];
    let encoded = rlp_list(&[unsigned, &[&none, &TO, &zero, &zero, &zero]].concat());
    let shown = json!({"type": "0x7b", "from": FROM, "feeCurrency": TO, "v": "0x0"});
    let in_token = Replies::new(Family::Celo, 1 << 25, &[(typed(0x7b, encoded), shown)], None);
    in_token.assert_passes(&[Unproven::FeeCurrencyReceipt]);
    in_token.with("/receipts/0/logs/0/address", TO).assert_fails(LogsBloom);

    let plain = Replies::new(Family::Celo, 1 << 25, &[unsigned_legacy(0)], None);
    plain.assert_passes(&[]);
    let relabelled = plain.with("/transactions/0/type", "0x7b");
    assert!(
        relabelled.parsed(|block| verify(&block, Checks::except(&[TxRoot]), Checks::NONE)).is_err()
    );
}

fn all_logs() -> Query {
    let mut query = Query::new(&EVM);
    query.add(Request { kind: LOGS, ..Request::default() });
    query
}

/// The indexes of the logs that a block yields.
fn log_indexes(block: &NodeBlock<'_>) -> Result<Vec<String>, String> {
    let (query, mut out) = (all_logs(), BlockBuilder::new(&EVM, 0));
    write_block(&mut out, &query, block)?;
    let (block, index) = (out.finish(&query.fields)?, EVM.kinds[LOGS].field("logIndex"));
    Ok(block.items(LOGS).map(|log| log.int(index).unwrap().to_string()).collect())
}

fn log(index: u8, transaction: &Value) -> Value {
    json!({
        "address": TO, "topics": [], "data": "0x", "logIndex": hex(index),
        "transactionIndex": "0x0", "transactionHash": transaction,
    })
}

#[test]
fn zksyncs_logs_of_no_transaction_are_kept_in_order() {
    let block = Replies::new(Family::ZkSync, 9, &[unsigned_legacy(0)], None)
        .with("/receipts/0/logs/0/logIndex", "0x1");
    let (none, listed) = (json!(B256::ZERO), &block.block["transactions"][0]["hash"]);
    let with_logs = |logs: Value| {
        let reply = logs.to_string();
        block.parsed(|parsed| {
            let mut parsed: NodeBlock<'_> = parsed;
            parsed.add_loose_logs(&reply)?;
            log_indexes(&parsed)
        })
    };
    let logs = json!([log(2, &none), log(1, listed), log(0, &none)]);
    assert_eq!(with_logs(logs).unwrap(), ["0", "1", "2"]);
    assert!(with_logs(json!([merged(log(0, &none), json!({"blockHash": ID}))])).is_err());
}

#[test]
fn only_celos_own_chain_has_a_receipt_for_the_block() {
    let indexes_at = |number| {
        let mut block = Replies::new(Family::Celo, number, &[unsigned_legacy(0)], None);
        let hash = &block.block["hash"];
        let receipt = json!({"transactionHash": hash, "logs": [log(1, hash)]});
        block.receipts.as_mut().unwrap().as_array_mut().unwrap().push(receipt);
        block.parsed(|parsed| log_indexes(&parsed))
    };
    assert_eq!(indexes_at(9).unwrap(), ["0", "1"]);
    assert!(indexes_at(1 << 25).is_err());
}

#[test]
fn each_preset_is_its_own_and_is_documented() {
    assert!(PRESETS.iter().map(|preset| preset.chain_id).all_unique());
    let page = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/networks.md"));
    for preset in PRESETS {
        let named = format!("`{}` ({})", preset.slug, preset.chain_id);
        assert_eq!(page.matches(&named).count(), 1, "{named}");
    }
}
