//! What Prometheus sees of the streams.

use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry};

use crate::support::metrics::registered;

#[derive(Clone)]
pub struct StreamMetrics {
    pub(super) lag: IntGaugeVec,
    pub(super) failing: IntGaugeVec,
    pub(super) rows: IntCounterVec,
    pub(super) failures: IntCounterVec,
}

impl StreamMetrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let opts = |name: &str, help: &str| Opts::new(format!("sqd_stream_{name}"), help);
        let gauge =
            |name, help| registered(registry, IntGaugeVec::new(opts(name, help), &["stream"]));
        let counter =
            |name, help| registered(registry, IntCounterVec::new(opts(name, help), &["stream"]));
        Ok(Self {
            lag: gauge("lag_blocks", "Stored blocks that are not delivered yet")?,
            failing: registered(
                registry,
                IntGaugeVec::new(
                    opts("failing", "1 while the last try has failed"),
                    &["stream", "error"],
                ),
            )?,
            rows: counter("rows_total", "Rows delivered")?,
            failures: counter("failures_total", "Tries that failed")?,
        })
    }
}
