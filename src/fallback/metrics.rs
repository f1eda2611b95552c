//! The `sqd_fallback_*` series.

use prometheus::{IntGauge, IntGaugeVec, Opts, Registry};

use super::{
    judge::Judge,
    signals::{Check, Health},
};
use crate::support::metrics::registered;

#[derive(Clone)]
pub struct FallbackMetrics {
    active: IntGaugeVec,
    health: IntGaugeVec,
    lag: IntGauge,
    staleness: IntGauge,
    stalled: IntGauge,
    switches: IntGauge,
}

impl FallbackMetrics {
    pub fn new(registry: &Registry, prefix: &str) -> prometheus::Result<Self> {
        let opts = |name: &str, help: &str| Opts::new(format!("{prefix}_{name}"), help);
        let gauge = |name, help| registered(registry, IntGauge::with_opts(opts(name, help)));
        let labelled = |name, help, labels: &[&str]| {
            registered(registry, IntGaugeVec::new(opts(name, help), labels))
        };
        Ok(Self {
            active: labelled("active", "1 for the source in use", &["source"])?,
            health: labelled(
                "source_health",
                "1 on each source's present state",
                &["source", "state", "check", "reason", "code"],
            )?,
            lag: gauge(
                "lag_blocks",
                "How far the active source trails the best head of the others",
            )?,
            staleness: gauge("staleness_ms", "How long the next blocks have been outstanding")?,
            stalled: gauge(
                "chain_stalled",
                "1 while no source has had a new block for maxStalenessMs",
            )?,
            switches: gauge("switches", "Changes of the active source since the start")?,
        })
    }

    /// For a process that no longer reads any source.
    pub fn clear(&self) {
        [&self.active, &self.health].into_iter().for_each(IntGaugeVec::reset);
        [&self.lag, &self.staleness, &self.stalled].into_iter().for_each(|gauge| gauge.set(0));
    }

    pub(super) fn show_freshness(&self, judge: &Judge) {
        self.lag.set(judge.lag() as i64);
        self.staleness.set(judge.staleness().as_millis() as i64);
        self.stalled.set(judge.stalled.into());
    }

    pub(super) fn show_sources(&self, judge: &Judge, names: &[&str]) {
        self.switches.set(judge.switches as i64);
        self.health.reset();
        for (at, (source, &name)) in judge.sources.iter().zip(names).enumerate() {
            self.active.with_label_values(&[name]).set((at == judge.active).into());
            let (present, check, reason, code) = match &source.health {
                Health::Unknown => ("unknown", "", "", None),
                Health::Healthy => ("healthy", "", "", None),
                Health::Unhealthy(check, cause) => {
                    ("unhealthy", check.label(), cause.reason.label(), cause.code)
                }
            };
            let code = code.map(|code| code.to_string()).unwrap_or_default();
            for labels in [
                [name, "unknown", "", "", ""],
                [name, "healthy", "", "", ""],
                [name, "unhealthy", check, reason, &code],
            ] {
                self.health.with_label_values(&labels).set((labels[1] == present).into());
            }
        }
    }
}

impl Check {
    pub fn label(self) -> &'static str {
        match self {
            Self::Stream => "stream",
            Self::Liveness => "liveness",
            Self::Capability => "capability",
        }
    }
}
