//! What hosted services and development nodes do: rate limits, distance, lies and fresh starts.

use std::time::Duration;

use alloy_primitives::{B256, U256};
use alloy_trie::root::ordered_trie_root_encoded;
use axum::{Json, http::StatusCode, response::IntoResponse};
use serde_json::json;

use crate::{
    mocks::{Gateway, LinePortal, Terms},
    sim::{Chain, Fault, Log, Server, TOKEN, holder, transfer},
    support::{Project, TRANSFERS, eventually, manifest},
};

const NO_PRESET: u64 = 424_242;
const DEVELOPMENT: u64 = 31_337;
const NO_ROWS: [&str; 0] = [];
const QUICK: &str = "policy: {headTtlMs: 100, freshnessTickMs: 50, allDownPollMs: 50}";
const GIVES_UP: &str = "policy: {allDownTimeoutMs: 1}";
const SLOTS: &str = "select block_number from transfers order by 1";

fn source(kind: &str, name: &str, url: &str, settings: &str) -> String {
    format!("{{type: {kind}, name: {name}, url: '{url}', {settings}}}")
}

fn transfers_from(sources: &[&str], more: &str) -> String {
    manifest(&[TRANSFERS, &format!("sources: [{}]", sources.join(", ")), more])
}

fn lone(kind: &str, url: &str, settings: &str, more: &str) -> Project {
    Project::new(&transfers_from(&[&source(kind, "lone", url, settings)], more))
}

fn payment(value: u64) -> Log {
    transfer(TOKEN, holder(1), holder(2), U256::from(value))
}

/// Blocks of two transfers each, whose bloom is the same without one.
fn mine_pairs(chain: &Chain, blocks: u64) -> &Chain {
    (0..blocks).for_each(|at| _ = chain.mine_logs([payment(at + 2), payment(at + 3)]));
    chain
}

/// Indexes the chain as it is from a primary that has a node behind it, once `later` more blocks
/// have been mined. Returns the log.
#[track_caller]
fn index_without_a_switch(chain: &Chain, later: u64, primary: &str) -> String {
    let (last, expected) = (chain.head().number, chain.transfers());
    chain.mine(later).finalize();
    let standby = Server::node(chain);
    let sources = [primary, &source("rpc", "standby", &standby.url, "")];
    let project = Project::new(&transfers_from(&sources, ""));
    let log = project.set("TO", last).run("process").succeeds().stderr;
    assert_eq!(project.transfers(), expected);
    assert!(!log.contains("switched") && !log.contains("primary is unhealthy"), "{log}");
    log
}

#[test]
fn a_nodes_rate_limit_is_waited_out_whatever_its_words() {
    let chain = Chain::new(1);
    let node = Server::node(chain.mine(60));
    let gateway = Gateway::new(&node.url, Terms { calls_per_second: Some(40), ..Terms::default() });
    let log = index_without_a_switch(&chain, 200, &source("rpc", "primary", &gateway.url, ""));
    assert_eq!(log.contains("is rate limited"), gateway.traffic().refused > 0, "{log}");
}

#[test]
fn a_portals_rate_limit_is_waited_out_or_kept_to() {
    for settings in ["", "rateLimit: 4"] {
        let chain = Chain::new(2);
        let portal = Server::portal(mine_pairs(&chain, 60));
        let terms = Terms { calls_per_second: Some(10), most_lines: Some(4), ..Terms::default() };
        let gateway = Gateway::new(&portal.url, terms);
        index_without_a_switch(&chain, 200, &source("portal", "primary", &gateway.url, settings));
        assert!(settings.is_empty() || gateway.traffic().refused == 0);
    }
}

#[test]
fn a_backfill_waits_out_an_outage() {
    let chain = Chain::new(3);
    chain.mine(300);
    for (kind, primary) in [("portal", Server::portal(&chain)), ("rpc", Server::node(&chain))] {
        let standby = Server::node(&chain);
        let sources =
            [source(kind, "primary", &primary.url, ""), source("rpc", "standby", &standby.url, "")];
        // So that a busy machine cannot use up the patience.
        let policy = "policy: {backfillPatienceMs: 60000, headTtlMs: 60000}";
        let project = Project::new(&transfers_from(&[&sources[0], &sources[1]], policy));
        primary.fail(Fault::down());
        let squid = project.start("process");
        squid.wait_for_log("HTTP 503");
        // Longer than the quick retries and two failed polls.
        std::thread::sleep(Duration::from_millis(2500));
        primary.heal();
        project.assert_follows(&chain);
        assert!(!squid.log().contains("switched"), "{}", squid.log());
    }
}

