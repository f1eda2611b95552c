//! From a Portal into Postgres.

use nix::sys::signal::Signal;

use crate::{
    sim::{Fault, TOKEN, transfer},
    support::{eventually, free_port, from_portal, metric, page},
};

#[test]
fn a_bounded_run_includes_its_last_block_and_resumes_after_it() {
    let (project, chain, _portal) = from_portal(&[], 50);
    project.index(&chain);
    assert_eq!(project.transfers(), chain.transfers());
    project.index(chain.mine(30)).fails(0, &["resuming chain eth after block 50"]);
    assert_eq!(project.transfers(), chain.transfers());
    let times = "select distinct extract(epoch from block_timestamp)::bigint - 12 * block_number from transfers";
    assert_eq!(project.rows(times), ["1700000000"]);
}

#[test]
fn a_bounded_run_waits_until_its_last_block_is_final() {
    let (project, chain, _portal) = from_portal(&[], 30);
    let mut squid = project.set("TO", 30).start("process");
    project.assert_follows(&chain);
    squid.wait_for_log("waiting for block 30 to be final");
    assert!(squid.is_running());
    chain.rewind(4).mine(4).finalize();
    squid.wait().succeeds();
    assert_eq!(project.transfers(), chain.transfers());
}

#[test]
fn reorgs_undo_only_their_own_blocks() {
    let (project, chain, _portal) = from_portal(&[], 60);
    let _squid = project.start("process");
    project.assert_follows(&chain);
    let versions = "select xmin::text, ctid from transfers where block_number <= 50 order by block_number, log_index";
    let history = project.rows(versions);
    for depth in [2, 1, 9, 5, 5] {
        project.assert_follows(chain.reorg(depth));
    }
    assert_eq!(project.rows(versions), history);
    let sessions = "select count(*) <= 3 from pg_stat_activity where datname = current_database()";
    eventually(|| project.rows(sessions), ["t"]);
}

#[test]
fn a_reorg_while_squid_was_stopped_is_found() {
    let (project, chain, _portal) = from_portal(&[], 40);
    let squid = project.start("process");
    project.assert_follows(&chain);
    squid.stop().succeeds();
    project.index(chain.reorg(7).mine(40));
    assert_eq!(project.transfers(), chain.transfers());
}

#[test]
fn a_reorg_below_finality_stops_the_run_until_it_is_rolled_back() {
    let (project, chain, _portal) = from_portal(&[], 40);
    project.index(&chain);
    let stored = project.transfers();
    chain.reorg(15).mine(20);
    project.run("process").fails(1, &["squid rollback"]);
    assert_eq!(project.transfers(), stored);
    project.run("rollback --to 25 --yes").succeeds();
    project.index(&chain);
    assert_eq!(project.transfers(), chain.transfers());
}

#[test]
fn a_start_among_unfinalized_blocks_survives_a_reorg_from_below_it() {
    let (project, chain, _portal) = from_portal(&["range: {from: 37}"], 40);
    let _squid = project.start("process");
    project.wait_for_head("eth", &chain);
    project.wait_for_head("eth", chain.reorg(8).mine(5));
    let is_wanted = |row: &String| row.split('|').next().unwrap().parse::<u64>().unwrap() >= 37;
    assert_eq!(
        project.transfers(),
        chain.transfers().into_iter().filter(is_wanted).collect::<Vec<_>>()
    );
}

#[test]
fn finalized_only_stores_nothing_above_the_mark() {
    let (project, chain, _portal) = from_portal(&["finalizedOnly: true"], 40);
    let _squid = project.start("process");
    project.assert_follows(chain.snapshot().rewind(10));
    project.assert_follows(chain.reorg(9).mine(4).snapshot().rewind(10));
}

#[test]
fn a_lone_portal_is_tried_for_as_long_as_it_takes() {
    let (project, chain, portal) = from_portal(&["policy: {allDownPollMs: 50}"], 20);
    let squid = project.start("process");
    let faults = [
        (503, "upstream is down"),
        (429, "slow down"),
        (400, "unknown field"),
        (200, "<html>a proxy</html>"),
    ];
    for (status, words) in faults {
        project.assert_follows(&chain);
        portal.fail(Fault::Reply(status, words.into()));
        chain.mine(3);
        squid.wait_for_log(words);
        portal.heal();
    }
    project.assert_follows(&chain);
}

#[test]
fn a_reply_that_is_cut_off_loses_no_block() {
    let (project, chain, portal) = from_portal(&[], 200);
    portal.fail(Fault::CutOff);
    let _squid = project.start("process");
    eventually(
        || project.try_rows("select height > 150 from eth_processor.squid_status"),
        Ok(vec!["t".into()]),
    );
    portal.heal();
    project.assert_follows(&chain);
}

