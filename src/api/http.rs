//! The API's routes.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use async_graphql::{BatchRequest, Request, http::ALL_WEBSOCKET_PROTOCOLS};
use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{RawQuery, State, WebSocketUpgrade, ws::rejection::WebSocketUpgradeRejection},
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use futures_util::StreamExt;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGauge, Opts, Registry};
use tokio::time::timeout;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::{
    compile::Statement, execute::Api, failed::Failed, graphiql, socket::converse, subscribe::Live,
};
use crate::support::{metrics, metrics::registered};

const MAX_BATCH: usize = 20;
const HEALTH_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a client may take to send a body, or to take a message.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

struct Served {
    api: Arc<Api>,
    registry: Registry,
    requests: IntCounterVec,
    seconds: Histogram,
    subscriptions: IntGauge,
}

type Shared = State<Arc<Served>>;

pub fn routes(api: Arc<Api>) -> Result<Router> {
    let origins = if api.origins.is_empty() {
        AllowOrigin::any()
    } else {
        AllowOrigin::list(api.origins.clone())
    };
    let cors = CorsLayer::new()
        .allow_origin(origins)
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request());
    let registry = Registry::new();
    let served = Served {
        requests: registered(
            &registry,
            IntCounterVec::new(
                Opts::new("sqd_api_requests_total", "GraphQL requests"),
                &["outcome"],
            ),
        )?,
        seconds: registered(
            &registry,
            Histogram::with_opts(HistogramOpts::new(
                "sqd_api_request_seconds",
                "Time to answer a request",
            )),
        )?,
        subscriptions: registered(
            &registry,
            IntGauge::new("sqd_api_subscriptions", "Open subscriptions"),
        )?,
        registry,
        api,
    };
    let graphql = get(by_get).post(by_post).layer(cors.max_age(Duration::from_secs(3600)));
    let router = Router::new()
        .route("/", get(Redirect::temporary("graphql")))
        .route("/graphql", graphql.clone())
        .route("/graphql/", graphql)
        .route("/health", get(health))
        .route("/metrics", get(show_metrics));
    Ok(router.with_state(served.into()))
}

async fn health(State(served): Shared) -> (StatusCode, &'static str) {
    let probe = Statement { sql: "select ''::text".into(), parameters: vec![] };
    match timeout(HEALTH_TIMEOUT, served.api.fetch(&probe)).await {
        Ok(Ok(_)) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n"),
    }
}

async fn show_metrics(State(served): Shared) -> impl IntoResponse {
    served.subscriptions.set(
        i64::from(served.api.limits.subscriptions)
            - served.api.subscriptions.available_permits() as i64,
    );
    metrics::page(&served.registry)
}

async fn by_post(State(served): Shared, body: Body) -> Response {
    let limit = served.api.limits.body_kb;
    let Ok(Ok(body)) = timeout(CLIENT_TIMEOUT, to_bytes(body, limit as usize * 1024)).await else {
        return served.refuse(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!(
                "the body is over the limit of {limit} kB (api.limits.bodyKb), or did not all \
                 arrive"
            ),
        );
    };
    let requests = match body.trim_ascii_start().starts_with(b"[") {
        true => serde_json::from_slice(&body).map(BatchRequest::Batch),
        false => serde_json::from_slice(&body).map(BatchRequest::Single),
    };
    match requests {
        Ok(BatchRequest::Single(request)) => json(served.answer(request).await),
        Ok(BatchRequest::Batch(requests)) if requests.len() <= MAX_BATCH => {
            let answers: Vec<_> = futures_util::stream::iter(requests)
                .then(async |request| served.answer(request).await.1)
                .collect()
                .await;
            json((StatusCode::OK, format!("[{}]", answers.join(","))))
        }
        Ok(_) => served.refuse(
            StatusCode::BAD_REQUEST,
            format!("the batch has more than the limit of {MAX_BATCH} requests"),
        ),
        Err(error) if error.to_string().starts_with("recursion limit") => served.refuse(
            StatusCode::BAD_REQUEST,
            "the body is nested more than the limit of 128 deep".into(),
        ),
        Err(error) => served.refuse(
            StatusCode::BAD_REQUEST,
            format!(
                "the body should be JSON like {{\"query\": \"…\", \"variables\": {{…}}}}: {error}"
            ),
        ),
    }
}

