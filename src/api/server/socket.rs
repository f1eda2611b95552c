//! One WebSocket, speaking graphql-ws or its forerunner. async-graphql's own would make a tree of
//! each answer for each client; this one sends the bytes that a feed shares.

use std::{collections::HashMap, io::ErrorKind, sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract,
    http::{HeaderMap, HeaderValue, header},
    response::Response,
};
use bytes::Bytes;
use futures_util::{
    SinkExt, StreamExt,
    stream::{self, AbortHandle, BoxStream, SelectAll},
};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        self, Message,
        handshake::server::create_response_with_body,
        protocol::{
            CloseFrame, Role, WebSocketConfig,
            frame::{
                Frame,
                coding::{Data, OpCode},
            },
        },
    },
};

use super::client::{Client, time_for};
use crate::api::{
    execute::Api, failed::Failed, memory::SMALL, request::Request, subscribe::Update,
};

const PROTOCOL: &str = "graphql-transport-ws";
/// That of subscriptions-transport-ws.
const OLD_PROTOCOL: &str = "graphql-ws";
/// Keeps proxies from closing a quiet socket, and frees the subscriptions of a client that has
/// vanished.
const PING_INTERVAL: Duration = Duration::from_secs(25);
const LONGEST_ID: usize = 256;

#[derive(Deserialize)]
struct Received<'a> {
    r#type: String,
    id: Option<String>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

/// Why a conversation ends.
enum End {
    Gone,
    /// With the protocol's code.
    Close(u16, String),
}

impl From<tungstenite::Error> for End {
    fn from(_: tungstenite::Error) -> Self {
        Self::Gone
    }
}

struct Conversation {
    socket: WebSocketStream<Client>,
    api: Arc<Api>,
    is_old: bool,
    is_greeted: bool,
    /// Each with its id. `None` is its end.
    updates: SelectAll<BoxStream<'static, (Arc<str>, Option<Update>)>>,
    open: HashMap<Arc<str>, AbortHandle>,
}

pub fn is_wanted(headers: &HeaderMap) -> bool {
    headers.get(header::UPGRADE).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

pub fn accept(request: extract::Request, api: Arc<Api>) -> Result<Response, String> {
    let mut response =
        create_response_with_body(&request, Body::empty).map_err(|error| error.to_string())?;
    let lists = request.headers().get_all(header::SEC_WEBSOCKET_PROTOCOL).iter();
    let offered: Vec<_> = lists
        .filter_map(|it| it.to_str().ok())
        .flat_map(|it| it.split(','))
        .map(str::trim)
        .collect();
    let protocol = [PROTOCOL, OLD_PROTOCOL].into_iter().find(|known| offered.contains(known));
    if let Some(protocol) = protocol {
        response
            .headers_mut()
            .insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(protocol));
    }
    let most = Some(api.limits.body_bytes());
    let config = WebSocketConfig::default()
        .read_buffer_size(4 << 10)
        .write_buffer_size(0)
        .max_message_size(most)
        .max_frame_size(most);
    tokio::spawn(async move {
        let Ok(upgraded) = hyper::upgrade::on(request).await else { return };
        let Ok(parts) = upgraded.downcast::<TokioIo<Client>>() else { return };
        let (mut client, read) = (parts.io.into_inner(), parts.read_buf.to_vec());
        client.meter(api.feeds.memory.clone(), api.limits.body_bytes());
        let mut conversation = Conversation {
            socket: WebSocketStream::from_partially_read(client, read, Role::Server, Some(config))
                .await,
            api,
            is_old: protocol == Some(OLD_PROTOCOL),
            is_greeted: false,
            updates: SelectAll::new(),
            open: HashMap::new(),
        };
        let Err(end) = conversation.run().await;
        conversation.updates.clear();
        if let End::Close(code, reason) = end {
            let _ = conversation
                .socket
                .close(Some(CloseFrame { code: code.into(), reason: reason.into() }))
                .await;
        }
    });
    Ok(response)
}

