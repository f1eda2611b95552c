//! `squid sql`.

use std::io::{
    BufWriter, IsTerminal, {self},
};

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use itertools::Itertools;
use sqlx::{
    AssertSqlSafe, Column, Either, Executor, PgConnection, Row, TypeInfo, ValueRef, postgres::PgRow,
};

use super::{invocation::Invocation, output};
use crate::{
    model::table::csv_field,
    sink::{describe, postgres::sql},
    support::logging,
};

/// A table is aligned, and so held in memory, this many rows at a time.
const PAGE_ROWS: usize = 10_000;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  squid sql 'select * from transfers limit 5'\n  squid sql \
                        --csv < report.sql > report.csv\n  squid sql --url")]
pub struct Arguments {
    /// Without one, statements are read from stdin
    query: Option<String>,
    /// Print CSV
    #[arg(long)]
    csv: bool,
    /// Print the embedded database's URL for other tools, and keep it running until Ctrl-C
    #[arg(long, conflicts_with_all = ["query", "csv"])]
    url: bool,
}

pub async fn run(
    invocation: &Invocation<'_>,
    Arguments { query, csv, url }: Arguments,
) -> Result<()> {
    let (database, schema) = (
        invocation.database()?,
        invocation.manifest.schema_of(invocation.options.chain.as_deref())?,
    );
    if url {
        output::line(
            database
                .embedded_url()
                .await?
                .context("the database is not embedded: use the URL that you gave squid")?,
        )?;
        invocation.endless.set(true);
        return std::future::pending().await;
    }
    let mut connection = database.connect_plain().await?;
    sql::run(&mut connection, format!("set search_path = {}, public", sql::ident(&schema))).await?;
    match query {
        Some(query) => execute(&mut connection, query, csv).await,
        None if io::stdin().is_terminal() => converse(&mut connection, csv).await,
        None => {
            let piped = tokio::task::spawn_blocking(|| io::read_to_string(io::stdin()))
                .await?
                .context("cannot read stdin")?;
            execute(&mut connection, piped.trim_start_matches('\u{feff}').into(), csv).await
        }
    }
}

async fn converse(connection: &mut PgConnection, csv: bool) -> Result<()> {
    logging::print("End each statement with a semicolon. Ctrl-D leaves.\n");
    let mut statement = String::new();
    loop {
        logging::print(if statement.is_empty() { "squid> " } else { "   ...> " });
        let Some(line) =
            tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await??
        else {
            return Ok(());
        };
        statement = format!("{statement}\n{line}").trim().into();
        if statement.ends_with(';')
            && let Err(error) = execute(connection, std::mem::take(&mut statement), csv).await
        {
            logging::print(&format!("error: {}\n", describe(&error)));
        }
    }
}

async fn execute(connection: &mut PgConnection, query: String, csv: bool) -> Result<()> {
    let mut results = connection.fetch_many(sqlx::raw_sql(AssertSqlSafe(query)));
    let (mut out, mut page, mut count) = (BufWriter::new(io::stdout()), vec![], 0);
    while let Some(next) = results.try_next().await? {
        let ended = next.as_ref().left().map(|done| done.rows_affected());
        match next {
            Either::Right(row) if csv => {
                if count == 0 {
                    output::write(
                        &mut out,
                        row.columns().iter().map(|column| csv_field(column.name(), true)).join(","),
                    )?;
                }
                output::write(&mut out, csv_line(&row))?;
            }
            Either::Right(row) => page.push(row),
            Either::Left(_) => {}
        }
        count = if ended.is_some() { 0 } else { count + 1 };
        if page.len() == PAGE_ROWS || (ended.is_some() && !page.is_empty()) {
            let header =
                page[0].columns().iter().map(|column| column.name().to_owned()).collect_vec();
            let rows = page.drain(..).map(|row| {
                values(&row).map(|value| value.unwrap_or_default().to_owned()).collect()
            });
            output::write(&mut out, output::table(header, rows))?;
        } else if let Some(rows) = ended.filter(|_| !csv) {
            logging::print(&format!("({rows} rows)\n"));
        }
    }
    output::flush(&mut out)
}

/// Statements that are not prepared bring their values as text.
fn values(row: &PgRow) -> impl Iterator<Item = Option<&str>> {
    (0..row.len()).map(|at| {
        row.try_get_raw(at)
            .ok()
            .filter(|value| !value.is_null())
            .and_then(|value| value.as_str().ok())
    })
}

fn csv_line(row: &PgRow) -> String {
    let is_number =
        |name: &str| ["INT", "NUMERIC", "FLOAT"].iter().any(|number| name.starts_with(number));
    values(row)
        .zip(row.columns())
        .map(|(value, column)| {
            value
                .map(|value| csv_field(value, !is_number(column.type_info().name())))
                .unwrap_or_default()
        })
        .join(",")
}
