//! Manifests as people write them, rightly and wrongly.

use std::net::TcpListener;

use crate::{
    sim::{Chain, Server},
    support::{Project, TRANSFERS, manifest},
};

const TRANSFER: &str =
    "signature: 'Transfer(address indexed from, address indexed to, uint256 value)'";

#[test]
fn a_mistake_is_named_with_its_place_before_the_database_is_touched() {
    let event = |rest: &str| format!("events:\n  - {{table: t, {TRANSFER}, {rest}}}");
    let cases = [
        (format!("{TRANSFERS}rnage: {{from: 1}}"), &["squid.yaml:7", "rnage", "range"][..]),
        (format!("{TRANSFERS}range: {{from: 1}}\nrange: {{from: 2}}"), &["squid.yaml:8", "twice"]),
        (
            format!("{TRANSFERS}range: {{from: '${{START}}'}}"),
            &["squid.yaml:7", "START is not set", ".env"],
        ),
        (format!("{TRANSFERS}range: {{from: 9, to: 3}}"), &["range.to", "before the start"]),
        (format!("{TRANSFERS}range: {{from: newest}}"), &["range.from", "newest"]),
        (event("address: 0x1234"), &["squid.yaml:4", "address", "0x1234"]),
        (event("address: []"), &["can match nothing"]),
        (event("where: {value: 1}"), &["`value` is not indexed"]),
        (event("where: {form: 0x01}"), &["form", "from"]),
        ("events: [{table: t, abi: abi.json, event: Swap}]".into(), &["no event `Swap`", "Sync"]),
        ("events: [{table: t, abi: abi.json, event: Odd}]".into(), &["Odd", "`address.` is not"]),
        ("events: [{table: t, signature: Note() anonymous}]".into(), &["anonymous", "`address`"]),
        (
            "events: [{table: t, signature: 'E((address feed) terms)'}, {table: u, signature: F(), factory: {table: t, column: terms}}]".into(),
            &["terms.feed"],
        ),
        ("events: [{table: t, abi: absent.json}]".into(), &["absent.json", "cannot be read"]),
        (format!("events: [{{table: {}, {TRANSFER}}}]", "t".repeat(60)), &["too long", "shorten"]),
        (
            format!("events: [{{table: t, {TRANSFER}}}, {{table: t, signature: Other()}}]"),
            &["already holds"],
        ),
        (
            "traces: [{where: {type: create, callTo: 0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48}}]"
                .into(),
            &["can match nothing"],
        ),
        ("logs: [{}]\nfields: {log: [adress]}".into(), &["adress", "address"]),
        (
            format!(
                "{TRANSFERS}sources: [{{type: rpc, url: 'http://127.0.0.1:1', network: bsae-mainnet}}]"
            ),
            &["base-mainnet"],
        ),
        (format!("{TRANSFERS}policy: {{headTtlMs: 0}}"), &["headTtlMs", "1 or more"]),
        (format!("{TRANSFERS}\tfinalizedOnly: true"), &["spaces, not tabs"]),
        ("range: {from: 1}".into(), &["selects nothing"]),
        (format!("finalizedOnly:\u{a0}true{TRANSFERS}"), &["no-break spaces on line 3"]),
    ];
    let database = TcpListener::bind("127.0.0.1:0").unwrap();
    database.set_nonblocking(true).unwrap();
    for (chain, words) in cases {
        let project = Project::without_database(&manifest(&[&chain]));
        project.write(
            "abi.json",
            r#"[{"type": "event", "name": "Sync"}, {"type": "event", "name": "Odd", "inputs": [{"type": "address."}]}]"#,
        );
        project
            .set("PORTAL_URL", "http://127.0.0.1:1")
            .set("DB_URL", format!("postgres://{}", database.local_addr().unwrap()));
        project.run("process").fails(2, &[words, &["squid.yaml"]].concat());
        assert!(database.accept().is_err(), "{chain}");
    }
}

#[test]
fn however_it_is_saved_it_gives_the_same_rows() {
    let chain = Chain::new(1);
    let portal = Server::portal(chain.mine(20).finalize());
    let plain = manifest(&[TRANSFERS, "range: {from: 0, to: 2_0}"]);
    let anchored = format!(
        "x-base: &base {{sources: {{type: Portal, url: '${{PORTAL_URL}}'}}, range: {{to: 0x14}}}}
chains: {{eth: {{<<: *base, events: {{table: transfers, {TRANSFER}, address: [0XA0B86991C6218B36C1D19D4A2E9EB0CE3606EB48]}}}}}}"
    );
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 =
        |text: &str| windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let variables = format!("# the source\nexport PORTAL_URL=\"{}\"\n", portal.url);
    for (manifest, variables) in [
        (anchored.into_bytes(), variables.clone().into_bytes()),
        (windows(&plain).into(), windows(&variables).into()),
        (utf16(&plain), utf16(&variables)),
    ] {
        let project = Project::new("");
        project.write("sub/index.yaml", manifest).write("sub/.env", variables);
        project.run("process --manifest sub/index.yaml").succeeds();
        assert_eq!(project.transfers(), chain.transfers());
    }
}

#[test]
fn a_variable_is_a_value_and_never_yaml() {
    let project = Project::without_database(&manifest(&[TRANSFERS, "range:\n  from: ${FROM}"]));
    project.set("PORTAL_URL", "http://127.0.0.1:1").set("FROM", "1\n      to: 2");
    project.run("process").fails(2, &["range.from"]);
}

#[test]
fn a_huge_or_deep_manifest_is_refused() {
    let level = |n| format!("x-{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
    let cases = [
        (format!("x-0: &a0 x\n{}", (1..30).map(level).collect::<String>()), "limit"),
        (format!("chains: {}", "[".repeat(100_000)), "limit"),
        ("#".repeat(17 << 20), "limit of 16 MB"),
    ];
    for (text, words) in cases {
        Project::without_database(&text).run("process").fails(2, &["squid.yaml", words]);
    }
}
