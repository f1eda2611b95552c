//! Subscriptions, and a database that goes away.

use std::{net::TcpStream, time::Duration};

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, Message, WebSocket};

use super::{Api, entities, ids, with_api};
use crate::{
    sim::{Chain, Server},
    support::{Connection, Project, TRANSFERS, eventually, get, manifest},
};

struct Socket(WebSocket<TcpStream>);

impl Socket {
    fn subscribe(api: &Api, query: &str) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", api.port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        let request =
            ClientRequestBuilder::new(api.url("/graphql").replace("http", "ws").parse().unwrap());
        let mut socket = Self(
            tungstenite::client(request.with_sub_protocol("graphql-transport-ws"), stream)
                .unwrap()
                .0,
        );
        socket.send(json!({"type": "connection_init"}));
        assert_eq!(socket.next()["type"], "connection_ack");
        socket.send(json!({"type": "subscribe", "id": "1", "payload": {"query": query}}));
        socket
    }

    fn send(&mut self, message: Value) {
        self.0.send(Message::text(message.to_string())).unwrap();
    }

    fn next(&mut self) -> Value {
        // The server's pings would put the timeout off for ever.
        let mut messages = std::iter::repeat_with(|| self.0.read().unwrap()).take(4);
        serde_json::from_str(messages.find(Message::is_text).unwrap().to_text().unwrap()).unwrap()
    }

    /// Of the field named `it`.
    fn next_value(&mut self) -> Value {
        let mut message = self.next();
        assert_eq!(message["type"], "next", "{message}");
        message["payload"]["data"]["it"].take()
    }
}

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
