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
    },
    support::json::excerpt,
};

pub struct Remote {
    client: Client,
    dataset: Url,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Conflict {
    previous_blocks: Vec<BlockRef>,
}

impl Remote {
    pub fn new(endpoint: &Endpoint) -> Result<Self, Failure> {
        Ok(Self { client: endpoint.client()?, dataset: endpoint.url.clone() })
    }

    fn url(&self, finalized: bool, route: &str) -> Url {
        let mut url = self.dataset.clone();
        let prefix = if finalized { "finalized-" } else { "" };
        url.set_path(&format!("{}/{prefix}{route}", self.dataset.path().trim_end_matches('/')));
        url
    }
}

#[async_trait]
impl Transport for Remote {
    async fn head(&self, finalized: bool) -> Result<Option<BlockRef>, Failure> {
        let request = self.client.get(self.url(finalized, "head"));
        within(SILENCE, async {
            read_json(request.send().await.map_err(http::transport)?, StatusCode::OK).await
        })
        .await
    }

    async fn query(
        &self,
        query: Map<String, Value>,
        finalized: bool,
    ) -> Result<Answer, StreamError> {
        let request = self
            .client
            .post(self.url(finalized, "stream"))
            .header(CONTENT_TYPE, "application/json");
        let sent = request.body(Value::Object(query).to_string()).send();
        let response = within(SILENCE, async { sent.await.map_err(http::transport) }).await?;
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let number = |name: &str| header(name)?.parse().ok();
        let head = number("x-sqd-head-number");
        let finalized =
            number("x-sqd-finalized-head-number").zip(header("x-sqd-finalized-head-hash"));
        let finalized = finalized.map(|(number, hash)| BlockRef { number, hash: hash.into() });
        match response.status() {
            StatusCode::OK => Ok(Answer {
                head,
                finalized,
                body: Some(response.bytes_stream().map_err(http::transport).boxed()),
            }),
            StatusCode::NO_CONTENT => Ok(Answer { head, finalized, body: None }),
            _ => {
                let conflict: Conflict =
                    within(SILENCE, read_json(response, StatusCode::CONFLICT)).await?;
                Err(StreamError::Fork(conflict.previous_blocks))
            }
        }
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
