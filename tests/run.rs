//! `squid run`, and the manifests under `deploy/`.

use std::fs;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use regex::Regex;
use serde_json::Value;

use crate::{
    sim::{Chain, Fault, Server, TOKEN, holder, transfer},
    support::{
        Connection, Process, Project, TRANSFERS, eventually, free_port, from_portal, manifest, page,
    },
};

/// Chain `eth`, and `bsc` with a source and a schema of its own.
fn two_chains() -> (Project, [Chain; 2], [Server; 2]) {
    let second = manifest(&[TRANSFERS, "schema: bsc"])
        .replace("chains:\n  eth", "  bsc")
        .replace("PORTAL_", "BSC_");
    let (project, chains) =
        (Project::new(&(manifest(&[TRANSFERS]) + &second)), [1, 2].map(Chain::new));
    let portals = chains.each_ref().map(|chain| Server::portal(chain.mine(20)));
    project.set("PORTAL_URL", &portals[0].url).set("BSC_URL", &portals[1].url);
    (project, chains, portals)
}

fn status(project: &Project, chain: &str, key: &str) -> Value {
    let report: Value =
        project.run(&format!("status --json --chain {chain}")).succeeds().stdout.parse().unwrap();
    report["chains"][0][key].clone()
}

fn child(parent: &Process, chain: &str) -> Pid {
    let is_it = |pid: &i32| {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
        read("status").contains(&format!("PPid:\t{}\n", parent.id()))
            && read("cmdline").ends_with(&format!("--chain={chain}\0"))
    };
    let mut pids = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Pid::from_raw(pids.find(is_it).unwrap())
}

#[test]
fn a_chain_that_is_down_holds_no_other_back_and_status_names_it() {
    let (project, chains, portals) = two_chains();
    portals[1].fail(Fault::down());
    let squid = project.start("run");
    project.assert_follows(&chains[0]);
    eventually(|| status(&project, "bsc", "state"), "stuck");
    assert!(project.run("status").stdout.contains("bsc: portal-0"));
    portals[1].heal();
    project.wait_for_head("bsc", &chains[1]);
    squid.stop().fails(0, &["[eth] ", "[bsc] "]);
}

#[test]
fn a_child_is_restarted_however_it_is_ended_and_dies_with_its_parent() {
    let (project, chains, _portals) = two_chains();
    let squid = project.start("run");
    project.assert_follows(&chains[0]);
    for (signal, words) in [
        (Signal::SIGKILL, "eth ended with signal 9"),
        (Signal::SIGTERM, "eth ended with exit code 0"),
    ] {
        kill(child(&squid, "eth"), signal).unwrap();
        squid.wait_for_log(words);
        project.assert_follows(chains[0].mine(3));
    }
    project.wait_for_head("bsc", &chains[1]);
    squid.signal(Signal::SIGKILL);
    eventually(|| ["eth", "bsc"].map(|chain| status(&project, chain, "state")), ["stopped"; 2]);
}

#[test]
fn a_bounded_run_ends_when_every_chain_has() {
    let (project, chains, _portals) = two_chains();
    let squid = project.set("TO", 20).start("run");
    chains[0].finalize();
    eventually(|| status(&project, "eth", "state"), "finished");
    assert!(!squid.stop().fails(143, &[]).stderr.contains("starts again"));
    chains[1].finalize();
    project.run("run").succeeds();
    assert_eq!(project.transfers(), chains[0].transfers());
}

#[test]
fn status_names_the_session_that_blocks_a_chain() {
    let (project, chain, _portal) = from_portal(&[], 20);
    let _squid = project.start("process");
    project.assert_follows(&chain);
    let mut blocker = Connection::open(project.database_url());
    let pid = blocker.rows("begin; lock table transfers; select pg_backend_pid()").concat();
    chain.mine(10);
    eventually(
        || status(&project, "eth", "trouble").to_string().contains(&format!("session {pid} holds")),
        true,
    );
    blocker.rows("rollback");
    project.assert_follows(&chain);
}

#[test]
fn the_deployed_manifest_serves_every_metric_that_the_alerts_and_the_dashboard_read() {
    let (project, chain) = (Project::new(""), Chain::new(1));
    let (portal, node, ports) =
        (Server::portal(chain.mine(20)), Server::node(&chain), [free_port(), free_port()]);
    // A transfer with no value, so that there is a misfit to count.
    let mut misfit = transfer(TOKEN, holder(1), holder(2), Default::default());
    misfit.data.clear();
    chain.mine_logs([misfit]);
    project
        .copy_from("deploy/project")
        .set("DATABASE_URL", project.database_url())
        .set("LISTEN_HOST", "127.0.0.1");
    project.set("METRICS_PORT", ports[0]).set("API_PORT", ports[1]).set("ETHEREUM_FROM_BLOCK", 0);
    project.set("ETHEREUM_PORTAL_URL", &portal.url).set("ETHEREUM_RPC_URL", &node.url);
    // One stream that delivers, and one that fails.
    let receiver = crate::sim::Receiver::start();
    let streams =
        [("well", receiver.url.clone()), ("dead", format!("http://127.0.0.1:{}", free_port()))]
            .map(|(name, url)| {
                format!("{{name: {name}, url: '{url}', tables: [transfers], from: 0}}")
            });
    project.edit(
        "squid.yaml",
        "  ethereum:\n",
        &format!("  ethereum:\n    streams: [{}]\n", streams.join(", ")),
    );
    project.run("migrate").succeeds();
    let _processes = ["process --chain=ethereum", "serve"].map(|line| project.start(line));
    eventually(
        || [page(ports[0], "ready").0, page(ports[0], "health").0, page(ports[1], "health").0],
        [200; 3],
    );
    assert_eq!(page(ports[1], "graphql?query=%7B__typename%7D").0, 200);

    let read =
        |file| fs::read_to_string(format!("{}/deploy/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let queries = read("prometheus/alerts.yaml") + &read("grafana/dashboard.json");
    let names: Vec<_> =
        Regex::new(r"sqd_\w+").unwrap().find_iter(&queries).map(|name| name.as_str()).collect();
    assert!(!names.is_empty());
    let absent = || {
        let pages = ports.map(|port| page(port, "metrics").1).concat();
        let is_served =
            |name: &str| pages.lines().any(|line| line.split(['{', ' ']).next() == Some(name));
        names.iter().copied().filter(|name| !is_served(name)).collect::<Vec<_>>()
    };
    eventually(absent, Vec::<&str>::new());
}
