//! A JSON-RPC reply, as one answer for each call.

use std::{ops::Range, sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::errors::RpcError;
use crate::{source::Failure, support::json::excerpt};

/// A call's result: a slice of the reply's text.
#[derive(Clone)]
pub struct Json {
    body: Arc<String>,
    span: Range<usize>,
}

impl Json {
    /// `None` for a null result.
    pub fn get(&self) -> Option<&str> {
        Some(&self.body[self.span.clone()]).filter(|text| !text.is_empty())
    }

    pub fn len(&self) -> usize {
        self.span.len()
    }
}

pub type Answer = Result<Json, RpcError>;

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(default)]
    id: Value,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<Value>,
}

/// Matches replies to calls by id. An error that answers no single call answers all that are left.
pub fn read_answers(
    methods: &[&str],
    status: u16,
    pause: Option<Duration>,
    body: Vec<u8>,
) -> Result<Vec<Answer>, Failure> {
    let body = Arc::new(
        String::from_utf8(body)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
    );
    let parsed: Result<Vec<Envelope<'_>>, _> = match body.trim_start().starts_with('[') {
        true => serde_json::from_str(&body),
        false => serde_json::from_str(&body).map(|one| vec![one]),
    };
    let envelopes = match parsed {
        Ok(envelopes) => envelopes,
        Err(_) if status != 200 => vec![],
        Err(_) => {
            return Err(Failure::invalid(format!(
                "the reply is not JSON-RPC: `{}`",
                excerpt(&body)
            )));
        }
    };
    let mut answers: Vec<Option<Answer>> = vec![None; methods.len()];
    let mut general = (status != 200).then(|| json!(excerpt(&body)));
    let is_lone = envelopes.len() == 1;
    for Envelope { id, result, error } in envelopes {
        let at = id
            .as_u64()
            .or_else(|| id.as_str()?.parse().ok())
            .map(|id| id as usize)
            .filter(|&id| id < methods.len());
        match (at, error) {
            (Some(at), Some(error)) if !is_lone => {
                answers[at] = Some(Err(RpcError::new(methods[at], status, &error, pause)));
            }
            (_, Some(error)) => general = Some(error),
            // A batch that is refused in part has a bad status, and results that were paid for.
            (Some(at), None) if status == 200 || result.is_some() => {
                let text = result.map_or(&body[..0], RawValue::get);
                let start = text.as_ptr().addr() - body.as_ptr().addr();
                answers[at] =
                    Some(Ok(Json { body: body.clone(), span: start..start + text.len() }));
            }
            _ => {}
        }
    }
    let general = general.unwrap_or_else(|| {
        json!("the node was unable to complete the call: its reply leaves it out")
    });
    Ok(answers
        .into_iter()
        .zip(methods)
        .map(|(answer, method)| {
            answer.unwrap_or_else(|| Err(RpcError::new(method, status, &general, pause)))
        })
        .collect())
}
