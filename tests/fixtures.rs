//! `squid test`.

use axum::{Router, routing::get};

use crate::{
    handlers::{BALANCE, Handled},
    mappings::{self, mine_values},
    sim::{Chain, ECHO, Fault, TOKEN, serve},
    support::{BALANCES, Outcome, Project, TRANSFERS, manifest},
};

const A: &str = "0xAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
const TWO_BLOCKS: &str =
    "given: [{block: 1, transfers: {value: 1}}, {block: 2, transfers: {value: 2}}]";

#[track_caller]
fn assert_tells(outcome: Outcome, words: &[&str]) {
    let stdout =
        outcome.fails(1, &["failed"]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    words.iter().for_each(|word| assert!(stdout.contains(word), "no `{word}` in: {stdout}"));
}

#[test]
fn a_failure_shows_expected_beside_got_and_the_projects_database_is_not_touched() {
    let project = Project::new("");
    project.with_balances(&manifest(&[TRANSFERS, BALANCES]));
    project.test("").fails(2, &["no fixture"]);
    let given = format!(
        "given:\n- {{block: 2, transfers: [{{to: {A}, value: 1_000}}, {{To: {A}, value: 0x10}}]}}\n- {{block: 1, transfers: {{from: {A}, value: 6}}}}"
    );
    project.write("tests/right.yaml", format!("\u{feff}{given}\nexpect: {{Balance: [{{id: {A}, value: 1_010}}]}}\nabsent: {{balance: x}}").replace('\n', "\r\n"));
    project.run("test").succeeds();
    let wrong = format!(
        "expect: {{balance: [{{id: {A}, value: 7}}, {{id: 0xaa}}]}}\nabsent: {{balance: {A}}}"
    );
    project.write("tests/wrong.yml", format!("{given}\n{wrong}"));
    let words = [
        "ok tests/right.yaml",
        "FAIL tests/wrong.yml",
        "| value | 7 | 1010 |",
        "| a row | no row, but 0xaaa",
        "| no row | a row |",
    ];
    assert_tells(project.test(""), &words);
    project.test("tests/right.yaml").succeeds();
    project.test("--chain nope").fails(2, &["no chain"]);
    assert_eq!(project.rows("select count(*) from pg_tables where schemaname = 'public'"), ["0"]);
}

#[test]
fn a_mistake_in_a_fixture_names_its_place() {
    let project = Project::new("");
    project.with_balances(&manifest(&[TRANSFERS, BALANCES]));
    let cases = [
        (
            "given: [{block: 1, transfer: {}}]",
            ":1: given[0].transfer: there is no table `transfer`: did you mean",
        ),
        ("given: [{transfers: {}}]", ":1: given[0]: this needs its block"),
        (
            "given:\n- {block: 1, transfers: {value: -1}}",
            ":2: given[0].transfers.value: `-1` is not a value of type uint256",
        ),
        (
            "given: [{block: 1, transfers: [{logIndex: 3}, {logIndex: 3}]}]",
            ":1: given[0].transfers[1]: its block has such a row",
        ),
        ("expect: {balance: [{value: 1}]}", ":1: expect.balance[0]: a row is named by its id"),
        ("expects: {}", ":1: expects: unknown key"),
        ("", ":1: given: there is no row"),
    ];
    let words = cases.iter().enumerate().map(|(at, (text, words))| {
        project.write(&format!("tests/{at}.yaml"), text);
        format!("tests/{at}.yaml{}", if text.is_empty() { "" } else { words })
    });
    let words: Vec<_> = words.collect();
    assert_tells(project.test(""), &words.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn code_whose_result_depends_on_the_batches_or_on_the_run_fails() {
    for (mapping, words) in [
        (
            "insert into balance select max(block_number), count(*) from batch_transfers",
            "as one batch",
        ),
        (
            "insert into balance select block_number, txid_current() from batch_transfers",
            "| as one batch | block by block |",
        ),
    ] {
        let (project, _portal) = mappings::project(BALANCE, mapping, &Chain::new(1));
        assert_tells(project.write("tests/a.yaml", TWO_BLOCKS).test(""), &[words]);
    }
}

#[test]
fn handlers_get_the_given_answers_and_no_others() {
    let body = "
        const text = (name) => read({ address: event.address, function: `${name}(uint8) returns (string)`, args: [event.value] });
        const uri = text('uri') ?? text('fallback');
        console.log('asked', event.blockNumber);
        db.Note.set({ id: `${event.value}`, text: fetch(uri).text });";
    let handled = Handled::new(&Chain::new(1), "type Note @entity { text: String! }", body, "");
    let read = |name, at, result| {
        format!(
            "- {{address: {TOKEN}, function: '{name}(uint8) returns (string)', args: [{at}], returns: {result}}}\n"
        )
    };
    let reads = read("uri", 1, "'https://a.test/1'") + &read("uri", 2, "null");
    let expect = "expect: {note: [{id: 1, text: one}, {id: 2, text: two}]}";
    let fixture = format!(
        "{TWO_BLOCKS}\n{expect}\nfetches: [{{url: 'https://a.test/1', text: one}}]\nreads:\n{reads}"
    );
    assert_tells(
        handled.project.write("tests/a.yaml", &fixture).test(""),
        &["does not answer", "block 2"],
    );
    let whole = fixture + &read("fallback", 2, "'data:,two'");
    let log = handled.project.write("tests/a.yaml", whole).test("").succeeds().stderr;
    assert_eq!(log.matches("asked 1").count(), 1, "{log}");
    assert_eq!(handled.node.requests() + handled.portal.requests(), 0);
}

#[test]
fn a_recording_passes_with_no_source_and_fails_once_the_code_differs() {
    const ODD: &str = "${HOME} \"\\ \u{85}\u{feff}😀\n# null";
    let ((pages, _server), chain) = (serve(Router::new().route("/{id}", get(ODD))), Chain::new(1));
    (1..=4).for_each(|value| mine_values(&chain, &[value, 9]));
    let body = format!(
        "const value = read({{ address: '{ECHO}', function: 'f(uint256) returns (uint256)', args: [event.value] }});
        db.Note.set({{ id: `${{value}}`, text: fetch(`{pages}/${{value}}`).text, at: event.blockTimestamp, raw: '0x00ff', list: [value] }});"
    );
    let schema = "type Note @entity { text: String!, at: DateTime!, raw: Bytes!, list: [BigInt!]!, none: Int }";
    let handled = Handled::new(&chain, schema, &body, &format!("fetch: {{allow: '{pages}'}}"));
    let project = &handled.project;
    project.index(&chain);
    handled.node.fail(Fault::down());
    project.test("--record 2..3").succeeds();
    project.test("--record 2..3").fails(1, &["eth-2-3.yaml"]);
    project.test("--record 7..9").fails(1, &["no row"]);
    project.test("").succeeds();
    handled.handle("", &body.replace("0x00ff", "0x01"));
    assert_tells(project.test(""), &["| 2 | raw | 0x00ff | 0x01 |", "| 3 | raw", "| 9 | raw"]);
}
