//! Sources that serve given JSON, for chains and real blocks that the simulator cannot make,
//! and a gateway that makes any source behave like a hosted one.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    extract::ws::{Message, WebSocket, WebSocketUpgrade},
    http::{Method, StatusCode, Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use itertools::Itertools;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    sim::{Chain, list, serve},
    support::HTTP,
};

pub type Task = AbortOnDropHandle<std::io::Result<()>>;

/// A Portal that sends more than a query selects, which squid must then drop. It has the real one's
/// fault with `discriminator`.
pub struct LinePortal {
    pub url: String,
    ledger: Arc<Mutex<Ledger>>,
    _task: Task,
}

pub struct Ledger {
    /// A Portal's lines, in order.
    pub blocks: Vec<Value>,
    /// The last block at or below this number is the finalized head.
    pub finalized: u64,
    pub queries: Vec<Value>,
    pub finality_polls: usize,
}

impl LinePortal {
    /// All of the blocks are final.
    pub fn new(blocks: Vec<Value>) -> Self {
        let ledger = Arc::new(Mutex::new(Ledger {
            finalized: number(blocks.last().unwrap()),
            blocks,
            queries: vec![],
            finality_polls: 0,
        }));
        let mut routes = Router::new();
        for (prefix, finalized) in [("", false), ("finalized-", true)] {
            let (one, other) = (ledger.clone(), ledger.clone());
            let stream = async move |Json(query)| other.lock().unwrap().stream(query, finalized);
            routes = routes
                .route(
                    &format!("/{prefix}head"),
                    get(async move || one.lock().unwrap().poll(finalized)),
                )
                .route(&format!("/{prefix}stream"), post(stream));
        }
        let (url, _task) = serve(routes);
        Self { url, ledger, _task }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }
}

impl Ledger {
    fn head(&self, finalized: bool) -> &Value {
        self.blocks.iter().rfind(|block| !finalized || number(block) <= self.finalized).unwrap()
    }

    fn poll(&mut self, finalized: bool) -> Json<Value> {
        self.finality_polls += usize::from(finalized);
        Json(id(self.head(finalized)))
    }

    fn stream(&mut self, query: Value, finalized: bool) -> Response {
        self.queries.push(query.clone());
        let (from, head) = (query["fromBlock"].as_u64().unwrap(), number(self.head(finalized)));
        let headers = [
            ("x-sqd-head-number", head.to_string()),
            ("x-sqd-finalized-head-number", number(self.head(true)).to_string()),
            (
                "x-sqd-finalized-head-hash",
                self.head(true)["header"]["hash"].as_str().unwrap().into(),
            ),
        ];
        if from > head {
            return (StatusCode::NO_CONTENT, headers).into_response();
        }
        let (earlier, later) =
            self.blocks.split_at(self.blocks.partition_point(|block| number(block) < from));
        if query
            .get("parentBlockHash")
            .is_some_and(|hash| *hash != later[0]["header"]["parentHash"])
        {
            let previous: Value = earlier.iter().map(id).collect();
            return (StatusCode::CONFLICT, Json(json!({"previousBlocks": previous})))
                .into_response();
        }
        let last = query["toBlock"].as_u64().unwrap_or(head).min(head);
        let lines = later
            .iter()
            .filter(|block| number(block) <= last)
            .map(|block| format!("{}\n", line(block, &query)));
        (headers, lines.collect::<String>()).into_response()
    }
}

pub fn number(block: &Value) -> u64 {
    block["header"]["number"].as_u64().unwrap()
}

fn id(block: &Value) -> Value {
    json!({"number": number(block), "hash": block["header"]["hash"]})
}

/// The block with each list that the query has fields for.
fn line(block: &Value, query: &Value) -> Value {
    let is_asked =
        |key: &str| key.strip_suffix('s').is_none_or(|item| query["fields"][item].is_object());
    let mut line: Value = block
        .as_object()
        .unwrap()
        .iter()
        .filter(|(key, _)| is_asked(key))
        .map(|(k, v)| (k, v.clone()))
        .collect();
    let requests = list(&query["instructions"]);
    if let Some(instructions) = line.get_mut("instructions").and_then(Value::as_array_mut) {
        instructions.retain(|it| {
            requests.is_empty() || requests.iter().any(|request| is_long_enough(it, request))
        });
    }
    line
}

/// A Portal drops an instruction that is shorter than a request's longest prefix, even if a shorter
/// prefix matches.
fn is_long_enough(instruction: &Value, request: &Value) -> bool {
    let longest = list(&request["discriminator"])
        .iter()
        .map(|prefix| prefix.as_str().unwrap().len() / 2 - 1)
        .max();
    let data = instruction["data"].as_str().unwrap();
    // No byte takes two digits of base58, and decoding is slow.
    longest.is_none_or(|longest| {
        data.len() >= 2 * longest || bs58::decode(data).into_vec().unwrap().len() >= longest
    })
}

/// Answers each JSON request, or each of a batch.
pub fn json_server(answer: impl Fn(&Value) -> Value + Send + Sync + 'static) -> (String, Task) {
    let answer = Arc::new(answer);
    let handle = async move |Json(request): Json<Value>| match request.as_array() {
        Some(batch) => Json(batch.iter().map(&*answer).collect_vec().into()),
        None => Json::<Value>(answer(&request)),
    };
    serve(Router::new().route("/", post(handle)))
}

/// Stands before a source on loopback, as a provider's gateway does.
pub struct Gateway {
    pub url: String,
    traffic: Arc<Mutex<Traffic>>,
    _task: Task,
}

