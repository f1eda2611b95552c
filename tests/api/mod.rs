//! `squid serve`.

mod dialect;
mod http;
mod limits;
mod live;
mod load;
mod migrations;
mod paging;
mod schemas;
mod socket;
mod subgraph_writers;
mod tables;
mod thegraph;

use serde_json::{Value, json};

use crate::{
    sim::RUNTIME,
    support::{HTTP, Process, Project, TRANSFERS, manifest},
};

/// After a `select`, the API's sessions.
const BACKENDS: &str =
    "from pg_stat_activity where datname = current_database() and application_name = 'squid serve'";
/// The setting that [`Api::rows_read`] needs.
const READS: &str =
    "queries: {reads: {sql: \"select sum(pg_stat_get_xact_tuples_returned(oid))::int as rows
    from pg_class where relnamespace = 'public'::regnamespace\"}}";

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
    serve(settings, include_str!("schema.graphql"), include_str!("rows.sql"))
}

fn with_schema(settings: &str, schema: &str) -> Project {
    let manifest = with_api(settings, &manifest(&[TRANSFERS]));
    let project = Project::new(&format!("entities: schema.graphql\n{manifest}"));
    project.write("schema.graphql", schema);
    project
}

fn serve(settings: &str, schema: &str, rows: &str) -> (Project, Api) {
    let project = with_schema(settings, schema);
    project.run("migrate").succeeds();
    project.rows(rows);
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

    /// How many rows and index entries Postgres reads for a root field.
    #[track_caller]
    fn rows_read(&self, field: &str) -> i64 {
        let data =
            self.data(&format!("{{ before: reads {{ rows }} {field} after: reads {{ rows }} }}"));
        data["after"][0]["rows"].as_i64().unwrap() - data["before"][0]["rows"].as_i64().unwrap()
    }

    #[track_caller]
    fn refuses(&self, query: &str, variables: Value, words: &str) {
        let answer = self.answer(query, variables);
        let message = answer["errors"][0]["message"].as_str().unwrap_or_default();
        assert!(message.contains(words) && answer["data"].is_null(), "no `{words}` in {answer}");
    }
}
