//! A webhook's receiver that applies each message as the manual says.
#![allow(clippy::unwrap_used, reason = "a message that is not as the manual says fails its test")]

use std::sync::{Arc, Mutex, MutexGuard};

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::serve;

pub struct Receiver {
    pub url: String,
    inbox: Arc<Mutex<Inbox>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Default)]
pub struct Inbox {
    pub mood: Mood,
    /// All that came, applied or not.
    pub messages: Vec<(HeaderMap, String)>,
    /// Each after its table.
    pub rows: Vec<(String, Value)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mood {
    #[default]
    Well,
    Refusing,
    /// It applies a message, and then fails.
    Forgetful,
}

impl Inbox {
    pub fn apply(&mut self, message: &Value) {
        let last_kept =
            message["from"].as_i64().map_or(message["to"].as_i64(), |from| Some(from - 1));
        self.rows.retain(|(_, row)| row["block_number"].as_i64() <= last_kept);
        for (table, rows) in message["rows"].as_object().into_iter().flatten() {
            self.rows
                .extend(rows.as_array().unwrap().iter().map(|row| (table.clone(), row.clone())));
        }
    }

    /// In the form of [`Chain::transfers`](super::Chain::transfers).
    pub fn transfers(&self) -> Vec<String> {
        let columns = ["block_number", "log_index", "transaction_hash", "from", "to", "value"];
        let text =
            |row: &Value| columns.map(|name| row[name].to_string().replace('"', "")).join("|");
        self.rows
            .iter()
            .filter(|(table, _)| table == "transfers")
            .map(|(_, row)| text(row))
            .collect()
    }

    pub fn ids(&self) -> Vec<String> {
        self.messages
            .iter()
            .map(|(headers, _)| headers["webhook-id"].to_str().unwrap().into())
            .collect()
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.messages.iter().map(|(_, body)| serde_json::from_str(body).unwrap()).collect()
    }
}

impl Receiver {
    pub fn start() -> Self {
        let inbox = Arc::<Mutex<Inbox>>::default();
        let shared = inbox.clone();
        let take = async move |headers: HeaderMap, body: String| {
            let mut inbox = shared.lock().unwrap();
            if inbox.mood != Mood::Refusing {
                inbox.apply(&serde_json::from_str(&body).unwrap());
            }
            inbox.messages.push((headers, body));
            if inbox.mood == Mood::Well { StatusCode::NO_CONTENT } else { StatusCode::BAD_GATEWAY }
        };
        let (url, _server) =
            serve(Router::new().route("/{*path}", post(take)).layer(DefaultBodyLimit::disable()));
        Self { url: format!("{url}/PATH0KEY"), inbox, _server }
    }

    pub fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap()
    }

    pub fn turn(&self, mood: Mood) {
        self.inbox().mood = mood;
    }
}
