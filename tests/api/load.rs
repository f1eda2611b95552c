//! Large answers, and clients and connections that stall or vanish.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use itertools::Itertools;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;

use super::{Api, BACKENDS, entities, ids, socket::Socket};
use crate::support::eventually;

/// `count` rows of so many bytes, and a failure in place of any later one.
const TEXTS: &str = "queries: {texts: {args: {count: Int!, bytes: Int!, sound: Int}, sql: \"
    select repeat('x', $bytes + 0 / (n <= coalesce($sound, n))::int) as text from generate_series(1, $count) n\"}}";

fn aliases(field: &str, count: usize) -> String {
    (0..count).map(|n| format!("a{n}: {field}")).join(" ")
}

fn connect(api: &Api, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", api.port)).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

fn post(api: &Api, query: &str) -> TcpStream {
    let body = json!({"query": query}).to_string();
    connect(api, &format!("POST /graphql HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len()))
}

/// Once the server has closed it.
fn all_of(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_statement_stops_once_its_answer_is_too_large() {
    let (project, api) = entities(&format!("limits: {{responseMb: 1}}, {TEXTS}"));
    let query = "{ texts(count: 1000, bytes: 100000, sound: 12) { text } }";
    api.refuses(query, json!({}), "api.limits.responseMb");

    // Whole, each answer would have 400 MB.
    project.rows("update account set name = repeat('x', 800000) where id = 'b'");
    for field in ["name", "children { name }"] {
        let query = format!("{{ accounts {{ {} }} }}", aliases(field, 500));
        api.refuses(&query, json!({}), "api.limits.responseMb");
    }
    for pid in project.rows(&format!("select pid {BACKENDS}")) {
        let Ok(status) = std::fs::read_to_string(format!("/proc/{pid}/status")) else { continue };
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        assert!(peak.parse::<u32>().unwrap() < 350 << 10, "{peak} kB");
    }
}

#[test]
fn a_statement_that_is_too_large_to_plan_is_refused() {
    let (_project, api) = entities("");
    let filtered = |count| {
        let filters = vec!["{children_some: {age_eq: 30}}"; count].join(" ");
        format!("{{ accounts(where: {{AND: [{filters}]}}) {{ id }} }}")
    };
    assert_eq!(ids(&api.data(&filtered(100))["accounts"]), ["0"]);
    let steps = format!("{}{{age_eq: 1}}{}", "{parent: ".repeat(30), "}".repeat(30));
    let joined = format!("{{ accounts(where: {steps}) {{ id }} }}");
    for query in [filtered(1000), joined, format!("{{ {} }}", aliases("activities { id }", 2400))] {
        api.refuses(&query, json!({}), "for one statement");
    }
}

#[test]
fn a_batch_shares_the_size_of_one_response() {
    let (_project, api) = entities(&format!("limits: {{responseMb: 1}}, {TEXTS}"));
    let large = json!({"query": "{ texts(count: 1, bytes: 400000) { text } }"});
    let (_, answers) =
        api.post(json!([large, large, large, {"query": "{ __typename }"}]).to_string());
    let failed = answers.as_array().unwrap().iter().map(|it| it["data"].is_null()).collect_vec();
    assert_eq!(failed, [false, false, true, false]);
    assert!(answers[2].to_string().contains("api.limits.responseMb"));
}

#[test]
fn an_unread_answer_holds_back_only_large_ones() {
    let limits = "limits: {responseMb: 32, memoryMb: 1, statementMs: 8000, clientMs: 600000}";
    let (_project, api) = entities(&format!("{limits}, {TEXTS}"));
    let large = "{ texts(count: 30, bytes: 1000000) { text } }";
    let mut reader = post(&api, large);
    reader.read_exact(&mut [0]).unwrap();
    assert_eq!(ids(&api.field("mints { id }")).len(), 2);
    api.refuses(large, json!({}), "api.limits.memoryMb");
    drop(reader);
    assert_eq!(api.data(large)["texts"].as_array().unwrap().len(), 30);
}

#[test]
fn large_requests_do_not_take_the_memory_that_their_answers_need() {
    let (_project, api) = entities(&format!("limits: {{responseMb: 4, memoryMb: 8}}, {TEXTS}"));
    let query = format!("{}{{ texts(count: 2, bytes: 800000) {{ text }} }}", " ".repeat(70_000));
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| assert_eq!(api.data(&query)["texts"].as_array().unwrap().len(), 2));
        }
    });
}

