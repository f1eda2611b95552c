//! Handlers in TypeScript.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use alloy_primitives::{U256, keccak256};
use axum::{Router, extract::Path, http::StatusCode, response::Redirect, routing::get};

use crate::{
    mappings::mine_values,
    sim::{
        Call, Chain, ECHO, Fault, Log, Server, TOKEN, Transaction, WITNESS, holder, serve, transfer,
    },
    support::{Project, TRANSFERS, eventually, manifest},
};

const SOURCES: &str =
    "sources: [{type: portal, url: '${PORTAL_URL}'}, {type: rpc, url: '${RPC_URL}'}]";
pub const BALANCE: &str = "type Balance @entity { value: BigInt! }";
const NOTE: &str = "type Note @entity { text: String! }";
pub const ADD: &str = "
    for (const [id, delta] of [[event.from, -event.value], [event.to, event.value]] as [string, bigint][]) {
        db.Balance.set({ id, value: (db.Balance.get(id)?.value ?? 0n) + delta });
    }";

pub struct Handled {
    pub project: Project,
    pub portal: Server,
    pub node: Server,
}

impl Handled {
    pub fn new(chain: &Chain, schema: &str, body: &str, more: &str) -> Self {
        let parts = [SOURCES, TRANSFERS, "handlers: handlers.ts", more];
        let project = Project::new(&format!("entities: schema.graphql\n{}", manifest(&parts)));
        let (portal, node) = (Server::portal(chain), Server::node(chain));
        project
            .write("schema.graphql", schema)
            .set("PORTAL_URL", &portal.url)
            .set("RPC_URL", &node.url);
        let handled = Self { project, portal, node };
        handled.handle("", body);
        handled
    }

    /// `top` is on the file's first line, and `body` starts on its third.
    pub fn handle(&self, top: &str, body: &str) -> &Project {
        let imports = "import { on, BigDecimal, keccak256, abiEncode, abiDecode } from 'squid';";
        let start = "on('transfers', async ({ event, db, read, fetch }) => {";
        self.project.write("handlers.ts", format!("{imports} {top}\n{start}\n{body}\n}});"))
    }
}

fn chain_of(values: &[u64]) -> Chain {
    let chain = Chain::new(1);
    values.iter().for_each(|&value| mine_values(&chain, &[value]));
    chain
}

#[test]
fn balances_survive_reorgs_kills_and_a_rebuild_for_a_changed_import() {
    let chain = Chain::new(3).with_finality(20);
    let handled = Handled::new(chain.mine(60), BALANCE, ADD, "");
    let project = &handled.project;
    for depth in [3, 17, 8] {
        let _killed = project.start("process");
        project.wait_for_head("eth", chain.mine(9));
        project.wait_for_head("eth", chain.reorg(depth));
        assert_eq!(project.rows(Project::BALANCE_ROWS), chain.balances());
    }
    handled.portal.fail(Fault::down());
    handled
        .handle("import { value } from './lib/value.js';", "db.Balance.set({ id: 'a', value });");
    for value in ["5", "6"] {
        project.write("lib/value.ts", format!("export const value: bigint = {value}n;"));
        project.run("migrate").succeeds();
        assert_eq!(project.rows("select id, value from balance"), [format!("a|{value}")]);
    }
    project.write("lib/value.ts", "// A comment.\nexport const value = 6n;");
    assert!(!project.run("migrate").succeeds().stdout.contains("rebuild"));
}

#[test]
fn chains_that_change_one_row_reorg_exactly() {
    let chains = [chain_of(&[1]), Chain::new(2)];
    let portals = chains.each_ref().map(Server::portal);
    let own = |at: usize| {
        let sources = format!("sources: [{{type: portal, url: '{}'}}]", portals[at].url);
        manifest(&[&sources, TRANSFERS, "handlers: handlers.ts"])
            .replace("chains:\n  eth:", &format!("  c{at}:"))
    };
    let handled = Handled::new(&chains[0], BALANCE, ADD, "");
    let project = handled
        .project
        .write("squid.yaml", format!("entities: schema.graphql\nchains:\n{}{}", own(0), own(1)));
    let _running = [0, 1].map(|at| project.start(&format!("process --chain c{at}")));
    for (at, value, total) in
        [(1, 20, "21"), (0, 300, "321"), (1, 4000, "4321"), (0, 0, "4021"), (1, 50_000, "54021")]
    {
        if value == 0 {
            chains[at].rewind(1).mine_logs([]);
        }
        mine_values(&chains[at], &[value]);
        eventually(
            || project.try_rows("select max(value) from balance"),
            Ok(vec![total.to_owned()]),
        );
    }
}

