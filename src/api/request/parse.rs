//! Parses requests. That costs more than the rest of a small one, and front ends repeat a few, so
//! they are remembered.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use async_graphql::{
    ServerError,
    parser::{
        parse_query,
        types::ExecutableDocument,
        {self},
    },
};

use crate::{
    api::failed::Failed,
    support::graphql_text::{check_nesting, quote_long_numbers},
};

const REMEMBERED_QUERIES: usize = 500;
const LONGEST_REMEMBERED: usize = 8 << 10;

pub struct Parsed {
    /// To validate.
    pub written: ExecutableDocument,
    /// To run: its numbers keep all their digits.
    pub exact: ExecutableDocument,
}

#[derive(Default)]
pub struct Parser(Mutex<HashMap<String, Arc<Parsed>>>);

impl Parser {
    pub fn parse(&self, query: &str) -> Result<Arc<Parsed>, Failed> {
        let remembered = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = remembered().get(query) {
            return Ok(known.clone());
        }
        check_nesting(query)
            .map_err(|why| Failed::invalid(format!("the request is refused: {why}")))?;
        let (written, quoted) =
            (parse_query(query).map_err(not_graphql)?, quote_long_numbers(query));
        let exact = if quoted == query {
            written.clone()
        } else {
            parse_query(quoted).map_err(not_graphql)?
        };
        let parsed = Arc::new(Parsed { written, exact });
        if query.len() <= LONGEST_REMEMBERED {
            let mut remembered = remembered();
            if remembered.len() == REMEMBERED_QUERIES {
                remembered.clear();
            }
            remembered.insert(query.into(), parsed.clone());
        }
        Ok(parsed)
    }
}

/// The parser's message draws the whole line, above its reason.
fn not_graphql(error: parser::Error) -> Failed {
    let error = ServerError::from(error);
    let reason = error.message.lines().last().unwrap_or_default().trim_start_matches([' ', '=']);
    Failed::Invalid(vec![ServerError {
        message: format!("the query is not GraphQL: {reason}"),
        ..error
    }])
}
