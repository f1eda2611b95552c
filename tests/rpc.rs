//! From a node into Postgres.

use alloy_primitives::{Address, U256};

use crate::{
    sim::{Call, Chain, Fault, Server, TOKEN, Transaction, holder, transfer},
    support::{Project, TRANSFERS, eventually, manifest},
};

fn project(settings: &str, chain: &Chain) -> (Project, Server) {
    let source = format!("sources: [{{type: rpc, url: '${{RPC_URL}}', {settings}}}]");
    let project = Project::new(&manifest(&[TRANSFERS, &source, "policy: {allDownPollMs: 50}"]));
    let node = Server::node(chain);
    project.set("RPC_URL", &node.url);
    (project, node)
}

#[test]
fn both_backfills_reach_the_tip_and_follow_reorgs() {
    for backfill in ["verified", "ranged"] {
        let chain = Chain::new(2);
        let (project, _node) = project(&format!("backfill: {backfill}"), chain.mine(150));
        let _squid = project.start("process");
        project.assert_follows(&chain);
        project.assert_follows(chain.reorg(6));
        // As long as the branch that it replaces.
        project.assert_follows(chain.rewind(2).mine(2));
    }
}

#[test]
fn a_node_gives_the_portals_tables() {
    let chain = Chain::new(3);
    let call =
        |to, failed| Call { to: holder(to), input: vec![1, 2, 3, 4, to as u8].into(), failed };
    chain.mine(20).mine_with([
        Transaction {
            from: holder(9),
            call: call(1, false),
            inner: vec![call(2, false), call(3, true)],
            logs: vec![],
        },
        Transaction { from: holder(9), call: call(2, true), ..Transaction::default() },
    ]);
    let items = format!(
        "fields:
  block: [hash, timestamp, gasUsed]
  log: [address, topics, data, transactionHash]
  transaction: [hash, from, to, input, sighash, nonce, status, gasUsed]
  trace: [callFrom, callTo, callInput, callSighash, error, subtraces]
logs: [{{where: {{address: {TOKEN}, topic1: '{}'}}, include: [transaction, transactionLogs]}}]
transactions: [{{where: {{from: {}}}}}]
traces: [{{where: {{callTo: {}}}, include: [parents]}}]",
        holder(1).into_word(),
        holder(9),
        holder(3)
    );
    let [from_portal, from_node] =
        [("portal", Server::portal(&chain)), ("rpc", Server::node(&chain))].map(
            |(kind, server)| {
                let project = Project::new(&manifest(&[
                    &items,
                    &format!("sources: [{{type: {kind}, url: '{}'}}]", server.url),
                ]));
                project.index(&chain);
                ["blocks", "logs", "transactions", "traces"]
                    .map(|table| project.rows(&format!("select t::text from {table} t order by 1")))
            },
        );
    assert!(from_portal.iter().all(|rows| rows.len() >= 2), "{from_portal:?}");
    assert_eq!(from_portal, from_node);
}

#[test]
fn a_dropped_or_forged_log_never_reaches_the_database() {
    for fault in [Fault::DropLog, Fault::ForgeLog] {
        let chain = Chain::new(4);
        let (project, node) = project("", chain.mine(30));
        let squid = project.start("process");
        project.assert_follows(&chain);
        let stored = project.transfers();
        node.fail(fault);
        let log = transfer(TOKEN, holder(1), holder(2), U256::from(7));
        // Twice, so that the bloom is the same without one.
        chain.mine_logs([log.clone(), log]);
        squid.wait_for_log("rpc: {verifyReceiptsRoot: false}");
        assert_eq!(project.transfers(), stored);
        node.heal();
        project.assert_follows(&chain);
    }
}

#[test]
fn a_sparse_range_takes_few_requests_and_adapts_to_a_limit() {
    let chain = Chain::new(5);
    for number in 1..=3000 {
        let token = if number % 700 == 0 { TOKEN } else { Address::ZERO };
        chain
            .mine_with((token == TOKEN).then(|| {
                Transaction::emitting([transfer(token, holder(1), holder(2), U256::ONE)])
            }));
    }
    for (limit, most_requests) in [(u64::MAX, 30), (100, 120)] {
        let (project, node) = project("backfill: ranged", &chain);
        node.fail(Fault::RangeLimit(limit));
        project.index(&chain);
        assert_eq!(project.transfers(), chain.transfers());
        assert!(node.requests() <= most_requests, "{} requests", node.requests());
    }
}

