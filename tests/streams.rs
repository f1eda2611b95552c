//! Streams to webhooks.

use std::time::Duration;

use axum::{Router, http::StatusCode, response::Redirect, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    mappings::mine_values,
    sim::{Chain, Inbox, Mood, RUNTIME, Receiver, Server, TOKEN, serve},
    support::{BALANCES, HTTP, Project, TRANSFERS, eventually, free_port, manifest, metric, page},
};

const KEY: &[u8] = b"twenty-four bytes or more";

struct Streamed {
    project: Project,
    chain: Chain,
    receiver: Receiver,
    _portal: Server,
}

fn stream(settings: &str) -> String {
    format!("streams: [{{name: hook, url: '${{HOOK}}', tables: [transfers], {settings}}}]")
}

impl Streamed {
    fn new(blocks: u64, parts: &[&str]) -> Self {
        let (chain, receiver) = (Chain::new(1).with_finality(20), Receiver::start());
        let portal = Server::portal(chain.mine(blocks));
        let project = Project::new(&manifest(&[&[TRANSFERS], parts].concat()));
        project.set("PORTAL_URL", &portal.url).set("HOOK", &receiver.url);
        Self { project, chain, receiver, _portal: portal }
    }

    #[track_caller]
    fn assert_equals_chain(&self) {
        eventually(|| self.receiver.inbox().transfers(), self.chain.transfers());
    }

    /// The stream has nothing in flight.
    #[track_caller]
    fn settle(&self) {
        self.project.wait_for_head("eth", &self.chain);
        let select =
            "select position = height and fork = (select max(id) from eth_processor.squid_forks)
            from eth_processor.squid_streams, eth_processor.squid_status";
        eventually(|| self.project.rows(select), ["t"]);
    }

    fn rollbacks(&self) -> Vec<Value> {
        let bodies = self.receiver.inbox().bodies().into_iter();
        bodies.filter(|body| body["type"] == "rollback").map(|body| body["to"].clone()).collect()
    }
}

#[test]
fn messages_are_signed_and_hold_the_rows_of_a_json_lines_file() {
    let secret = format!("whsec_{}", BASE64_STANDARD.encode(KEY));
    let settings = stream(&format!("from: 0, secret: {secret}, headers: {{x-key: HEADER0KEY}}"));
    let Streamed { project, chain, receiver, .. } = &Streamed::new(30, &[&settings]);
    project.index(chain);
    for (headers, body) in &receiver.inbox().messages {
        let [id, time] =
            ["webhook-id", "webhook-timestamp"].map(|name| headers[name].to_str().unwrap());
        let mac = Hmac::<sha2::Sha256>::new_from_slice(KEY)
            .unwrap()
            .chain_update(format!("{id}.{time}.{body}"));
        assert_eq!(
            headers["webhook-signature"],
            format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
        );
        assert_eq!(headers["x-key"], "HEADER0KEY");
    }
    project
        .write("squid.yaml", manifest(&[TRANSFERS, "files: {dest: out, format: jsonl}"]))
        .index(chain);
    let file =
        std::fs::read_to_string(project.path("out/0000000000-0000000030/transfers.jsonl")).unwrap();
    let sent = receiver.inbox().rows.iter().map(|(_, row)| format!("{row}\n")).join("");
    assert!(sent == file && !file.is_empty(), "{sent}");
}

#[test]
fn a_reorg_is_told_also_after_an_outage_and_so_is_a_rollback_below_finality() {
    let streamed = Streamed::new(60, &[&stream("from: 0")]);
    let Streamed { project, chain, receiver, .. } = &streamed;
    let squid = project.start("process");
    streamed.settle();
    chain.reorg(9);
    streamed.settle();
    assert_eq!(streamed.rollbacks(), [51]);

    receiver.turn(Mood::Refusing);
    project.wait_for_head("eth", chain.reorg(15).mine(100));
    drop(squid);
    receiver.turn(Mood::Well);
    let _squid = project.start("process");
    streamed.assert_equals_chain();
    project.run("rollback --to 7 --yes").succeeds();
    eventually(|| streamed.rollbacks().last().cloned(), Some(json!(7)));
    streamed.settle();
    streamed.assert_equals_chain();
}

