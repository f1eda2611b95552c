//! An SQD Portal, over HTTP.

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::{Client, Response, StatusCode, header::CONTENT_TYPE};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use url::Url;

use super::{Answer, Transport, not_portal_data};
use crate::{
    model::BlockRef,
    source::{
        Failure, StreamError, http,
        http::{Endpoint, SILENCE, SMALL_REPLY, within},
        limiter::{Limiter, Urgency},
    },
    support::json::excerpt,
};

pub struct Remote {
    client: Client,
    dataset: Url,
    limiter: Limiter,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Conflict {
    previous_blocks: Vec<BlockRef>,
}

#[derive(Deserialize)]
struct Metadata {
    start_block: u64,
}

impl Remote {
    pub fn new(name: &str, endpoint: &Endpoint) -> Result<Self, Failure> {
        // Over HTTP/2, a response that waits unread would use up the window of the one being read.
        let client = endpoint.client().http1_only().build().map_err(http::transport)?;
        Ok(Self {
            client,
            dataset: endpoint.url.clone(),
            limiter: Limiter::new(name, usize::MAX, endpoint.rate_limit),
        })
    }

    fn url(&self, finalized: bool, route: &str) -> Url {
        let mut url = self.dataset.clone();
        let prefix = if finalized { "finalized-" } else { "" };
        url.set_path(&format!("{}/{prefix}{route}", self.dataset.path().trim_end_matches('/')));
        url
    }

    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, Failure> {
        let request = async || {
            read_json(
                self.client.get(url.clone()).send().await.map_err(http::transport)?,
                StatusCode::OK,
            )
            .await
        };
        self.limiter.send(Urgency::Poll, || within(SILENCE, request())).await
    }

    /// A fork is no failure of the request.
    async fn post(
        &self,
        query: &str,
        finalized: bool,
    ) -> Result<Result<Answer, Conflict>, Failure> {
        let request = self
            .client
            .post(self.url(finalized, "stream"))
            .header(CONTENT_TYPE, "application/json");
        let response = request.body(query.to_owned()).send().await.map_err(http::transport)?;
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let number = |name: &str| header(name)?.parse().ok();
        let head = number("x-sqd-head-number");
        let finalized =
            number("x-sqd-finalized-head-number").zip(header("x-sqd-finalized-head-hash"));
        let finalized = finalized.map(|(number, hash)| BlockRef { number, hash: hash.into() });
        let body = match response.status() {
            StatusCode::OK => Some(response.bytes_stream().map_err(http::transport).boxed()),
            StatusCode::NO_CONTENT => None,
            _ => return read_json(response, StatusCode::CONFLICT).await.map(Err),
        };
        Ok(Ok(Answer { head, finalized, body }))
    }

    /// A Portal refuses blocks before its dataset's first like any bad query.
    async fn explain(&self, failure: Failure, from: u64) -> Failure {
        match self.get(self.url(false, "metadata")).await {
            Ok(Metadata { start_block }) if from < start_block => failure.advised(&format!(
                "Its dataset starts at block {start_block}, and block {from} is wanted: raise \
                 `range.from` to {start_block}, or add a source that has the earlier blocks"
            )),
            _ => failure,
        }
    }
}

#[async_trait]
impl Transport for Remote {
    async fn head(&self, finalized: bool) -> Result<Option<BlockRef>, Failure> {
        self.get(self.url(finalized, "head")).await
    }

    async fn query(
        &self,
        query: Map<String, Value>,
        finalized: bool,
    ) -> Result<Answer, StreamError> {
        let from = query.get("fromBlock").and_then(Value::as_u64).unwrap_or_default();
        let urgency = if finalized { Urgency::History(from) } else { Urgency::Tip(from) };
        let query = Value::Object(query).to_string();
        match self.limiter.send(urgency, || within(SILENCE, self.post(&query, finalized))).await {
            Ok(answer) => answer.map_err(|conflict| StreamError::Fork(conflict.previous_blocks)),
            Err(failure) if failure.code == Some(400) => {
                Err(self.explain(failure, from).await.into())
            }
            Err(failure) => Err(failure.into()),
        }
    }

    fn limiter(&self) -> Option<&Limiter> {
        Some(&self.limiter)
    }
}

async fn read_json<T: DeserializeOwned>(
    mut response: Response,
    expected: StatusCode,
) -> Result<T, Failure> {
    let (status, pause) = (response.status(), http::retry_after(response.headers()));
    let mut body = vec![];
    if !http::read_body(&mut response, &mut body, SMALL_REPLY).await? && status == expected {
        return Err(not_portal_data(&format!(
            "it is larger than the limit of {} MB",
            SMALL_REPLY >> 20
        )));
    }
    if status != expected {
        return Err(http::bad_status(status, pause, &body));
    }
    serde_json::from_slice(&body)
        .map_err(|_| not_portal_data(&format!("`{}`", excerpt(&String::from_utf8_lossy(&body)))))
}
