//! Runs the real binary in a folder of its own, against a real Postgres.
#![allow(dead_code, unused_imports, reason = "tests and benchmarks each need a part")]

mod clean_run;
mod clickhouse;
mod database;
mod process;
mod project;
#[path = "../../src/support/testing.rs"]
mod testing;

use std::{
    fmt::Debug,
    net::TcpListener,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread::sleep,
    time::{Duration, Instant},
};

pub use self::{
    clickhouse::{CLICKHOUSE, ClickHouse, Engine},
    database::{Connection, Database},
    process::{Outcome, Process},
    project::{BALANCES, Project, STANDBY, TRANSFERS, manifest},
    testing::shared,
};
use crate::sim::{Chain, RUNTIME, Server};

/// Only a hang takes this long, however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(90);

#[allow(deprecated, reason = "the provider that squid itself is built with")]
pub static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
});

/// Waits until `actual` gives `expected`.
#[track_caller]
pub fn eventually<T: PartialEq<U> + Debug, U: Debug>(mut actual: impl FnMut() -> T, expected: U) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let found = actual();
        if found == expected || Instant::now() > deadline {
            return assert_eq!(found, expected);
        }
        sleep(Duration::from_millis(20));
    }
}

/// A port that nothing listens on. It lies below those that the system hands out, so that no other
/// test is given it.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let mut ports = std::iter::repeat_with(|| {
        10_000 + (std::process::id() % 200 * 100 + NEXT.fetch_add(1, Relaxed)) % 20_000
    });
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port as u16)).is_ok()).unwrap() as u16
}

/// The status and the body, or 0 where nothing answers.
pub fn get(url: &str) -> (u16, String) {
    let response = async {
        let response = HTTP.get(url).send().await?;
        reqwest::Result::Ok((response.status().as_u16(), response.text().await?))
    };
    RUNTIME.block_on(response).unwrap_or_default()
}

pub fn page(port: u16, path: &str) -> (u16, String) {
    get(&format!("http://127.0.0.1:{port}/{path}"))
}

/// A project that stores the transfers of a new chain of so many blocks, read from a Portal.
pub fn from_portal(parts: &[&str], blocks: u64) -> (Project, Chain, Server) {
    let (project, chain) =
        (Project::new(&manifest(&[&[TRANSFERS], parts].concat())), Chain::new(1));
    let portal = Server::portal(chain.mine(blocks));
    project.set("PORTAL_URL", &portal.url);
    (project, chain, portal)
}

/// The value of the first series at `/metrics` whose name and labels start so.
pub fn metric(port: u16, series: &str) -> Option<f64> {
    page(port, "metrics")
        .1
        .lines()
        .find(|line| line.starts_with(series))?
        .rsplit(' ')
        .next()?
        .parse()
        .ok()
}
