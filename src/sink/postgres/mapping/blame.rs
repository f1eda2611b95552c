//! Finds the file and line of a mapping that an error belongs to.

use std::sync::LazyLock;

use regex::Regex;
use sqlx::postgres::PgErrorPosition;

use crate::{
    model::mapping::Statement,
    sink::{Definition, postgres::connection::sql},
};

/// Something that a mapping does has failed.
#[derive(Debug, thiserror::Error)]
#[error("{words}")]
pub struct MappingFailure {
    /// They start with the file and line.
    pub words: String,
    #[source]
    pub cause: Option<sqlx::Error>,
}

impl MappingFailure {
    /// Whether the error is the mapping's own, and would come again.
    pub fn is(error: &anyhow::Error) -> bool {
        error.is::<Self>()
            && ![sql::is_outage, sql::is_conflict]
                .into_iter()
                .any(|kind| sql::caused_by(error, kind))
    }
}

/// A frame of an error's context, innermost first: the routine's name and the line of its body.
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^PL/pgSQL function (?:[^(\n]*\.)?"?([^("\s]+)[^\n]*? line (\d+)"#)
        .expect("a valid pattern")
});

/// `statement` is the one that ran, after `offset` characters of other SQL.
pub fn blame(
    definition: &Definition,
    (file, statement): (&str, &Statement),
    offset: usize,
    error: sqlx::Error,
) -> anyhow::Error {
    let Some(server) = sql::server_error(&error) else { return error.into() };
    let in_body = || {
        FRAME.captures_iter(server.r#where()?).find_map(|frame| {
            let (file, holder) = match &frame[1] {
                "inline_code_block" => (file, statement),
                name => definition
                    .statements()
                    .find(|(_, other)| other.routine_name().as_deref() == Some(name))?,
            };
            let before_body = holder.text.split('$').next()?.matches('\n').count();
            Some((
                file,
                holder.line + before_body + frame[2].parse::<usize>().ok()?.saturating_sub(1),
            ))
        })
    };
    let (file, line) = match server.position() {
        Some(PgErrorPosition::Original(at)) => {
            let before = statement.text.chars().take(at.saturating_sub(offset + 1));
            (file, statement.line + before.filter(|&c| c == '\n').count())
        }
        _ => in_body().unwrap_or((file, statement.line)),
    };
    MappingFailure { words: format!("{file}:{line}"), cause: Some(error) }.into()
}