#[test]
fn a_slow_portal_that_delivers_is_not_benched() {
    let chain = Chain::new(4);
    let portal = Server::portal(mine_pairs(&chain, 40));
    // Longer than `headPollTimeoutMs`.
    let delay = Duration::from_millis(800);
    let gateway =
        Gateway::new(&portal.url, Terms { delay, most_lines: Some(4), ..Terms::default() });
    index_without_a_switch(&chain, 0, &source("portal", "primary", &gateway.url, ""));
}

fn late_and_short() -> Terms {
    Terms { delay: Duration::from_millis(100), most_lines: Some(10), ..Terms::default() }
}

#[test]
fn a_distant_portal_is_asked_side_by_side_and_then_followed() {
    let chain = Chain::new(5);
    let portal = Server::portal(chain.mine(300));
    let gateway = Gateway::new(&portal.url, late_and_short());
    let project = lone("portal", &gateway.url, "", "");
    let _squid = project.start("process");
    project.assert_follows(&chain);
    assert!(gateway.traffic().most_queries > 2);
    project.assert_follows(chain.reorg(5));
}

/// A Solana Portal with one token transfer in each of these slots.
fn solana_portal(slots: &[u64]) -> LinePortal {
    let key = |number: u64| bs58::encode(B256::from(U256::from(number))).into_string();
    let parents = [0].iter().chain(slots);
    let blocks = slots.iter().zip(parents).map(|(&slot, &parent)| {
        json!({
            "header": {"number": slot, "hash": key(slot), "parentNumber": parent, "parentHash": key(parent), "timestamp": 1},
            "transactions": [{"transactionIndex": 0, "signatures": ["good"], "err": null}],
            "instructions": [{
                "transactionIndex": 0, "instructionAddress": [0], "isCommitted": true, "accounts": [key(1), key(2), key(3)],
                "programId": "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA", "data": bs58::encode([3; 9]).into_string(),
            }],
        })
    });
    LinePortal::new(blocks.collect())
}

fn solana_project(url: &str, more: &str) -> Project {
    let calls = "calls: [{table: transfers, idl: spl-token, instruction: transfer}]";
    let project = Project::new(&manifest(&["kind: solana", calls, more]));
    project.set("PORTAL_URL", url);
    project
}

#[test]
fn ranges_that_are_asked_side_by_side_may_hold_skipped_slots_or_nothing_else() {
    let slots: Vec<u64> =
        (1..=200).filter(|slot| slot % 7 > 1 && !(80..120).contains(slot)).collect();
    let portal = solana_portal(&slots);
    let gateway = Gateway::new(&portal.url, late_and_short());
    let project = solana_project(&gateway.url, "");
    let log = project.set("TO", 200).run("process").succeeds().stderr;
    assert_eq!(project.rows(SLOTS), slots.iter().map(u64::to_string).collect::<Vec<_>>());
    assert!(gateway.traffic().most_queries > 2 && !log.contains("failed"), "{log}");
}

#[test]
fn an_empty_response_ends_no_range_that_has_blocks() {
    let portal = solana_portal(&[10, 11, 13, 16]);
    let terms = Terms {
        intercept: Some(|_, query| (query["toBlock"] == 14).then(|| "".into_response())),
        ..Terms::default()
    };
    let gateway = Gateway::new(&portal.url, terms);
    let project = solana_project(&gateway.url, GIVES_UP);
    project.set("TO", 14).run("process").fails(1, &["cannot show that there is none"]);
    project.set("PORTAL_URL", &portal.url).run("process").succeeds();
    assert_eq!(project.rows(SLOTS), ["10", "11", "13"]);
}

#[test]
fn a_dataset_that_starts_late_names_the_remedy() {
    let chain = Chain::new(6);
    let portal = Server::portal(chain.mine(80));
    let terms = Terms {
        intercept: Some(|path, query| match query["fromBlock"].as_u64() {
            Some(..50) => Some((StatusCode::BAD_REQUEST, "bad query").into_response()),
            _ => (path == "/metadata").then(|| Json(json!({"start_block": 50})).into_response()),
        }),
        ..Terms::default()
    };
    let gateway = Gateway::new(&portal.url, terms);
    let project = lone("portal", &gateway.url, "", "range: {from: '${FROM}', to: 70}");
    project.set("FROM", 7).run("process").fails(1, &["raise `range.from` to 50"]);
    project.set("FROM", 50).run("process").succeeds();
}

