//! A request as a client sends it, and as an operation.

mod document;
mod parse;
mod persisted;

use async_graphql::Variables;
use serde::Deserialize;
use serde_json::value::RawValue;

pub use self::{
    document::{Arguments, Selected, expand, fill_variables},
    parse::Parser,
    persisted::Persisted,
};
use super::failed::Failed;

/// Its variables stay text until they are used, because as values they take many times the memory.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Request {
    query: Option<String>,
    operation_name: Option<String>,
    variables: Option<Box<RawValue>>,
    extensions: Option<Extensions>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Extensions {
    persisted_query: Option<persisted::Named>,
}

impl Request {
    pub fn from_json(json: &[u8]) -> Result<Self, Failed> {
        // serde would take a list for a struct.
        let read = match json.trim_ascii_start().starts_with(b"{") {
            true => serde_json::from_slice(json).map_err(|error| error.to_string()),
            false => Err("it is no object".into()),
        };
        read.map_err(|why| {
            Failed::invalid(format!(
                "a request is JSON like {{\"query\": \"…\", \"variables\": {{…}}}}: {why}"
            ))
        })
    }

    pub fn from_url(query: &str) -> Result<Self, Failed> {
        let mut request = Self::default();
        for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
            let wrong =
                |error| Failed::invalid(format!("`{key}` should be a JSON object: {error}"));
            match &*key {
                _ if value.is_empty() => {}
                "query" => request.query = Some(value.into()),
                "operationName" => request.operation_name = Some(value.into()),
                "variables" => request.variables = serde_json::from_str(&value).map_err(wrong)?,
                "extensions" => request.extensions = serde_json::from_str(&value).map_err(wrong)?,
                _ => {}
            }
        }
        Ok(request)
    }

    /// Its query, the name of its operation, and its variables.
    pub fn texts(&self) -> (&str, Option<&str>, &str) {
        (
            self.query.as_deref().unwrap_or_default(),
            self.operation_name.as_deref().filter(|name| !name.is_empty()),
            self.variables.as_ref().map_or("{}", |json| json.get()),
        )
    }

    pub fn bytes(&self) -> usize {
        let (query, name, variables) = self.texts();
        query.len() + name.map_or(0, str::len) + variables.len()
    }

    pub fn variables(&self) -> Result<Variables, Failed> {
        serde_json::from_str(self.texts().2).map_err(|error| match error.to_string() {
            why if why.starts_with("recursion limit") => {
                Failed::invalid("`variables` is nested more than the limit of 128 deep")
            }
            why => Failed::invalid(format!("`variables` should be a JSON object: {why}")),
        })
    }
}
