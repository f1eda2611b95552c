//! `squid serve` on the dense chain's database, under sixteen clients.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use itertools::Itertools;
use serde_json::json;

use crate::{
    backfill::with_balances,
    chains::DENSE,
    sim::{RUNTIME, Server},
    support::{HTTP, eventually, free_port, get},
};

const CLIENTS: usize = 16;
const PERIOD: Duration = Duration::from_secs(5);

pub fn requests() -> String {
    let ((project, _), port) = (with_balances(&Server::portal(&DENSE)), free_port());
    let manifest = std::fs::read_to_string(project.path("squid.yaml")).unwrap();
    let _server =
        project.write("squid.yaml", format!("api: {{port: {port}}}\n{manifest}")).start("serve");
    eventually(|| get(&format!("http://127.0.0.1:{port}/health")).0, 200);
    let holders = project.rows("analyze; select id from balance");
    let lookup = || {
        format!(
            r#"{{ balanceById(id: "{}") {{ value }} }}"#,
            holders[fastrand::usize(..holders.len())]
        )
    };
    let page = || {
        let filter = format!(
            r#"{{chain_eq: "eth", blockNumber_gte: {}}}"#,
            fastrand::u64(..DENSE.head().number)
        );
        format!(
            "{{ transfers(where: {filter}, orderBy: blockNumber_ASC, limit: 20) {{ from to value }} }}"
        )
    };
    let queries: [(&str, &dyn Fn() -> String); 2] =
        [("lookups by id", &lookup), ("pages of 20", &page)];
    queries
        .iter()
        .map(|(name, query)| format!("{:.0} {name} a second", rate(port, query)))
        .join(", ")
}

fn rate(port: u16, query: &dyn Fn() -> String) -> f64 {
    let started = Instant::now();
    let client = async |_| {
        let mut count = 0;
        while started.elapsed() < PERIOD {
            let request = HTTP
                .post(format!("http://127.0.0.1:{port}/graphql"))
                .header("content-type", "application/json");
            let reply = request
                .body(json!({"query": query()}).to_string())
                .send()
                .await
                .unwrap()
                .text()
                .await
                .unwrap();
            assert!(reply.contains("\"value\""), "{reply}");
            count += 1;
        }
        count
    };
    RUNTIME.block_on(join_all((0..CLIENTS).map(client))).into_iter().sum::<u64>() as f64
        / started.elapsed().as_secs_f64()
}
