//! ClickHouse's HTTP interface, and which of its failures pass.

use std::{convert::Infallible, error::Error, str::FromStr, time::Duration};

use anyhow::{Context, Result};
use futures_util::stream;
use reqwest::{
    Body, RequestBuilder, Response, StatusCode,
    header::{CONTENT_ENCODING, CONTENT_LENGTH, HeaderMap, HeaderValue},
    redirect,
};

use super::{
    ClickHouseSettings,
    text::{self, TextRow},
};
use crate::{sink::SinkError, support::secrets};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Below the 3 s after which some servers close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// For the state and the catalog.
pub const BRIEF: Duration = Duration::from_secs(20);
/// For rows and DDL.
pub const LONG: Duration = Duration::from_secs(600);
/// For mutations and for users' statements.
pub const ENDLESS: Duration = Duration::from_secs(7 * 24 * 3600);
const LONGEST_COMPLAINT: usize = 1500;

/// The codes of a request that was cut short, of a server that is busy, full or restarting, and of
/// replicas or a Keeper that are out of reach.
const PASSING_CODES: [u32; 31] = [
    3, 32, 33, 75, 159, 202, 203, 209, 210, 225, 236, 241, 242, 243, 244, 252, 279, 285, 286, 289,
    319, 341, 384, 394, 439, 473, 499, 517, 745, 999, 1000,
];

