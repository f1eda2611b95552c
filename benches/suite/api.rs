//! `squid serve` on the dense chain's database, under sixteen clients.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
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
    let (project, _) = with_balances(&Server::portal(&DENSE));
    let manifest = std::fs::read_to_string(project.path("squid.yaml")).unwrap();
    let holders = project.rows("analyze; select id from balance");
    let dialects = [
        ("openreader", "balanceById", "chain_eq", "orderBy: blockNumber_ASC, limit: 20"),
        ("thegraph", "balance", "chain", "orderBy: blockNumber, first: 20"),
    ];
    let rates = dialects.map(|(dialect, by_id, chain, window)| {
        let port = free_port();
        project
            .write("squid.yaml", format!("api: {{port: {port}, dialect: {dialect}}}\n{manifest}"));
        let _server = project.start("serve");
        eventually(|| get(&format!("http://127.0.0.1:{port}/health")).0, 200);
        let lookup = || {
            let id = &holders[fastrand::usize(..holders.len())];
            format!(r#"{{ {by_id}(id: "{id}") {{ value }} }}"#)
        };
        let page = || {
            let from = fastrand::u64(..DENSE.head().number);
            let filter = format!(r#"{{{chain}: "eth", blockNumber_gte: {from}}}"#);
            format!("{{ transfers(where: {filter}, {window}) {{ from to value }} }}")
        };
        let (lookups, pages) = (rate(port, &lookup), rate(port, &page));
        format!("{dialect}: {lookups:.0} lookups by id and {pages:.0} pages of 20 a second")
    });
    rates.join("; ")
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
