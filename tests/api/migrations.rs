//! A running API follows the manifest.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::json;

use super::{Api, entities, socket::Socket, with_api};
use crate::{
    sim::{Chain, Server},
    support::{BALANCES, Project, TRANSFERS, eventually, manifest},
};

#[test]
fn a_migration_is_served_with_no_request_dropped() {
    let (project, chain) = (Project::new(""), Chain::new(1));
    let portal = Server::portal(chain.mine(20));
    project.with_balances(&with_api("", &manifest(&[TRANSFERS, BALANCES])));
    project.edit("schema.graphql", "value:", "note: String value:");
    project.set("PORTAL_URL", &portal.url).index(&chain);
    let api = Api::start(&project, "serve");
    let mut socket = Socket::subscribe(&api, "subscription { it: balances(limit: 1) { note } }");
    socket.next_value();

    let (query, is_over) = ("balances(orderBy: id_ASC) { id value }", AtomicBool::new(false));
    let before = api.field(query);
    project.edit("schema.graphql", "note: String", "added: Int");
    let migrated = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                assert_eq!(api.field(query), before);
            }
        });
        let migrated = project.run("migrate");
        is_over.store(true, Relaxed);
        migrated
    });
    migrated.succeeds();
    let added = || api.answer("{ balances(limit: 1) { added } }", json!({}));
    eventually(added, json!({"data": {"balances": [{"added": null}]}}));
    api.refuses("{ balances { note } }", json!({}), "Unknown field");
    assert_eq!(socket.next()["type"], "error");
}

#[test]
fn a_manifest_that_cannot_be_served_changes_nothing() {
    let (project, api) = entities("queries: {one: {sql: select 1 as n}}");
    let reload = |sql: [&str; 2]| {
        project.edit("squid.yaml", sql[0], sql[1]);
        assert!(
            project.command(&["sql", "notify squid, 'reload'"]).output().unwrap().status.success()
        );
    };
    reload(["select 1", "select nothing"]);
    api.process.wait_for_log("the API stays as it was");
    assert_eq!(api.field("one { n }"), json!([{"n": 1}]));
    reload(["select nothing", "select 2"]);
    eventually(|| api.field("one { n }"), json!([{"n": 2}]));
}

#[test]
fn a_column_of_another_type_gives_an_error_and_no_broken_json() {
    let (project, api) = entities("");
    project.rows(
        r#"alter table account alter age type text using '"', alter balance type text using '"'"#,
    );
    for field in ["age", "balance"] {
        api.refuses(&format!("{{ accounts {{ {field} }} }}"), json!({}), "does not fit");
    }
}

#[test]
fn a_new_table_is_served_once_it_is_migrated() {
    let project = Project::new(&with_api("", &manifest(&[TRANSFERS])));
    project.run("migrate").succeeds();
    let api = Api::start(&project, "serve");
    project.write("squid.yaml", with_api("", &manifest(&[TRANSFERS, "logs: [{}]"])));
    project.run("migrate").succeeds();
    eventually(|| api.answer("{ logs { id } }", json!({})), json!({"data": {"logs": []}}));
}
