//! Automatic persisted queries: a client sends a query's hash, and its text only if asked.

use std::sync::{Mutex, PoisonError};

use hashlink::LruCache;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::Request;
use crate::api::failed::Failed;

const REMEMBERED: usize = 1000;
/// A longer one is answered, and asked for each time.
const LONGEST_REMEMBERED: usize = 32 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Named {
    sha256_hash: String,
}

pub struct Persisted(Mutex<LruCache<String, String>>);

impl Default for Persisted {
    fn default() -> Self {
        Self(LruCache::new(REMEMBERED).into())
    }
}

impl Persisted {
    /// Gives a request its query, or remembers the one that it has.
    pub fn complete(&self, request: &mut Request) -> Result<(), Failed> {
        let named = request.extensions.take().and_then(|it| it.persisted_query);
        let remembered = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let hash = named.map(|named| named.sha256_hash.to_ascii_lowercase());
        match (request.query.as_ref().filter(|query| !query.is_empty()), hash) {
            (None, None) => return Err(Failed::invalid("the request has no `query`")),
            (None, Some(hash)) => {
                request.query = Some(remembered().get(&hash).ok_or(Failed::UnknownHash)?.clone());
            }
            (Some(query), Some(hash)) if const_hex::encode(Sha256::digest(query)) != hash => {
                return Err(Failed::invalid("`sha256Hash` is not the SHA-256 of the query"));
            }
            (Some(query), Some(hash)) if query.len() <= LONGEST_REMEMBERED => {
                remembered().insert(hash, query.clone());
            }
            (Some(_), _) => {}
        }
        Ok(())
    }
}
