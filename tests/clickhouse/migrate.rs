//! A database whose manifest has changed must equal one that was filled from nothing.

use alloy_primitives::{Address, U256};

use super::{HEIGHT, Setup, proxy::Mishap};
use crate::{
    sim::{Chain, Log, WITNESS, holder},
    support::{Project, TRANSFERS},
};

const MADE: &str = "events:\n  - {table: made, signature: 'Made(address[] children)', address: 0xf1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1}";
const PINGS: &str =
    "  - {table: pings, signature: Ping(uint8 n), factory: {table: made, column: children}}";
const READS: &str = "reads: [{table: details, for: {table: made, column: children}, functions: [name() returns (string)]}]";
const IS_WHOLE: &str =
    "select JSONExtractRaw(argMax(state, revision), 'refill') = 'null' from squid_state";

/// Each block has a new child, and a ping and a misfit of an earlier one.
fn breed(chain: &Chain, blocks: u64) -> &Chain {
    for _ in 0..blocks {
        let number = chain.head().number + 1;
        let children = alloy_dyn_abi::DynSolValue::Array(vec![holder(number).into()]);
        let ping =
            |n: u64| Log::new(holder(number / 2), "Ping(uint8)", &[], vec![U256::from(n).into()]);
        let made = Log::new(Address::repeat_byte(0xf1), "Made(address[])", &[], vec![children]);
        let odd = Log::new(Address::repeat_byte(0xf1), "Made(address[])", &[], vec![]);
        chain.mine_logs([made, odd, ping(number), ping(1000)]);
    }
    chain
}

