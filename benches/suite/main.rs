//! Times the real binary against simulated sources. `docs/benchmarks.md` gives the method and the
//! figures.
//!
//! `cargo bench -- transfers parquet` runs the workloads of those names. `SCALE=10` makes the
//! chains ten times as long, `FAR=1` moves the sources and Postgres away, and `RUNS=1` times one
//! run in place of three.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod api;
mod backfill;
mod chains;
mod clickhouse;
mod handlers;
mod live;
mod measure;
#[path = "../../tests/sim/mod.rs"]
mod sim;
mod solana;
mod streams;
#[path = "../../tests/support/mod.rs"]
mod support;

/// Returns its figures as one line.
type Workload = fn() -> String;

const WORKLOADS: &[(&str, Workload)] = &[
    ("transfers", backfill::transfers),
    ("balances", backfill::balances),
    ("rpc-ranged", || backfill::from_node("ranged", &chains::DENSE)),
    ("rpc-verified", || backfill::from_node("verified", &chains::DENSE)),
    ("far-ranged", || backfill::from_far_node("backfill: ranged")),
    ("far-verified", || backfill::from_far_node("")),
    ("far-verified-40", || backfill::from_far_node("capacity: 40")),
    ("sparse-ranged", || backfill::from_node("ranged", &chains::sparse())),
    ("sparse-verified", || backfill::from_node("verified", &chains::sparse())),
    ("raw", backfill::raw),
    ("many-events", backfill::many_events),
    ("wide-events", backfill::wide_events),
    ("factory", backfill::factory),
    ("few-children", backfill::few_children),
    ("reads", backfill::reads),
    ("handler-balances", handlers::balances),
    ("handler-holders", handlers::many_holders),
    ("handler-prices", handlers::prices),
    ("handler-reads", handlers::reads),
    ("handler-rebuild", handlers::rebuild),
    ("handler-tip", live::tip_with_handler),
    ("solana-raw", solana::raw),
    ("solana-decoded", solana::decoded),
    ("parquet", || backfill::to_files("parquet")),
    ("csv", || backfill::to_files("csv")),
    ("jsonl", || backfill::to_files("jsonl")),
    ("clickhouse", clickhouse::transfers),
    ("ten-chains", backfill::ten_chains),
    ("rebuild", backfill::rebuild),
    ("start-up", live::start_up),
    ("portal-tip", || live::tip("portal")),
    ("rpc-tip", || live::tip("rpc")),
    ("failover", live::failover),
    ("rollback", live::rollback),
    ("stream-history", streams::history),
    ("stream-tip", streams::tip),
    ("graphql", api::requests),
];

fn main() {
    let wanted: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if let Some(unknown) =
        wanted.iter().find(|name| WORKLOADS.iter().all(|(known, _)| known != name))
    {
        panic!(
            "there is no workload {unknown}: choose from {:?}",
            WORKLOADS.iter().map(|(name, _)| name).collect::<Vec<_>>()
        );
    }
    for (name, run) in WORKLOADS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|one| one == name))
    {
        println!("{name:<18}{}", run());
    }
}
