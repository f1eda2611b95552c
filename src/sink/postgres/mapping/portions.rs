//! Cuts the stored blocks that a rebuild runs into batches.

use anyhow::Result;
use sqlx::PgConnection;

use super::{
    handling::HANDLED_BATCH_BYTES,
    replay::{Replay, Span},
};
use crate::handlers::Batch;

const MOST_ROWS: usize = 500_000;
/// For mappings that loop, and for handlers until it is known what their rows weigh.
const FEW_ROWS: usize = 4000;
const GROWTH: usize = 8;

pub struct Portion {
    pub span: Span,
    /// Its rows, if the chain has handlers.
    pub handled: Option<Batch>,
}

pub struct Portions<'a> {
    replay: Replay<'a>,
    rest: Option<Span>,
    /// Of any one table, in the next portion and in any.
    rows: usize,
    most_rows: usize,
}

impl<'a> Portions<'a> {
    pub fn new(replay: Replay<'a>, rest: Option<Span>) -> Self {
        let definition = replay.mapper.definition;
        let most_rows = if definition.may_repeat_updates() { FEW_ROWS } else { MOST_ROWS };
        let rows = if definition.handlers.is_some() { FEW_ROWS } else { most_rows };
        Self { replay, rest, rows, most_rows }
    }

    pub async fn next(&mut self, connection: &mut PgConnection) -> Result<Option<Portion>> {
        let Self { replay, rest: Some(rest), .. } = *self else { return Ok(None) };
        loop {
            let blocks = replay.first_blocks(connection, rest, self.rows).await?;
            let Some(&last) = blocks.last() else { return Ok(None) };
            let mut portion = Portion { span: Span { last, ..rest }, handled: None };
            if let Some(program) = &replay.mapper.definition.handlers {
                let most_bytes =
                    if blocks.len() > 1 { 2 * HANDLED_BATCH_BYTES } else { usize::MAX };
                let rows_of = |table: &_| replay.rows_of(table, portion.span);
                let (batch, bytes) =
                    replay.mapper.read_handled(connection, program, rows_of, most_bytes).await?;
                let fitting = self.rows * HANDLED_BATCH_BYTES / bytes.max(1);
                self.rows = fitting.clamp(1, self.most_rows.min(GROWTH * self.rows));
                if bytes > most_bytes {
                    continue;
                }
                portion.handled = Some(batch);
            }
            self.rest = Span::between(Some(last), Some(rest.last));
            return Ok(Some(portion));
        }
    }
}
