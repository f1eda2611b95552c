//! One WebSocket, speaking graphql-ws or its forerunner.

use std::{
    future::ready,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use async_graphql::http::{WebSocket, WebSocketProtocols, WsMessage};
use axum::extract::ws::{
    CloseFrame, Message, close_code, {self},
};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::time::{Instant, interval_at, timeout};

use super::{http::CLIENT_TIMEOUT, subscribe::Live};

/// Keeps proxies from closing a quiet socket, and frees the subscriptions of a client that has
/// vanished.
const PING_INTERVAL: Duration = Duration::from_secs(25);
/// What a close frame has room for.
const LONGEST_REASON: usize = 120;

pub async fn converse(socket: ws::WebSocket, live: Live) {
    let protocol = socket
        .protocol()
        .and_then(|name| name.to_str().ok()?.parse().ok())
        .unwrap_or(WebSocketProtocols::GraphQLWS);
    let (limit, heard, unreadable) =
        (live.0.limits.body_kb, AtomicBool::new(true), AtomicBool::new(false));
    let (mut sink, received) = socket.split();
    let received = received.take_while(|message| {
        heard.store(true, Relaxed);
        unreadable.store(message.is_err(), Relaxed);
        ready(message.is_ok())
    });
    let has_data = |message: &Message| matches!(message, Message::Text(_) | Message::Binary(_));
    let texts =
        received.filter_map(|message| ready(message.ok().filter(has_data).map(Message::into_data)));
    let mut answers = std::pin::pin!(WebSocket::new(live, texts, protocol));
    let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
    pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut send =
        async |message| matches!(timeout(CLIENT_TIMEOUT, sink.send(message)).await, Ok(Ok(())));
    loop {
        let message = tokio::select! {
            answer = answers.next() => match answer {
                Some(WsMessage::Text(text)) if protocol == WebSocketProtocols::GraphQLWS => {
                    Message::text(as_error(&text).unwrap_or(text))
                }
                Some(WsMessage::Text(text)) => Message::text(text),
                Some(WsMessage::Close(code, reason)) => close(code, &reason),
                None => break,
            },
            _ = pings.tick() => match heard.swap(false, Relaxed) {
                true => Message::Ping(Default::default()),
                false => break,
            },
        };
        if !send(message).await {
            return;
        }
    }
    if unreadable.load(Relaxed) {
        let reason =
            format!("a message is broken, or over the limit of {limit} kB (api.limits.bodyKb)");
        send(close(close_code::SIZE, &reason)).await;
    }
}

fn close(code: u16, reason: &str) -> Message {
    Message::Close(Some(CloseFrame {
        code,
        reason: reason[..reason.floor_char_boundary(LONGEST_REASON)].into(),
    }))
}

/// async-graphql sends a failure as a result, but a client's error handler waits for the protocol's
/// `error`.
fn as_error(text: &str) -> Option<String> {
    let message: Value =
        serde_json::from_str(text.contains(r#""data":null,"errors":"#).then_some(text)?).ok()?;
    Some(
        json!({"type": "error", "id": message["id"], "payload": message["payload"].get("errors")?})
            .to_string(),
    )
}
