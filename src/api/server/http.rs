//! The API's routes.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Router,
    body::Body,
    extract::{self, Path, State},
    http::{HeaderMap, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use bytes::Bytes;
use futures_util::StreamExt;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGauge, Opts, Registry};
use serde_json::{json, value::RawValue};
use tokio::time::timeout;
use url::form_urlencoded;

use super::{Origins, graphiql, socket};
use crate::{
    api::{
        compile::Statement,
        execute::Api,
        failed::Failed,
        memory::{self, Held},
        pull::Start,
        request::Request,
    },
    stream::Cursor,
    support::{metrics, metrics::registered},
};

const FOREIGN_PAGE: &str = "this page may not call the API: add its origin to api.cors";
const MAX_BATCH: usize = 20;
const HEALTH_TIMEOUT: Duration = Duration::from_secs(2);
/// With this type, clients read the body of a 400.
const GRAPHQL_JSON: &str = "application/graphql-response+json";

struct Served {
    api: Arc<Api>,
    origins: Origins,
    registry: Registry,
    requests: IntCounterVec,
    seconds: Histogram,
    subscriptions: IntGauge,
}

type Shared = State<Arc<Served>>;
type Reply = (StatusCode, Bytes);

pub fn routes(api: Arc<Api>, origins: Origins) -> Result<Router> {
    let graphql = get(graphql).post(graphql).layer(origins.layer());
    let events = get(events).layer(origins.layer());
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
        origins,
    };
    let router = Router::new()
        .route("/", get(Redirect::temporary("graphql")))
        .route("/graphql", graphql.clone())
        .route("/graphql/", graphql)
        .route("/streams/{chain}/{name}", events)
        .route("/health", get(health))
        .route("/metrics", get(show_metrics));
    Ok(router.with_state(served.into()))
}

async fn health(State(served): Shared) -> (StatusCode, &'static str) {
    match timeout(HEALTH_TIMEOUT, served.api.pool.text(&Statement::plain("select ''::text"))).await
    {
        Ok(Ok(_)) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n"),
    }
}

async fn show_metrics(State(served): Shared) -> impl IntoResponse {
    served.subscriptions.set(served.api.open_subscriptions() as i64);
    metrics::page(&served.registry)
}

fn accepts(headers: &HeaderMap, wanted: &str) -> bool {
    let lists = headers.get_all(header::ACCEPT).iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|entry| {
        let mut parts = entry.split(';').map(str::trim);
        parts.next().is_some_and(|it| it.eq_ignore_ascii_case(wanted))
            && parts.all(|it| it.strip_prefix("q=").and_then(|q| q.parse().ok()) != Some(0.0))
    })
}

