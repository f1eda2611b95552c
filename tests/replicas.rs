//! Two processes for one chain.

use nix::sys::signal::Signal;

use crate::support::{eventually, free_port, from_portal, metric};

#[test]
fn a_replica_writes_nothing_until_the_leader_dies() {
    let (project, chain, _portal) = from_portal(&[], 20);
    let leader = project.start("process");
    project.assert_follows(&chain);
    let replica = project.start("process");
    replica.wait_for_log("replica");
    project.assert_follows(chain.mine(5));
    assert!(!replica.log().contains("resuming"));
    drop(leader);
    project.assert_follows(chain.reorg(3));
}

#[test]
fn a_leader_that_was_replaced_stops_reporting_its_old_position() {
    let port = free_port();
    let (project, chain, _portal) = from_portal(&["prometheus: {port: '${PORT}'}"], 20);
    let leader = project.set("PORT", port).start("process");
    eventually(|| metric(port, "sqd_processor_last_block"), Some(20.0));
    let sessions = project
        .rows("select pid from pg_stat_activity where datname = current_database() and application_name = 'squid'");
    let _replica = project.set("PORT", free_port()).start("process");
    leader.signal(Signal::SIGSTOP);
    project.rows(&format!(
        "select pg_terminate_backend(pid) from unnest(array[{}]) pid",
        sessions.join(",")
    ));
    project.assert_follows(chain.reorg(3));
    leader.signal(Signal::SIGCONT);
    eventually(
        || ["sqd_processor_last_block", "sqd_fallback_active"].map(|name| metric(port, name)),
        [Some(-1.0), None],
    );
    project.assert_follows(&chain);
}

/// Waits out the 20 seconds of silence that a leader is allowed.
#[test]
fn a_paused_leader_is_replaced_and_commits_nothing_more() {
    let (project, chain, _portal) = from_portal(&[], 20);
    let leader = project.start("process");
    project.assert_follows(&chain);
    let replica = project.start("process");
    replica.wait_for_log("standing by");
    leader.signal(Signal::SIGSTOP);
    project.assert_follows(chain.reorg(3));
    leader.signal(Signal::SIGCONT);
    leader.wait_for_log("standing by");
    project.assert_follows(chain.mine(2));
    replica.stop().succeeds();
    project.assert_follows(chain.mine(2));
}