#[test]
fn a_repeat_has_the_same_id_and_blocks_though_the_chain_has_grown_and_squid_was_killed() {
    let streamed = Streamed::new(10, &[&stream("from: 0")]);
    let Streamed { project, chain, receiver, .. } = &streamed;
    receiver.turn(Mood::Forgetful);
    let squid = project.start("process");
    eventually(|| receiver.inbox().messages.len() > 1, true);
    project.wait_for_head("eth", chain.mine(10));
    drop(squid);
    let tries = receiver.inbox().messages.len();
    receiver.turn(Mood::Well);
    let _squid = project.start("process");
    streamed.assert_equals_chain();
    let inbox = receiver.inbox();
    assert!(
        inbox.ids()[..=tries].iter().all_equal() && inbox.bodies()[..=tries].iter().all_equal()
    );
    assert_ne!(inbox.ids().first(), inbox.ids().last());
}

#[test]
fn history_is_not_sent_unasked_and_no_migration_or_takeover_sends_it_again() {
    let streamed = Streamed::new(50, &[&stream("")]);
    let Streamed { project, chain, receiver, .. } = &streamed;
    let leader = project.start("process");
    streamed.settle();
    let replica = project.start("process");
    replica.wait_for_log("standing by");
    (1..=3).for_each(|value| mine_values(chain, &[value]));
    streamed.settle();
    leader.stop().succeeds();
    mine_values(chain, &[4]);
    streamed.settle();
    replica.stop().succeeds();

    let more = format!(
        "  - {{table: more, signature: 'Transfer(address indexed, address indexed, uint256)', address: {TOKEN}}}"
    );
    project.with_balances(&manifest(&[TRANSFERS, &more, BALANCES, &stream("")]));
    let _squid = project.start("process");
    eventually(|| project.try_rows(Project::BALANCE_ROWS), Ok(chain.balances()));
    mine_values(chain, &[5]);
    streamed.settle();
    let bodies = receiver.inbox().bodies();
    let rows = bodies.iter().flat_map(|body| body["rows"]["transfers"].as_array().unwrap());
    assert_eq!(rows.map(|row| row["value"].as_str().unwrap()).join(""), "12345");
}

/// Fifty blocks are delivered, and then a migration drops those that are not final.
fn withdrawn() -> Streamed {
    let streamed = Streamed::new(50, &[&stream("from: 0")]);
    let squid = streamed.project.start("process");
    streamed.settle();
    squid.stop().succeeds();
    streamed
        .project
        .edit("squid.yaml", "    streams:", "    logs: [{}]\n    streams:")
        .run("migrate")
        .succeeds();
    streamed
}

#[test]
fn a_reorg_of_blocks_that_a_migration_fetches_again_is_told() {
    let streamed = withdrawn();
    let Streamed { project, chain, .. } = &streamed;
    assert_eq!(project.rows("select height <= 30 from eth_processor.squid_status"), ["t"]);
    chain.reorg(8);
    let _squid = project.start("process");
    streamed.assert_equals_chain();
    // A Portal leaves out the blocks that have no row.
    assert!(matches!(&streamed.rollbacks()[..], [to] if (35..=42).contains(&to.as_i64().unwrap())));
}

#[test]
fn a_stream_of_a_new_table_waits_for_its_gap() {
    let Streamed { project, chain, receiver, .. } = &Streamed::new(50, &[]);
    project.edit("squid.yaml", "table: transfers", "table: other").index(chain);
    project
        .write("squid.yaml", manifest(&[TRANSFERS, &stream("from: 0")]))
        .run("migrate")
        .succeeds();
    project.index(chain.mine(5));
    assert_eq!(receiver.inbox().transfers(), chain.transfers());
}

