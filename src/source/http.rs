//! The HTTP client that sources share, and its failures in their terms.

use std::{error::Error, time::Duration};

use reqwest::{
    Client, ClientBuilder, Response, StatusCode,
    header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER},
    redirect,
};
use tokio::sync::Mutex;
use url::Url;

use super::{Failure, Outlook, Reason};
use crate::support::{json::excerpt, secrets};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a reply may stay silent. A Portal that scans for rare items sends a block now and then.
pub const SILENCE: Duration = Duration::from_secs(60);
/// A longer Retry-After would stop an unattended run for no good reason.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(300);
pub const USER_AGENT: &str = concat!("squid/", env!("CARGO_PKG_VERSION"));
/// For replies that should be a few lines.
pub const SMALL_REPLY: usize = 4 << 20;
pub const LARGE_REPLY: usize = 32 << 20;

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub url: Url,
    pub headers: HeaderMap,
    /// Calls a second.
    pub rate_limit: Option<f64>,
}

impl Endpoint {
    /// Also marks the endpoint's keys as secret.
    pub fn client(&self) -> ClientBuilder {
        secrets::hide_url(&self.url);
        for value in self.headers.values().filter_map(|value| value.to_str().ok()) {
            value.split_whitespace().last().into_iter().for_each(secrets::hide);
        }
        // A redirect would carry the key in a header to another host.
        let mut client = Client::builder()
            .default_headers(self.headers.clone())
            .user_agent(USER_AGENT)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_adaptive_window(true)
            .http2_keep_alive_interval(Duration::from_secs(15));
        if self.url.scheme() == "http" {
            // Loading the system's certificates takes longer than the rest of start-up.
            client = client.tls_certs_only([]);
        }
        client
    }
}

pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(Failure::timeout(limit)))
}

pub fn transport(error: reqwest::Error) -> Failure {
    let reason = if error.is_timeout() { Reason::Timeout } else { Reason::Connection };
    let error = error.without_url();
    let cause = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    Failure::new(reason, format!("the connection failed: {}", cause.unwrap_or(&error)))
}

pub struct Reply {
    pub status: StatusCode,
    pub pause: Option<Duration>,
    /// `None` if it is larger than the limit.
    pub body: Option<Vec<u8>>,
}

/// An endpoint that takes JSON, many requests at a time.
pub struct Poster {
    client: Client,
    url: Url,
    /// Large replies are read one at a time, so that together they cannot take many times the
    /// limit.
    large_turn: Mutex<()>,
}

impl Poster {
    pub fn new(endpoint: &Endpoint) -> Result<Self, Failure> {
        Ok(Self {
            client: endpoint.client().build().map_err(transport)?,
            url: endpoint.url.clone(),
            large_turn: Mutex::default(),
        })
    }

    pub async fn post(&self, json: String, limit: usize) -> Result<Reply, Failure> {
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        let mut response = request.body(json).send().await.map_err(transport)?;
        let (status, pause, mut body) =
            (response.status(), retry_after(response.headers()), vec![]);
        let mut is_whole = read_body(&mut response, &mut body, limit.min(LARGE_REPLY)).await?;
        if !is_whole && limit > LARGE_REPLY {
            let _turn = self.large_turn.lock().await;
            is_whole = read_body(&mut response, &mut body, limit).await?;
        }
        Ok(Reply { status, pause, body: is_whole.then_some(body) })
    }
}

/// Adds to `body` until it is whole, which it returns, or is known to be larger than `limit`.
pub async fn read_body(
    response: &mut Response,
    body: &mut Vec<u8>,
    limit: usize,
) -> Result<bool, Failure> {
    let announced = response.content_length().unwrap_or(0) as usize;
    body.reserve(if announced <= limit { announced } else { 0 });
    while body.len().max(announced) <= limit {
        let Some(chunk) = response.chunk().await.map_err(transport)? else { return Ok(true) };
        body.extend_from_slice(&chunk);
    }
    Ok(false)
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let pause = match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => httpdate::parse_http_date(value)
            .ok()?
            .duration_since(std::time::SystemTime::now())
            .unwrap_or_default(),
    };
    Some(pause.min(LONGEST_PAUSE))
}

/// A reply with a status that the protocol gives no meaning.
pub fn bad_status(status: StatusCode, pause: Option<Duration>, body: &[u8]) -> Failure {
    let outlook = match (status.as_u16(), pause) {
        (429 | 529, _) => Outlook::Wait { pause: pause.unwrap_or_default(), throttled: true },
        (_, Some(pause)) => Outlook::Wait { pause, throttled: false },
        (408, _) => Outlook::Passing,
        (300..500, _) => Outlook::Refused,
        _ => Outlook::Passing,
    };
    let words = String::from_utf8_lossy(body);
    let message = match words.trim() {
        _ if status.is_redirection() => {
            format!("HTTP {}: put the address that it redirects to in `url`", status.as_u16())
        }
        "" => format!("HTTP {}", status.as_u16()),
        words => format!("HTTP {}: {}", status.as_u16(), excerpt(words)),
    };
    Failure::new(Reason::Http, message).with_code(status.as_u16()).with_outlook(outlook)
}
