//! What `squid init` learns from sources, and the code that it writes.

use std::fs;

use crate::{
    mappings::mine_values,
    sim::{Chain, Server, TOKEN},
    support::Project,
};

fn empty_folder() -> Project {
    let project = Project::new("");
    fs::remove_file(project.path("squid.yaml")).unwrap();
    project
}

/// The token's first log is in block 37 of 60.
fn chain_with_a_late_token(id: u64) -> Chain {
    let chain = Chain::new(1).with_id(id);
    for number in 1..=60 {
        mine_values(&chain, if number < 37 { &[] } else { &[1] });
    }
    chain
}

fn text(project: &Project, file: &str) -> String {
    fs::read_to_string(project.path(file)).unwrap()
}

#[test]
fn the_code_that_it_writes_runs_and_passes_its_fixture() {
    let chain = chain_with_a_late_token(31_337);
    let node = Server::node(&chain);
    for code in ["--handlers", "--mappings"] {
        let project = empty_folder();
        project
            .run(&format!("init --template erc20 --address {TOKEN} --rpc {} {code}", node.url))
            .succeeds();
        assert!(text(&project, "squid.yaml").contains("${FROM_BLOCK:-37}"));
        assert!(project.test("").succeeds().stdout.contains("1 passed"));
        let _squid = project.start("process");
        project.wait_for_head("local", &chain);
        assert_eq!(project.rows("select events from contract"), ["24"]);
    }
}

#[test]
fn a_portal_tells_the_first_block_too() {
    let (project, portal) = (empty_folder(), Server::portal(&chain_with_a_late_token(1)));
    project
        .run(&format!("init --template erc20 --address {TOKEN} --portal {}", portal.url))
        .succeeds();
    assert!(text(&project, "squid.yaml").contains("${FROM_BLOCK:-37}"));
}

#[test]
fn a_nodes_key_stays_out_of_the_manifest_and_its_network_must_match() {
    let (project, node) = (empty_folder(), Server::node(&chain_with_a_late_token(1)));
    let init = format!("init --template erc20 --rpc {}?key=SECRET0KEY", node.url);
    project.run(&format!("{init} --network base-mainnet")).fails(2, &["is on ethereum-mainnet"]);
    project.write(".env", "OTHER=1").run(&init).succeeds();
    assert!(!text(&project, "squid.yaml").contains("SECRET0KEY"));
    assert!(text(&project, ".env").starts_with("OTHER=1\nRPC_URL="));
    assert_eq!(text(&project, ".gitignore"), ".env\n");
    project.run("probe").succeeds();
}

#[test]
fn anvil_and_hardhat_are_local_nodes() {
    for network in ["anvil", "Hardhat", "31337", "1337"] {
        let project = empty_folder();
        project.run(&format!("init --template erc20 --network {network}")).succeeds();
        let manifest = text(&project, "squid.yaml");
        assert!(manifest.contains("127.0.0.1:8545") && !manifest.contains("portal"), "{manifest}");
    }
}