#[test]
fn a_node_on_another_network_is_refused() {
    let chain = Chain::new(6).with_id(8453);
    let (project, _node) = project("network: ethereum-mainnet", chain.mine(20));
    let probe = project.run("probe").fails(1, &[]);
    assert!(probe.stdout.contains("it is on chain 8453"), "{}", probe.stdout);
    let squid = project.start("process");
    squid.wait_for_log("it is on chain 8453");
    eventually(|| project.try_rows("select count(*) from transfers"), Ok(vec!["0".into()]));
}

#[test]
fn a_chain_with_no_preset_keeps_the_checks_that_hold() {
    let chain = Chain::new(7).with_id(424_242);
    let (project, _node) = project("", chain.mine(40));
    let outcome = project
        .index(&chain)
        .fails(0, &["parity with the Portal is not proven", "verifyReceiptsRoot"]);
    assert_eq!(outcome.stderr.matches("no preset").count(), 1);
    assert_eq!(project.transfers(), chain.transfers());
}

#[test]
fn a_node_without_block_receipts_is_asked_for_each() {
    let chain = Chain::new(8);
    let (project, node) = project("", chain.mine(40));
    node.fail(Fault::Refuse("eth_getBlockReceipts"));
    project.index(&chain).fails(0, &["one by one"]);
    assert_eq!(project.transfers(), chain.transfers());
}

#[test]
fn a_finalized_tag_that_stops_working_makes_no_block_final() {
    let chain = Chain::new(9).with_finality(1100);
    (0..1200).for_each(|_| _ = chain.mine_with([]));
    let (project, node) = project("", &chain);
    let _squid = project.start("process");
    project.assert_follows(&chain);
    node.fail(Fault::Refuse("finalized"));
    // Long enough to be asked for the tag again.
    let asked = node.requests();
    while node.requests() < asked + 300 {
        project.assert_follows(chain.mine(1));
    }
    assert_eq!(project.rows("select finalized_height from eth_processor.squid_status"), ["100"]);
}

#[test]
fn a_quiet_range_that_turns_busy_is_read_whole() {
    let chain = Chain::new(10);
    (0..1500).for_each(|_| _ = chain.mine_with([]));
    let (project, _node) = project("", chain.mine(300));
    project.index(&chain);
    assert_eq!(project.transfers(), chain.transfers());
}

#[test]
fn a_large_reply_is_read_whole_and_an_oversized_head_is_refused() {
    let chain = Chain::new(11);
    let bulky = Call { input: vec![7; 17 << 20].into(), ..Call::default() };
    chain.mine_with([Transaction {
        call: bulky,
        ..Transaction::emitting([transfer(TOKEN, holder(1), holder(2), U256::ONE)])
    }]);
    let (project, node) = project("", &chain);
    project.index(&chain);
    assert_eq!(project.transfers(), chain.transfers());
    node.fail(Fault::Reply(200, " ".repeat(33 << 20)));
    project.start("process").wait_for_log("too big: over 32 MB");
}

#[test]
fn a_forgery_that_would_hash_alike_or_skip_a_check_is_caught() {
    for (chain_id, text, forgery, check) in [
        (1, r#""gasPrice":"0x1""#, r#""gasPrice":"-1""#, "verifyTxRoot failed"),
        (1, r#""status":"0x1""#, r#""root":"0x01","status":"0x0""#, "verifyReceiptsRoot failed"),
        (137, r#""type":"0x0","hash""#, r#""type":"0x7f","hash""#, "verifyTxRoot failed"),
    ] {
        let chain = Chain::new(12).with_id(chain_id);
        let (project, node) = project("", chain.mine(10));
        node.fail(Fault::Rewrite(text, forgery));
        project.start("process").wait_for_log(check);
        assert_eq!(project.transfers(), [""; 0]);
    }
}