#[test]
fn with_no_preset_an_honest_node_exposes_a_liar_for_good() {
    let chain = Chain::new(7).with_id(NO_PRESET);
    let (liar, honest) = (Server::node(mine_pairs(&chain, 30)), Server::node(&chain));
    liar.fail(Fault::ForgeLog);
    let sources = [source("rpc", "liar", &liar.url, ""), source("rpc", "honest", &honest.url, "")];
    let project = Project::new(&transfers_from(&[&sources[0], &sources[1]], ""));
    project.index(&chain).fails(0, &["verifyReceiptsRoot failed", "from source liar to honest"]);
    let stored = chain.transfers();
    assert_eq!(project.transfers(), stored);

    mine_pairs(&chain, 30);
    project.write("squid.yaml", transfers_from(&[&sources[0]], GIVES_UP));
    project.run("process").fails(1, &["verifyReceiptsRoot failed", "has held on this chain"]);
    assert_eq!(project.transfers(), stored);
}

#[test]
fn logs_whose_root_has_never_held_are_called_unproven() {
    let chain = Chain::new(8).with_id(NO_PRESET);
    let node = Server::node(mine_pairs(&chain, 30));
    let project = lone("rpc", &node.url, "", "");
    let report = project.run("probe").stdout;
    assert!(
        report.contains("verifyReceiptsRoot: true") && !report.contains("UNPROVEN"),
        "{report}"
    );
    node.fail(Fault::ForgeLog);
    let report = project.run("probe").stdout;
    assert!(
        report.contains("UNPROVEN") && !report.contains("verifyReceiptsRoot: false"),
        "{report}"
    );
    project.index(&chain).fails(0, &["the logs of source lone are UNPROVEN"]);
}

#[test]
fn ranged_fails_its_audit_on_dropped_logs_and_on_none() {
    for logs in [vec![payment(1), payment(2)], vec![payment(1)]] {
        let chain = Chain::new(9);
        (0..60).for_each(|_| _ = chain.mine_logs(logs.clone()));
        let (honest, liar) = (Server::node(chain.finalize()), Server::node(&chain));
        liar.fail(Fault::DropLog);
        let gateway = with_logs_of(&liar, &honest);
        let project = lone("rpc", &gateway.url, "backfill: ranged", GIVES_UP);
        project.set("TO", 60).run("process").fails(1, &["eth_getLogs differs from the receipts"]);
        assert_eq!(project.transfers(), NO_ROWS);
    }
}

#[test]
fn a_dense_range_and_its_audit_take_one_request_which_still_catches_a_lie() {
    let chain = Chain::new(9);
    (0..600).for_each(|_| _ = chain.mine_logs([payment(1), payment(2)]));
    let node = Server::node(chain.finalize());
    node.fail(Fault::RangeLimit(10));
    let project = lone("rpc", &node.url, "backfill: ranged", "");
    project.index(&chain);
    assert_eq!(project.transfers(), chain.transfers());
    assert!(node.requests() < 2 * 60, "{} requests for 60 ranges", node.requests());

    node.fail(Fault::RefuseTogether(["eth_getLogs", "eth_getBlockReceipts"]));
    let project = lone("rpc", &node.url, "backfill: ranged", GIVES_UP);
    assert!(!project.index(&chain).stderr.contains("not allowed"));

    // The first range, of 100 blocks, shows how dense the chain is.
    node.fail(Fault::IndexLacksLog(100));
    let project = lone("rpc", &node.url, "backfill: ranged", GIVES_UP);
    project.set("TO", 600).run("process").fails(1, &["eth_getLogs differs from the receipts"]);
    assert_eq!(project.rows("select count(*) from transfers where block_number >= 100"), ["0"]);
}

/// A node whose index of logs is another's.
fn with_logs_of(index: &Server, node: &Server) -> Gateway {
    Gateway::new(&node.url, Terms { logs_from: Some(index.url.clone()), ..Terms::default() })
}