#[test]
fn every_type_is_read_back_as_it_was_set_and_found_by_its_index() {
    let schema = "enum Side { BUY SELL } type Leg { size: BigInt! raw: Bytes } type Void { why: String } union Part = Leg | Void
        type Book @entity { count: Int! }
        type Deal @entity { book: Book! name: String! @unique side: Side! @index price: BigDecimal! rate: Float at: DateTime!
            raw: Bytes! sizes: [BigInt!]! parts: [Part!]! meta: JSON }
        type Note @entity { text: String! }";
    let body = r"
        const id = String(event.value);
        const text = (it: unknown) => JSON.stringify(it, (_, part) => typeof part === 'bigint' ? `${part}n` : part);
        db.Book.set({ id: 'b', count: db.Deal.findBy('bookId', 'b').length });
        db.Deal.get('1')?.sizes.push(0n);
        db.Note.set({ id, text: text(db.Deal.get('1') ?? null) + db.Deal.findBy('side', 'BUY').map((it) => it.id) });
        if (id === '3') db.Deal.delete('2');
        db.Deal.set({ id, bookId: 'b', name: `n\0${id}`, side: 'BUY', price: new BigDecimal(2).div(3), rate: 0.1, at: event.blockTimestamp,
            raw: '0x00FF', sizes: [2n ** 200n], parts: [{ isTypeOf: 'Leg', size: 7n }], meta: { z: 1, a: 'x' } });";
    let chain = chain_of(&[1, 2]);
    let Handled { project, .. } = &Handled::new(chain.finalize(), schema, body, "");
    project.index(&chain);
    mine_values(&chain, &[3, 4]);
    project.index(chain.finalize());
    let notes = project.rows("select text from note order by id");
    let deal = notes[1].strip_suffix('1').unwrap();
    assert_eq!(
        notes,
        ["null".into(), format!("{deal}1"), format!("{deal}1,2"), format!("{deal}1,3")]
    );
    assert_eq!(
        project.rows("select name, price, raw, sizes[1] = 2::numeric ^ 200, parts, count from deal, book where deal.id = '1'"),
        ["n\u{fffd}1|0.6666666666666666666666666666666667|\\x00ff|t|[{\"raw\": null, \"size\": \"7\", \"isTypeOf\": \"Leg\"}]|2"]
    );
    let types = fs::read_to_string(project.path("squid.d.ts")).unwrap();
    assert!(
        types.contains(r#""bookId": string"#) && types.contains(r#""value": bigint"#),
        "{types}"
    );
}

#[test]
fn a_mistake_names_its_line_and_its_event_and_the_blocks_before_are_stored() {
    let chain = chain_of(&[1, 2, 3]);
    let handled = Handled::new(chain.finalize(), BALANCE, "", "");
    let transaction = chain.transfers()[1].split('|').nth(2).unwrap().to_owned();
    for (mistake, words) in [
        ("throw new Error('no such pool')", "no such pool"),
        (
            "db.Balance.set({ id: 'a', value: 1 })",
            "Balance.value takes a bigint, and not the number 1",
        ),
        ("db.Balance.set({ id: 'a' })", "Balance.value is missing"),
        ("db.Balance.set({ id: 'a', value: 1n, valeu: 1n })", "no field `valeu`"),
        ("new Date()", "event.blockTimestamp"),
        ("Math.random()", "another run"),
        ("new BigDecimal(1).div(0)", "division by zero"),
        ("const deeper = (): number => 1 + deeper(); deeper()", "stack"),
        ("Array.from({ length: 9 }, () => new Uint8Array(2 ** 27))", "512 MB"),
        ("for (;;) try { for (;;); } catch {}", "stopped after"),
    ] {
        handled
            .handle("type Unused = 1;", &format!("if (event.value === 2n) {{ {mistake} }}"))
            .run("migrate")
            .succeeds();
        handled
            .project
            .run("process")
            .fails(1, &["handlers.ts:", words, "table transfers, block 2", &transaction]);
        assert_eq!(handled.project.rows("select height from eth_processor.squid_status"), ["1"]);
    }
    let body = "interface Gone {\n}\nthrow new Error('late')";
    handled.handle("", body).run("migrate").fails(1, &["handlers.ts:5: late"]);
    handled.handle("", "let = ;").run("migrate").fails(2, &["handlers.ts:3"]);
    handled
        .handle("import 'node:fs';", "")
        .run("migrate")
        .fails(2, &["handlers.ts:1", "`node:fs`"]);
    handled
        .handle("on('transfer', () => {});", "")
        .run("migrate")
        .fails(2, &["handlers.ts:1", "no table `transfer`"]);
}

#[test]
fn a_deletion_takes_what_the_row_owns_at_once_and_nothing_that_has_moved() {
    let schema = "type Club @entity { id: ID! } type Team @entity { club: Club! @cascade }
        type Player @entity { team: Team! @cascade notes: [JSON] since: DateTime }";
    let body = "if (event.value === 1n) for (const id of ['a', 'b', 'c']) {
            db.Club.set({ id });
            db.Team.set({ id, clubId: id });
            db.Player.set({ id, teamId: id, notes: [[1], 'a\"'], since: new Date('Jan 1 2020') });
        } else {
            db.Team.set({ id: 'b', clubId: 'c' });
            ['a', 'b'].forEach(db.Club.delete);
            db.Club.set({ id: 'a' });
        }";
    let chain = chain_of(&[1]);
    let [whole, split] = [(); 2].map(|()| Handled::new(&chain, schema, body, ""));
    split.project.set("TZ", "Asia/Tokyo").index(&chain);
    mine_values(&chain, &[2]);
    for Handled { project, .. } in [&whole, &split] {
        project.index(&chain);
        let players = project.rows(
            "select id, to_json(notes), extract(epoch from since)::int from player order by 1",
        );
        assert_eq!(players, ["b", "c"].map(|id| format!(r#"{id}|[[1],"a\""]|1577836800"#)));
    }
}

#[test]
fn owners_trade_a_unique_value_and_keep_what_they_own() {
    let schema = "type Team @entity { name: String! @unique parent: Team @cascade }
        type Player @entity { team: Team! @cascade }";
    let body =
        "const name = (id: string, name: string) => db.Team.set({ ...db.Team.get(id), name });
        if (event.value === 1n) for (const id of ['a', 'b', 'c', 'd', 'e']) {
            db.Team.set({ id, name: id, parentId: { b: 'a', c: 'e' }[id] ?? null });
            db.Player.set({ id, teamId: id });
        } else if (event.value === 2n) {
            const [a, b] = ['a', 'b'].map((id) => db.Team.get(id).name);
            name('a', b); name('b', a);
        } else {
            db.Team.set({ id: 'c', name: 'moving' });
            ['d', 'e'].forEach(db.Team.delete);
            name('c', 'd');
            db.Team.set({ id: 'f', name: 'e' });
        }";
    let teams = "select team.id, name, player.id from team left join player on team_id = team.id order by 1";
    let chain = chain_of(&[1]);
    let Handled { project, .. } = &Handled::new(&chain, schema, body, "");
    project.index(&chain);
    mine_values(&chain, &[2, 3]);
    project.index(&chain);
    let traded = ["a|b|a", "b|a|b", "c|d|c", "f|e|∅"];
    assert_eq!(project.rows(teams), traded);
    assert_eq!(project.rows("select count(*) from squid_undo"), ["0"]);

    let _squid = project.start("process");
    mine_values(&chain, &[2]);
    project.wait_for_head("eth", &chain);
    assert_eq!(project.rows(teams), ["a|a|a", "b|b|b", "c|d|c", "f|e|∅"]);
    project.wait_for_head("eth", chain.rewind(1).mine_with([]).mine_with([]));
    assert_eq!(project.rows(teams), traded);
}

#[test]
fn a_variable_that_outlives_its_event_is_caught() {
    let chain = chain_of(&[1, 2, 3]);
    let handled = Handled::new(chain.finalize(), BALANCE, "", "");
    let project = handled.handle("let seen = 0n;", "db.Balance.set({ id: 'a', value: ++seen })");
    project.run("process").fails(1, &["handlers.ts", "entity balance", "where batches end"]);
}

#[test]
fn reads_and_pages_are_kept_and_no_guess_leaves_a_trace() {
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    let page = move |Path(name): Path<String>| async move {
        format!("{name}:{}", count.fetch_add(1, Relaxed))
    };
    let (site, _serving) = serve(Router::new().route("/ipfs/{name}", get(page)));
    let chain = chain_of(&[1, 2]);
    let handled = Handled::new(&chain, NOTE, "", &format!("fetch: {{ipfsGateway: '{site}'}}"));
    let body = format!(
        "memo ??= read({{ address: '{ECHO}', function: 'f((uint256, string)) returns ((uint256 a, string b))', args: [[7n, 'x']] }}) ?? 'guess';
        const hash = read({{ address: '{WITNESS}', function: 'f() returns (bytes32)' }});
        console.log('handled', event.value);
        db.Note.set({{ id: `${{event.blockNumber}}`, text: [hash.length && hash, fetch(`ipfs://${{memo.b}}`).text, memo.a * 2n].join(' ') }});"
    );
    let project = handled.handle("let memo: any;", &body);
    let squid = project.start("process");
    let notes = || project.rows("select text from note order by id");
    let expected =
        |times: u32| [1, 2].map(|at| format!("{} x:0 {}", chain.blocks()[at].hash, 7 * times));
    project.wait_for_head("eth", &chain);
    mine_values(chain.rewind(1), &[5]);
    project.wait_for_head("eth", chain.mine_logs([]));
    assert_eq!(notes(), expected(2));
    assert_eq!(squid.stop().stderr.matches("handled 5").count(), 1);
    handled.handle("", &body.replace("memo ??=", "const memo =")).run("migrate").succeeds();
    handled.node.fail(Fault::down());
    project.edit("handlers.ts", "* 2n", "* 3n").run("migrate").succeeds();
    assert_eq!((notes(), asked.load(Relaxed)), (expected(3).into(), 1));
}

#[test]
fn fetch_reaches_only_what_is_allowed_and_a_wildcard_no_server_of_ones_own() {
    let reached = Arc::new(AtomicUsize::new(0));
    let count = reached.clone();
    let (other, _serving) = serve(
        Router::new().fallback(move || async move { count.fetch_add(1, Relaxed).to_string() }),
    );
    let target = other.clone();
    let routes = Router::new()
        .route("/away", get(move || async move { Redirect::temporary(&target) }))
        .route("/moved", get(async || Redirect::temporary("/page")))
        .route("/page", get(async || "page"))
        .route("/huge", get(async || "a".repeat(2 << 20)));
    let (site, _serving) = serve(routes);
    let by_name = other.replace("127.0.0.1", "localhost");
    let body = format!(
        "const pages = ['{other}', '{by_name}', 'ipfs://a', 'nonsense', 'data:text/plain;base64,aGk=', ...['away', 'moved', 'huge', 'none'].map((it) => `{site}/${{it}}`)];
        db.Note.set({{ id: 'a', text: pages.map(fetch).map((it) => it.ok ? it.text : it.status).join() }});"
    );
    let chain = chain_of(&[1]);
    let Handled { project, .. } =
        &Handled::new(&chain, NOTE, &body, &format!("fetch: {{allow: ['{site}', '*']}}"));
    project.index(&chain);
    assert_eq!(
        (project.rows("select text from note"), reached.load(Relaxed)),
        (vec!["0,0,0,0,hi,0,page,0,404".into()], 0)
    );
}

#[test]
fn a_page_that_failed_stops_nothing_and_is_tried_again_on_command() {
    let asked = Arc::new(AtomicUsize::new(0));
    let page = move || async move {
        if asked.fetch_add(1, Relaxed) < 3 { Err(StatusCode::BAD_GATEWAY) } else { Ok("back") }
    };
    let ((site, _serving), chain) = (serve(Router::new().fallback(page)), chain_of(&[1, 2]));
    let body = format!(
        "const {{ status, text }} = fetch('{site}'); db.Note.set({{ id: 'a', text: status + text }});"
    );
    let Handled { project, .. } =
        &Handled::new(chain.finalize(), NOTE, &body, &format!("fetch: {{allow: '{site}'}}"));
    project.index(&chain);
    assert_eq!(project.rows("select text from note"), ["502"]);
    project.run("migrate --refetch").succeeds();
    assert_eq!(project.rows("select text from note"), ["200back"]);
}

#[test]
fn a_slow_page_does_not_leave_the_transaction_silent() {
    let page = async || tokio::time::sleep(Duration::from_secs(7)).await;
    let ((site, _serving), chain) = (serve(Router::new().fallback(page)), chain_of(&[1]));
    let body = format!("db.Note.set({{ id: 'a', text: String(fetch('{site}').ok) }});");
    let Handled { project, .. } =
        &Handled::new(&chain, NOTE, &body, &format!("fetch: {{allow: '{site}'}}"));
    project.rows("do $$ begin execute format('alter database %I set idle_in_transaction_session_timeout = 6000', current_database()); end $$");
    project.index(&chain);
    assert_eq!(project.rows("select text from note"), ["true"]);
}

#[test]
fn packages_hashes_and_abi_coding_work_and_mappings_see_the_entities() {
    let chain = chain_of(&[1]);
    let handled = Handled::new(
        &chain,
        &format!("{NOTE} type Copy @entity {{ text: String! }}"),
        "",
        "mappings: [m.sql]",
    );
    let body = "const [a, b] = abiDecode('uint256, string[]', abiEncode('uint256, string[]', [event.value, ['é']]))!;
        db.Note.set({ id: 'a', text: [keccak256(new TextEncoder().encode(name)), typeof a, b, abiDecode('bool', '0x')].join() });";
    let project = handled.handle("import { name } from 'named';", body);
    project.write(
        "node_modules/named/package.json",
        r#"{"exports": {"require": "./no.js", "import": "./esm/index.js"}}"#,
    );
    project.write("node_modules/named/esm/index.js", "export * from './name.js';");
    project.write("node_modules/named/esm/name.js", "export const name = 'eth';");
    project.write("m.sql", "insert into copy select distinct id, text from note, batch_transfers on conflict do nothing").index(&chain);
    assert_eq!(project.rows("select text from copy"), [format!("{},bigint,é,", keccak256("eth"))]);
}

#[test]
fn many_rows_are_stored_and_changed_as_few_are_whatever_their_text() {
    let schema = "type Odd @entity { text: String texts: [String]! raw: [Bytes!]! json: JSON lists: [JSON!]! }";
    let body = r#"
        const text = `\\N\t"\n\r\\.,{}'é` + event.value;
        const row = { text: event.value > 1n ? text : null, texts: [text, null, 'NULL', ''], raw: ['0x5c00'], json: { text }, lists: [[text]] };
        for (let at = 0; at < COUNT; at++) db.Odd.set({ id: `\\.\t${at}`, ...row });"#;
    let stored = |count: usize| {
        let chain = chain_of(&[1]);
        let Handled { project, .. } =
            &Handled::new(&chain, schema, &body.replace("COUNT", &count.to_string()), "");
        let select = "select text, texts, raw, json, lists, texts[1] = json ->> 'text' from odd group by 1, 2, 3, 4, 5";
        project.index(&chain);
        let inserted = project.rows(select);
        mine_values(&chain, &[2]);
        project.index(&chain);
        assert_eq!(
            project.rows(r"select count(*) from odd where id like E'\\\\.\t%'"),
            [count.to_string()]
        );
        assert_eq!(project.rows("select distinct text from odd"), ["\\N\t\"\n\r\\.,{}'é2"]);
        [inserted, project.rows(select)].concat()
    };
    let few = stored(1);
    assert!(few.iter().all(|row| row.ends_with("|t")), "{few:?}");
    assert_eq!(stored(600), few);
}

#[test]
fn a_batch_with_more_pages_than_a_pass_may_hold_runs_each_event_once() {
    let asked = Arc::new(AtomicUsize::new(0));
    let counter = asked.clone();
    let page = async move |Path(name): Path<String>| {
        counter.fetch_add(1, Relaxed);
        name
    };
    let (site, _server) = serve(Router::new().route("/{name}", get(page)));
    let chain = Chain::new(1);
    (0..7).for_each(|block| mine_values(&chain, &Vec::from_iter(block * 100..block * 100 + 100)));
    let body = format!(
        "const value = (db.Balance.get('sum')?.value ?? 0n) + BigInt(fetch('{site}/' + event.value).text);
        db.Balance.set({{ id: 'sum', value }});"
    );
    let Handled { project, .. } =
        &Handled::new(&chain, BALANCE, &body, &format!("fetch: {{allow: ['{site}']}}"));
    project.index(&chain);
    assert_eq!(project.rows("select value from balance"), [(699 * 700 / 2).to_string()]);
    assert_eq!(asked.load(Relaxed), 700);
}

#[test]
fn calls_and_events_come_in_the_order_of_their_transactions() {
    let emitting = |value: u64| {
        Transaction::emitting([transfer(TOKEN, holder(1), holder(2), U256::from(value))])
    };
    let ping = Call { to: ECHO, input: keccak256("ping()")[..4].to_vec().into(), failed: false };
    let chain = Chain::new(1);
    chain.mine_with([emitting(1), Transaction { call: ping, ..emitting(2) }, emitting(3)]);
    let calls = format!("calls: [{{table: pings, address: {ECHO}, signature: 'ping()'}}]");
    let handled = Handled::new(&chain, NOTE, "", &calls);
    let top = "const note = (db: any, text: unknown) => db.Note.set({ id: 'a', text: (db.Note.get('a')?.text ?? '') + text }); \
               on('pings', ({ db }) => note(db, 'p'));";
    handled.handle(top, "note(db, event.value);").index(&chain);
    assert_eq!(handled.project.rows("select text from note"), ["1p23"]);
}

#[test]
fn a_handler_sees_what_another_chains_mapping_has_done_to_its_row() {
    let (own, other) = (chain_of(&[1]), chain_of(&[]));
    let count = "db.Balance.set({ id: 'all', value: (db.Balance.get('all')?.value ?? 0n) + 1n });";
    let (handled, portal) = (Handled::new(&own, BALANCE, count, ""), Server::portal(&other));
    let source = format!("sources: [{{type: portal, url: '{}'}}]", portal.url);
    let second = manifest(&[TRANSFERS, &source, "mappings: [m.sql]"]).replace("  eth:", "  base:");
    let mapping = "insert into balance select 'all', count(*) from batch_transfers on conflict (id) do update set value = balance.value + excluded.value";
    let project = handled.project.edit("squid.yaml", "chains:\n", &second).write("m.sql", mapping);
    let _squid = project.start("run");
    for (name, chain) in [("eth", &own), ("base", &other)].repeat(3) {
        mine_values(chain, &[1]);
        project.wait_for_head(name, chain);
    }
    assert_eq!(project.rows(Project::BALANCE_ROWS), ["all|7"]);
}

#[test]
fn a_rebuild_runs_each_event_once_where_rows_grow_much_wider() {
    let chain = Chain::new(1).unproven();
    let note =
        |length: usize| Log::new(TOKEN, "Note(string)", &[], vec!["x".repeat(length).into()]);
    (0..10).for_each(|_| _ = chain.mine_logs(vec![note(1); 500]));
    (0..60).for_each(|_| _ = chain.mine_logs([note(1 << 20)]));
    let (project, portal) = (Project::new(""), Server::portal(&chain));
    let events = "events: [{table: notes, signature: Note(string text)}]";
    project.with_balances(&manifest(&[events, "handlers: handlers.ts"]));
    project.set("PORTAL_URL", &portal.url);
    let count = |each: u32| {
        let body = format!(
            "db.Balance.set({{ id: 'all', value: (db.Balance.get('all')?.value ?? 0n) + {each}n }})"
        );
        let handler = format!("import {{ on }} from 'squid'; on('notes', ({{ db }}) => {body});");
        project.write("handlers.ts", handler)
    };
    count(1).index(&chain);
    count(2).run("migrate").succeeds();
    assert_eq!(project.rows(Project::BALANCE_ROWS), ["all|10120"]);
}
