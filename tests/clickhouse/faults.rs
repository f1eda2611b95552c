//! What readers and materialized views see when writes fail, and when writers compete.

use std::{thread, time::Duration};

use nix::sys::signal::Signal;

use super::{HEIGHT, Setup, proxy::Mishap};
use crate::{
    sim::Chain,
    support::{Project, TRANSFERS, eventually},
};

const RAW: &str = "logs: [{}]";
const FINAL_INSERT: &str = "insert into …squid_final_transfers";

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn the_views_follow_reorgs_and_a_materialized_view_sees_only_final_rows() {
    let chain = Chain::new(1).with_finality(6);
    let setup = Setup::new(&[TRANSFERS], chain.mine(30));
    setup.keep_balances();
    for depth in [1, 5] {
        let _killed = setup.project.start("process");
        setup.assert_follows(chain.mine(3));
        setup.assert_follows(chain.reorg(depth));
        chain.reorg(2);
    }
    setup.project.index(chain.mine(20));
    setup.assert_follows(&chain);
    setup.assert_balances(&chain);
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_write_counts_once_if_its_reply_is_lost_or_it_arrives_late() {
    let chain = Chain::new(1);
    let setup = Setup::new(&[TRANSFERS, RAW], &chain);
    setup.keep_balances();
    for mishap in [Mishap::Refused, Mishap::ReplyLost, Mishap::Late] {
        // From the source, and then from the tip's table.
        setup.proxy.spoil(&format!("{FINAL_INSERT}…Native"), mishap);
        setup.project.index(chain.mine(10));
        let squid = setup.project.start("process");
        setup.proxy.spoil("insert into …squid_tip_transfers…Native", mishap);
        setup.proxy.spoil("insert into …squid_state", mishap);
        setup.assert_follows(chain.mine(5));
        setup.proxy.spoil(&format!("{FINAL_INSERT}…select"), mishap);
        chain.finalize().mine(1);
        setup.proxy.wait_until_spoiled();
        setup.assert_follows(&chain);
        squid.stop().succeeds();
        setup.project.index(&chain);
    }
    assert_eq!(setup.proxy.deliver_late(), 4);
    setup.assert_follows(&chain);
    setup.assert_balances(&chain);
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_late_copy_from_the_tip_counts_once_although_its_parts_have_merged_since() {
    let chain = Chain::new(1).with_finality(100);
    let setup = Setup::new(&[TRANSFERS], &chain);
    setup.keep_balances();
    setup.rows("system stop merges squid_tip_transfers");
    let _squid = setup.project.start("process");
    (0..4).for_each(|_| setup.assert_follows(chain.mine(3)));
    setup.proxy.spoil(&format!("{FINAL_INSERT}…select"), Mishap::Late);
    chain.finalize().mine_with([]);
    setup.proxy.wait_until_spoiled();
    setup.wait_for("select max(settled) from squid_state", &[chain.finalized() + 1]);
    setup.rows("system start merges squid_tip_transfers");
    setup.rows("optimize table squid_tip_transfers final");
    assert_eq!(setup.proxy.deliver_late(), 1);
    assert_eq!(setup.rows(Project::TRANSFER_ROWS), chain.transfers());
    setup.assert_balances(&chain);
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn rows_that_reached_only_some_tables_stay_unseen_and_are_checked_when_written_again() {
    let chain = Chain::new(1);
    let setup = Setup::new(&[TRANSFERS, RAW], chain.mine(10).finalize());
    setup.project.run("migrate").succeeds();
    (0..1000).for_each(|_| setup.proxy.spoil(FINAL_INSERT, Mishap::Refused));
    let killed = setup.project.start("process");
    setup.wait_for("select count() > 0 from squid_final_logs", &[1]);
    drop(killed);
    assert_eq!(setup.rows("select count() from logs"), ["0"]);

    // As a server does that has kept the token in a crash, and lost the rows.
    setup.proxy.heal();
    setup.proxy.spoil(FINAL_INSERT, Mishap::Answered(""));
    setup.project.index(&chain).fails(0, &["stored in part"]);
    setup.assert_follows(&chain);
    let logs = chain.blocks().iter().map(|block| block.logs().count()).sum::<usize>();
    assert_eq!(setup.rows("select count() from logs"), [logs.to_string()]);
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_materialized_view_can_be_filled_again_while_a_write_is_unfinished() {
    let chain = Chain::new(1);
    let setup = Setup::new(&[TRANSFERS], &chain);
    setup.keep_balances();
    setup.project.index(chain.mine(10));
    (0..1000).for_each(|_| setup.proxy.spoil(FINAL_INSERT, Mishap::ReplyLost));
    let killed = setup.project.set("TO", chain.mine(10).finalize().head().number).start("process");
    killed.wait_for_log("will be tried again");
    drop(killed);
    setup.proxy.heal();
    setup.fill_balances_again();
    setup.project.index(&chain);
    setup.assert_balances(&chain);
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_second_writer_stands_by_and_one_that_wakes_up_late_stores_nothing() {
    let chain = Chain::new(1).with_finality(4);
    let setup = Setup::new(&[TRANSFERS], chain.mine(10));
    setup.keep_balances();
    let first = setup.project.start("process");
    setup.assert_follows(&chain);
    let second = setup.project.start("process");
    second.wait_for_log("standing by");
    setup.project.run("rollback --to 2 --yes").fails(1, &["is writing chain eth: stop it first"]);

    first.signal(Signal::SIGSTOP);
    setup.assert_follows(chain.reorg(2).mine(10));
    first.signal(Signal::SIGCONT);
    first.wait_for_log("standing by");
    second.stop().succeeds();
    setup.assert_follows(chain.mine(3));
    first.stop().succeeds();
    setup.project.index(&chain);
    setup.assert_balances(&chain);
}

/// Were the parts picked first, a commit between the two reads would leave a hole.
#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_view_reads_the_state_before_it_picks_its_parts() {
    let chain = Chain::new(1);
    let setup = Setup::new(&[TRANSFERS], &chain);
    setup.project.index(chain.mine(5));
    let view = setup.rows("select as_select from system.tables where database = currentDatabase() and name = 'transfers' format TSVRaw");
    let slow = view.join(" ").replace("revision)", "revision + sleep(3))");
    assert!(slow.contains("sleep"));
    setup.rows(&format!("create view slow as {slow}"));
    let (database, count) = (&setup.database, "select count() from slow");
    let running =
        format!("select count() from system.processes where query = '{count}' and elapsed > 0.2");
    let seen = thread::scope(|scope| {
        let reader = scope.spawn(|| database.rows(count));
        eventually(|| database.rows(&running), ["1"]);
        database.rows("insert into squid_final_transfers (block_number) values (1)");
        reader.join().unwrap()
    });
    assert_eq!(seen, [(chain.transfers().len() + 1).to_string()]);
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn fast_blocks_share_inserts_and_old_partitions_leave_the_tips_tables() {
    let chain = Chain::new(1).with_finality(5);
    let setup = Setup::new(&[TRANSFERS], chain.mine(3));
    let squid = setup.project.start("process");
    setup.assert_follows(&chain);
    let started = std::time::Instant::now();
    for _ in 0..200 {
        chain.mine(1);
        thread::sleep(Duration::from_millis(10));
    }
    setup.assert_follows(&chain);
    let inserts =
        setup.proxy.seen().into_iter().filter(|(url, _)| url.contains("squid_tip_transfers"));
    // However slow the machine is, there are at most five a second.
    assert!(inserts.count() as u128 <= 5 + started.elapsed().as_millis() / 200);

    let old = "select count() > 0 from squid_tip_transfers where block_number < 1000";
    assert_eq!(setup.rows(old), ["1"]);
    (0..2000).for_each(|_| _ = chain.mine_with([]));
    setup.wait_for(HEIGHT, &[chain.head().number]);
    eventually(|| (chain.mine(1), setup.rows(old)).1, ["0"]);
    setup.assert_follows(&chain);
    squid.stop().succeeds();
    assert_eq!(setup.rows(Project::TRANSFER_ROWS), chain.transfers());
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_rollback_does_not_overtake_the_insert_of_a_killed_writer() {
    let chain = Chain::new(1);
    let setup = Setup::new(&[TRANSFERS], &chain);
    setup.project.index(chain.mine(10));
    (0..1000).for_each(|_| setup.proxy.spoil(FINAL_INSERT, Mishap::Late));
    let killed = setup.project.set("TO", chain.mine(10).finalize().head().number).start("process");
    killed.wait_for_log("will be tried again");
    drop(killed);
    setup.proxy.heal();
    let rollback = setup.project.start("rollback --to 5 --yes");
    rollback.wait_for_log("waiting for the last insert");
    assert!(setup.proxy.deliver_late() > 0);
    rollback.wait().succeeds();
    setup.project.index(&chain);
    setup.assert_follows(&chain);
}
