//! Clocks for a command, and for the least that Postgres needs to take the same rows.

use std::{
    fmt, fs,
    thread::sleep,
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;

use crate::{
    sim::RUNTIME,
    support::{Connection, Project},
};

#[derive(Clone, Copy)]
pub struct Run {
    pub seconds: f64,
    /// 0 where there is no `/proc`.
    pub peak_mb: u64,
}

/// From the start of the process to its exit.
pub fn command(project: &Project, line: &str) -> Run {
    if project.has_database() {
        project.rows("checkpoint");
    }
    let (started, mut squid, mut peak_mb) = (Instant::now(), project.start(line), 0);
    while squid.is_running() {
        let status = fs::read_to_string(format!("/proc/{}/status", squid.id())).unwrap_or_default();
        let peak = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok()
        });
        peak_mb = peak.map_or(peak_mb, |kilobytes| kilobytes >> 10);
        sleep(Duration::from_millis(if started.elapsed().as_millis() < 200 { 1 } else { 10 }));
    }
    let seconds = started.elapsed().as_secs_f64();
    squid.wait().succeeds();
    Run { seconds, peak_mb }
}

/// The median of a few runs, after one that fills the simulator's caches.
pub fn median<T>(mut run: impl FnMut() -> T, key: impl Fn(&T) -> f64) -> T {
    let runs = std::env::var("RUNS").map_or(3, |runs| runs.parse().unwrap());
    run();
    percentile((0..runs).map(|_| run()).collect(), 50, key)
}

/// Of delays in milliseconds.
pub fn spread(delays: &[f64]) -> String {
    let [median, high] = [50, 95].map(|percent| percentile(delays.into(), percent, |&delay| delay));
    format!("{median:.1} ms at the median, {high:.1} ms at the 95th percentile")
}

pub fn percentile<T>(mut samples: Vec<T>, percent: usize, key: impl Fn(&T) -> f64) -> T {
    samples.sort_by(|a, b| key(a).total_cmp(&key(b)));
    samples.swap_remove(samples.len() * percent / 100)
}

pub struct Backfill {
    pub run: Run,
    pub rows: u64,
    /// What Postgres alone needs for the same result.
    pub floor: Option<f64>,
}

impl fmt::Display for Backfill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { run: Run { seconds, peak_mb }, rows, floor } = self;
        write!(
            f,
            "{rows:>9} rows {seconds:>6.2} s {:>8.0} rows/s {peak_mb:>4} MB",
            *rows as f64 / seconds
        )?;
        floor.map_or(Ok(()), |floor| write!(f, "  {:.2} of Postgres's own rate", floor / seconds))
    }
}

/// Empties each table that squid filled, and loads its rows again with one binary `COPY`. Returns
/// rows and seconds.
pub fn bare_copy(project: &Project) -> (u64, f64) {
    let (mut rows, mut seconds) = (0, 0.0);
    for table in project.rows("select table_name from information_schema.columns where table_schema = 'public' and column_name = 'block_number'") {
        let Connection(connection) = &mut Connection::open(project.database_url());
        let out = RUNTIME.block_on(connection.copy_out_raw(&format!("copy {table} to stdout (format binary)"))).unwrap();
        let bytes = RUNTIME.block_on(out.map_ok(Vec::from).try_concat()).unwrap();
        project.rows(&format!("truncate {table}"));
        project.rows("checkpoint");
        let started = Instant::now();
        let load = async {
            let mut stream = connection.copy_in_raw(&format!("copy {table} from stdin (format binary)")).await?;
            for piece in bytes.chunks(1 << 16) {
                stream.send(piece).await?;
            }
            stream.finish().await
        };
        rows += RUNTIME.block_on(load).unwrap();
        seconds += started.elapsed().as_secs_f64();
    }
    (rows, seconds)
}
