//! What handlers need of a database.

use std::ops::RangeInclusive;

use alloy_primitives::{B256, keccak256, map::HashMap};
use anyhow::Result;
use async_trait::async_trait;

use super::{
    knowledge::{Answer, Change, Lookup},
    outside::Bearings,
};

/// The entities and the kept answers, as the open transaction has them.
#[async_trait]
pub trait Store: Send {
    /// That of the last [`Outcome`] that was saved, unless the entities have changed since.
    async fn version(&mut self) -> Result<Option<i64>>;

    async fn empty_tables(&mut self) -> Result<Vec<String>>;

    /// For lookups in one column: each row with its lookup's place and its id.
    async fn rows(
        &mut self,
        table: &str,
        lookups: &[Lookup],
    ) -> Result<Vec<(usize, String, String)>>;

    async fn answers(&mut self, questions: &[B256]) -> Result<Vec<Answer>>;

    async fn bearings(&mut self) -> Result<Bearings>;

    async fn save(&mut self, outcome: Outcome) -> Result<()>;

    /// A transaction that stays silent is taken for that of a paused process, and ended.
    async fn keep_alive(&mut self) -> Result<()>;
}

/// The versions that a chain's handlers give, so that its own mappings can tell them from another's.
pub fn versions_of(chain: &str) -> RangeInclusive<i64> {
    let [a, b, c, ..] = keccak256(chain).0;
    let first = i64::from_be_bytes([a, b, c, 0, 0, 0, 0, 0]);
    first..=first | ((1 << 40) - 1)
}

pub struct Outcome {
    /// By the entities' tables.
    pub changes: HashMap<String, Vec<Change>>,
    pub answers: Vec<Answer>,
    pub version: i64,
}
