//! What the outside sees of a pipeline: its progress, `/metrics`, `/health` and `/ready`.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use prometheus::{Gauge, IntCounter, IntCounterVec, IntGauge, Opts, Registry, core::Collector};
use tokio::sync::watch;
use tracing::warn;

use crate::{
    fallback::{FallbackMetrics, SourceStatus, Watchers},
    model::BlockRange,
    sink::{Position, Report, describe},
    stream::Tidings,
    support::{
        metrics,
        metrics::registered,
        progress::{Meter, Reading},
        secrets,
    },
};

const REFRESH: Duration = Duration::from_millis(250);

pub struct Monitor {
    registry: Registry,
    fallback: FallbackMetrics,
    sources: watch::Sender<SourceStatus>,
    pub(super) misfits: IntCounterVec,
    pub retries: IntCounter,
    pub(super) rollbacks: IntCounter,
    rows: IntCounter,
    last_block: IntGauge,
    chain_height: IntGauge,
    frozen: Gauge,
    /// Blocks a second, ETA and ratio.
    pace: [Gauge; 3],
    progress: Mutex<Progress>,
    tidings: watch::Sender<Tidings>,
}

#[derive(Default)]
struct Progress {
    range: BlockRange,
    position: Position,
    /// Where only finalized blocks are stored, this is as far as the chain can get.
    finalized_head: Option<u64>,
    activity: Activity,
    unreadable: Option<String>,
    refused_gap: Option<String>,
    outage: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Activity {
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
            sources: watch::Sender::default(),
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
            frozen: gauge("entities_frozen", "1 while the entities wait for a rebuild")?,
            pace: [
                gauge("mapping_blocks_per_second", "Blocks stored a second")?,
                gauge("sync_eta_seconds", "Time left until the head is reached")?,
                gauge("sync_ratio", "The share of the range that is stored")?,
            ],
            progress: Mutex::default(),
            tidings: watch::Sender::default(),
            registry,
        })
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn watchers(&self) -> Watchers {
        Watchers { metrics: self.fallback.clone(), status: self.sources.clone() }
    }

    pub(super) fn connecting(&self, why: String) {
        let mut progress = self.progress();
        (progress.activity, progress.outage) = (Activity::Connecting, Some(why));
        self.tidings.send_replace(Tidings::default());
    }

    pub(super) fn refuse_gap(&self, error: &anyhow::Error) {
        let words =
            format!("the gap stays open while the tip is followed, because {}", describe(error));
        warn!("{words}");
        self.progress().refused_gap = Some(words);
    }

    /// What it knew as a leader is out of date, and must not keep an alert firing.
    pub(super) fn stand_by(&self) {
        self.progress().activity = Activity::StandingBy;
        self.stored(Position::default(), 0);
        self.sources.send_replace(SourceStatus::default());
        self.fallback.clear();
    }

    pub(super) fn start(&self, range: BlockRange, position: Position) {
        self.progress().range = range;
        self.set_unreadable(None);
        self.progress().refused_gap = None;
        self.progress().activity = Activity::Indexing;
        self.stored(position, 0);
    }

    pub(super) fn stored(&self, position: Position, rows: usize) {
        self.progress().position = position;
        self.last_block.set(position.height.map_or(-1, |height| height as i64));
        self.frozen.set(position.is_frozen.into());
        self.rows.inc_by(rows as u64);
        let (is_leading, head) =
            (self.progress().activity == Activity::Indexing, self.sources.borrow().head);
        self.tidings.send_replace(Tidings { is_leading, head, has_ended: false });
    }

    pub(super) fn end(&self) {
        self.tidings.send_modify(|tidings| tidings.has_ended = true);
    }

    pub fn tidings(&self) -> watch::Receiver<Tidings> {
        self.tidings.subscribe()
    }

    pub(super) fn limit_to_finalized(&self, head: u64) {
        self.progress().finalized_head = Some(head);
    }

    /// Why contract reads hold the blocks back, while they do.
    pub(super) fn set_unreadable(&self, why: Option<String>) {
        self.progress().unreadable = why;
    }

    fn sources(&self) -> SourceStatus {
        let sources = self.sources.borrow().clone();
        SourceStatus {
            trouble: sources.trouble.or_else(|| {
                let progress = self.progress();
                progress.unreadable.clone().or(progress.refused_gap.clone())
            }),
            ..sources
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
        let (sources, progress) = (self.sources(), self.progress());
        let note = match (progress.activity, progress.position.gap) {
            (Activity::Connecting, _) => progress.outage.clone().or(Some("connecting".into())),
            (Activity::StandingBy, _) => Some("standing by as a replica".into()),
            (_, gap) => {
                let gap =
                    gap.map(|(next, last)| format!("filling a gap, at block {next} of {last}"));
                let frozen = progress
                    .position
                    .is_frozen
                    .then(|| "the entities are frozen until they are rebuilt".into());
                sources.trouble.or(gap).or(frozen)
            }
        };
        let target =
            progress.finalized_head.or(sources.head).into_iter().chain(progress.range.to).min();
        Reading {
            first: progress.range.from,
            height: progress.position.height,
            target,
            rows: Some(self.rows.get()),
            note,
        }
    }

    /// `has_ended` says that the range's last block is stored.
    pub(super) fn report(&self, has_ended: bool) -> Report {
        let (reading, SourceStatus { head, source, trouble }) = (self.reading(), self.sources());
        Report {
            is_synced: has_ended || reading.is_caught_up(),
            height: reading.height,
            head: head.and(reading.target),
            rows: reading.rows,
            source: Some(source).filter(|source| !source.is_empty()),
            trouble,
        }
    }

    /// Keeps the display and the gauges up to date, for ever.
    pub async fn display(&self, meter: &mut Meter) {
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
            this.chain_height.set(this.sources.borrow().head.map_or(-1, |head| head as i64));
            metrics::page(&this.registry)
        };
        Router::new()
            .route("/metrics", get(metrics))
            .route("/health", get("alive\n"))
            .route("/ready", get(async move || self.readiness()))
    }

    /// A replica is ready, or no rolling update could ever finish.
    fn readiness(&self) -> (StatusCode, String) {
        let (reading, activity) = (self.reading(), self.progress().activity);
        match reading.note {
            Some(note) if activity == Activity::StandingBy => (StatusCode::OK, note + "\n"),
            Some(note) => (StatusCode::SERVICE_UNAVAILABLE, format!("{}\n", secrets::scrub(&note))),
            None if reading.is_caught_up() => (StatusCode::OK, "caught up\n".into()),
            None => (StatusCode::SERVICE_UNAVAILABLE, "catching up\n".into()),
        }
    }
}
