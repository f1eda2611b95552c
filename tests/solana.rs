//! Solana, whose blocks go by slots, and whose programs are decoded by their IDLs.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    mocks::{LinePortal, number},
    sim::RUNTIME,
    support::{HTTP, Project, eventually, free_port, get, manifest, metric},
};

const TOKEN: &str = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA";
const TOKEN_2022: &str = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb";
pub const TRANSFERS: &str = "calls: [{table: transfers, idl: spl-token, instruction: transfer}]";
const STORED: &str = "select block_number, amount from transfers order by 1";
/// Starts the inner instruction that carries an event.
const EVENT_TAG: [u8; 8] = [0xe4, 0x45, 0xa5, 0x2e, 0x51, 0xcb, 0x9a, 0x1d];

pub fn key(byte: u8) -> String {
    bs58::encode([byte; 32]).into_string()
}

/// Transaction 0 of each block succeeds, and transaction 1 fails.
pub fn instruction(
    transaction: usize,
    path: &[usize],
    program: &str,
    accounts: &[u8],
    data: &[u8],
) -> Value {
    json!({
        "transactionIndex": transaction, "instructionAddress": path, "programId": program, "isCommitted": transaction == 0,
        "accounts": accounts.iter().copied().map(key).collect::<Vec<_>>(),
        "data": bs58::encode(data).into_string(), "d8": data.get(..8).map(const_hex::encode_prefixed),
    })
}

fn transfer(amount: u64) -> Value {
    instruction(0, &[0], TOKEN, &[1, 2, 3], &[&[3], &amount.to_le_bytes()[..]].concat())
}

pub fn block(parent: Option<&Value>, slot: u64, instructions: Vec<Value>) -> Value {
    let parent_hash = parent.map_or(json!("none"), |parent| parent["header"]["hash"].clone());
    let hash = bs58::encode(alloy_primitives::keccak256(
        json!([parent_hash, slot, instructions]).to_string(),
    ));
    json!({
        "header": {
            "number": slot, "hash": hash.into_string(), "parentNumber": parent.map_or(0, number),
            "parentHash": parent_hash, "timestamp": 1_700_000_000,
        },
        "transactions": [
            {"transactionIndex": 0, "signatures": ["good"], "err": null},
            {"transactionIndex": 1, "signatures": ["bad"], "err": {"InstructionError": [0, "InvalidArgument"]}},
        ],
        "instructions": instructions,
    })
}

/// Each new block has one transfer of `amount`.
pub fn extend(blocks: &mut Vec<Value>, slots: &[u64], amount: u64) {
    slots.iter().for_each(|&slot| blocks.push(block(blocks.last(), slot, vec![transfer(amount)])));
}

fn slots(slots: &[u64]) -> Vec<Value> {
    let mut blocks = vec![];
    extend(&mut blocks, slots, 1);
    blocks
}

fn project(parts: &[&str], blocks: Vec<Value>) -> (Project, LinePortal) {
    let (project, portal) =
        (Project::new(&manifest(&[&["kind: solana"], parts].concat())), LinePortal::new(blocks));
    project.set("PORTAL_URL", &portal.url);
    (project, portal)
}

fn with_total(project: &Project) {
    let manifest = std::fs::read_to_string(project.path("squid.yaml")).unwrap();
    let mapping =
        "insert into total select source, sum(amount) from batch_transfers group by source
        on conflict (id) do update set value = total.value + excluded.value";
    project
        .write("schema.graphql", "type Total @entity { id: ID! value: BigInt! }")
        .write("total.sql", mapping);
    project.write(
        "squid.yaml",
        format!("entities: schema.graphql\n{manifest}    mappings: [total.sql]\n"),
    );
}

#[test]
fn a_range_may_start_and_end_on_skipped_slots() {
    let (project, _portal) =
        project(&[TRANSFERS, "range: {from: 11, to: '${TO}'}"], slots(&[10, 13, 14, 17, 21, 22]));
    let stored = ["13|1", "14|1", "17|1", "21|1"];
    // Some of these runs have no block at all.
    for (to, count) in [(12, 0), (15, 2), (16, 2), (19, 3), (21, 4)] {
        project.set("TO", to).run("process").succeeds();
        assert_eq!(project.rows(STORED), stored[..count], "up to {to}");
    }
}

