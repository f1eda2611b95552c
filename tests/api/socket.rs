//! A client's WebSocket.

use std::{net::TcpStream, time::Duration};

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, Message, WebSocket};

use super::Api;

pub struct Socket(WebSocket<TcpStream>);

impl Socket {
    pub fn open(api: &Api, protocol: &str) -> Self {
        Self::try_open(api, |request| request.with_sub_protocol(protocol)).unwrap()
    }

    pub fn try_open(
        api: &Api,
        adapt: impl FnOnce(ClientRequestBuilder) -> ClientRequestBuilder,
    ) -> Option<Self> {
        let stream = TcpStream::connect(("127.0.0.1", api.port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        let address = api.url("/graphql").replace("http", "ws").parse().unwrap();
        Some(Self(tungstenite::client(adapt(ClientRequestBuilder::new(address)), stream).ok()?.0))
    }

    pub fn subscribe(api: &Api, query: &str) -> Self {
        let mut socket = Self::open(api, "graphql-transport-ws");
        socket.send(json!({"type": "connection_init"}));
        assert_eq!(socket.next()["type"], "connection_ack");
        socket.send(json!({"type": "subscribe", "id": "1", "payload": {"query": query}}));
        socket
    }

    pub fn send(&mut self, message: Value) {
        self.0.send(Message::text(message.to_string())).unwrap();
    }

    fn read(&mut self) -> Message {
        // The server's pings would put the timeout off for ever.
        let mut messages = std::iter::repeat_with(|| self.0.read().unwrap()).take(4);
        messages.find(|message| !message.is_ping()).unwrap()
    }

    pub fn next(&mut self) -> Value {
        serde_json::from_str(self.read().to_text().unwrap()).unwrap()
    }

    /// Of the field named `it`.
    pub fn next_value(&mut self) -> Value {
        let mut message = self.next();
        assert_eq!(message["type"], "next", "{message}");
        message["payload"]["data"]["it"].take()
    }

    pub fn close_code(&mut self) -> u16 {
        let Message::Close(Some(frame)) = self.read() else { panic!("it is still open") };
        frame.code.into()
    }
}
