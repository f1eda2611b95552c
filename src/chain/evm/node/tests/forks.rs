//! What may go unproven, and that a node cannot make it so.

use alloy_primitives::U256;

use super::{Check::*, *};

const BYZANTIUM: u64 = 4_370_000;

fn of_type(kind: u8) -> Sent {
    (vec![kind, 0xc0], json!({"type": hex(kind), "from": Address::ZERO, "input": "0xc0"}))
}

fn block_of(sent: &[Sent]) -> Replies {
    Replies::new(Family::Ethereum, 9, sent, None)
}

fn mined(block: Replies) -> Replies {
    let header = Header { difficulty: U256::from(1u64 << 34), ..block.header.clone() };
    block.with_header(show_header(&header))
}

#[test]
fn a_post_exec_transaction_is_proven() {
    let honest = block_of(&[unsigned_legacy(0), of_type(0x7d)]);
    honest.assert_passes(&[]);
    honest.with("/transactions/1/input", "0xc101").assert_fails(TxRoot);
    honest.with("/transactions/1/from", Address::repeat_byte(1)).assert_fails(TxSender);
}

#[test]
fn an_unknown_type_leaves_the_logs_and_the_other_hashes_checked() {
    let honest = block_of(&[unsigned_legacy(0), of_type(0x55), of_type(0x56)]);
    honest.assert_passes(&[0x55, 0x56].map(Unproven::UnknownType));
    assert!(Unproven::UnknownType(0x55).spares_logs());
    honest.with("/receipts/1/logs/0/data", "0x08").assert_fails(TxRoot);
    honest.with("/transactions/0/nonce", "0x1").assert_fails(TxRoot);
    honest.with("/transactions/0/type", "0x55").assert_fails(TxRoot);
}

#[test]
fn a_type_that_the_receipts_root_does_not_show_is_refused() {
    let honest = block_of(&[unsigned_legacy(0), of_type(0x7d)]);
    // The last ends in the true type's byte.
    for label in ["0x55", "0xff", "0x17d"] {
        let relabelled = honest.with("/transactions/1/type", label);
        for lie in [relabelled.with("/receipts/1/type", label), relabelled] {
            lie.assert_fails(TxRoot);
            assert!(
                lie.parsed(|block| verify(&block, Checks::NONE.with(TxSender, true), Checks::NONE))
                    .is_err()
            );
            Replies { receipts: None, ..lie }.assert_fails(TxRoot);
        }
    }
}

#[test]
fn an_unknown_type_without_receipts_does_not_turn_a_check_off() {
    let block = Replies { receipts: None, ..block_of(&[of_type(0x55)]) };
    assert_eq!(block.parsed(|block| run_check(&block, TxRoot)), Ok(()));
}

#[test]
fn receipts_may_lack_their_root_only_before_byzantium() {
    let sent = [unsigned_legacy(0)];
    let with_root = |family, number| mined(Replies::new(family, number, &sent, Some(B256::ZERO)));
    let honest = with_root(Family::Mainnet, BYZANTIUM - 1);
    honest.assert_passes(&[]);
    honest.with("/receipts/0/logs/0/data", "0x08").assert_fails(ReceiptsRoot);

    let rootless = honest.with("/receipts/0/root", ());
    rootless.assert_passes(&[Unproven::ReceiptsWithoutRoot]);
    assert!(!Unproven::ReceiptsWithoutRoot.spares_logs());
    rootless.with("/receipts/0/logs/0/address", Address::ZERO).assert_fails(LogsBloom);

    for other in [with_root(Family::Mainnet, BYZANTIUM), with_root(Family::Ethereum, 1)] {
        other.with("/receipts/0/root", ()).assert_fails(ReceiptsRoot);
    }
    let later = mined(Replies::new(Family::Mainnet, BYZANTIUM, &sent, None));
    later.with("/number", "0x1").assert_fails(BlockHash);
    let without_work = Replies::new(Family::Mainnet, 1, &sent, None);
    without_work.with("/receipts/0/logs/0/data", "0x08").assert_fails(ReceiptsRoot);
}

#[test]
fn an_aura_seal_is_read_under_either_clients_names() {
    let (block, signature) = (block_of(&[]), Bytes::from([9; 65]));
    let classic_seal = (1 + 32) + (1 + 8);
    let sealed = rehashed(&block.header, classic_seal, &[&300u64, &signature]);
    let nethermind = json!({"step": 300, "signature": signature, "mixHash": null, "nonce": null});
    let erigon = json!({"auraStep": "0x12c", "auraSeal": signature});
    for (names, step) in [(nethermind, "/step"), (erigon, "/auraStep")] {
        let honest = block.clone().with_header(merged(sealed.clone(), names));
        honest.assert_passes(&[]);
        honest.with(step, "0x1").assert_fails(BlockHash);
    }
}

#[test]
fn hardhats_root_of_nothing_fits_only_an_empty_block() {
    for (sent, fits) in [(vec![], true), (vec![unsigned_legacy(0)], false)] {
        let block = block_of(&sent);
        let header = Header { transactions_root: keccak256([]), ..block.header.clone() };
        assert_eq!(block.with_header(show_header(&header)).verify().is_ok(), fits);
    }
    let emptied = block_of(&[unsigned_legacy(0)]).with("/transactions", json!([]));
    Replies { receipts: None, ..emptied }.assert_fails(TxRoot);
}

#[test]
fn hardhats_impersonation_is_accepted_on_its_chain_alone() {
    let who = Address::repeat_byte(0xab);
    let encoded = rlp_list(&[&0u8, &0u8, &0u8, &0u8, &0u8, &0u8, &27u8, &who, &who]);
    let sent = [(encoded, json!({"from": who, "v": "0x1b", "r": who, "s": who}))];
    Replies::new(Family::Development, 1, &sent, None).assert_passes(&[]);
    block_of(&sent).assert_fails(TxSender);
}
