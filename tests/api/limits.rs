//! The stated limits, and what a client learns of a failure.

use itertools::Itertools;
use serde_json::json;

use super::{entities, ids};

#[test]
fn a_request_past_a_limit_is_refused_by_its_name() {
    let (_project, api) = entities("");
    let deep = format!("{{ accounts {}{{ id }}{} }}", "{ parent ".repeat(20), "}".repeat(20));
    let fragments = |count: usize, spreads: usize| {
        let fragment = |n| {
            format!("fragment F{n} on Query {{ {} }}", format!("...F{} ", n + 1).repeat(spreads))
        };
        format!(
            "{} fragment F{count} on Query {{ __typename }}",
            (0..count).map(fragment).join(" ")
        )
    };
    let many = |field: &str, count: usize| (0..count).map(|n| format!("a{n}: {field}")).join(" ");
    let long_values = format!(
        "{{ {} }} fragment F on Account {{ children(where: {{name_eq: \"{}\"}}) {{ id }} }}",
        many("accounts { ...F }", 100),
        "x".repeat(100_000)
    );
    for (query, words) in [
        (deep, "api.limits.depth"),
        (format!("{{ {} }}", many("__typename", 5001)), "api.limits.cost"),
        (format!("{{ ...F0 }} {}", fragments(40, 2)), "api.limits.cost"),
        (long_values, "api.limits.cost"),
        (format!("{{ __typename }} {}", fragments(10_000, 1)), "never used"),
        ("{ ...F } fragment F on Query { ...F }".into(), "uses itself"),
        ("{ a".repeat(100_000), "limit of 64 deep"),
        (format!("{{ {} }}", many("__schema { types { name } }", 300)), "introspection"),
    ] {
        api.refuses(&query, json!({}), words);
    }
    let nested = format!(
        r#"{{"query": "{{ a }}", "variables": {}1{}}}"#,
        r#"{"a":"#.repeat(10_000),
        "}".repeat(10_000)
    );
    let batch = json!(vec![json!({"query": "{ __typename }"}); 21]).to_string();
    for (body, words) in [(nested, "limit of 128 deep"), (batch, "limit of 20 requests")] {
        let (status, answer) = api.post(body);
        assert!(status == 400 && answer.to_string().contains(words), "{answer}");
    }
    assert_eq!(api.field("__typename"), "Query");
}

#[test]
fn an_answer_past_a_limit_is_refused_and_never_cut_short() {
    let (project, api) = entities("limits: {rows: 4, responseMb: 1, bodyKb: 1}");
    assert_eq!(ids(&api.field("accounts(limit: 1000) { id }")).len(), 4);
    api.refuses("{ accounts { children { id } } }", json!({}), "api.limits.rows");
    project.rows("insert into account (id, balance, name) values ('e', 0, repeat('x', 2000000))");
    api.refuses("{ accounts { id } }", json!({}), "api.limits.rows");
    api.refuses(
        "{ accountsConnection(first: 9) { pageInfo { endCursor } } }",
        json!({}),
        "api.limits.rows",
    );
    api.refuses(r#"{ accountById(id: "e") { name } }"#, json!({}), "api.limits.responseMb");
    api.refuses(&format!("{{ __typename {} }}", " ".repeat(1024)), json!({}), "api.limits.bodyKb");
}

#[test]
fn a_slow_statement_is_ended() {
    let (_project, api) = entities(
        "limits: {statementMs: 2000}, queries: {slow: {sql: 'select pg_sleep(600)::text as x'}}",
    );
    api.refuses("{ slow { x } }", json!({}), "api.limits.statementMs");
}

#[test]
fn custom_queries_bind_their_arguments_only_read_and_leak_no_error() {
    let (project, api) = entities(
        "queries: {
          named: {args: {name: String!, least: BigInt}, sql: 'select id, balance as own_balance from account
            where name = $name and balance >= coalesce($least, 0)'},
          secret: {sql: 'select name::int as x from account'},
          write: {sql: 'select id from account for update'}}",
    );
    assert_eq!(
        api.field(r#"named(name: "bob") { id ownBalance }"#),
        json!([{"id": "b", "ownBalance": "10"}])
    );
    assert_eq!(api.field(r#"named(name: "bob", least: 11) { id }"#), json!([]));
    assert_eq!(api.field(r#"named(name: "' or ''='") { id }"#), json!([]));
    api.refuses("{ write { id } }", json!({}), "only reads");
    let answer = api.answer("{ secret { x } }", json!({})).to_string();
    assert!(answer.contains("the server's log") && !answer.contains("Ann"), "{answer}");
    assert!(api.process.log().contains("Ann"));
    project.rows("drop table account cascade");
    api.refuses("{ accounts { id } }", json!({}), "squid migrate");
    project.run("serve").fails(1, &["api.queries.named", "squid migrate"]);
}