#[test]
fn a_long_verified_backfill_is_forecast() {
    let chain = Chain::new(10);
    (0..10_100).for_each(|_| _ = chain.mine_with([]));
    let node = Server::node(&chain);
    let project = lone("rpc", &node.url, "rateLimit: 500", "");
    let words = ["proving 10,0", "500 calls a second", "A Portal", "`backfill: ranged`"];
    let report = project.run("probe").succeeds().stdout;
    assert!(words[1..].iter().all(|words| report.contains(words)), "{report}");
    let squid = project.start("process");
    words.iter().for_each(|words| squid.wait_for_log(words));
    let report = lone("rpc", &node.url, "backfill: ranged", "").run("probe").succeeds().stdout;
    assert!(!report.contains("proving"), "{report}");
}

#[test]
fn a_development_node_that_reverts_is_rolled_back() {
    let chain = Chain::new(11).with_id(DEVELOPMENT);
    let node = Server::node(mine_pairs(&chain, 30));
    let project = lone("rpc", &node.url, "", "");
    let _squid = project.start("process");
    project.assert_follows(&chain);
    project.assert_follows(chain.rewind(5));
    project.assert_follows(chain.mine(2));
}

/// Indexes a development chain of so many blocks, and then one with another genesis.
fn start_over(blocks: u64) {
    let [old, new] = [12, 13].map(|seed| Chain::new(seed).with_id(DEVELOPMENT));
    let nodes = [Server::node(mine_pairs(&old, blocks)), Server::node(new.mine(4))];
    let project = lone("rpc", "${RPC_URL}", "", QUICK);
    let squid = project.set("RPC_URL", &nodes[0].url).start("process");
    project.assert_follows(&old);
    squid.stop().succeeds();
    project.set("RPC_URL", &nodes[1].url);
    project
        .run("process")
        .fails(1, &["squid rollback --to", "0 if a development node has started over"]);
    project.run("rollback --to 0 --yes").succeeds();
    project.set("TO", new.finalize().head().number).run("process").succeeds();
    assert_eq!(project.transfers(), new.transfers());
}

#[test]
fn a_development_node_that_starts_over_stops_it_with_a_remedy_that_works() {
    start_over(30);
}

#[test]
fn a_shorter_fork_on_a_lone_portal_is_rolled_back() {
    let chain = Chain::new(14);
    let portal = Server::portal(mine_pairs(&chain, 30));
    let project = lone("portal", &portal.url, "", QUICK);
    let _squid = project.start("process");
    project.assert_follows(&chain);
    project.assert_follows(chain.rewind(5).mine_logs([payment(1)]));
}

