//! What the outside sees of a processor: its progress, `/metrics`, `/health` and `/ready`.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use prometheus::{Gauge, IntCounter, IntCounterVec, IntGauge, Opts, Registry, core::Collector};
use tokio::sync::watch;

use crate::{
    fallback::{FallbackMetrics, SourceStatus},
    model::BlockRange,
    support::{
        metrics,
        metrics::registered,
        progress::{Meter, Reading},
    },
};

const REFRESH: Duration = Duration::from_millis(250);

pub struct Monitor {
    registry: Registry,
    pub(super) fallback: FallbackMetrics,
    pub(super) outside: watch::Sender<SourceStatus>,
    pub(super) misfits: IntCounterVec,
    pub(super) retries: IntCounter,
    pub(super) rollbacks: IntCounter,
    rows: IntCounter,
    last_block: IntGauge,
    chain_height: IntGauge,
    /// Blocks a second, ETA and ratio.
    pace: [Gauge; 3],
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    range: BlockRange,
    height: Option<u64>,
    /// Where only finalized blocks are stored, this is as far as the chain can get.
    finalized_head: Option<u64>,
    activity: Activity,
    gap: Option<(u64, u64)>,
    unreadable: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Activity {
    #[default]
    Connecting,
    StandingBy,
    Indexing,
}

impl Monitor {
    pub fn new(registry: Registry, fallback_prefix: &str) -> prometheus::Result<Self> {
        let opts = |name: &str, help: &str| Opts::new(format!("sqd_processor_{name}"), help);
        let counter = |name, help| registered(&registry, IntCounter::with_opts(opts(name, help)));
        let block = |name, help| {
            registered(&registry, IntGauge::with_opts(opts(name, help)))
                .inspect(|gauge| gauge.set(-1))
        };
        let gauge = |name, help| registered(&registry, Gauge::with_opts(opts(name, help)));
        Ok(Self {
            fallback: FallbackMetrics::new(&registry, fallback_prefix)?,
            outside: watch::Sender::default(),
            misfits: registered(
                &registry,
                IntCounterVec::new(
                    opts("misfits_total", "Items that matched but could not be decoded"),
                    &["table"],
                ),
            )?,
            retries: counter("retries_total", "Transactions tried again after a conflict")?,
            rollbacks: counter("rollbacks_total", "Reorgs undone")?,
            rows: counter("rows_total", "Rows stored")?,
            last_block: block("last_block", "The last stored block")?,
            chain_height: block("chain_height", "The best head of the sources")?,
            pace: [
                gauge("mapping_blocks_per_second", "Blocks stored a second")?,
                gauge("sync_eta_seconds", "Time left until the head is reached")?,
                gauge("sync_ratio", "The share of the range that is stored")?,
            ],
            known: Mutex::default(),
            registry,
        })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_activity(&self, activity: Activity) {
        self.known().activity = activity;
    }

    /// What it knew as a leader is out of date, and must not keep an alert firing.
    pub(super) fn stand_by(&self) {
        self.set_activity(Activity::StandingBy);
        self.stored(None, 0);
        self.outside.send_replace(SourceStatus::default());
        self.fallback.clear();
    }

    pub(super) fn start(&self, range: BlockRange, height: Option<u64>) {
        self.known().range = range;
        self.set_unreadable(None);
        self.set_activity(Activity::Indexing);
        self.stored(height, 0);
    }

    pub(super) fn stored(&self, height: Option<u64>, rows: usize) {
        self.known().height = height;
        self.last_block.set(height.map_or(-1, |height| height as i64));
        self.rows.inc_by(rows as u64);
    }

    /// The next block of the gap that is being filled, and its last.
    pub(super) fn filling(&self, gap: Option<(u64, u64)>) {
        self.known().gap = gap;
    }

    pub(super) fn limit_to_finalized(&self, head: u64) {
        self.known().finalized_head = Some(head);
    }

    /// Why contract reads hold the blocks back, while they do.
    pub(super) fn set_unreadable(&self, why: Option<String>) {
        self.known().unreadable = why;
    }

    pub(super) fn outside(&self) -> SourceStatus {
        let outside = self.outside.borrow().clone();
        SourceStatus {
            trouble: outside.trouble.or_else(|| self.known().unreadable.clone()),
            ..outside
        }
    }

    /// How many items each table has left out in this run.
    pub fn misfits(&self) -> Vec<(String, u64)> {
        let series = self.misfits.collect().into_iter().flat_map(|mut family| family.take_metric());
        series
            .map(|one| (one.get_label()[0].value().into(), one.get_counter().get_value() as u64))
            .collect()
    }

    pub fn reading(&self) -> Reading {
        let (outside, known) = (self.outside(), self.known());
        let note = match (known.activity, known.gap) {
            (Activity::Connecting, _) => Some("connecting".into()),
            (Activity::StandingBy, _) => Some("standing by as a replica".into()),
            (_, gap) => outside
                .trouble
                .or(gap.map(|(next, last)| format!("filling a gap, at block {next} of {last}"))),
        };
        let target = known.finalized_head.or(outside.head).into_iter().chain(known.range.to).min();
        Reading {
            first: known.range.from,
            height: known.height,
            target,
            rows: Some(self.rows.get()),
            note,
        }
    }

    /// Keeps the display and the gauges up to date, for ever.
    pub async fn report(&self, mut meter: Meter) {
        loop {
            let reading = self.reading();
            let (ratio, pace) = (reading.ratio(), meter.show(reading));
            let values =
                [pace.blocks_per_second, pace.eta.map_or(0.0, |eta| eta.as_secs_f64()), ratio];
            self.pace.iter().zip(values).for_each(|(gauge, value)| gauge.set(value));
            tokio::time::sleep(REFRESH).await;
        }
    }

    pub fn routes(self: Arc<Self>) -> Router {
        let this = self.clone();
        let metrics = async move || {
            this.chain_height.set(this.outside.borrow().head.map_or(-1, |head| head as i64));
            metrics::page(&this.registry)
        };
        Router::new()
            .route("/metrics", get(metrics))
            .route("/health", get("alive\n"))
            .route("/ready", get(async move || self.readiness()))
    }

    /// A replica is ready, or no rolling update could ever finish.
    fn readiness(&self) -> (StatusCode, String) {
        let (reading, activity) = (self.reading(), self.known().activity);
        match reading.note {
            Some(note) if activity == Activity::StandingBy => (StatusCode::OK, note + "\n"),
            Some(note) => (StatusCode::SERVICE_UNAVAILABLE, note + "\n"),
            None if reading.is_caught_up() => (StatusCode::OK, "caught up\n".into()),
            None => (StatusCode::SERVICE_UNAVAILABLE, "catching up\n".into()),
        }
    }
}
