//! Several sources, some of them sick.

use crate::{
    sim::{Chain, Fault, Server},
    support::{Project, STANDBY, TRANSFERS, eventually, free_port, manifest, metric, page},
};

struct Pair {
    project: Project,
    chain: Chain,
    portal: Server,
    node: Server,
    port: u16,
}

impl Pair {
    fn new(sources: &str) -> Self {
        let (port, chain) = (free_port(), Chain::new(1).with_finality(20));
        let project = Project::new(&manifest(&[
            TRANSFERS,
            sources,
            &format!("prometheus: {{port: {port}}}"),
        ]));
        let (portal, node) = (Server::portal(chain.mine(60)), Server::node(&chain));
        project.set("PORTAL_URL", &portal.url).set("RPC_URL", &node.url);
        Self { project, chain, portal, node, port }
    }

    #[track_caller]
    fn wait_for(&self, series: &str) {
        eventually(|| metric(self.port, &format!("sqd_fallback_{series}")), Some(1.0));
    }
}

/// [`STANDBY`] with these knobs, and with no switch for lag, which a busy machine could cause.
fn patient(knobs: &str) -> String {
    STANDBY.replace("maxLagBlocks: 3", &format!("maxLagBlocks: null, {knobs}"))
}

#[test]
fn each_fault_moves_it_to_the_standby_and_back_with_reorgs_on_the_way() {
    let pair @ Pair { project, chain, portal, .. } = &Pair::new(STANDBY);
    let _squid = project.start("process");
    for fault in [Fault::down(), Fault::Hang, Fault::Frozen, Fault::Reply(200, "nonsense".into())] {
        project.assert_follows(chain);
        pair.wait_for(r#"active{source="portal"}"#);
        portal.fail(fault);
        project.assert_follows(chain.reorg(4).mine(5));
        pair.wait_for(r#"active{source="node"}"#);
        project.assert_follows(chain.reorg(2));
        portal.heal();
        chain.reorg(3);
    }
    project.assert_follows(chain);
}

#[test]
fn the_health_metric_gives_the_cause_and_forgets_it() {
    let pair @ Pair { project, portal, .. } =
        &Pair::new(&patient("preferPrimary: eager").replace("cooldownMs: 300", "cooldownMs: 2000"));
    portal.fail(Fault::down());
    let squid = project.start("process");
    eventually(|| page(pair.port, "metrics").1.contains(r#"code="503",reason="http""#), true);
    squid.wait_for_log("switched from source portal to node: HTTP 503");
    portal.heal();
    pair.wait_for(r#"source_health{check="",code="",reason="",source="portal",state="healthy"}"#);
    assert!(!page(pair.port, "metrics").1.contains("503\""));
}

#[test]
fn a_standby_that_is_behind_takes_nothing_back() {
    let Pair { project, chain, portal, node, .. } = &Pair::new(STANDBY);
    node.fail(Fault::Frozen);
    let squid = project.start("process");
    project.assert_follows(chain.mine(30));
    let mark = || project.rows("select finalized_height from eth_processor.squid_status");
    let before = mark();
    portal.fail(Fault::down());
    squid.wait_for_log("switched from source portal to node");
    let asked = node.requests();
    eventually(|| node.requests() > asked + 5, true);
    project.assert_follows(chain);
    assert_eq!(mark(), before);
    node.heal();
    project.assert_follows(chain.mine(3));
}

#[test]
fn sources_of_different_chains_are_refused_unless_a_node_names_its_network() {
    let Pair { project, chain, .. } = &Pair::new(STANDBY);
    let (other, node) = (Server::portal(Chain::new(2).mine(500)), Server::node(chain));
    project.set("PORTAL_URL", &other.url).set("RPC_URL", &node.url);
    project.run("process").fails(1, &["different chains", "`network`"]);
    assert_eq!(project.transfers(), [""; 0]);
    project.write(
        "squid.yaml",
        manifest(&[TRANSFERS, &STANDBY.replace("name: node", "name: node, network: 1")]),
    );
    let _squid = project.start("process");
    project.assert_follows(chain);
    project.assert_follows(chain.mine(5));
}

#[test]
fn with_every_source_down_it_gives_up_when_told_to() {
    let Pair { project, portal, node, .. } = &Pair::new(&patient("allDownTimeoutMs: 300"));
    portal.fail(Fault::down());
    node.fail(Fault::Reply(502, "no upstream".into()));
    project.run("process").fails(1, &["allDownTimeoutMs", "portal: HTTP 503", "no upstream"]);
}

#[test]
fn a_chain_that_stands_still_is_reported_and_causes_no_switch() {
    let pair @ Pair { project, chain, .. } =
        &Pair::new(&patient("maxStalenessMs: 1500, preferPrimary: onFailureOnly"));
    let _squid = project.start("process");
    project.assert_follows(chain);
    let switches = metric(pair.port, "sqd_fallback_switches");
    pair.wait_for("chain_stalled");
    assert_eq!(metric(pair.port, "sqd_fallback_switches"), switches);
    project.assert_follows(chain.mine(1));
}

#[test]
fn probe_finds_the_first_field_that_differs() {
    let Pair { project, node, .. } =
        &Pair::new(&STANDBY.replace("name: node", "name: node, rpc: {verifyReceiptsRoot: false}"));
    assert!(project.run("probe").succeeds().stdout.contains("portal and node agree"));
    node.fail(Fault::ForgeLog);
    let report = project.run("probe --blocks 1..20").fails(1, &[]).stdout;
    assert!(report.contains("DIFFER") && report.contains("value"), "{report}");
}

#[test]
fn a_custom_source_that_crashes_or_talks_nonsense_is_left() {
    for (command, cause) in [
        ("[false]", "the program ended"),
        ("[yes]", "the program answered `y"),
        ("[./absent]", "cannot start"),
    ] {
        let sources = format!(
            "sources: [{{type: custom, command: {command}}}, {{type: rpc, url: '${{RPC_URL}}'}}]"
        );
        let Pair { project, chain, .. } = &Pair::new(&sources);
        project.index(chain).fails(0, &[cause]);
        assert_eq!(project.transfers(), chain.transfers());
    }
}

#[test]
fn the_example_custom_source_serves_its_file() {
    let python = std::process::Command::new("python3").arg("--version").output();
    python.expect("the example needs python3");
    let project = Project::new("");
    project.copy_from("examples/custom-source").run("process").succeeds();
    assert_eq!(
        project.rows("select block_number, value from transfers order by 1"),
        ["1|1000", "3|250"]
    );
}