#[test]
fn a_run_that_ends_on_a_skipped_slot_waits_until_that_is_final() {
    // Another branch fills the last slot, or empties the one before it too.
    for (kept, branch, expected) in
        [(3, &[14, 16][..], &["10|1", "11|1", "13|1", "14|2"][..]), (2, &[16], &["10|1", "11|1"])]
    {
        let (project, portal) = project(&[TRANSFERS], slots(&[10, 11]));
        let mut squid = project.set("TO", 14).start("process");
        extend(&mut portal.ledger().blocks, &[13, 15], 1);
        eventually(|| project.try_rows(STORED).unwrap_or_default(), ["10|1", "11|1", "13|1"]);
        let last_kept = number(&portal.ledger().blocks[kept - 1]);
        portal.ledger().finalized = last_kept;
        let polls = portal.ledger().finality_polls;
        eventually(|| !squid.is_running() || portal.ledger().finality_polls > polls + 1, true);
        let mut ledger = portal.ledger();
        ledger.blocks.truncate(kept);
        extend(&mut ledger.blocks, branch, 2);
        ledger.finalized = 16;
        drop(ledger);
        squid.wait().succeeds();
        assert_eq!(project.rows(STORED), expected);
    }
}

#[test]
fn a_fork_may_empty_a_slot_or_fill_one() {
    let (project, portal) = project(&[TRANSFERS], slots(&[10, 11, 13, 14]));
    with_total(&project);
    portal.ledger().finalized = 10;
    let _squid = project.start("process");
    for (kept, slots, amount, expected, total) in [
        (4, &[][..], 0, &["10|1", "11|1", "13|1", "14|1"][..], "4"),
        (2, &[15], 10, &["10|1", "11|1", "15|10"], "12"),
        (1, &[12, 14, 17], 100, &["10|1", "12|100", "14|100", "17|100"], "301"),
    ] {
        let mut ledger = portal.ledger();
        ledger.blocks.truncate(kept);
        extend(&mut ledger.blocks, slots, amount);
        drop(ledger);
        eventually(|| project.try_rows(STORED).unwrap_or_default(), expected);
        assert_eq!(project.rows("select value from total"), [total]);
    }
}

#[test]
fn filters_are_exact_where_the_portals_are_not() {
    let calls = [
        (&[1][..], &[0x11][..]),
        (&[1], &[7; 9]),
        (&[1], &[8; 9]),
        (&[2, 30], &[9; 9]),
        (&[2, 31], &[9; 9]),
    ];
    let calls = calls
        .iter()
        .enumerate()
        .map(|(at, (accounts, data))| instruction(0, &[at], TOKEN, accounts, data));
    let (project, portal) = project(
        &["instructions: [{where: {discriminator: [0x11, 0x0707070707070707]}}]"],
        vec![block(None, 5, calls.collect())],
    );
    let stored = "select instruction_address from solana_instructions order by 1";
    project.set("TO", 5).run("process").succeeds();
    assert_eq!(project.rows(stored), ["[0]", "[1]"]);

    let mentions = format!(
        "instructions: [{{where: {{mentionsAccount: {}}}}}]",
        json!((10..=30).map(key).collect::<Vec<_>>())
    );
    let other = Project::new(&manifest(&["kind: solana", &mentions]));
    other.set("PORTAL_URL", &portal.url).set("TO", 5).run("process").succeeds();
    assert_eq!(other.rows(stored), ["[3]"]);
    let ledger = portal.ledger();
    let requests = ledger.queries.iter().flat_map(|query| crate::sim::list(&query["instructions"]));
    assert_eq!(
        requests.map(|request| crate::sim::list(&request["mentionsAccount"]).len()).max(),
        Some(10)
    );
}