#[test]
fn only_final_blocks_and_matching_rows_are_sent_where_that_is_asked() {
    let filter = format!("where: {{Address: {TOKEN}, value: {{gt: 1_0, lte: 0x20}}}}");
    let streamed = Streamed::new(0, &[&stream(&format!("from: 0, finalizedOnly: true, {filter}"))]);
    let Streamed { project, chain, receiver, .. } = &streamed;
    let _squid = project.start("process");
    mine_values(chain, &[10, 11, 32, 33]);
    mine_values(chain, &[12]);
    project.wait_for_head("eth", chain);
    chain.rewind(1);
    (0..22).for_each(|_| mine_values(chain, &[1]));
    eventually(
        || receiver.inbox().rows.iter().map(|(_, row)| row["value"].clone()).collect_vec(),
        ["11", "32"],
    );
    assert_eq!(receiver.inbox().messages.len(), 1);
}

#[test]
fn messages_keep_their_limit_and_split_only_a_block_that_is_too_large() {
    let settings = stream("from: 0, messageKb: 4").replace("[transfers]", "[transfers, logs]");
    let Streamed { project, chain, receiver, .. } = &Streamed::new(0, &["logs: [{}]", &settings]);
    for count in [1, 2, 3, 1, 400, 2, 0, 30, 1] {
        mine_values(chain, &vec![7; count]);
    }
    project.index(chain);
    let inbox = receiver.inbox();
    assert_eq!(inbox.transfers(), chain.transfers());
    assert_eq!(inbox.rows.len(), 2 * 440);
    assert!(
        inbox.messages.iter().all(|(_, body)| body.len() <= 4000)
            && inbox.ids().iter().all_unique()
    );
    let split = inbox.bodies().into_iter().filter(|body| body["parts"].is_u64());
    assert_eq!(split.map(|body| body["to"].clone()).dedup().collect_vec(), [5, 8]);
}

#[test]
fn a_dead_receiver_holds_nothing_back_and_shows_with_no_key() {
    let elsewhere = Receiver::start();
    let target = elsewhere.url.clone();
    let redirect = async move || ([("retry-after", "1")], Redirect::temporary(&target));
    let (url, _server) =
        serve(Router::new().route("/{*path}", post(redirect)).fallback(StatusCode::GONE));
    let (port, dead) =
        (free_port(), format!("{{name: dead, url: '{url}/DEAD0KEY', tables: transfers, from: 0}}"));
    let streams = stream("from: 0").replace("}]", &format!("}}, {dead}]"));
    let streamed = Streamed::new(40, &[&streams, &format!("prometheus: {{port: {port}}}")]);
    let squid = streamed.project.start("process");
    streamed.assert_equals_chain();
    eventually(|| metric(port, "sqd_stream_lag_blocks{stream=\"dead\"}"), Some(41.0));
    eventually(|| metric(port, "sqd_stream_failing"), Some(1.0));
    let status = || streamed.project.run("status").succeeds().stdout;
    let words =
        "stream dead is 41 blocks behind, at block 0, and fails: the receiver answered HTTP 307";
    eventually(|| status().contains(words), true);
    assert!(!squid.log().contains("0KEY") && elsewhere.inbox().messages.is_empty());
}

#[test]
fn the_cursor_moves_back_under_new_ids_and_forward_past_a_refused_message() {
    let streamed = Streamed::new(30, &[&stream("from: 0")]);
    let Streamed { project, chain, receiver, .. } = &streamed;
    let _squid = project.start("process");
    streamed.settle();
    receiver.inbox().rows.clear();
    project.run("stream hook --from 0").succeeds();
    streamed.assert_equals_chain();
    assert!(receiver.inbox().ids().iter().all_unique());

    streamed.settle();
    receiver.turn(Mood::Refusing);
    mine_values(chain, &[1]);
    eventually(|| project.rows("select trouble is null from eth_processor.squid_streams"), ["f"]);
    project.run("stream hook --from 32").succeeds();
    streamed.settle();
    receiver.turn(Mood::Well);
    mine_values(chain, &[2]);
    let late =
        || receiver.inbox().transfers().into_iter().filter(|row| row.starts_with("32|")).count();
    eventually(late, 1);
    project.run("stream hok --from 1").fails(2, &["hook"]);
}

