//! What browsers and monitors ask for.

use reqwest::{Method, RequestBuilder, Response};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Api, BACKENDS, entities, socket::Socket, with_api};
use crate::{
    sim::RUNTIME,
    support::{HTTP, Project, TRANSFERS, get, manifest, metric},
};

fn send(request: RequestBuilder) -> Response {
    RUNTIME.block_on(async { request.send().await }).unwrap()
}

fn allowed_origin(api: &Api, origin: &str) -> Option<String> {
    let preflight = HTTP.request(Method::OPTIONS, api.url("/graphql")).header("origin", origin);
    let preflight = preflight.header("access-control-request-method", "POST");
    let response = send(preflight);
    Some(response.headers().get("access-control-allow-origin")?.to_str().unwrap().into())
}

#[test]
fn on_loopback_only_pages_from_loopback_may_call() {
    let (_project, api) = entities("");
    let post = || HTTP.post(api.url("/graphql")).body(r#"{"query": "{ __typename }"}"#);
    for (origin, is_admitted) in [
        ("http://localhost:3000", true),
        ("http://127.0.0.1:5173", true),
        ("http://[::1]", true),
        ("https://any.example.org", false),
        ("http://localhost.example.org", false),
        ("null", false),
    ] {
        let admitted = [
            allowed_origin(&api, origin).is_some(),
            send(post().header("origin", origin)).status() == 200,
            Socket::try_open(&api, |request| request.with_header("origin", origin)).is_some(),
        ];
        assert_eq!(admitted, [is_admitted; 3], "{origin}");
    }
    // A page may have pointed its own name at loopback. Its POST would have an origin.
    let statuses = [HTTP.get(api.url("/graphql?query={__typename}")), post()]
        .map(|request| send(request.header("host", "any.example.org")).status());
    assert_eq!(statuses, [403, 200]);
}

#[test]
fn cors_admits_any_origin_or_those_listed() {
    let (project, api) = entities("cors: ['*']");
    assert_eq!(allowed_origin(&api, "https://any.example.org").as_deref(), Some("*"));
    project.write(
        "squid.yaml",
        with_api("cors: ['https://App.example.org/']", &manifest(&[TRANSFERS])),
    );
    let api = Api::start(&project, "serve");
    assert_eq!(
        allowed_origin(&api, "https://app.example.org").as_deref(),
        Some("https://app.example.org")
    );
    assert_eq!(allowed_origin(&api, "https://any.example.org"), None);
    let wrong =
        Project::without_database(&with_api("cors: [app.example.org]", &manifest(&[TRANSFERS])));
    wrong.run("serve").fails(2, &["api.cors", "https://app.example.org"]);
}

#[test]
fn graphiql_needs_only_addresses_relative_to_its_own() {
    let (_project, api) = entities("");
    let (_, page) = get(&api.url("/"));
    let assets: Vec<_> = page.split('"').filter(|quoted| quoted.starts_with("?asset=")).collect();
    assert!(assets.len() == 5 && !page.contains("://"), "{page}");
    for asset in assets {
        let (status, text) = get(&api.url(&format!("/graphql{asset}")));
        assert!(status == 200 && text.len() > page.len(), "{asset}");
    }
}

#[test]
fn requests_come_by_get_or_in_batches_and_are_counted() {
    let (_project, api) = entities("");
    let query = "query=query A{a:__typename} query B($n:Int){mints(limit:$n){id}}&operationName=B&variables={\"n\":0}";
    assert_eq!(
        get(&api.url(&format!("/graphql?{query}"))),
        (200, r#"{"data":{"mints":[]}}"#.into())
    );
    let (_, answers) =
        api.post(json!([{"query": "{ __typename }"}, {"query": "{ nothing }"}]).to_string());
    assert!(
        answers[0]["data"]["__typename"] == "Query" && answers[1]["errors"].is_array(),
        "{answers}"
    );
    let count =
        |outcome: &str| metric(api.port, &format!("sqd_api_requests_total{{outcome=\"{outcome}\""));
    assert_eq!(
        (count("ok"), count("invalid"), get(&api.url("/health")).0),
        (Some(2.0), Some(1.0), 200)
    );
}

#[test]
fn a_port_that_is_taken_is_named_at_the_start() {
    let (project, api) = entities("");
    project.edit("squid.yaml", "port: 0", &format!("port: {}", api.port));
    project.run("serve").fails(1, &["cannot listen", "api.port"]);
}

#[test]
fn one_connection_is_enough_for_many_clients() {
    let (project, api) = entities("limits: {connections: 1}");
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| api.data("{ transfers { id } }"))));
    });
    assert_eq!(project.rows(&format!("select count(*) <= 2 {BACKENDS}")), ["t"]);
}

#[test]
fn a_persisted_query_is_asked_for_once() {
    let (_project, api) = entities("");
    let query = "{ __typename }";
    let named = json!({"persistedQuery": {"version": 1, "sha256Hash": const_hex::encode(Sha256::digest(query))}});
    let ask =
        |query: Option<&str>| api.post(json!({"query": query, "extensions": named}).to_string());
    assert_eq!(ask(Some("{ mints { id } }")).0, 400);
    let unknown = json!({"message": "PersistedQueryNotFound", "extensions": {"code": "PERSISTED_QUERY_NOT_FOUND"}});
    assert_eq!(ask(None), (200, json!({"errors": [unknown]})));
    let answer = json!({"data": {"__typename": "Query"}});
    assert_eq!([ask(Some(query)).1, ask(None).1], [answer.clone(), answer.clone()]);
    assert_eq!(get(&api.url(&format!("/graphql?extensions={named}"))), (200, answer.to_string()));
}

#[test]
fn the_response_has_the_type_that_is_asked_for() {
    let (_project, api) = entities("");
    for (accept, expected) in [
        (
            "application/graphql-response+json, application/json;q=0.9",
            "application/graphql-response+json",
        ),
        ("application/graphql-response+json;q=0, */*", "application/json"),
        ("*/*", "application/json"),
    ] {
        let response = send(HTTP.get(api.url("/graphql?query={nothing}")).header("accept", accept));
        assert_eq!(response.status(), 400);
        assert_eq!(response.headers()["content-type"], expected);
    }
}