#[test]
fn an_idl_decodes_calls_and_both_kinds_of_event_and_counts_what_it_cannot() {
    let program = key(9);
    let idl = json!({
        "address": program, "metadata": {"spec": "0.1.0"},
        "instructions": [{
            "name": "bid", "discriminator": [1, 1], "args": [{"name": "side", "type": {"defined": {"name": "Side"}}}],
            "accounts": [{"name": "market", "accounts": [{"name": "book"}]}, {"name": "payer"}],
        }],
        "events": [{"name": "Filled", "discriminator": [2, 2]}],
        "types": [
            {"name": "Side", "type": {"kind": "enum", "variants": [{"name": "Buy"}]}},
            {"name": "Filled", "type": {"kind": "struct", "fields": [{"name": "size", "type": "i16"}]}},
        ],
    });
    let call = |transaction, path: &[usize], data: &[u8]| {
        instruction(transaction, path, &program, &[1, 2, 3], data)
    };
    let calls = vec![
        call(0, &[0], &[1, 1, 0]),
        call(0, &[0, 0], &[&EVENT_TAG[..], &[2, 2, 0xff, 0xff]].concat()),
        // A variant and an instruction that are newer than the IDL.
        call(0, &[1], &[1, 1, 1]),
        call(0, &[2], &[3, 3]),
        call(1, &[0], &[1, 1, 0]),
    ];
    let log = |transaction: usize, index: usize, program: &str, data: &[u8]| {
        json!({
            "transactionIndex": transaction, "logIndex": index, "instructionAddress": [0], "programId": program,
            "kind": "data", "message": BASE64_STANDARD.encode(data),
        })
    };
    let mut block = block(None, 5, calls);
    let (known, unknown) = ([2, 2, 7, 0], [4, 4]);
    block["logs"] = json!([
        log(0, 3, &program, &known),
        log(0, 4, &program, &unknown),
        log(0, 5, TOKEN, &known),
        log(1, 0, &program, &known)
    ]);
    let port = free_port();
    let parts = [
        "calls: [{table: dex, idl: dex.json}, {table: tries, idl: dex.json, instruction: bid, includeFailed: true}]",
        "events: [{table: dex, idl: dex.json}]",
        &format!("prometheus: {{port: {port}}}"),
    ];
    let (project, _portal) = project(&parts, vec![block]);
    let squid = project.write("dex.json", idl.to_string()).start("process");
    let bids = "select transaction_signature, side, market_book, payer, remaining_accounts ->> 0 from dex_bid";
    eventually(
        || project.try_rows(bids),
        Ok(vec![format!(r#"good|{{"Buy": {{}}}}|{}|{}|{}"#, key(1), key(2), key(3))]),
    );
    assert_eq!(
        project.rows("select instruction_address, log_index, size from dex_filled order by 2"),
        ["[0, 0]|-1|-1", "[0]|3|7"]
    );
    assert_eq!(
        project.rows("select transaction_signature, is_committed from tries order by 1"),
        ["bad|f", "good|t"]
    );
    let misfits =
        |table: &str| metric(port, &format!("sqd_processor_misfits_total{{table=\"{table}\""));
    // An item counts once, however many tables it was meant for.
    assert_eq!(["dex_bid", "tries", "dex_filled"].map(misfits), [Some(1.0); 3]);
    let kept = "select table_name from eth_processor.squid_misfits where address <> '' and data <> '' order by 1";
    assert_eq!(project.rows(kept), ["dex_bid", "dex_filled", "tries"]);
    assert!(squid.log().contains("older than the program"));
    let probed = project.run("probe").succeeds().stdout;
    assert!(probed.contains("1 for dex_bid, 1 for dex_filled, 1 for tries"), "{probed}");
}

#[test]
fn the_spl_token_example_stores_the_transfers_of_both_programs() {
    let checked = instruction(
        0,
        &[1, 0],
        TOKEN_2022,
        &[1, 4, 2, 3],
        &[&[12], &u64::MAX.to_le_bytes()[..], &[6]].concat(),
    );
    let failed = instruction(1, &[0], TOKEN, &[1, 2, 3], &[3; 9]);
    let (project, _portal) = project(&[], vec![block(None, 5, vec![transfer(7), checked, failed])]);
    project
        .copy_from("examples/spl-token")
        .set("FROM_SLOT", 5)
        .set("TO_SLOT", 5)
        .run("process")
        .succeeds();
    assert_eq!(
        project.rows("select source, destination, amount from transfers"),
        [format!("{}|{}|7", key(1), key(2))]
    );
    assert_eq!(
        project.rows("select mint, amount, decimals from checked_transfers"),
        [format!("{}|{}|6", key(4), u64::MAX)]
    );
}

#[test]
fn files_end_at_the_last_block_before_a_skipped_slot() {
    let (project, _portal) =
        project(&[TRANSFERS, "files: {dest: out, format: csv}"], slots(&[10, 12, 15]));
    project.set("TO", 14).run("process").succeeds();
    let chunks = std::fs::read_dir(project.path("out")).unwrap().map(|entry| entry.unwrap().path());
    let text: String =
        chunks.flat_map(|chunk| std::fs::read_to_string(chunk.join("transfers.csv"))).collect();
    assert_eq!(
        text.lines().map(|line| line.split(',').nth(1).unwrap()).collect::<Vec<_>>(),
        ["block_number", "10", "12"]
    );
}

#[test]
fn the_api_filters_addresses_by_their_letter_case() {
    let ((project, _portal), port) = (project(&[TRANSFERS], slots(&[10, 12])), free_port());
    let manifest = std::fs::read_to_string(project.path("squid.yaml")).unwrap();
    project
        .write("squid.yaml", format!("api: {{port: {port}}}\n{manifest}"))
        .set("TO", 12)
        .run("process")
        .succeeds();
    let (_api, url) = (project.start("serve"), format!("http://127.0.0.1:{port}/graphql"));
    eventually(|| get(&url).0 != 0, true);
    let found = |source: String| {
        let query = format!(
            r#"{{ transfers(where: {{source_eq: "{source}"}}, limit: 1) {{ instructionAddress amount }} }}"#
        );
        let request = HTTP
            .post(&url)
            .header("content-type", "application/json")
            .body(json!({"query": query}).to_string());
        let text = RUNTIME.block_on(async { request.send().await?.text().await }).unwrap();
        serde_json::from_str::<Value>(&text).unwrap()["data"]["transfers"].take()
    };
    assert_eq!(found(key(1)), json!([{"instructionAddress": [0], "amount": "1"}]));
    assert_eq!(found(key(1).to_lowercase()), json!([]));
}

#[test]
fn a_batch_gives_a_row_for_each_instruction_that_it_wraps() {
    let wrapped = |accounts: u8, tag: u8, amount: u64| {
        [&[accounts, 9, tag][..], &amount.to_le_bytes()].concat()
    };
    let batch =
        [vec![255], wrapped(3, 3, 10), wrapped(3, 7, 20), wrapped(4, 3, 30), wrapped(3, 3, 40)]
            .concat();
    let with_fee = [&[26, 1][..], &50u64.to_le_bytes(), &[6], &2u64.to_le_bytes()].concat();
    let calls = vec![
        instruction(0, &[0, 1], TOKEN, &(1..=13).collect::<Vec<_>>(), &batch),
        instruction(0, &[1], TOKEN, &[1], &batch),
        instruction(0, &[2], TOKEN_2022, &[1, 2, 3, 4], &with_fee),
    ];
    let entries = format!(
        "calls:
  - {{table: token, idl: spl-token}}
  - {{table: some, idl: spl-token, instruction: transfer, where: {{source: {0}}}}}
  - {{table: some, idl: spl-token, instruction: transfer, where: {{source: [{0}, {1}]}}}}
  - {{table: fees, idl: spl-token, instruction: transferCheckedWithFee}}",
        key(1),
        key(11)
    );
    let (project, _portal) = project(&[&entries], vec![block(None, 5, calls)]);
    let outcome = project.set("TO", 5).run("process").succeeds();
    assert!(outcome.stderr.contains("its batch lacks"));
    assert_eq!(
        project.rows("select instruction_address, amount, source, remaining_accounts ->> 0 is null from token_transfer order by 1"),
        [format!("[0, 1, 0]|10|{}|t", key(1)), format!("[0, 1, 2]|30|{}|f", key(7)), format!("[0, 1, 3]|40|{}|t", key(11))]
    );
    assert_eq!(project.rows("select amount from token_mint_to"), ["20"]);
    assert_eq!(project.rows("select amount from \"some\" order by 1"), ["10", "40"]);
    assert_eq!(
        project.rows("select amount, decimals, fee, mint from fees"),
        [format!("50|6|2|{}", key(2))]
    );
}

#[test]
fn an_old_idl_is_taken_with_its_odd_names_and_short_calls() {
    let args = json!([{"name": "size", "type": "u8"}, {"name": "limit", "type": "u16"}]);
    let idl = json!({"metadata": {"address": key(9)}, "instructions": [
        {"name": "odd", "args": [{"name": "it", "type": {"defined": "Lost"}}]},
        {"name": "route2", "args": args},
        {"name": "long".repeat(20), "args": []},
    ]});
    let call = |transaction, at, name: &str, args: &[u8]| {
        let data = [&Sha256::digest(format!("global:{name}"))[..8], args].concat();
        instruction(transaction, &[at], &key(9), &[], &data)
    };
    let calls = vec![
        call(0, 0, "route2", &[1, 7, 0]),
        call(0, 1, "route_2", &[2]),
        // Half an argument, and a failure, prove nothing.
        call(0, 2, "route2", &[3, 7]),
        call(1, 0, "route2", &[4]),
    ];
    let entry = "calls: [{table: dex, idl: dex.json, includeFailed: true}]";
    let (project, _portal) = project(&[entry], vec![block(None, 5, calls)]);
    let outcome = project.write("dex.json", idl.to_string()).set("TO", 5).run("process").succeeds();
    assert!(outcome.stderr.contains("`odd` cannot be used"));
    assert_eq!(
        project.rows("select size, coalesce(\"limit\", -1) from dex_route2 order by 1"),
        ["1|7", "2|-1"]
    );
    assert_eq!(project.rows("select count(*) from pg_tables where tablename like 'dex%'"), ["2"]);
}
