//! The cursors of a chain's webhooks, in its state schema.

use anyhow::{Context, Result};
use serde::Serialize;
use sqlx::{AssertSqlSafe, Executor, PgConnection, Row, raw_sql};

use super::{cursor::Cursor, log::Log};
use crate::sink::postgres::{
    ChainSchemas, FORMAT, State, or_start,
    sql::{literal, query, run},
};

pub struct Ledger {
    schemas: ChainSchemas,
    table: String,
    name: String,
}

/// A cursor as it was stored.
pub(super) struct Entry {
    pub cursor: Cursor,
    pub generation: String,
    turn: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StreamStatus {
    pub name: String,
    /// Absent before the stream's first run.
    pub next_block: Option<u64>,
    pub lag_blocks: Option<u64>,
    /// Why the last try failed, until one succeeds.
    pub error: Option<String>,
}

impl Ledger {
    pub fn new(schemas: &ChainSchemas, name: &str) -> Self {
        Self {
            schemas: schemas.clone(),
            table: schemas.state_table("squid_streams"),
            name: name.into(),
        }
    }

    fn own_row(&self) -> String {
        format!("where name = {}", literal(&self.name))
    }

    /// Starts the transaction of a step.
    pub(super) async fn begin(&self, connection: &mut PgConnection) -> Result<Option<Entry>> {
        let select = format!(
            "{}; select floor, position, sent, pending, fork, generation::text, turn from {} {}",
            Log::BEGIN,
            self.table,
            self.own_row()
        );
        let Some(row) = connection.fetch_all(raw_sql(AssertSqlSafe(select))).await?.pop() else {
            return Ok(None);
        };
        let (floor, position, sent) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
        let cursor =
            Cursor { floor, position, sent, pending: row.try_get(3)?, fork: row.try_get(4)? };
        Ok(Some(Entry { cursor, generation: row.try_get(5)?, turn: row.try_get(6)? }))
    }

    /// Ends it. Only the record of a message must be on disk: a rollback may depend on it.
    pub(super) async fn commit(
        &self,
        connection: &mut PgConnection,
        entry: &mut Entry,
        cursor: Cursor,
    ) -> Result<()> {
        if cursor == entry.cursor {
            return Ok(run(connection, "commit").await?);
        }
        let update =
            format!("update {} set {} {}", self.table, assignments(cursor), self.own_row());
        let haste =
            if cursor.pending.is_some() { "" } else { "set local synchronous_commit = off;" };
        run(connection, format!("{haste} {update}; commit")).await?;
        (entry.cursor, entry.turn) = (cursor, entry.turn + 1);
        Ok(())
    }

    /// If another sender has gone on meanwhile, these messages may have arrived after its own, and
    /// made the receiver drop rows. Then it goes on from here.
    pub(super) async fn confirm(
        &self,
        connection: &mut PgConnection,
        entry: &Entry,
        cursor: Cursor,
    ) -> Result<()> {
        let Cursor { position, fork, .. } = cursor;
        let (table, turn) = (&self.table, entry.turn);
        let own = format!("{} and generation = {}", self.own_row(), literal(&entry.generation));
        let overtaken = format!(
            "update {table} set position = greatest(floor, least(position, {position})), sent = \
             greatest(sent, {}), pending = null, fork = least(fork, {fork}), generation = \
             default, turn = turn + 1 {own} and turn <> {turn} and (position > {position} or fork \
             <> {fork} or pending > {position})",
            cursor.sent
        );
        let usual = format!(
            "update {table} set {}, trouble = null {own} and turn = {turn}",
            assignments(cursor)
        );
        Ok(run(connection, format!("{overtaken}; {usual}")).await?)
    }

    pub(super) async fn note_trouble(
        &self,
        connection: &mut PgConnection,
        words: Option<&str>,
    ) -> Result<()> {
        let update = format!("update {} set trouble = $1 {}", self.table, self.own_row());
        query(update).bind(words).execute(connection).await?;
        Ok(())
    }

    /// Stores a new stream's cursor. With `moves`, one that exists goes there too.
    pub async fn place(
        &self,
        connection: &mut PgConnection,
        cursor: Cursor,
        moves: bool,
    ) -> Result<()> {
        let action = match moves {
            true => {
                "update set position = $2, floor = least(old.floor, $2), pending = null, generation = default, turn = old.turn + 1, trouble = null"
            }
            false => "nothing",
        };
        let insert = query(format!(
            "insert into {} as old (name, floor, position, sent, fork) values ($1, $4, $2, -1, \
             $3) on conflict (name) do {action}",
            self.table
        ));
        insert
            .bind(&self.name)
            .bind(cursor.position)
            .bind(cursor.fork)
            .bind(cursor.floor)
            .execute(connection)
            .await?;
        Ok(())
    }

    pub async fn status(
        &self,
        connection: &mut PgConnection,
        finalized_only: bool,
    ) -> Result<StreamStatus> {
        let mut status = StreamStatus {
            name: self.name.clone(),
            next_block: None,
            lag_blocks: None,
            error: None,
        };
        let state = State::load_without_inputs(connection, &self.schemas).await?;
        let Some(state) = state.filter(|state| state.format == FORMAT) else { return Ok(status) };
        let select =
            query(format!("select position, trouble from {} {}", self.table, self.own_row()));
        if let Some(row) = select
            .persistent(false)
            .fetch_optional(connection)
            .await
            .context("cannot read the streams")?
        {
            let end = or_start(if finalized_only { state.finalized_height } else { state.height });
            let position: i64 = row.try_get(0)?;
            status.next_block = Some((position + 1) as u64);
            status.lag_blocks = Some((end - position).max(0) as u64);
            status.error = row.try_get(1)?;
        }
        Ok(status)
    }
}

fn assignments(Cursor { position, sent, pending, fork, .. }: Cursor) -> String {
    let pending = pending.map_or("null".into(), |last| last.to_string());
    format!(
        "position = {position}, sent = {sent}, pending = {pending}, fork = {fork}, turn = turn + 1"
    )
}
