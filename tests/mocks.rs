//! Sources that serve given JSON, for chains and real blocks that the simulator cannot make.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::{
    Json, Router,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use itertools::Itertools;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::sim::{list, serve};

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
