//! The manifest's key, and the commands around `process`.

use itertools::Itertools;
use serde_json::Value;

use super::Setup;
use crate::{
    sim::Chain,
    support::{Project, TRANSFERS, free_port, manifest},
};

fn status(project: &Project) -> Value {
    let printed = project.run("status --json").succeeds().stdout;
    serde_json::from_str::<Value>(&printed).unwrap()["chains"][0].take()
}

fn sql(project: &Project, arguments: &[&str]) -> String {
    let output = project.command(&[&["sql"], arguments].concat()).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn the_manifest_refuses_what_needs_postgres_and_never_quotes_a_password() {
    let url = format!("clickhouse: {{url: 'http://me:hunter@127.0.0.1:{}'}}", free_port());
    let with = |part: &str| manifest(&[TRANSFERS, &url, part]);
    for (text, code, words) in [
        (with("mappings: [a.sql]"), 2, "mappings: this needs Postgres"),
        (with("handlers: a.ts"), 2, "handlers: this needs Postgres"),
        (with("streams: [{name: a, tables: [transfers]}]"), 2, "streams: this needs Postgres"),
        (with("files: {dest: out}"), 2, "writes to `clickhouse` already"),
        (with("") + "api: {}", 2, "api: this needs Postgres"),
        (with("") + "entities: a.graphql", 2, "entities: this needs Postgres"),
        (with("").replace("http", "clickhouse"), 2, "HTTP interface"),
        (manifest(&[TRANSFERS, &url.replace("'}", "/db'}")]), 2, "use the keys `database`"),
        (with(""), 1, "the connection to ClickHouse at http://127.0.0.1:"),
    ] {
        let project = Project::without_database(&text);
        let commands = if code == 2 { &["migrate", "process", "run"][..] } else { &["status"] };
        for command in commands {
            let outcome = project.set("PORTAL_URL", "http://127.0.0.1:1").run(command);
            let said = outcome.fails(code, &[words]).stderr;
            assert!(!said.contains("hunter"), "{said}");
        }
    }
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn status_sql_and_rollback_work_and_rows_travel_compressed() {
    let chain = Chain::new(1);
    let setup = Setup::new(&[TRANSFERS], chain.mine(10));
    let (project, early) = (setup.project.set("CH_ZSTD", true), chain.snapshot());
    assert_eq!(status(project)["state"], "not started");
    setup.keep_balances();
    project.index(chain.mine(10));
    assert_eq!(status(project.set("TO", 20))["state"], "finished");
    let password = setup.proxy.url.password().unwrap_or("none").split('+').next().unwrap();
    for (url, is_compressed) in setup.proxy.seen() {
        assert!(!url.contains(password) && is_compressed == url.contains("query=insert"), "{url}");
    }

    let script = "select max(block_number) as a, '=;\\t' as b, null as c, -1 as d from transfers; select 2 as e";
    assert_eq!(sql(project, &["--csv", script]), "a,b,c,d\n20,\"'=;\t\",,-1\ne\n2\n");
    assert_eq!(sql(project, &["select 1 as a format JSONEachRow"]), "{\"a\":1}\n");
    assert!(sql(project, &["select 7 as a"]).contains("| 7 |"));
    assert!(sql(project, &["select nope"]).contains("UNKNOWN_IDENTIFIER"));

    project.run("rollback --to 10 --yes").fails(0, &["balances_view has missed a change"]);
    setup.fill_balances_again();
    assert_eq!(status(project)["height"], 10);
    setup.assert_follows(&early);
    project.index(&chain);
    setup.assert_follows(&chain);
    setup.assert_balances(&chain);

    let mut wrong = setup.proxy.url.clone();
    wrong.set_password(Some("wrong-password")).unwrap();
    project.set("CH_URL", wrong).run("process").fails(1, &["`clickhouse.password`"]);
    project.set("CH_URL", &setup.proxy.url).edit("squid.yaml", "eth:", "other:");
    project.run("process").fails(1, &["belongs to chain eth"]);
    project.edit("squid.yaml", "other:", "eth:");
    setup.rows("insert into squid_state (chain, revision, format) values ('eth', 1000000, 2)");
    project.run("process").fails(1, &["format 2, from a later squid"]);
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn shards_fill_one_database_together_and_a_plain_run_fills_what_they_left() {
    let chain = Chain::new(1);
    let setup = Setup::new(&[TRANSFERS], chain.mine(99).finalize());
    let project = setup.project.set("TO", 99);
    let shards = [0, 1, 3, 4].map(|index| project.start(&format!("process --shard {index}/5")));
    shards.into_iter().for_each(|shard| drop(shard.wait().succeeds()));
    assert_eq!(status(project)["missing"], serde_json::json!([{"from": 40, "to": 59}]));
    let is_stored =
        |row: &String| !(40..60).contains(&row.split('|').next().unwrap().parse().unwrap());
    let stored = chain.transfers().into_iter().filter(is_stored).collect_vec();
    assert_eq!(setup.rows(Project::TRANSFER_ROWS), stored);
    setup.declare(&[TRANSFERS, "logs: [{}]"]).run("migrate").fails(1, &["finish them"]);

    let _squid = setup.declare(&[TRANSFERS]).set("TO", "").start("process");
    setup.assert_follows(chain.mine(3));
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_view_whose_table_keeps_no_tokens_is_warned_of() {
    let chain = Chain::new(1);
    let setup = Setup::new(&[TRANSFERS], &chain);
    setup.keep_balances();
    assert!(!setup.project.index(chain.mine(1)).stderr.contains("twice"));
    setup.rows("alter table balances reset setting non_replicated_deduplication_window");
    setup
        .project
        .index(chain.mine(1))
        .fails(0, &["may count rows twice", ".balances modify setting"]);
}

/// No cluster is at hand, so the engine only parses these statements.
#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_clusters_tables_are_replicated() {
    let setup = Setup::new(&[TRANSFERS], &Chain::new(1));
    let project =
        setup.project.edit("squid.yaml", "clickhouse: {", "clickhouse: {cluster: 'my c', ");
    project.run("migrate").fails(1, &["has 0 shards in cluster my c"]);
    setup.proxy.spoil("system.clusters", super::proxy::Mishap::Answered("1\n"));
    let said = project.run("migrate --dry-run").succeeds().stdout;
    let statements = said.lines().filter(|line| line.starts_with("      ")).join("\n");
    let count = |words: &str| statements.matches(words).count();
    assert!(count("create table") > 0 && count("create table") == count("engine = Replicated"));
    for statement in statements.split_terminator(';') {
        assert!(statement.contains(" on cluster `my c`"), "{statement}");
        setup.database.engine.post(&[], format!("explain ast {statement}").into()).unwrap();
    }
}
