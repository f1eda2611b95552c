//! Finds the file and line of a mapping that an error belongs to.

use std::sync::LazyLock;

use anyhow::anyhow;
use regex::Regex;
use sqlx::postgres::PgErrorPosition;

use crate::{
    model::mapping::Statement,
    sink::{Definition, postgres::connection::sql},
};

/// A frame of an error's context, innermost first: the routine's name and the line of its body.
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^PL/pgSQL function (?:[^(\n]*\.)?"?([^("\s]+)[^\n]*? line (\d+)"#)
        .expect("a valid pattern")
});

/// `statement` is the one that ran. Outages and conflicts stay what they are, to be tried again.
pub fn blame(
    definition: &Definition,
    file: &str,
    statement: &Statement,
    error: sqlx::Error,
) -> anyhow::Error {
    let Some(server) =
        sql::server_error(&error).filter(|_| !sql::is_outage(&error) && !sql::is_conflict(&error))
    else {
        return error.into();
    };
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
            let text = statement.runnable();
            (
                file,
                statement.line
                    + text.chars().take(at.saturating_sub(1)).filter(|&c| c == '\n').count(),
            )
        }
        _ => in_body().unwrap_or((file, statement.line)),
    };
    anyhow!("{file}:{line}: {}", sql::explain(&error))
}