async fn by_get(
    State(served): Shared,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Response {
    let query = query.unwrap_or_default();
    if let Ok(upgrade) = upgrade {
        // Browsers leave a WebSocket's origin for the server to check.
        let (origins, host) = (
            &served.api.origins,
            headers.get(header::HOST).map_or(&[][..], |host| host.as_bytes()),
        );
        let is_allowed = |origin| {
            origins.is_empty()
                || origins.contains(origin)
                || origin.as_bytes().ends_with(&[b"//", host].concat())
        };
        if !headers.get(header::ORIGIN).is_none_or(is_allowed) {
            return served.refuse(StatusCode::FORBIDDEN, "this origin is not in api.cors".into());
        }
        let upgrade = upgrade
            .protocols(ALL_WEBSOCKET_PROTOCOLS)
            .max_message_size(served.api.limits.body_kb as usize * 1024);
        return upgrade.on_upgrade(move |socket| converse(socket, Live(served.api.clone())));
    }
    let wants_page = headers
        .get(header::ACCEPT)
        .and_then(|accept| accept.to_str().ok())
        .is_some_and(|accept| accept.contains("text/html"));
    match (graphiql::asset(&query), request_in(&query)) {
        (Some(asset), _) => asset,
        _ if wants_page || query.is_empty() => graphiql::page(),
        (_, Ok(request)) => json(served.answer(request).await),
        (_, Err(error)) => served.refuse(
            StatusCode::BAD_REQUEST,
            format!("`variables` should be a JSON object: {error}"),
        ),
    }
}

/// async-graphql's own reader overlooks `operationName`.
fn request_in(query: &str) -> serde_json::Result<Request> {
    let mut request = Request::new("");
    for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
        match &*key {
            "query" => request.query = value.into(),
            "operationName" => request.operation_name = Some(value.into()),
            "variables" if !value.is_empty() => request.variables = serde_json::from_str(&value)?,
            _ => {}
        }
    }
    Ok(request)
}

impl Served {
    async fn answer(&self, request: Request) -> (StatusCode, String) {
        let _timer = self.seconds.start_timer();
        let outcome = match self.api.prepare(request).await {
            Ok(prepared) if prepared.is_subscription() => Err(Failed::invalid(
                "a subscription needs a WebSocket to this address, speaking graphql-ws",
            )),
            Ok(prepared) => self.api.run(&prepared).await,
            Err(failed) => Err(failed),
        };
        let (label, status, body) = match outcome {
            Ok(data) => ("ok", StatusCode::OK, format!("{{\"data\":{data}}}")),
            Err(failed @ Failed::Invalid(_)) => (
                "invalid",
                StatusCode::BAD_REQUEST,
                serde_json::json!({"errors": failed.errors()}).to_string(),
            ),
            Err(failed) => (
                "failed",
                StatusCode::OK,
                serde_json::json!({"data": null, "errors": failed.errors()}).to_string(),
            ),
        };
        self.requests.with_label_values(&[label]).inc();
        (status, body)
    }

    fn refuse(&self, status: StatusCode, message: String) -> Response {
        self.requests.with_label_values(&["invalid"]).inc();
        json((status, serde_json::json!({"errors": Failed::invalid(message).errors()}).to_string()))
    }
}

fn json((status, body): (StatusCode, String)) -> Response {
    (
        status,
        [(header::CONTENT_TYPE, "application/json"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")],
        body,
    )
        .into_response()
}