#[track_caller]
fn assert_equals_clean_run(setup: &Setup, parts: &[&str], chain: &Chain, tables: &[&str]) {
    let clean = Setup::new(parts, &chain.snapshot());
    clean.project.set("TO", chain.head().number);
    let _squid = clean.project.start("process");
    clean.wait_for(HEIGHT, &[chain.head().number]);
    setup.wait_for(IS_WHOLE, &[1]);
    for table in tables {
        let select = format!("select * from {table} order by all");
        assert!(!clean.rows(&select).is_empty(), "{table} is empty");
        setup.wait_for(&select, &clean.rows(&select));
    }
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_factorys_new_tables_are_filled_whatever_request_fails() {
    let (chain, all) = (Chain::new(1).with_finality(4), [MADE, PINGS, READS]);
    let setup = Setup::new(&[MADE], breed(&chain, 20));
    let killed = setup.project.start("process");
    setup.wait_for(HEIGHT, &[20]);
    drop(killed);
    setup.proxy.spoil("create or replace view", Mishap::Refused);
    setup.proxy.spoil("insert into …squid_refill_…pings", Mishap::ReplyLost);
    setup.proxy.spoil("insert into …squid_refill_…misfits…select", Mishap::ReplyLost);
    setup.proxy.spoil("exchange tables…details", Mishap::ReplyLost);
    breed(&chain, 10);
    let tables = ["made", "pings", "details", "squid_misfits"];
    for _ in 0..2 {
        let _killed = setup.declare(&all).start("process");
        setup.proxy.wait_until_spoiled();
        assert_equals_clean_run(&setup, &all, breed(&chain, 5), &tables);
    }
    setup.wait_for("select count() from system.tables where database = currentDatabase() and name like 'squid_refill%'", &[0]);
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn new_columns_and_reads_are_filled_and_the_old_process_stops() {
    let chain = Chain::new(1).with_finality(4);
    let setup = Setup::new(&[TRANSFERS, "logs: [{}]"], chain.mine(20));
    setup.keep_balances();
    let old = setup.project.start("process");
    setup.assert_follows(&chain);
    let reads = format!(
        "reads:\n  - {{table: seen, on: transfers, address: {WITNESS}, function: 'seen(address who) returns (bytes32 hash)', args: [$to]}}\n  - {{table: ticks, every: {{blocks: 3}}}}"
    );
    let wider = [TRANSFERS, "logs: [{}]", "fields: {log: [address, topics]}", &reads];
    let said = setup.declare(&wider).run("migrate").succeeds().stdout;
    assert!(said.contains("add address, topic0") && said.contains("create table seen"), "{said}");
    old.wait().fails(1, &["has been migrated to another manifest"]);
    assert!(setup.project.run("status").stdout.contains("incomplete"));
    setup.declare(&[TRANSFERS, "logs: [{}]"]).run("process").fails(1, &["migrated away"]);

    setup.declare(&wider).index(chain.mine(10));
    assert_equals_clean_run(&setup, &wider, &chain, &["transfers", "logs", "seen", "ticks"]);
    setup.assert_balances(&chain);
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn what_loses_rows_or_cannot_be_migrated_is_refused_with_the_remedy() {
    let chain = Chain::new(1);
    let setup = Setup::new(&[TRANSFERS], &chain);
    setup.keep_balances();
    setup.project.index(chain.mine(20));

    let later = [TRANSFERS, "range: {from: 11, to: 20}"];
    setup.declare(&later).run("process").fails(1, &["squid migrate --allow-data-loss"]);
    setup.project.run("migrate --allow-data-loss").succeeds();
    setup.project.run("process").fails(0, &["balances_view has missed a change"]);
    assert_equals_clean_run(&setup, &later, &chain, &["transfers"]);

    let renamed = TRANSFERS.replace("table: transfers", "table: balances");
    setup
        .declare(&[&renamed])
        .run("migrate")
        .fails(1, &["`balances` exists, and this chain did not make it"]);

    setup.rows("drop view balances_view");
    let signed = TRANSFERS.replace("uint256", "int256");
    let remedy = "drop table `squid_final_transfers`, `squid_tip_transfers`";
    setup.declare(&[&signed]).run("migrate --allow-data-loss").fails(1, &[remedy]);
    assert!(setup.project.command(&["sql", remedy]).status().unwrap().success());
    setup.project.index(&chain);
    assert_eq!(setup.rows("select count() from transfers"), ["0"]);
    setup.rows(remedy);
    setup.declare(&[TRANSFERS]).run("migrate").succeeds();
    setup.project.index(&chain);
    assert_eq!(setup.rows(Project::TRANSFER_ROWS), chain.transfers());
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_refilled_table_refuses_a_late_insert_and_takes_its_blocks_again_after_a_rollback() {
    let (chain, wider) = (Chain::new(1), ["logs: [{}]", "fields: {log: [address]}"]);
    let setup = Setup::new(&wider[..1], &chain);
    setup.proxy.spoil("insert into …squid_final_logs", Mishap::Late);
    setup.project.index(chain.mine(10));
    setup.declare(&wider).index(&chain);
    let select = "select * from logs order by all";
    let stored = setup.rows(select);
    setup.proxy.wait_until_spoiled();
    assert_eq!(setup.proxy.deliver_late(), 0);
    assert_eq!(setup.rows(select), stored);

    setup.project.run("rollback --to 2 --yes").succeeds();
    assert_ne!(setup.rows(select), stored);
    setup.project.index(&chain);
    assert_eq!(setup.rows(select), stored);
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_table_that_leaves_keeps_the_rows_that_were_not_final_yet() {
    let chain = Chain::new(1).with_finality(8);
    let setup = Setup::new(&[MADE, PINGS], breed(&chain, 20));
    let squid = setup.project.start("process");
    setup.wait_for(HEIGHT, &[20]);
    squid.stop().succeeds();
    let pings = setup.rows("select n from pings order by 1");
    setup.project.edit("squid.yaml", PINGS, "").run("migrate").succeeds();
    setup.project.index(breed(&chain, 20));
    assert_eq!((pings.len(), setup.rows("select n from pings order by 1")), (19, pings));
}
