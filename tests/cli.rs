//! The commands that a newcomer meets first.

use crate::{
    sim::{Chain, Server, TOKEN},
    support::{Project, TRANSFERS, from_portal, manifest},
};

const ABI: &str = r#"["event Transfer(address indexed from, address indexed to, uint256 value)", "event Paused()"]"#;

#[test]
fn init_writes_a_manifest_that_runs_and_overwrites_nothing() {
    let chain = Chain::new(1);
    let portal = Server::portal(chain.mine(20));
    for (events, table) in
        [("--template erc20", "transfers"), ("--abi MyToken.json", "my_token_transfer")]
    {
        let project = Project::new("");
        let init = format!(
            "init --manifest new/squid.yaml --address {TOKEN} --network base-mainnet {events}"
        );
        assert!(project.write("MyToken.json", ABI).run(&init).succeeds().stdout.contains(table));
        let _squid =
            project.set("PORTAL_URL", &portal.url).start("process --manifest new/squid.yaml");
        project.wait_for_head("base", &chain);
        assert_eq!(
            project.rows(&Project::TRANSFER_ROWS.replace("transfers", table)),
            chain.transfers()
        );
        project.write("new/squid.yaml", "mine").run(&init).fails(1, &["exists"]);
        assert_eq!(std::fs::read_to_string(project.path("new/squid.yaml")).unwrap(), "mine");
    }
}

#[test]
fn sql_keeps_a_chains_text_harmless() {
    let project = Project::new(&manifest(&[TRANSFERS]));
    let sql = |arguments: &[&str]| {
        String::from_utf8(project.command(arguments).output().unwrap().stdout).unwrap()
    };
    assert_eq!(
        sql(&["sql", "--csv", "select '=1+1' as a, -1 as b, 'x,y' as c, null as d"]),
        "a,b,c,d\n'=1+1,-1,\"x,y\",\n"
    );
    assert!(sql(&["sql", r"select E'\x1b[2J'"]).contains(r"\u{1b}[2J"));
    project.run("sql nonsense").fails(1, &["syntax error"]);
}

#[test]
fn a_wrong_command_line_exits_with_2() {
    let project = Project::without_database("chains: {eth: {}, base: {}}");
    project.run("process").fails(2, &["--chain", "eth, base"]);
    project.run("process --chain bsae").fails(2, &["base"]);
    project.run("process --manifest absent.yaml").fails(2, &["absent.yaml", "squid init"]);
    project.run("init --template erc20 --address 0x12").fails(2, &["0x12"]);
}

#[test]
fn completions_know_the_commands() {
    let script = Project::without_database("").run("completions bash").succeeds().stdout;
    assert!(script.contains("rollback") && script.contains("--allow-data-loss"));
}

#[test]
fn a_mistyped_address_and_a_start_past_the_head_are_pointed_out() {
    let (project, _chain, _portal) = from_portal(&["range: {from: 5000}"], 20);
    let squid = project.edit("squid.yaml", "6eB48", "6eB49").start("process");
    squid.wait_for_log("waiting for block 5,000: the chain is at 20");
    assert_eq!(squid.log().matches("6eB49 fails its checksum").count(), 1);
}

#[test]
fn init_takes_an_abi_with_long_names_and_faulty_entries() {
    let long = "Very".repeat(15);
    let abi = format!(r#"["event {long}Long()", "event {long}Longer()", "event Odd(Lost a)"]"#);
    let project = Project::new("");
    let written = project
        .write("null.json", abi)
        .run("init --manifest new/squid.yaml --abi null.json")
        .succeeds();
    let migrated = project
        .set("PORTAL_URL", "http://127.0.0.1:1")
        .run("migrate --manifest new/squid.yaml")
        .succeeds();
    assert_eq!(
        [&written, &migrated].map(|outcome| outcome.stderr.matches("\"Odd\"").count()),
        [1, 1]
    );
    let tables = project.rows("select tablename from pg_tables where schemaname = 'public'");
    assert_eq!(tables.len(), 2);
    assert!(tables.iter().any(|table| written.stdout.contains(&format!("from {table} "))));
}

#[test]
#[cfg(target_os = "linux")]
fn sql_fails_on_a_full_disk() {
    let project = Project::new(&manifest(&[TRANSFERS]));
    for arguments in [&["sql", "select 1"][..], &["sql", "--csv", "select 1"]] {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let output = project.command(arguments).stdout(full).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("No space"), "{output:?}");
    }
}

#[test]
fn a_word_in_a_urls_path_is_not_masked_as_a_key_is() {
    let node = Server::node(Chain::new(1).mine(5));
    let url = format!("{}/polygon/Secret0Key1", node.url.trim_end_matches('/'));
    let sources = format!("sources: [{{type: rpc, url: '{url}'}}]");
    let project = Project::new(&manifest(&[TRANSFERS, &sources]).replace("eth:", "polygon:"));
    let squid = project.start("process");
    squid.wait_for_log("starting chain polygon");
    let probed = project.run("probe --json").stdout;
    assert!(probed.contains("\"polygon\""), "{probed}");
    assert!(!(probed + &squid.log()).contains("Secret0Key1"));
}
