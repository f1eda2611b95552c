//! The dense chain into ClickHouse, beside Postgres and the engine's own rate.

use std::time::Instant;

use crate::{
    chains::{DENSE, PER_BLOCK},
    measure::{self, Backfill, median},
    sim::Server,
    support::{CLICKHOUSE, ClickHouse, Engine, Project, TRANSFERS, manifest},
};

pub fn transfers() -> String {
    if !Engine::is_at_hand() {
        return "skipped: run `just clickhouse`, or set CLICKHOUSE_URL".into();
    }
    let (portal, rows) = (Server::portal(&DENSE), DENSE.head().number * PER_BLOCK);
    let process = |project: &Project| {
        project.set("PORTAL_URL", &portal.url).set("TO", DENSE.head().number);
        measure::command(project, "process")
    };
    let postgres = median(|| process(&Project::new(&manifest(&[TRANSFERS]))), |run| run.seconds);
    let into_clickhouse = || {
        let project = Project::without_database(&manifest(&[TRANSFERS, CLICKHOUSE]));
        let database = ClickHouse::new();
        database.serve(&project);
        let run = process(&project);
        assert_eq!(database.rows("select count() from transfers"), [rows.to_string()]);
        (run, bare_insert(&database))
    };
    let (run, engine) = median(into_clickhouse, |(run, _)| run.seconds);
    format!(
        "{}  {:.2} of the engine's own rate ({engine:.2} s), {:.2} of squid's into Postgres ({:.2} s)",
        Backfill { run, rows, floor: None },
        engine / run.seconds,
        postgres.seconds / run.seconds,
        postgres.seconds
    )
}

/// The seconds that one `Native` insert of the same rows into the same table takes.
fn bare_insert(ClickHouse { engine, database }: &ClickHouse) -> f64 {
    let table = format!("{database}.squid_final_transfers");
    let select = format!("select * from {table} order by block_number, log_index format Native");
    let rows = engine.post(&[], select.into()).unwrap();
    engine.post(&[], format!("truncate table {table}").into()).unwrap();
    let (insert, started) = (format!("insert into {table} format Native"), Instant::now());
    engine.post(&[("query", &insert), ("async_insert", "0")], rows).unwrap();
    started.elapsed().as_secs_f64()
}