#[test]
fn an_unknown_transaction_type_stops_only_a_manifest_that_stores_transactions() {
    let (chain, log) = (Chain::new(15), payment(1));
    let node = Server::node(chain.mine_logs([log.clone()]).finalize());
    let logs = vec![alloy_primitives::Log::new_unchecked(log.address, log.topics, log.data)];
    let receipt =
        alloy_consensus::Receipt { status: true.into(), cumulative_gas_used: 21_000, logs };
    let receipt = alloy_rlp::encode(receipt.with_bloom());
    let root = |kind: &[u8]| ordered_trie_root_encoded(&[[kind, &receipt].concat()]).to_string();
    let kind = |kind: &str| format!(r#""type":"{kind}""#);
    let rewrites = vec![(root(&[]), root(&[0x55])), (kind("0x0"), kind("0x55"))];
    let gateway = Gateway::new(&node.url, Terms { rewrites, ..Terms::default() });
    // The header's hash is that of the old root.
    let settings = "rpc: {verifyBlockHash: false}";

    let project = lone("rpc", &gateway.url, settings, "");
    project.index(&chain).fails(0, &["type 0x55", "the logs are proven"]);
    assert_eq!(project.transfers(), chain.transfers());
    let more = format!("transactions: [{{where: {{to: {TOKEN}}}}}]\n{GIVES_UP}");
    lone("rpc", &gateway.url, settings, &more)
        .run("process")
        .fails(1, &["type 0x55", "upgrade squid"]);
}

#[test]
fn the_remedy_for_a_fresh_start_works_where_only_the_genesis_was_final() {
    start_over(5);
}

#[test]
fn a_failed_audit_is_not_drawn_again_until_it_passes() {
    let chain = Chain::new(16);
    // Every other block ends with a log that the manifest does not want.
    let other = transfer(holder(9), holder(1), holder(2), U256::ONE);
    for _ in 0..30 {
        mine_pairs(&chain, 1).mine_logs([payment(1), other.clone()]);
    }
    let (honest, liar) = (Server::node(chain.finalize()), Server::node(&chain));
    liar.fail(Fault::DropLog);
    let gateway = with_logs_of(&liar, &honest);
    // One sample catches it every other time.
    let is_caught = |_: &u32| {
        let project = lone("rpc", &gateway.url, "backfill: ranged", "");
        let mut squid = project.set("TO", 60).start("process");
        eventually(|| !squid.is_running() || squid.log().contains("eth_getLogs differs"), true);
        squid.log().contains("eth_getLogs differs")
    };
    let caught = (0..40).filter(is_caught).count();
    assert!(caught >= 10, "{caught} of 40");
}

#[test]
fn a_shorter_fork_is_rolled_back_where_its_head_is_at_a_block_with_no_rows() {
    let chain = Chain::new(17);
    mine_pairs(&chain, 30).mine_with([]).mine_with([]);
    let portal = Server::portal(mine_pairs(&chain, 3));
    let project = lone("portal", &portal.url, "", QUICK);
    let _squid = project.start("process");
    project.assert_follows(&chain);
    project.assert_follows(chain.rewind(6).mine(2));
}

#[test]
fn head_polls_leave_a_rate_limit_room_for_blocks() {
    let chain = Chain::new(18);
    let node = Server::node(mine_pairs(&chain, 2));
    let project = lone("rpc", &node.url, "rateLimit: 5", "");
    let _squid = project.start("process");
    project.assert_follows(&chain);
    // The chain goes on until ten of its new blocks are stored.
    let mut mined = 0;
    while project.transfers().len() < 24 {
        assert!(mined < 150, "{} rows after {mined} blocks", project.transfers().len());
        mine_pairs(&chain, 1);
        mined += 1;
        std::thread::sleep(Duration::from_millis(200));
    }
}

const LOGS_AND_READS: &str = "
logs: [{where: {address: 0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48}}]
reads: [{table: names, for: {table: transfers, column: to}, functions: [name() returns (string)]}]";

/// Some twenty of these fill the queue of blocks.
fn bulk() -> Log {
    Log::new(TOKEN, "Bulk(bytes)", &[], vec![vec![7; 200_000].into()])
}

#[test]
fn contract_reads_pass_a_rate_limit_while_the_blocks_wait_for_them() {
    let chain = Chain::new(19).with_finality(100);
    for number in 0..40 {
        chain.mine_logs([transfer(TOKEN, holder(0), holder(number), U256::ONE), bulk()]);
    }
    let node = Server::node(&chain);
    let project = lone("rpc", &node.url, "rateLimit: 30", LOGS_AND_READS);
    let _squid = project.start("process");
    project.assert_follows(&chain);
}

#[test]
fn a_throttled_portal_that_delivers_is_kept_for_the_last_blocks_of_a_backfill() {
    let chain = Chain::new(20);
    let portal = Server::portal(mine_pairs(&chain, 60));
    let gateway = Gateway::new(&portal.url, Terms { most_lines: Some(10), ..Terms::default() });
    index_without_a_switch(&chain, 0, &source("portal", "primary", &gateway.url, "rateLimit: 4"));
}

#[test]
fn a_node_is_not_blamed_for_the_time_that_its_blocks_wait_in_the_queue() {
    let chain = Chain::new(21).with_finality(100);
    let node = Server::node(chain.mine_with([]));
    let terms = Terms {
        delay: Duration::from_millis(100),
        intercept: Some(|_, request| {
            if request.to_string().contains("eth_call") {
                tokio::task::block_in_place(|| std::thread::sleep(Duration::from_secs(9)));
            }
            None
        }),
        ..Terms::default()
    };
    let gateway = Gateway::new(&node.url, terms);
    let project = lone("rpc", &gateway.url, "", LOGS_AND_READS);
    let squid = project.start("process");
    project.assert_follows(&chain);
    for _ in 0..48 {
        chain.mine_logs([payment(1), bulk(), bulk()]);
        std::thread::sleep(Duration::from_millis(50));
    }
    project.assert_follows(&chain);
    assert!(!squid.log().contains("unhealthy"), "{}", squid.log());
}
