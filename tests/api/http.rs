//! What browsers and monitors ask for.

use reqwest::Method;
use serde_json::json;

use super::{Api, entities, with_api};
use crate::{
    sim::RUNTIME,
    support::{HTTP, Project, TRANSFERS, get, manifest, metric},
};

fn allowed_origin(api: &Api, origin: &str) -> Option<String> {
    let preflight = HTTP.request(Method::OPTIONS, api.url("/graphql")).header("origin", origin);
    let preflight = preflight.header("access-control-request-method", "POST");
    let response = RUNTIME.block_on(async { preflight.send().await }).unwrap();
    Some(response.headers().get("access-control-allow-origin")?.to_str().unwrap().into())
}

#[test]
fn any_origin_may_call_unless_some_are_listed() {
    let (project, api) = entities("");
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
    let sessions = "select count(*) <= 2 from pg_stat_activity where datname = current_database() and application_name = 'squid serve'";
    assert_eq!(project.rows(sessions), ["t"]);
}
