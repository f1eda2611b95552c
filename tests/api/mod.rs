//! `squid serve`.

mod dialect;
mod http;
mod limits;
mod live;
mod paging;
mod schemas;
mod tables;

use serde_json::{Value, json};

use crate::{
    sim::RUNTIME,
    support::{HTTP, Process, Project, TRANSFERS, manifest},
};

/// A running `squid serve`.
struct Api {
    port: u16,
    process: Process,
}

/// A manifest whose API takes any free port, and has these other settings.
fn with_api(settings: &str, manifest: &str) -> String {
    format!("api: {{port: 0, {settings}}}\n{manifest}")
}

/// The entities of `schema.graphql`, holding `rows.sql`.
fn entities(settings: &str) -> (Project, Api) {
    let project = Project::new(&format!(
        "entities: schema.graphql\n{}",
        with_api(settings, &manifest(&[TRANSFERS]))
    ));
    project.write("schema.graphql", include_str!("schema.graphql")).run("migrate").succeeds();
    project.rows(include_str!("rows.sql"));
    let api = Api::start(&project, "serve");
    (project, api)
}

/// The `id` of each row of a list.
fn ids(rows: &Value) -> Vec<&str> {
    rows.as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap()).collect()
}

impl Api {
    fn start(project: &Project, command: &str) -> Self {
        let process = project.start(command);
        process.wait_for_log("/graphql, from");
        let log = process.log();
        let (_, address) = log.split_once("http://127.0.0.1:").unwrap();
        Self { port: address.split('/').next().unwrap().parse().unwrap(), process }
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    fn post(&self, body: String) -> (u16, Value) {
        RUNTIME.block_on(async {
            let response = HTTP.post(self.url("/graphql")).body(body).send().await.unwrap();
            (
                response.status().as_u16(),
                serde_json::from_str(&response.text().await.unwrap()).unwrap(),
            )
        })
    }

    fn answer(&self, query: &str, variables: Value) -> Value {
        self.post(json!({"query": query, "variables": variables}).to_string()).1
    }

    #[track_caller]
    fn data(&self, query: &str) -> Value {
        let mut answer = self.answer(query, Value::Null);
        assert!(answer.get("errors").is_none(), "{answer} for {query}");
        answer["data"].take()
    }

    /// The value of one root field.
    #[track_caller]
    fn field(&self, field: &str) -> Value {
        self.data(&format!("{{ it: {field} }}"))["it"].take()
    }

    #[track_caller]
    fn refuses(&self, query: &str, variables: Value, words: &str) {
        let answer = self.answer(query, variables);
        let message = answer["errors"][0]["message"].as_str().unwrap_or_default();
        assert!(message.contains(words) && answer["data"].is_null(), "no `{words}` in {answer}");
    }
}
