//! The transaction that stores a batch: its position, its rows, and what the mappings make of them.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use sqlx::PgConnection;

use super::load::{copy, has_rows, insert};
use crate::{
    model::{BlockRef, BlockRows},
    sink::{
        format::{self, Stored},
        postgres::{
            State,
            connection::sql::{ident, literal},
            ddl::table_ddl::column_list,
            mapping::{replay::Span, script::Script},
            state::or_start,
        },
    },
};

/// Up to these sizes, rows go inside the transaction's one statement. At the tip a round trip costs
/// more than parsing does.
const INLINE_FINAL_BYTES: usize = 32 << 10;
const INLINE_TIP_BYTES: usize = 2 << 20;
/// In a larger batch, a table's rows go inline if parsing them takes less than the two round trips
/// of a `COPY`. Postgres needs a second more for so many bytes.
const PARSED_BYTES: f64 = 30e6;

#[derive(Clone, Copy)]
pub struct Blocks<'a>(pub &'a [&'a BlockRows]);

impl<'a> Blocks<'a> {
    pub fn last(self) -> Option<&'a BlockRef> {
        self.0.iter().rev().find_map(|part| part.last.as_ref())
    }

    pub fn mark(self) -> Option<&'a BlockRef> {
        self.0.iter().rev().find_map(|part| part.finalized.as_ref())
    }

    pub fn are_final(self) -> bool {
        self.0.iter().all(|part| part.is_final)
    }

    /// The blocks that the mappings have to run on, and how many rows those give them.
    pub fn mapped(self, state: &State) -> Option<(Span, usize)> {
        let rows = |part: &BlockRows| {
            state.inputs.batched.iter().map(|&at| part.rows[at].len()).sum::<usize>()
        };
        let last =
            self.0.iter().rfind(|part| rows(part) > 0 && !state.frozen)?.last.as_ref()?.number;
        Some((Span { after: state.height, last }, self.0.iter().map(|part| rows(part)).sum()))
    }

    /// The state as it is once they are stored.
    pub fn advance(self, state: &mut State) {
        state.height = self.last().map(|block| block.number).or(state.height);
        if let Some(mark) = self.mark() {
            (state.finalized_height, state.finalized) = (Some(mark.number), Some(mark.clone()));
        }
    }

    /// Moves the position, provided that the state is still as the writer knows it.
    pub fn push_position(self, script: &mut Script<'_>, state: &State) {
        let (status, blocks) =
            (state.schemas.state_table("squid_status"), state.schemas.state_table("squid_blocks"));
        let identity = self.0.last().map_or(&state.identity, |part| &part.identity);
        let (identity, rows) = (
            serde_json::json!(format::Identity::of(identity)),
            self.0.iter().map(|part| part.row_count()).sum::<usize>(),
        );
        let mut changes = format!(
            "identity = {}, rows_written = rows_written + {rows}",
            literal(&identity.to_string())
        );
        for (prefix, block) in [("", self.last()), ("finalized_", self.mark())] {
            changes.extend(block.map(|block| {
                format!(
                    ", {prefix}height = {}, {prefix}hash = {}",
                    block.number,
                    literal(&block.hash)
                )
            }));
        }
        let (State { revision, frozen, .. }, height) = (state, or_start(state.height));
        script.push_fence(&format!(
            "update {status} set {changes} where revision = {revision} and coalesce(height, -1) = \
             {height} and frozen = {frozen}"
        ));
        let mark = self.mark().map(|mark| mark.number);
        let unfinalized = self
            .0
            .iter()
            .filter(|part| !part.is_final)
            .filter_map(|part| part.last.as_ref())
            .filter(|block| Some(block.number) > mark);
        let unfinalized = unfinalized
            .map(|block| format!("({}, {})", block.number, literal(&block.hash)))
            .join(", ");
        if !unfinalized.is_empty() {
            script
                .push(format!("insert into {blocks} values {unfinalized} on conflict do nothing"));
        }
        mark.inspect(|mark| script.push(format!("delete from {blocks} where number <= {mark}")));
    }

    /// Puts the rows into their tables and, with `into_batches`, into the `batch_` tables too.
    pub async fn load(
        self,
        connection: &mut PgConnection,
        script: &mut Script<'_>,
        state: &State,
        into_batches: bool,
        round_trip: Duration,
    ) -> Result<()> {
        let limit = if self.are_final() { INLINE_FINAL_BYTES } else { INLINE_TIP_BYTES };
        let is_few = self.0.iter().map(|part| part.bytes()).sum::<usize>() <= limit;
        let few_bytes =
            ((2.0 * round_trip.as_secs_f64() * PARSED_BYTES) as usize).min(INLINE_TIP_BYTES);
        for (at, table) in state
            .holdings
            .definition
            .tables
            .iter()
            .enumerate()
            .filter(|(at, _)| has_rows(*at, self.0))
        {
            let target = state.schemas.table(&table.name);
            let batch = (into_batches && state.inputs.batched.contains(&at))
                .then(|| format!("pg_temp.{}", ident(&table.batch_name())));
            if is_few || self.0.iter().map(|part| part.rows[at].size()).sum::<usize>() <= few_bytes
            {
                if !is_few && script.bytes() > INLINE_TIP_BYTES {
                    script.run(connection).await?;
                }
                let (first, columns) = (
                    insert(batch.as_ref().unwrap_or(&target), table, at, self.0),
                    column_list(table),
                );
                let second = batch.map(|batch| {
                    format!("insert into {target} ({columns}) select {columns} from {batch}")
                });
                [first].into_iter().chain(second).for_each(|statement| script.push(statement));
                continue;
            }
            script.run(connection).await?;
            for target in [target].into_iter().chain(batch) {
                copy(connection, &target, state, at, self.0).await?;
            }
        }
        Ok(())
    }
}