#[test]
fn a_mistake_in_a_stream_names_its_place_and_no_secret() {
    for (settings, words) in [
        ("secret: NOT0A0KEY", "streams[0].secret: this takes 24 or more bytes"),
        ("secret: '${UNSET:-}'", "this is empty"),
        ("where: {too: 1}", "no column of transfers named `too`"),
        ("where: {to: 5}", "`to` takes 0x hex"),
        ("where: {value: {above: 5}}", "no comparison `above`"),
        ("messageKb: 0", "out of range"),
    ] {
        let project = Project::without_database(&manifest(&[TRANSFERS, &stream(settings)]));
        project.set("PORTAL_URL", "http://127.0.0.1:1").set("HOOK", "http://127.0.0.1:1");
        assert!(!project.run("process").fails(2, &[words]).stderr.contains("0KEY"));
    }
}

/// Applies events until the client has what the chain has. Returns the last id.
fn pull(url: &str, id: &str, inbox: &mut Inbox, chain: &Chain) -> String {
    let request = HTTP.get(url).header("last-event-id", id).timeout(Duration::from_secs(90));
    let (mut response, mut text, mut id) =
        (RUNTIME.block_on(async { request.send().await }).unwrap(), String::new(), id.to_owned());
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    while inbox.transfers() != chain.transfers() {
        text += str::from_utf8(&RUNTIME.block_on(response.chunk()).unwrap().unwrap()).unwrap();
        while let Some((event, rest)) = text.clone().split_once("\n\n") {
            for (field, value) in event.lines().filter_map(|line| line.split_once(": ")) {
                match field {
                    "id" => id = value.into(),
                    _ => inbox.apply(&value.parse().unwrap()),
                }
            }
            text = rest.into();
        }
    }
    id
}

#[test]
fn a_client_of_the_api_resumes_by_its_last_id_across_a_reorg() {
    let streams = "streams: [{name: all, tables: [transfers], messageKb: 4}, {name: hidden, tables: [squid_misfits]}]";
    let (Streamed { project, chain, .. }, port) = (&Streamed::new(60, &[]), free_port());
    project.write(
        "squid.yaml",
        format!("api: {{port: {port}, tables: [transfers]}}\n{}", manifest(&[TRANSFERS, streams])),
    );
    let _squid = project.start("run");
    project.wait_for_head("eth", chain);
    eventually(|| page(port, "streams/eth/hidden").0, 404);
    assert_eq!(page(port, "streams/eth/all?from=-1").0, 400);
    let (url, mut inbox) =
        (format!("http://127.0.0.1:{port}/streams/eth/all?from=0"), Inbox::default());
    let id = pull(&url, "", &mut inbox, chain);

    // What it has by now must not come again.
    let first = inbox.rows[0].1.clone();
    inbox.rows[0].1["mark"] = true.into();
    let id = pull(&url, &id, &mut inbox, chain.rewind(9).mine_logs([]).mine(12));
    (0..10).fold(chain.rewind(5), |chain, _| chain.mine_logs([]));
    pull(&url, &id, &mut inbox, chain);
    assert_ne!(inbox.rows[0].1, first);
    let foreign =
        async { HTTP.get(&url).header("last-event-id", "0_0_0_999999999999999").send().await };
    assert_eq!(RUNTIME.block_on(foreign).unwrap().status(), 400);
}

#[test]
fn blocks_that_a_migration_drops_past_the_ranges_end_are_not_waited_for() {
    let Streamed { project, chain, receiver, .. } = &withdrawn();
    chain.finalize();
    project.set("TO", 45).run("process").succeeds();
    assert_eq!(receiver.inbox().transfers(), project.transfers());
}
