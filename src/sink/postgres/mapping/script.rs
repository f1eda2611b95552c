//! Statements that go to the server together, in one round trip, and what it means if one of them
//! fails.

use anyhow::Result;
use futures_util::StreamExt;
use sqlx::{
    AssertSqlSafe, Either, Executor, PgConnection,
    postgres::{PgErrorPosition, PgRow},
};

use super::{blame::blame, handling::Handling, mapper::Mapper};
use crate::{
    handlers::Log,
    model::mapping::Statement,
    sink::{SinkError, postgres::connection::sql},
};

#[derive(Default)]
pub struct Script<'a> {
    /// What comes before the text: statements, each time followed by a run of handlers.
    earlier: Vec<(Self, Handling<'a>)>,
    text: String,
    /// Each statement's first byte, and whose it is.
    entries: Vec<(usize, Origin<'a>)>,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Own,
    /// Its rows are wanted.
    Question,
    Fence,
    Mapping(Mapper<'a>, &'a str, &'a Statement),
    /// It checks what the mappings before it did.
    Check(Mapper<'a>),
}

impl<'a> Script<'a> {
    /// Takes exactly one statement.
    pub fn push(&mut self, statement: impl AsRef<str>) {
        self.push_as(Origin::Own, statement.as_ref());
    }

    pub fn push_as(&mut self, origin: Origin<'a>, statement: &str) {
        self.entries.push((self.text.len(), origin));
        self.text += statement;
        self.text += ";\n";
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// An update without which the rest must not run: if it finds no row, the stored state has
    /// changed.
    pub fn push_fence(&mut self, update: &str) {
        self.push_as(
            Origin::Fence,
            &format!("with fence as ({update} returning 1) select 1 / count(*) from fence"),
        );
    }

    /// Handlers run outside the server, and so cost round trips of their own.
    pub fn push_handlers(&mut self, handling: Handling<'a>) {
        let mut before = std::mem::take(self);
        self.earlier = std::mem::take(&mut before.earlier);
        self.earlier.push((before, handling));
    }

    /// Leaves it empty. Returns the rows of its questions.
    pub async fn run(&mut self, connection: &mut PgConnection) -> Result<Vec<PgRow>> {
        let (mut last, mut rows, mut logs) = (std::mem::take(self), vec![], vec![]);
        for (before, handling) in std::mem::take(&mut last.earlier) {
            rows.extend(before.send(connection).await?);
            logs.push(handling.run(connection).await?);
        }
        rows.extend(last.send(connection).await?);
        logs.iter().for_each(Log::print);
        Ok(rows)
    }

    pub(super) async fn send(self, connection: &mut PgConnection) -> Result<Vec<PgRow>> {
        let Self { text, entries, .. } = self;
        if entries.is_empty() {
            return Ok(vec![]);
        }
        let (mut results, mut done, mut rows) =
            (connection.fetch_many(sqlx::raw_sql(AssertSqlSafe(text.as_str()))), 0, vec![]);
        while let Some(result) = results.next().await {
            match result {
                Ok(Either::Left(_)) => done += 1,
                Ok(Either::Right(row))
                    if matches!(entries.get(done), Some((_, Origin::Question))) =>
                {
                    rows.push(row);
                }
                Ok(Either::Right(_)) => {}
                Err(error) => return Err(attribute(&text, &entries, done, error)),
            }
        }
        Ok(rows)
    }
}

fn attribute(
    text: &str,
    entries: &[(usize, Origin<'_>)],
    done: usize,
    error: sqlx::Error,
) -> anyhow::Error {
    let Some(complaint) = sql::server_error(&error) else { return error.into() };
    // All statements are parsed before the first runs.
    let failed = match complaint.position() {
        Some(PgErrorPosition::Original(at)) => {
            let byte =
                text.char_indices().nth(at.saturating_sub(1)).map_or(text.len(), |(byte, _)| byte);
            entries.iter().rfind(|(start, _)| *start <= byte)
        }
        _ => entries.get(done),
    };
    match failed.copied() {
        Some((_, Origin::Fence)) if complaint.code() == "22012" => SinkError::Outdated.into(),
        Some((start, Origin::Mapping(mapper, file, statement))) => {
            blame(mapper.definition, (file, statement), text[..start].chars().count(), error)
        }
        Some((_, Origin::Check(mapper))) => mapper.blame_for_check(error),
        _ => error.into(),
    }
}
