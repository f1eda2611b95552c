//! Prometheus plumbing.

use axum::{http::header::CONTENT_TYPE, response::IntoResponse};
use prometheus::{IntCounterVec, Opts, Registry, TextEncoder, core::Collector};

pub fn registered<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> prometheus::Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone())).map(|()| metric)
}

pub fn rpc_calls(registry: &Registry) -> prometheus::Result<IntCounterVec> {
    registered(
        registry,
        IntCounterVec::new(
            Opts::new("sqd_rpc_request_count", "JSON-RPC calls made"),
            &["source", "method"],
        ),
    )
}

pub fn page(registry: &Registry) -> impl IntoResponse + use<> {
    (
        [(CONTENT_TYPE, prometheus::TEXT_FORMAT)],
        TextEncoder::new().encode_to_string(&registry.gather()).unwrap_or_default(),
    )
}
