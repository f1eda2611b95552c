//! Subscriptions, and a database that goes away.

use serde_json::json;

use super::{Api, entities, ids, socket::Socket, with_api};
use crate::{
    sim::{Chain, Server},
    support::{Connection, Project, TRANSFERS, eventually, get, manifest},
};

#[test]
fn commits_reorgs_and_rollbacks_wake_a_subscription() {
    let (project, chain) = (Project::new(&with_api("", &manifest(&[TRANSFERS]))), Chain::new(1));
    let portal = Server::portal(chain.mine(30));
    let indexer = project.set("PORTAL_URL", &portal.url).start("process");
    project.wait_for_head("eth", &chain);
    let api = Api::start(&project, "serve");
    let mut socket = Socket::subscribe(&api, "subscription { it: squidStatus { hash } }");
    let mut reaches = |height: usize| {
        eventually(
            || socket.next_value(),
            json!({"hash": chain.blocks()[height].hash.to_string()}),
        );
    };
    reaches(30);
    chain.mine(1);
    reaches(31);
    chain.reorg(3);
    reaches(32);
    indexer.stop().succeeds();
    project.run("rollback --to 25 --yes").succeeds();
    reaches(25);
}

#[test]
fn a_refused_subscription_gets_the_protocols_error() {
    let (_project, api) = entities("limits: {subscriptions: 1}");
    let error = |query| {
        let message = Socket::subscribe(&api, query).next();
        assert_eq!(message["type"], "error");
        message["payload"][0]["message"].to_string()
    };
    let mut first = Socket::subscribe(&api, "subscription { it: mints { id } }");
    assert_eq!(ids(&first.next_value()).len(), 2);
    assert!(error("subscription { mints { id } }").contains("api.limits.subscriptions"));
    drop(first);
    eventually(|| error("subscription { nothing }").contains("Unknown field"), true);
}

#[test]
fn requests_and_subscriptions_outlive_an_outage() {
    let (project, api) = entities("");
    let mut socket = Socket::subscribe(&api, "subscription { it: mints { id } }");
    assert_eq!(ids(&socket.next_value()).len(), 2);
    let disconnect = "select pg_terminate_backend(pid, 60000) from pg_stat_activity
        where datname = current_database() and application_name = 'squid serve'";
    project.rows(disconnect);
    assert_eq!(ids(&api.field("mints { id }")).len(), 2);

    let (server, name) = project.database_url().rsplit_once('/').unwrap();
    let mut other = Connection::open(&format!("{server}/postgres"));
    other.rows(&format!("alter database {name} allow_connections false"));
    project.rows(disconnect);
    assert_eq!(get(&api.url("/health")).0, 503);
    assert!(api.answer("{ mints { id } }", json!({}))["errors"].is_array());
    project.rows("insert into mint (id) values ('unannounced')");
    other.rows(&format!("alter database {name} allow_connections true"));
    assert_eq!(ids(&socket.next_value()).len(), 3);
    assert_eq!(get(&api.url("/health")).0, 200);
}

#[test]
fn equal_subscriptions_share_each_run() {
    let (project, api) =
        entities("queries: {now: {sql: 'select clock_timestamp() as time, count(*) from mint'}}");
    let subscribe = |_| Socket::subscribe(&api, "subscription { it: now { time count } }");
    let mut sockets: Vec<_> = (0..20).map(subscribe).collect();
    sockets.iter_mut().for_each(|socket| drop(socket.next_value()));
    project.rows("insert into mint (id) values ('3'); notify squid");
    let changed = |socket: &mut Socket| {
        std::iter::repeat_with(|| socket.next_value()).find(|rows| rows[0]["count"] == "3")
    };
    let times: std::collections::HashSet<_> = sockets.iter_mut().map(changed).collect();
    // A run at the API's start may overlap with the commit.
    assert!(times.len() <= 2, "{times:?}");
}

#[test]
fn the_older_protocol_and_large_answers_work() {
    let (project, api) = entities("");
    project.rows("update account set name = repeat('é', 100000) where id = 'b'");
    let mut socket = Socket::open(&api, "graphql-ws");
    socket.send(json!({"type": "connection_init"}));
    let query = r#"subscription { accountById(id: "b") { name } }"#;
    socket.send(json!({"type": "start", "id": "a", "payload": {"query": query}}));
    assert_eq!(socket.next()["type"], "connection_ack");
    let data = json!({"accountById": {"name": "é".repeat(100_000)}});
    assert_eq!(socket.next(), json!({"type": "data", "id": "a", "payload": {"data": data}}));
    socket.send(json!({"type": "stop", "id": "a"}));
    assert_eq!(socket.next(), json!({"type": "complete", "id": "a"}));
    socket.send(json!("nonsense"));
    assert_eq!(socket.close_code(), 4400);
}