#[test]
fn a_key_is_sent_and_never_shown() {
    let source = "sources: [{type: portal, url: '${PORTAL_URL}?token=url-secret', headers: {x-api-key: header-secret}}]";
    let (project, _chain, portal) = from_portal(&[source], 5);
    portal.fail(Fault::Reply(401, "neither url-secret nor header-secret is valid".into()));
    let squid = project.start("process");
    squid.wait_for_log("is valid");
    eventually(|| project.run("status").stdout.contains("is valid"), true);
    assert_eq!(portal.last_headers()["x-api-key"], "header-secret");
    let stored = project.rows(
        "select s::text, b::text from eth_processor.squid_status s, eth_processor.squid_build b",
    );
    let shown =
        [squid.log(), project.run("status").stdout, project.run("probe").stdout, stored.concat()]
            .concat();
    assert!(!shown.contains("-secret"), "{shown}");
}

#[test]
fn a_query_past_the_portals_limits_is_split() {
    let request = |n| format!("  - where: {{address: 0x{n:040x}, topic1: 0x{n:064x}}}\n");
    let many = (0..7000).map(|n| format!("0x{n:040x}")).collect::<Vec<_>>().join(",");
    let logs = format!(
        "logs:\n{}  - where: {{address: [{many}, 0x{}]}}",
        (0..120).map(request).collect::<String>(),
        "70".repeat(20)
    );
    let (project, chain, _portal) = from_portal(&[&logs], 40);
    let _squid = project.start("process");
    project.assert_follows(&chain);
    project.assert_follows(chain.reorg(4));
    let others = chain.blocks().iter().map(|block| block.logs().count()).sum::<usize>()
        - chain.transfers().len();
    assert_eq!(project.rows("select count(*) from logs"), [others.to_string()]);
}

#[test]
fn a_lost_connection_is_ridden_out() {
    let (project, chain, _portal) = from_portal(&[], 20);
    let _squid = project.start("process");
    for _ in 0..3 {
        project.assert_follows(&chain);
        project.rows("select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and application_name = 'squid'");
        chain.reorg(2).mine(3);
    }
    project.assert_follows(&chain);
}

#[test]
fn a_failed_write_stops_the_run_with_its_own_error_and_keeps_the_position() {
    let (project, chain, _portal) = from_portal(&[], 20);
    project.index(&chain);
    let stored = project.transfers();
    project.rows("alter table transfers add constraint early check (block_number <= 20)");
    chain.mine_logs([transfer(TOKEN, Default::default(), Default::default(), Default::default())]);
    let outcome = project.run("process").fails(1, &["early"]);
    assert!(!outcome.stderr.contains("aborted"));
    assert_eq!(
        (project.transfers(), project.rows("select height from eth_processor.squid_status")),
        (stored, vec!["20".into()])
    );
    assert!(project.run("status").stdout.contains("failed"));
}

#[test]
fn a_signal_ends_a_run_that_waits_for_its_portal() {
    for (fault, to, signal, code) in [
        (Fault::Hang, "", Signal::SIGINT, 0),
        (Fault::Hang, "15", Signal::SIGTERM, 143),
        (Fault::down(), "", Signal::SIGTERM, 0),
    ] {
        let (project, _chain, portal) = from_portal(&[], 20);
        portal.fail(fault);
        let squid = project.set("TO", to).start("process");
        eventually(|| portal.requests() > 0, true);
        squid.signal(signal);
        squid.wait().fails(code, &[]);
    }
}

#[test]
fn progress_shows_in_metrics_status_and_json_logs() {
    let port = free_port();
    let (project, chain, _portal) = from_portal(&[&format!("prometheus: {{port: {port}}}")], 30);
    let squid = project.start("process --log-format json");
    project.assert_follows(&chain);
    for (series, value) in [("last_block", 30.0), ("chain_height", 30.0), ("sync_ratio", 1.0)] {
        eventually(|| metric(port, &format!("sqd_processor_{series}")), Some(value));
    }
    assert_eq!(["health", "ready"].map(|path| page(port, path).0), [200, 200]);
    let status: serde_json::Value =
        serde_json::from_str(&project.run("status --json").succeeds().stdout).unwrap();
    assert_eq!(
        (&status["chains"][0]["height"], &status["chains"][0]["running"]),
        (&30.into(), &true.into())
    );
    project.run("process").fails(1, &["cannot listen", "prometheus.port"]);
    let log = squid.stop().succeeds().stderr;
    assert!(
        log.lines().count() > 1
            && log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok())
    );
}

#[test]
fn a_reply_nested_too_deeply_is_a_failure_of_the_source() {
    let (project, chain, portal) = from_portal(&[], 20);
    portal.fail(Fault::Reply(200, format!("{{\"header\": {}\n", "[".repeat(1_000_000))));
    let squid = project.start("process");
    squid.wait_for_log("not Portal data");
    portal.heal();
    project.assert_follows(&chain);
}
