//! Narrows a failure of the mappings down to its block, and to the rows in it.

use anyhow::{Result, anyhow};
use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::{
    blame::MappingFailure,
    replay::{Replay, Span},
    script::Script,
};
use crate::{
    sink::{
        describe,
        postgres::connection::sql::{self, idents, query, run},
    },
    support::json::excerpt,
};

const SHOWN_ROWS: i64 = 3;

pub struct Diagnosis {
    /// The first that fails, if one fails by itself.
    pub block: Option<u64>,
    pub error: anyhow::Error,
}

/// The span has failed as one batch, with `error`. It needs an open transaction, which is not to be
/// committed.
pub async fn diagnose(
    connection: &mut PgConnection,
    replay: Replay<'_>,
    span: Span,
    error: anyhow::Error,
) -> Result<Diagnosis> {
    let (chain, mut rest, mut suspect) = (&replay.mapper.schemas.chain, span, span.last);
    // What passes is kept, so that all of it together is run about twice.
    while rest.after < Some(span.last) {
        let part = Span { last: rest.first().midpoint(suspect), ..rest };
        match attempt(connection, replay, part, &[], true).await? {
            None => {
                (rest.after, suspect) =
                    (Some(part.last), if part.last == suspect { span.last } else { suspect });
            }
            Some(failure) if part.first() == part.last => {
                let (block, rows) =
                    (part.last, guilty_rows(connection, replay, part, &failure).await?);
                let context = sql::complaint(&failure).and_then(|complaint| complaint.r#where());
                let context = context
                    .map(|context| {
                        format!("\n  within: {}", context.lines().map(excerpt).take(8).join(" ← "))
                    })
                    .unwrap_or_default();
                let error = anyhow!(
                    "{}, in block {block} of chain {chain}{context}\n  input: {rows}",
                    describe(&failure)
                );
                return Ok(Diagnosis { block: Some(block), error });
            }
            Some(_) => suspect = part.last,
        }
    }
    let (words, first, last) = (describe(&error), span.first(), span.last);
    Ok(Diagnosis {
        block: None,
        error: anyhow!(
            "{words}, when blocks {first} to {last} of chain {chain} come as one batch, and not \
             in smaller ones"
        ),
    })
}

/// The failure, if there is one. Only what passes is kept, and only with `keeps`.
async fn attempt(
    connection: &mut PgConnection,
    replay: Replay<'_>,
    span: Span,
    limits: &[i64],
    keeps: bool,
) -> Result<Option<anyhow::Error>> {
    // A writer runs nothing for a batch with no rows.
    if replay.first_blocks(connection, span, 1).await?.is_empty() {
        return Ok(None);
    }
    let mut script = Script::default();
    script.push("savepoint squid_diagnosis");
    replay.as_trial().push_part(&mut script, span, limits);
    let failure = match script.run(connection).await {
        Err(error) if !MappingFailure::is(&error) => return Err(error),
        outcome => outcome.err(),
    };
    let undo = if keeps && failure.is_none() { "" } else { "rollback to squid_diagnosis;" };
    run(connection, format!("{undo} release squid_diagnosis")).await?;
    Ok(failure)
}

/// For each table, the last of the fewest rows with which the block still fails in the same place.
async fn guilty_rows(
    connection: &mut PgConnection,
    replay: Replay<'_>,
    block: Span,
    failure: &anyhow::Error,
) -> Result<String> {
    let counts = replay.counts(connection, block).await?;
    let (mut limits, mut shown) = (counts.clone(), vec![]);
    for (at, table) in
        replay.mapper.batched().enumerate().filter(|(at, _)| counts[*at] > 0).collect_vec()
    {
        let (mut passing, mut failing) = (0, counts[at]);
        while passing + 1 < failing {
            limits[at] = passing.midpoint(failing);
            let outcome = attempt(connection, replay, block, &limits, false).await?;
            *(if outcome.is_some_and(|other| other.to_string() == failure.to_string()) {
                &mut failing
            } else {
                &mut passing
            }) = limits[at];
        }
        limits[at] = failing;
        let (rows, key, skipped) =
            (replay.rows_of(table, block), idents(&table.key), (failing - SHOWN_ROWS).max(0));
        let select = format!(
            "select (select string_agg(key || '=' || coalesce(left(value, 80), 'null'), ' ') from \
             json_each_text(to_json(squid_row.*)) where key <> 'chain')
            from (select * from {rows} order by {key} offset {skipped} limit {}) squid_row",
            failing - skipped
        );
        let rows = query(select).persistent(false).fetch_all(&mut *connection).await?;
        let rows = rows
            .iter()
            .map(|row| format!("({})", row.get::<&str, _>(0).replace(char::is_control, " ")))
            .join(", ");
        shown.push(format!(
            "{} fails with its first {failing} of {} rows, which end in {rows}",
            table.batch_name(),
            counts[at]
        ));
    }
    Ok(shown.join("; "))
}