#[derive(Default)]
pub struct Terms {
    /// A request that would exceed this is refused whole.
    pub calls_per_second: Option<usize>,
    /// Before each response starts.
    pub delay: Duration,
    /// A response ends after so many lines.
    pub most_lines: Option<usize>,
    /// The gateway's own reply to a path and a request, where it has one.
    pub intercept: Option<fn(&str, &Value) -> Option<Response>>,
    /// The node that gets the requests that have an `eth_getLogs`.
    pub logs_from: Option<String>,
    /// Each first text is replaced by the second in replies.
    pub rewrites: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Traffic {
    pub refused: usize,
    /// The most Portal queries that have waited for their responses at once.
    pub most_queries: usize,
    queries: usize,
    admitted: VecDeque<Instant>,
}

impl Traffic {
    fn admits(&mut self, calls: usize, limit: usize) -> bool {
        self.admitted.retain(|at| at.elapsed() < Duration::from_secs(1));
        let has_room = self.admitted.len() + calls <= limit;
        match has_room {
            true => self.admitted.extend(vec![Instant::now(); calls]),
            false => self.refused += 1,
        }
        has_room
    }
}

impl Gateway {
    pub fn new(source: &str, terms: Terms) -> Self {
        let traffic = Arc::<Mutex<Traffic>>::default();
        let shared = Arc::new((source.to_owned(), terms, traffic.clone()));
        let handle = async move |method: Method, uri: Uri, body: String| {
            let (source, terms, traffic) = &*shared;
            let request: Value = serde_json::from_str(&body).unwrap_or_default();
            let calls = list(&request).len().max(1);
            if terms
                .calls_per_second
                .is_some_and(|limit| !traffic.lock().unwrap().admits(calls, limit))
            {
                let message = "Slow down, or get an API key for a larger batch";
                let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": message}});
                return (StatusCode::TOO_MANY_REQUESTS, Json(error)).into_response();
            }
            if let Some(reply) =
                terms.intercept.and_then(|intercept| intercept(uri.path(), &request))
            {
                return reply;
            }
            let is_query = usize::from(uri.path().ends_with("stream"));
            {
                let mut traffic = traffic.lock().unwrap();
                traffic.queries += is_query;
                traffic.most_queries = traffic.most_queries.max(traffic.queries);
            }
            tokio::time::sleep(terms.delay).await;
            traffic.lock().unwrap().queries -= is_query;
            let source =
                terms.logs_from.as_ref().filter(|_| body.contains("eth_getLogs")).unwrap_or(source);
            let forwarded = terms.forward(method, format!("{source}{uri}"), body).await;
            forwarded.unwrap_or_else(|_| StatusCode::BAD_GATEWAY.into_response())
        };
        let (url, _task) = serve(Router::new().fallback(handle));
        Self { url, traffic, _task }
    }

    pub fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap()
    }
}

impl Terms {
    async fn forward(
        &self,
        method: Method,
        url: String,
        body: String,
    ) -> reqwest::Result<Response> {
        let request = HTTP.request(method, url).header(CONTENT_TYPE, "application/json");
        let reply = request.body(body).send().await?;
        let status = reply.status();
        let headers = reply.headers().iter().filter(|(name, _)| name.as_str().starts_with("x-sqd"));
        let headers: axum::http::HeaderMap =
            headers.map(|(name, value)| (name.clone(), value.clone())).collect();
        let text = reply.text().await?;
        let text: String =
            text.split_inclusive('\n').take(self.most_lines.unwrap_or(usize::MAX)).collect();
        let text = self.rewrites.iter().fold(text, |text, (old, new)| text.replace(old, new));
        Ok((status, headers, text).into_response())
    }
}

/// Stands before a node, and adds `newHeads` and `eth_getLogs` by a block's hash.
pub struct Announcer {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
    _task: Task,
}

impl Announcer {
    /// It announces the heads of `chain`, which the node need not have.
    pub fn new(node: &str, chain: &Chain) -> Self {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let (node, announced, chain, seen) =
            (node.to_owned(), chain.clone(), chain.clone(), requests.clone());
        let subscribe = async move |upgrade: WebSocketUpgrade| {
            upgrade.on_upgrade(|socket| announce(socket, announced))
        };
        let relay = async move |body: String| {
            seen.lock().unwrap().push(body.clone());
            let body = chain.blocks().iter().fold(body, |body, block| {
                let range = format!(r#""fromBlock":"{0:#x}","toBlock":"{0:#x}""#, block.number);
                body.replace(&format!(r#""blockHash":"{}""#, block.hash), &range)
            });
            let forwarded = Terms::default().forward(Method::POST, node, body).await;
            forwarded.unwrap_or_else(|_| StatusCode::BAD_GATEWAY.into_response())
        };
        let (url, _task) = serve(Router::new().route("/", get(subscribe).post(relay)));
        Self { url, requests, _task }
    }

    pub fn was_asked(&self, words: &str) -> bool {
        self.requests.lock().unwrap().iter().any(|request| request.contains(words))
    }
}

async fn announce(mut socket: WebSocket, chain: Chain) {
    let mut last = None;
    loop {
        let head = chain.head();
        let header =
            json!({"number": format!("{:#x}", head.number), "hash": head.hash.to_string()});
        let news = json!({"method": "eth_subscription", "params": {"result": header}});
        let is_new = last.replace(head.hash) != Some(head.hash);
        if is_new && socket.send(Message::text(news.to_string())).await.is_err() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
