//! A `newHeads` subscription. It only says what to ask the node for, so nothing of it is trusted.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, ensure};
use futures_util::{SinkExt, StreamExt};
use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_tungstenite::{
    connect_async_with_config,
    tungstenite::{Message, client::IntoClientRequest},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;
use url::Url;

use crate::{
    source::http::SILENCE,
    support::{json::excerpt, secrets},
};

const SUBSCRIBE: &str =
    r#"{"jsonrpc":"2.0","id":1,"method":"eth_subscribe","params":["newHeads"]}"#;
/// A subscription can go quiet without closing.
const SAFETY_POLL: Duration = Duration::from_secs(2);
const RECONNECT: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Signal {
    announced: Notify,
    live: AtomicBool,
    header: Mutex<Option<Value>>,
}

pub struct Heads {
    signal: Arc<Signal>,
    _task: AbortOnDropHandle<()>,
}

impl Heads {
    pub fn subscribe(name: String, url: Url, headers: HeaderMap) -> Self {
        secrets::hide_url(&url);
        let signal = Arc::new(Signal::default());
        let shared = signal.clone();
        let task = tokio::spawn(async move {
            let mut warned = false;
            loop {
                let Err(error) = listen(&url, &headers, &shared).await;
                if shared.live.swap(false, Relaxed) || !std::mem::replace(&mut warned, true) {
                    warn!(
                        "source {name} polls for blocks while its `ws` is down: {}",
                        secrets::scrub_foreign(&error.to_string())
                    );
                }
                shared.announced.notify_one();
                sleep(RECONNECT).await;
            }
        });
        Self { signal, _task: AbortOnDropHandle::new(task) }
    }

    /// Returns with the header that is announced, or with none after `poll` while the subscription
    /// does not work.
    pub async fn wait(&self, poll: Duration) -> Option<Value> {
        let limit = if self.signal.live.load(Relaxed) { SAFETY_POLL } else { poll };
        let _ = timeout(limit, self.signal.announced.notified()).await;
        self.signal.header.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

async fn listen(
    url: &Url,
    headers: &HeaderMap,
    signal: &Signal,
) -> anyhow::Result<std::convert::Infallible> {
    let mut request = url.as_str().into_client_request()?;
    request.headers_mut().extend(headers.clone());
    let (mut socket, _) =
        timeout(SILENCE, connect_async_with_config(request, None, true)).await??;
    socket.send(Message::text(SUBSCRIBE)).await?;
    let mut pinged = false;
    loop {
        // A chain may make no block for minutes, so silence alone is no failure.
        let Ok(message) = timeout(SILENCE / 2, socket.next()).await else {
            ensure!(!std::mem::replace(&mut pinged, true), "it does not answer");
            socket.send(Message::Ping(Default::default())).await?;
            continue;
        };
        pinged = false;
        let message = message.context("the node closed it")??;
        let mut said: Value = serde_json::from_slice(&message.into_data()).unwrap_or_default();
        ensure!(
            said["error"].is_null(),
            "eth_subscribe gave {}",
            excerpt(&secrets::scrub_foreign(&said["error"].to_string()))
        );
        if said["method"] == "eth_subscription" {
            let header = said.pointer_mut("/params/result").map(Value::take);
            *signal.header.lock().unwrap_or_else(PoisonError::into_inner) = header;
            signal.live.store(true, Relaxed);
            signal.announced.notify_one();
        }
    }
}
