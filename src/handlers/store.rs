//! What handlers need of a database.

use alloy_primitives::{B256, map::HashMap};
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

pub struct Outcome {
    /// By the entities' tables.
    pub changes: HashMap<String, Vec<Change>>,
    pub answers: Vec<Answer>,
    pub version: i64,
}