#[test]
fn clients_that_stall_are_cut_off_and_make_room() {
    let (_project, api) = entities(&format!("limits: {{clientMs: 1000, clients: 1}}, {TEXTS}"));
    assert_eq!(all_of(connect(&api, "")), "");
    assert_eq!(all_of(connect(&api, "POST /graphql HTTP/1.1\r\ncontent-")), "");
    let half = connect(&api, "POST /graphql HTTP/1.1\r\ncontent-length: 9\r\n\r\n{");
    assert!(all_of(half).contains("api.limits.clientMs"));
    assert!(all_of(post(&api, "{ __typename }")).contains("Query"));
    assert_eq!(Socket::open(&api, "graphql-transport-ws").close_code(), 4408);

    let unread = post(&api, "{ texts(count: 30, bytes: 1000000) { text } }");
    // It has the only place until then.
    assert!(all_of(post(&api, "{ __typename }")).contains("Query"));
    assert!(all_of(unread).len() < 30_000_000);
}

#[test]
fn large_websocket_messages_share_the_memory() {
    let (_project, api) = entities("limits: {responseMb: 1, memoryMb: 1, cost: 100}");
    let send = |bytes: usize| {
        let mut socket = Socket::open(&api, "graphql-transport-ws");
        socket.send(json!({"type": "connection_init", "payload": {"text": "x".repeat(bytes)}}));
        socket
    };
    let mut four = [(); 4].map(|()| send(70_000));
    four.iter_mut().for_each(|socket| assert_eq!(socket.next()["type"], "connection_ack"));
    assert_eq!(send(70_000).close_code(), 1013);
    assert_eq!(send(1000).next()["type"], "connection_ack");
}

#[test]
fn the_statement_of_a_client_that_hangs_up_is_ended() {
    let (project, api) = entities(
        "limits: {statementMs: 600000, connections: 1}, queries: {slow: {sql: 'select pg_sleep(600)::text as x'}}",
    );
    let sleeping =
        || project.rows(&format!("select count(*) {BACKENDS} and wait_event = 'PgSleep'"));
    let client = post(&api, "{ slow { x } }");
    eventually(sleeping, ["1"]);
    drop(client);
    eventually(sleeping, ["0"]);
    let socket = Socket::subscribe(&api, "subscription { slow { x } }");
    eventually(sleeping, ["1"]);
    drop(socket);
    eventually(sleeping, ["0"]);
    assert_eq!(ids(&api.field("mints { id }")).len(), 2);
}

/// A stopped backend neither answers nor closes its socket.
struct Stopped(Pid);

impl Drop for Stopped {
    fn drop(&mut self) {
        let _ = kill(self.0, Signal::SIGCONT);
    }
}

#[test]
fn connections_that_go_silent_are_replaced() {
    let (project, api) = entities("limits: {statementMs: 2000, connections: 1}");
    let mut socket = Socket::subscribe(&api, "subscription { it: mints { id } }");
    assert_eq!(ids(&socket.next_value()).len(), 2);
    let idle = || project.rows(&format!("select pid {BACKENDS} and state = 'idle'"));
    eventually(|| idle().len(), 2);
    let stopped = idle().into_iter().map(|pid| Stopped(Pid::from_raw(pid.parse().unwrap())));
    let stopped = stopped.collect_vec();
    stopped.iter().for_each(|it| kill(it.0, Signal::SIGSTOP).unwrap());
    project.rows("insert into mint (id) values ('3')");
    eventually(|| api.answer("{ mints { id } }", json!({}))["data"].is_null(), false);
    assert_eq!(ids(&socket.next_value()).len(), 3);
}
