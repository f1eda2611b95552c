//! `squid sql`.

use std::io::{
    BufWriter, IsTerminal, {self},
};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use itertools::Itertools;
use sqlx::{
    AssertSqlSafe, Column, Either, Executor, PgConnection, Row, TypeInfo, ValueRef, postgres::PgRow,
};

use super::{invocation::Invocation, output};
use crate::{
    model::table::csv_field,
    sink::{clickhouse::Console, describe, postgres::sql},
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
    if let Some(settings) = invocation.manifest.clickhouse(invocation.options.chain.as_deref())? {
        ensure!(!url, "ClickHouse is not embedded: use the URL that you gave squid");
        return Session::ClickHouse(Console::new(settings)?).serve(query, csv).await;
    }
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
    Session::Postgres(connection).serve(query, csv).await
}

enum Session {
    Postgres(PgConnection),
    ClickHouse(Console),
}

impl Session {
    async fn serve(mut self, query: Option<String>, csv: bool) -> Result<()> {
        match query {
            Some(query) => self.execute(query, csv).await,
            None if io::stdin().is_terminal() => self.converse(csv).await,
            None => {
                let piped = tokio::task::spawn_blocking(|| io::read_to_string(io::stdin()))
                    .await?
                    .context("cannot read stdin")?;
                self.execute(piped.trim_start_matches('\u{feff}').into(), csv).await
            }
        }
    }

    async fn converse(&mut self, csv: bool) -> Result<()> {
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
                && let Err(error) = self.execute(std::mem::take(&mut statement), csv).await
            {
                logging::print(&format!("error: {}\n", describe(&error)));
            }
        }
    }

    async fn execute(&mut self, script: String, csv: bool) -> Result<()> {
        let mut printer =
            Printer { out: BufWriter::new(io::stdout()), csv, columns: vec![], page: vec![] };
        match self {
            Self::Postgres(connection) => ask_postgres(connection, script, &mut printer).await?,
            Self::ClickHouse(console) => ask_clickhouse(console, &script, &mut printer).await?,
        }
        output::flush(&mut printer.out)
    }
}

async fn ask_postgres(
    connection: &mut PgConnection,
    script: String,
    printer: &mut Printer,
) -> Result<()> {
    let is_number =
        |name: &str| ["INT", "NUMERIC", "FLOAT"].iter().any(|number| name.starts_with(number));
    let mut results = connection.fetch_many(sqlx::raw_sql(AssertSqlSafe(script)));
    while let Some(next) = results.try_next().await? {
        match next {
            Either::Left(done) => printer.end(Some(done.rows_affected()))?,
            Either::Right(row) => {
                let columns = row.columns().iter();
                let columns =
                    columns.map(|it| (it.name().into(), is_number(it.type_info().name())));
                printer.row(columns, values(&row))?;
            }
        }
    }
    Ok(())
}

async fn ask_clickhouse(console: &Console, script: &str, printer: &mut Printer) -> Result<()> {
    for statement in Console::statements(script) {
        let mut answer = console.ask(statement).await?;
        if answer.columns.is_empty() {
            while let Some(bytes) = answer.bytes().await? {
                output::bytes(&mut printer.out, &bytes)?;
            }
            continue;
        }
        while let Some(row) = answer.row().await? {
            printer.row(answer.columns.iter().cloned(), row.iter().map(Option::as_deref))?;
        }
        printer.end(printer.columns.is_empty().then_some(0))?;
    }
    Ok(())
}

struct Printer {
    out: BufWriter<io::Stdout>,
    csv: bool,
    /// Of the result that is being printed: each one's name, and whether it holds numbers.
    columns: Vec<(String, bool)>,
    page: Vec<Vec<String>>,
}

impl Printer {
    fn row<'a>(
        &mut self,
        columns: impl Iterator<Item = (String, bool)>,
        values: impl Iterator<Item = Option<&'a str>>,
    ) -> Result<()> {
        if self.columns.is_empty() {
            self.columns.extend(columns);
            if self.csv {
                let names = self.columns.iter().map(|(name, _)| csv_field(name, true)).join(",");
                output::write(&mut self.out, names)?;
            }
        }
        if self.csv {
            let mut fields = values.zip(&self.columns).map(|(value, (_, is_number))| {
                value.map(|value| csv_field(value, !is_number)).unwrap_or_default()
            });
            return output::write(&mut self.out, fields.join(","));
        }
        self.page.push(values.map(|value| value.unwrap_or_default().to_owned()).collect());
        if self.page.len() == PAGE_ROWS { self.print_page() } else { Ok(()) }
    }

    fn print_page(&mut self) -> Result<()> {
        let header = self.columns.iter().map(|(name, _)| name.clone());
        output::write(&mut self.out, output::table(header, self.page.drain(..)))
    }

    /// Ends a result. `count` is said where no table is left to show.
    fn end(&mut self, count: Option<u64>) -> Result<()> {
        if !self.page.is_empty() {
            self.print_page()?;
        } else if let Some(rows) = count.filter(|_| !self.csv) {
            logging::print(&format!("({rows} rows)\n"));
        }
        self.columns.clear();
        Ok(())
    }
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