/// An insert is one block, so that a token stands for the same rows each time, and is stored by the
/// time it is answered.
const INSERT_SETTINGS: [(&str, &str); 8] = [
    ("async_insert", "0"),
    ("insert_deduplicate", "1"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    ("max_partitions_per_insert_block", "0"),
    ("max_insert_block_size", "1000000000"),
    ("min_insert_block_size_rows", "1000000000"),
    ("min_insert_block_size_bytes", "1000000000000"),
    ("max_insert_threads", "1"),
];
/// A replica answers only if it has all that was confirmed. ClickHouse Cloud has replicas and no
/// `cluster`, and a lone server ignores this.
pub const CONSISTENT: &str = "select_sequential_consistency";
/// Reads can be consistent only if a majority confirms each insert, and one at a time.
const QUORUM_SETTINGS: [(&str, &str); 2] =
    [("insert_quorum", "auto"), ("insert_quorum_parallel", "0")];

#[derive(Debug, thiserror::Error)]
#[error("{words}")]
pub struct Failure {
    words: String,
    is_passing: bool,
}

impl Failure {
    /// One that another try may get past.
    pub fn passing(words: impl Into<String>) -> anyhow::Error {
        Self { words: words.into(), is_passing: true }.into()
    }
}

pub fn classify(error: anyhow::Error) -> SinkError {
    match error.downcast_ref() {
        Some(Failure { is_passing: true, .. }) => SinkError::Unavailable(error),
        _ => SinkError::Fatal(error),
    }
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub settings: ClickHouseSettings,
}

impl Client {
    pub fn new(settings: ClickHouseSettings) -> Result<Self> {
        settings.password.as_deref().inspect(|password| secrets::hide(password));
        let mut headers = HeaderMap::new();
        for (name, text) in
            [("x-clickhouse-user", &settings.user), ("x-clickhouse-key", &settings.password)]
        {
            let Some(text) = text else { continue };
            let mut value = HeaderValue::from_bytes(text.as_bytes())?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        // A redirect would carry the password to another host.
        let mut http = reqwest::Client::builder()
            .default_headers(headers)
            .user_agent(concat!("squid/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        if settings.url.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        Ok(Self { http: http.build()?, settings })
    }

    pub fn describe(&self) -> String {
        format!("ClickHouse at {}", self.settings.url.origin().ascii_serialization())
    }

    /// The server holds its reply back until the end, or a failure could follow status 200.
    pub fn request(&self, parameters: &[(&str, &str)], patience: Duration) -> RequestBuilder {
        let mut url = self.settings.url.clone();
        url.query_pairs_mut().append_pair("wait_end_of_query", "1").extend_pairs(parameters);
        self.http.post(url).timeout(patience)
    }

    fn own_request(&self, parameters: &[(&str, &str)], patience: Duration) -> RequestBuilder {
        let quorum = self.settings.cluster.as_ref().map_or(&[][..], |_| &QUORUM_SETTINGS);
        self.request(&[parameters, quorum, &[(CONSISTENT, "1")]].concat(), patience)
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Lines> {
        let response = request.send().await.map_err(|error| lost(&self.describe(), error))?;
        let code = response.headers().get("x-clickhouse-exception-code");
        let code = code.and_then(|code| code.to_str().ok()?.parse().ok());
        let status = response.status();
        let mut lines = Lines { response, held: vec![], start: 0 };
        if status.is_success() && code.is_none() {
            return Ok(lines);
        }
        while lines.held.len() < LONGEST_COMPLAINT && lines.receive().await.unwrap_or(false) {}
        lines.held.truncate(LONGEST_COMPLAINT);
        let said = String::from_utf8_lossy(&lines.held).replace(char::is_control, " ");
        Err(self.refusal(status, code, secrets::scrub(said.trim()).as_ref()).into())
    }

    fn refusal(&self, status: StatusCode, code: Option<u32>, said: &str) -> Failure {
        let is_passing = match code {
            Some(code) => PASSING_CODES.contains(&code),
            None => status.is_server_error() || matches!(status.as_u16(), 408 | 429),
        };
        let remedy = match code {
            Some(192..=194 | 516) => " Check `clickhouse.user` and `clickhouse.password`.",
            Some(164 | 452 | 497) => " Give the user the rights that docs/clickhouse.md lists.",
            None if !is_passing => {
                " Check that `clickhouse.url` names the HTTP interface, usually on port 8123 or \
                 8443."
            }
            _ => "",
        };
        let verb = code.map_or(format!("answers {status}"), |_| "says".into());
        Failure { words: format!("{} {verb}: {said}{remedy}", self.describe()), is_passing }
    }

    pub async fn select(&self, sql: &str, patience: Duration) -> Result<Lines> {
        let request = self.own_request(&[("default_format", "TabSeparated")], patience);
        self.send(request.body(sql.to_owned())).await
    }

    /// For a result that is small, or none.
    pub async fn rows(&self, sql: &str, patience: Duration) -> Result<Vec<TextRow>> {
        self.select(sql, patience).await?.rest().await
    }

    pub async fn run(&self, sql: &str) -> Result<()> {
        self.rows(sql, LONG).await.map(drop)
    }

    /// Runs an `insert … select`. Of those with one token, a table takes only the first.
    pub async fn copy(&self, sql: &str, token: &str) -> Result<()> {
        // A token holds only for rows that come in the same chunks, which must therefore depend on neither threads nor parts.
        let own = [
            ("insert_deduplication_token", token),
            ("max_threads", "1"),
            ("optimize_read_in_order", "0"),
        ];
        let request = self.own_request(&[&own[..], &INSERT_SETTINGS].concat(), LONG);
        self.send(request.body(sql.to_owned())).await?.rest().await.map(drop)
    }

    /// `sql` ends in the format of the pieces. Of the inserts with one token, a table takes only
    /// the first.
    pub async fn insert(
        &self,
        (sql, token): (&str, &str),
        mut pieces: Vec<Vec<u8>>,
        patience: Duration,
    ) -> Result<()> {
        let own = [("query", sql), ("insert_deduplication_token", token)];
        let mut request = self.own_request(&[&own[..], &INSERT_SETTINGS].concat(), patience);
        if self.settings.compresses {
            pieces = vec![tokio::task::spawn_blocking(|| compress(pieces)).await??];
            request = request.header(CONTENT_ENCODING, "zstd");
        }
        let request = request.header(CONTENT_LENGTH, pieces.iter().map(Vec::len).sum::<usize>());
        let body = Body::wrap_stream(stream::iter(pieces.into_iter().map(Ok::<_, Infallible>)));
        self.send(request.body(body)).await?.rest().await.map(drop)
    }
}

fn compress(pieces: Vec<Vec<u8>>) -> std::io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(vec![], 1)?;
    pieces.into_iter().try_for_each(|piece| std::io::Write::write_all(&mut encoder, &piece))?;
    encoder.finish()
}

fn lost(server: &str, error: reqwest::Error) -> anyhow::Error {
    let error = error.without_url();
    let cause = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    Failure::passing(format!("the connection to {server} failed: {}", cause.unwrap_or(&error)))
}

/// A reply, read as it comes.
pub struct Lines {
    pub response: Response,
    held: Vec<u8>,
    start: usize,
}

impl Lines {
    /// Returns whether there was more.
    async fn receive(&mut self) -> Result<bool> {
        let chunk = self.response.chunk().await.map_err(|error| lost("ClickHouse", error))?;
        self.held.drain(..std::mem::take(&mut self.start));
        Ok(chunk.map(|chunk| self.held.extend_from_slice(&chunk)).is_some())
    }

    pub async fn next(&mut self) -> Result<Option<TextRow>> {
        loop {
            let rest = &self.held[self.start..];
            if let Some(end) = memchr::memchr(b'\n', rest) {
                self.start += end + 1;
                return Ok(Some(text::row(&rest[..end])));
            }
            if !self.receive().await? {
                let is_whole = self.held.is_empty();
                return if is_whole { Ok(None) } else { Err(Failure::passing("a reply was cut")) };
            }
        }
    }

    async fn rest(mut self) -> Result<Vec<TextRow>> {
        let mut rows = vec![];
        while let Some(row) = self.next().await? {
            rows.push(row);
        }
        Ok(rows)
    }
}

pub fn cell<T: FromStr>(row: &TextRow, at: usize) -> Result<T> {
    let value = row.get(at).and_then(|cell| cell.as_deref()?.parse().ok());
    value.context("this is not how ClickHouse replies: check `clickhouse.url`")
}
