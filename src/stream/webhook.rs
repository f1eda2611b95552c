//! One POST, as the Standard Webhooks specification has it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use itertools::Itertools;
use reqwest::{Client, header::CONTENT_TYPE};
use sha2::Sha256;

use super::settings::Receiver;
use crate::source::http;

const TIMEOUT: Duration = Duration::from_secs(30);
/// A reply is read only so that its connection can be used again.
const REPLY_BYTES: usize = 64 << 10;

pub struct Webhook {
    client: Client,
    receiver: Receiver,
}

/// It never quotes the receiver, who may quote a key.
pub struct Refusal {
    pub words: String,
    pub retry_after: Option<Duration>,
}

impl Webhook {
    pub fn new(receiver: Receiver) -> Result<Self> {
        Ok(Self { client: receiver.endpoint.client().timeout(TIMEOUT).build()?, receiver })
    }

    pub async fn post(&self, id: &str, body: Bytes) -> Result<(), Refusal> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut request = (self.client.post(self.receiver.endpoint.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now);
        if !self.receiver.keys.is_empty() {
            let mut each = self.receiver.keys.iter().map(|key| signature(key, id, now, &body));
            request = request.header("webhook-signature", each.join(" "));
        }
        let failed =
            |error| Refusal { words: http::transport(error).to_string(), retry_after: None };
        let mut response = request.body(body).send().await.map_err(failed)?;
        let (status, retry_after) = (response.status(), http::retry_after(response.headers()));
        let _ = http::read_body(&mut response, &mut vec![], REPLY_BYTES).await;
        let remedy = match status.as_u16() {
            200..300 => return Ok(()),
            300..400 => ": put the address that it redirects to in `url`",
            413 => ": lower `messageKb`",
            _ => "",
        };
        Err(Refusal {
            words: format!("the receiver answered HTTP {}{remedy}", status.as_u16()),
            retry_after,
        })
    }
}

fn signature(key: &[u8], id: &str, time: u64, body: &[u8]) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    let mac = mac.chain_update(format!("{id}.{time}.")).chain_update(body);
    format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
}