async fn graphql(State(served): Shared, request: extract::Request) -> Response {
    let (headers, query) = (request.headers(), request.uri().query().unwrap_or_default());
    let content_type =
        if accepts(headers, GRAPHQL_JSON) { GRAPHQL_JSON } else { "application/json" };
    let (status, body) = if !served.origins.admit(request.method(), headers) {
        served.refuse(StatusCode::FORBIDDEN, FOREIGN_PAGE)
    } else if request.method() == Method::POST {
        served.by_post(request.into_body()).await.unwrap_or_else(|refusal| refusal)
    } else if socket::is_wanted(headers) {
        match socket::accept(request, served.api.clone()) {
            Ok(response) => return response,
            Err(why) => served.refuse(StatusCode::BAD_REQUEST, why),
        }
    } else if let Some(asset) = graphiql::asset(query) {
        return asset;
    } else if accepts(headers, "text/html") || query.is_empty() {
        return graphiql::page();
    } else {
        served.single(Request::from_url(query)).await
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::VARY, "accept"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (status, headers, body).into_response()
}

async fn events(
    State(served): Shared,
    Path(names): Path<(String, String)>,
    request: extract::Request,
) -> Response {
    let refuse = |status, words: &str| served.refuse(status, words).into_response();
    if !served.origins.admit(request.method(), request.headers()) {
        return refuse(StatusCode::FORBIDDEN, FOREIGN_PAGE);
    }
    let Some(start) = start_of(&request.into_parts().0) else {
        return refuse(
            StatusCode::BAD_REQUEST,
            "`from` takes a block's number, and Last-Event-ID the id of an event",
        );
    };
    match served.api.clone().pull(names, start).await {
        Ok(Some(events)) => {
            let headers = [
                ("content-type", "text/event-stream"),
                ("cache-control", "no-store"),
                ("x-accel-buffering", "no"),
            ];
            (headers, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response()
        }
        Ok(None) => refuse(StatusCode::NOT_FOUND, "no such stream is served"),
        // A browser gives a stream up at any other status than 200, and comes back if it just ends.
        Err(failed) if failed.may_pass() => [("content-type", "text/event-stream")].into_response(),
        Err(failed) => (StatusCode::BAD_REQUEST, json!({"errors": failed.errors()}).to_string())
            .into_response(),
    }
}

fn start_of(request: &Parts) -> Option<Start> {
    if let Some(id) = request.headers.get("last-event-id").filter(|id| !id.is_empty()) {
        return Cursor::parse(id.to_str().ok()?).map(Start::After);
    }
    let mut pairs = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    match pairs.find(|(key, _)| key == "from") {
        Some((_, from)) => Some(Start::At(Some(from.parse::<i64>().ok()?.try_into().ok()?))),
        None => Some(Start::At(None)),
    }
}

impl Served {
    async fn by_post(&self, body: Body) -> Result<Reply, Reply> {
        let limits = &self.api.limits;
        let late = |_| {
            let words = format!(
                "the body did not arrive within {} ms (api.limits.clientMs)",
                limits.client_ms
            );
            self.refuse(StatusCode::REQUEST_TIMEOUT, words)
        };
        let (body, _held) =
            timeout(limits.client_time(), self.read(body)).await.map_err(late)??;
        if !body.trim_ascii_start().starts_with(b"[") {
            return Ok(self.single(Request::from_json(&body)).await);
        }
        let wrong = |words: String| self.refuse(StatusCode::BAD_REQUEST, words);
        let batch: Vec<&RawValue> = serde_json::from_slice(&body)
            .map_err(|error| wrong(format!("the batch is not JSON: {error}")))?;
        if batch.len() > MAX_BATCH {
            return Err(wrong(format!(
                "the batch has more than the limit of {MAX_BATCH} requests"
            )));
        }
        let mut response = memory::Response::new(&self.api.memory);
        response.text += "[";
        for (at, request) in batch.into_iter().enumerate() {
            response.text += if at == 0 { "" } else { "," };
            self.answer(Request::from_json(request.get().as_bytes()), &mut response).await;
        }
        response.text += "]";
        Ok((StatusCode::OK, response.finish()))
    }

    async fn read(&self, body: Body) -> Result<(Vec<u8>, Held), Reply> {
        let (mut chunks, mut read, mut held) = (body.into_data_stream(), vec![], None);
        let limits = &self.api.limits;
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk
                .map_err(|_| self.refuse(StatusCode::BAD_REQUEST, "the body did not all arrive"))?;
            let length = read.len() + chunk.len();
            if length > limits.body_bytes() {
                let words = format!(
                    "the body is over the limit of {} kB (api.limits.bodyKb)",
                    limits.body_kb
                );
                return Err(self.refuse(StatusCode::PAYLOAD_TOO_LARGE, words));
            }
            if length > memory::SMALL && held.is_none() {
                let holding = self.api.bodies.hold(limits.body_bytes()).await;
                held = holding
                    .map_err(|it| self.refuse(StatusCode::SERVICE_UNAVAILABLE, it.to_string()))?;
            }
            read.extend_from_slice(&chunk);
        }
        read.shrink_to_fit();
        memory::shrink(&mut held, read.len());
        Ok((read, held))
    }

    async fn single(&self, request: Result<Request, Failed>) -> Reply {
        let mut response = memory::Response::new(&self.api.memory);
        (self.answer(request, &mut response).await, response.finish())
    }

    async fn answer(
        &self,
        request: Result<Request, Failed>,
        response: &mut memory::Response,
    ) -> StatusCode {
        let _timer = self.seconds.start_timer();
        let outcome = async {
            let mut request = request?;
            self.api.persisted.complete(&mut request)?;
            self.api.answer(&request, false, response).await
        };
        let (label, status, failure) = match outcome.await {
            Ok(()) => ("ok", StatusCode::OK, None),
            Err(failed @ Failed::Invalid(_)) => {
                ("invalid", StatusCode::BAD_REQUEST, Some(json!({"errors": failed.errors()})))
            }
            // A usual step of the protocol, and not every client reads the body of a 400.
            Err(failed @ Failed::UnknownHash) => {
                ("ok", StatusCode::OK, Some(json!({"errors": failed.errors()})))
            }
            Err(failed) => {
                ("failed", StatusCode::OK, Some(json!({"data": null, "errors": failed.errors()})))
            }
        };
        response.text.extend(failure.map(|json| json.to_string()));
        self.requests.with_label_values(&[label]).inc();
        status
    }

    fn refuse(&self, status: StatusCode, message: impl Into<String>) -> Reply {
        self.requests.with_label_values(&["invalid"]).inc();
        (status, json!({"errors": Failed::invalid(message).errors()}).to_string().into())
    }
}
