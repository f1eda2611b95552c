//! Stands between squid and ClickHouse, and spoils requests.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::{Bytes, to_bytes},
    extract::{Request, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use url::Url;

use crate::{
    mocks::Task,
    sim::{RUNTIME, serve},
    support::{HTTP, eventually},
};

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    /// The server never hears of it.
    Refused,
    /// The server does it, and squid never hears of that.
    ReplyLost,
    /// It fails for squid, and reaches the server with [`Proxy::deliver_late`].
    Late,
    /// It succeeds with this reply, and the server never hears of it.
    Answered(&'static str),
}

type Held = (Url, HeaderMap, Bytes);

#[derive(Default)]
struct Script {
    /// Each befalls the next request whose SQL has these words.
    due: Vec<(String, Mishap)>,
    late: Vec<Held>,
    /// Of each request, its URL and whether it was compressed.
    seen: Vec<(String, bool)>,
}

pub struct Proxy {
    pub url: Url,
    script: Arc<Mutex<Script>>,
    _task: Task,
}

impl Proxy {
    pub fn new(server: &Url) -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let origin = server.origin().ascii_serialization();
        let (own, task) = serve(Router::new().fallback(relay).with_state((origin, script.clone())));
        let mut url: Url = own.parse().unwrap();
        url.set_username(server.username()).and(url.set_password(server.password())).unwrap();
        Self { url, script, _task: task }
    }

    pub fn spoil(&self, words: &str, mishap: Mishap) {
        self.script.lock().unwrap().due.push((words.into(), mishap));
    }

    #[track_caller]
    pub fn wait_until_spoiled(&self) {
        eventually(|| self.script.lock().unwrap().due.len(), 0);
    }

    pub fn heal(&self) {
        self.script.lock().unwrap().due.clear();
    }

    /// Returns how many the server has accepted.
    pub fn deliver_late(&self) -> usize {
        let late = std::mem::take(&mut self.script.lock().unwrap().late);
        late.into_iter()
            .filter(|held| RUNTIME.block_on(send(held.clone())).status().is_success())
            .count()
    }

    pub fn seen(&self) -> Vec<(String, bool)> {
        self.script.lock().unwrap().seen.clone()
    }
}

async fn relay(
    State((origin, script)): State<(String, Arc<Mutex<Script>>)>,
    request: Request,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return failure() };
    let url: Url = format!("{origin}{}", parts.uri).parse().unwrap();
    let sql = url.query_pairs().find(|(name, _)| name == "query").map(|(_, sql)| sql);
    let sql = sql.unwrap_or_else(|| String::from_utf8_lossy(&body)).into_owned();
    let mishap = {
        let mut script = script.lock().unwrap();
        script.seen.push((url.to_string(), parts.headers.contains_key("content-encoding")));
        let matches = |words: &str| words.split('…').all(|part| sql.contains(part));
        let at = script.due.iter().position(|(words, _)| matches(words));
        at.map(|at| script.due.remove(at).1)
    };
    parts.headers.remove("host");
    let held = (url, parts.headers, body);
    match mishap {
        None => return send(held).await,
        Some(Mishap::Answered(reply)) => return reply.into_response(),
        Some(Mishap::Refused) => {}
        Some(Mishap::ReplyLost) => drop(send(held).await),
        Some(Mishap::Late) => script.lock().unwrap().late.push(held),
    }
    failure()
}

async fn send((url, headers, body): Held) -> Response {
    let Ok(reply) = HTTP.post(url).headers(headers).body(body).send().await else {
        return failure();
    };
    let own = reply.headers().iter().filter(|(name, _)| name.as_str().starts_with("x-clickhouse"));
    let head = (
        reply.status(),
        own.map(|(name, value)| (name.clone(), value.clone())).collect::<HeaderMap>(),
    );
    reply.bytes().await.map_or_else(|_| failure(), |body| (head.0, head.1, body).into_response())
}

fn failure() -> Response {
    StatusCode::BAD_GATEWAY.into_response()
}