impl Conversation {
    async fn run(&mut self) -> Result<std::convert::Infallible, End> {
        let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut heard, mut greeting) =
            (true, std::pin::pin!(sleep(self.api.limits.client_time())));
        loop {
            tokio::select! {
                message = self.socket.next() => {
                    heard = true;
                    match message.ok_or(End::Gone)? {
                        Ok(message) if message.is_text() || message.is_binary() => {
                            self.socket.get_mut().end_message();
                            self.receive(&message.into_data()).await?;
                        }
                        Ok(_) => {}
                        Err(error) => return Err(self.unreadable(&error)),
                    }
                }
                Some((id, update)) = self.updates.next() => self.pass_on(&id, update).await?,
                () = &mut greeting, if !self.is_greeted => {
                    return Err(End::Close(4408, "no connection_init came".into()));
                }
                _ = pings.tick() => match std::mem::take(&mut heard) {
                    true => self.socket.send(Message::Ping(Bytes::new())).await?,
                    false => return Err(End::Gone),
                },
            }
        }
    }

    fn unreadable(&self, error: &tungstenite::Error) -> End {
        if matches!(error, tungstenite::Error::Io(it) if it.kind() == ErrorKind::OutOfMemory) {
            return End::Close(1013, Failed::Crowded.to_string());
        }
        let limit = self.api.limits.body_kb;
        End::Close(
            1009,
            format!("a message is broken, or over the limit of {limit} kB (api.limits.bodyKb)"),
        )
    }

    async fn receive(&mut self, message: &[u8]) -> Result<(), End> {
        let close = |code, reason: &str| End::Close(code, reason.into());
        let Received { r#type, id, payload } = serde_json::from_slice(message)
            .map_err(|_| close(4400, "a message is JSON with a `type`"))?;
        match (r#type.as_str(), id.filter(|id| id.len() <= LONGEST_ID).map(Arc::<str>::from)) {
            ("connection_init", _) if self.is_greeted => {
                return Err(close(4429, "connection_init came twice"));
            }
            ("connection_init", _) => {
                self.is_greeted = true;
                self.socket.send(Message::text(r#"{"type":"connection_ack"}"#)).await?;
            }
            ("ping", _) => self.socket.send(Message::text(r#"{"type":"pong"}"#)).await?,
            ("pong", _) => {}
            ("connection_terminate", _) => return Err(close(1000, "")),
            _ if !self.is_greeted => return Err(close(4401, "connection_init comes first")),
            ("subscribe", Some(id)) if self.open.contains_key(&id) => {
                return Err(close(4409, "a subscription has this id already"));
            }
            ("subscribe" | "start", Some(id)) => {
                let request = Request::from_json(payload.map_or("", RawValue::get).as_bytes());
                let updates =
                    self.api.clone().subscribe(request).map(Some).chain(stream::iter([None]));
                let (updates, handle) = stream::abortable(updates);
                self.open.insert(id.clone(), handle).iter().for_each(AbortHandle::abort);
                self.updates.push(updates.map(move |update| (id.clone(), update)).boxed());
            }
            ("complete" | "stop", Some(id)) => {
                if self.end(&id) && self.is_old {
                    self.pass_on(&id, None).await?;
                }
            }
            _ => return Err(close(4400, "a message has an unknown `type`, or lacks its `id`")),
        }
        Ok(())
    }

    /// Returns whether it was open.
    fn end(&mut self, id: &str) -> bool {
        self.open.remove(id).inspect(AbortHandle::abort).is_some()
    }

    async fn pass_on(&mut self, id: &str, update: Option<Update>) -> Result<(), End> {
        let (kind, before, payload, after) = match update {
            Some(Ok(response)) => {
                (if self.is_old { "data" } else { "next" }, ",\"payload\":", response, "")
            }
            Some(Err(errors)) if self.is_old => {
                ("data", ",\"payload\":{\"data\":null,\"errors\":", errors, "}")
            }
            // No `complete` follows an `error`.
            Some(Err(errors)) => {
                self.end(id);
                ("error", ",\"payload\":", errors, "")
            }
            None => {
                self.end(id);
                ("complete", "", Bytes::new(), "")
            }
        };
        let (head, tail) =
            (format!(r#"{{"type":"{kind}","id":{}{before}"#, json!(id)), format!("{after}}}"));
        let frame = |bytes: Bytes, data, is_last| {
            Message::Frame(Frame::message(bytes, OpCode::Data(data), is_last))
        };
        if payload.len() <= SMALL {
            let whole = [head.as_bytes(), &payload, tail.as_bytes()].concat();
            return Ok(self.socket.send(frame(whole.into(), Data::Text, true)).await?);
        }
        // The socket copies each frame, and its buffer never shrinks.
        let patience = self.api.limits.client_time() + time_for(payload.len());
        let sending = async {
            self.socket.feed(frame(head.into(), Data::Text, false)).await?;
            for chunk in payload.chunks(SMALL) {
                self.socket.feed(frame(payload.slice_ref(chunk), Data::Continue, false)).await?;
            }
            self.socket.send(frame(tail.into(), Data::Continue, true)).await
        };
        Ok(timeout(patience, sending).await.map_err(|_| End::Gone)??)
    }
}
