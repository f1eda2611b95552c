//! A Portal whose blocks never change, so that what a release stored of them can be continued.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::sim::serve;

const TRANSFER: &str = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";
pub const FINALIZED: u64 = 20;

#[derive(Clone, Copy)]
pub struct View {
    /// Tells the chains' hashes apart.
    pub id: u8,
    pub head: u64,
    /// The blocks above this one are of a second branch, with other recipients.
    pub forks_after: Option<u64>,
    /// Whether finalized streams get an answer. Without one, a gap stays open.
    pub serves_history: bool,
}

impl View {
    fn branch(self, number: u64) -> u64 {
        self.forks_after.is_some_and(|last| number > last).into()
    }

    pub fn hash(self, number: u64) -> String {
        format!("0x{:02x}{:02x}{number:060x}", self.id, self.branch(number))
    }

    fn id_of(self, number: u64) -> Value {
        json!({"number": number, "hash": self.hash(number)})
    }

    /// One transfer of `number` tokens. Every other block pays a new recipient, the same on each
    /// chain.
    fn line(self, number: u64) -> String {
        let word = |value: u64| format!("0x{value:064x}");
        let mut header = self.id_of(number);
        header["parentHash"] = self.hash(number - 1).into();
        header["timestamp"] = (1_700_000_000 + number).into();
        let recipient =
            if number.is_multiple_of(2) { 1 } else { number + 100 * self.branch(number) };
        let log = json!({
            "logIndex": 0, "transactionIndex": 0, "transactionHash": word(number), "data": word(number),
            "address": format!("0x{}", "11".repeat(20)), "topics": [TRANSFER, word(0), word(recipient)],
        });
        format!("{}\n", json!({"header": header, "logs": [log]}))
    }

    fn stream(self, query: &Value, top: u64) -> Response {
        let first = query["fromBlock"].as_u64().unwrap();
        let last = query["toBlock"].as_u64().unwrap_or(top).min(top);
        let headers = [
            ("x-sqd-head-number", top.to_string()),
            ("x-sqd-finalized-head-number", FINALIZED.to_string()),
            ("x-sqd-finalized-head-hash", self.hash(FINALIZED)),
        ];
        let status = if first > last { StatusCode::NO_CONTENT } else { StatusCode::OK };
        (status, headers, (first..=last).map(|number| self.line(number)).collect::<String>())
            .into_response()
    }
}

pub struct FrozenChain {
    pub url: String,
    pub view: Arc<Mutex<View>>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

impl FrozenChain {
    pub fn serve(view: View) -> Self {
        type Shared = State<Arc<Mutex<View>>>;
        let now = |State(view): Shared| *view.lock().unwrap();
        let head = async move |view: Shared| Json(now(view.clone()).id_of(now(view).head));
        let finalized = async move |view: Shared| Json(now(view).id_of(FINALIZED));
        let stream =
            async move |view: Shared, Json(query)| now(view.clone()).stream(&query, now(view).head);
        let history = async move |view: Shared, Json(query)| match now(view) {
            view if view.serves_history => view.stream(&query, FINALIZED),
            _ => std::future::pending().await,
        };
        let view = Arc::new(Mutex::new(view));
        let routes = Router::new()
            .route("/head", get(head))
            .route("/finalized-head", get(finalized))
            .route("/stream", post(stream))
            .route("/finalized-stream", post(history));
        let (url, _task) = serve(routes.with_state(view.clone()));
        Self { url, view, _task }
    }
}
