//! `squid status`.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use sqlx::PgConnection;

use super::{
    output::{self, or_dash},
    session::Session,
};
use crate::{
    chain::BlockRange,
    manifest::{Chain, Destination},
    progress::Reading,
    store::{
        files::{FileSettings, Folder, missing},
        postgres::{self, Home, State},
    },
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    chain: String,
    location: String,
    /// Whether a process is writing it. Not known for files.
    running: Option<bool>,
    height: Option<u64>,
    finalized_height: Option<u64>,
    head: Option<u64>,
    source: Option<String>,
    /// Why it is stuck, or why it stopped.
    trouble: Option<String>,
    missing: Vec<BlockRange>,
    rebuild_pending: bool,
    #[serde(skip)]
    rows: Option<u64>,
}

pub async fn run(session: &Session<'_>, arguments: Arguments) -> Result<()> {
    let (mut connection, mut statuses, mut database) = (None, vec![], None);
    for chain in session.chains()? {
        if let Destination::Postgres(_) = chain.destination()? {
            database = Some(session.database()?.describe());
        }
        statuses.push(Status::of(session, &chain, &mut connection).await?);
    }
    if arguments.json {
        return output::report(serde_json::to_string_pretty(
            &serde_json::json!({"database": database, "chains": statuses}),
        )?);
    }
    database.iter().try_for_each(|database| output::line(format!("Database: {database}\n")))?;
    let header = ["chain", "where", "state", "block", "finalized", "head", "source"].map(String::from);
    let row = |status: &Status| {
        let numbers = [status.height, status.finalized_height, status.head].map(or_dash);
        [status.chain.clone(), status.location.clone(), status.state().into()]
            .into_iter()
            .chain(numbers)
            .chain([or_dash(status.source.as_ref())])
            .collect()
    };
    output::report(output::table(header, statuses.iter().map(row)))?;
    statuses.iter().try_for_each(|status| {
        status.notes().iter().try_for_each(|note| output::report(format!("{}: {note}", status.chain)))
    })
}

impl Status {
    /// `connection` is opened when it is first needed.
    pub async fn of(session: &Session<'_>, chain: &Chain<'_>, connection: &mut Option<PgConnection>) -> Result<Self> {
        let status = match chain.destination()? {
            Destination::Files(settings) => Self::in_files(chain, &settings).await?,
            Destination::Postgres(home) => {
                if connection.is_none() && session.database()?.exists() {
                    *connection = Some(session.database()?.connect_plain().await?);
                }
                Self::in_postgres(connection.as_mut(), &home).await?
            }
        };
        Ok(Self { chain: chain.name.into(), ..status })
    }

    async fn in_postgres(connection: Option<&mut PgConnection>, home: &Home) -> Result<Self> {
        let unstarted = Self { location: format!("schema {}", home.schema), running: Some(false), ..Self::default() };
        let Some(connection) = connection else { return Ok(unstarted) };
        let Some(state) = State::load(connection, home).await? else { return Ok(unstarted) };
        Ok(Self {
            running: Some(postgres::is_led(connection, home).await?),
            missing: state.gap_span().map(|(from, to)| BlockRange { from, to: Some(to) }).into_iter().collect(),
            height: state.height,
            finalized_height: state.finalized_height,
            head: state.head,
            source: state.source.filter(|source| !source.is_empty()),
            trouble: state.trouble,
            rebuild_pending: state.frozen,
            rows: Some(state.rows_written),
            ..unstarted
        })
    }

    async fn in_files(chain: &Chain<'_>, settings: &FileSettings) -> Result<Self> {
        let (folder, range) = (Folder::open(&settings.location)?, chain.plan()?.range);
        folder.check_chain(chain.name).await?;
        let chunks = folder.chunks().await?;
        let height = chunks.last().map(|chunk| chunk.last());
        let missing = missing(range, &chunks).into_iter().filter(|part| part.to.is_some()).collect();
        Ok(Self {
            location: settings.location.to_string(),
            height,
            finalized_height: height,
            head: range.to,
            missing,
            ..Self::default()
        })
    }

    pub fn reading(&self, first: u64) -> Reading {
        Reading {
            first,
            height: self.height,
            target: self.head,
            rows: self.rows,
            note: self.notes().into_iter().next(),
        }
    }

    fn state(&self) -> &'static str {
        match (self.running, &self.trouble) {
            (Some(true), Some(_)) => "stuck",
            (Some(true), None) if self.reading(0).is_caught_up() && self.missing.is_empty() => "caught up",
            (Some(true), None) => "catching up",
            (_, Some(_)) => "failed",
            _ if self.height.is_none() => "not started",
            (Some(false), None) => "stopped",
            (None, None) if self.missing.is_empty() => "whole",
            (None, None) => "incomplete",
        }
    }

    fn notes(&self) -> Vec<String> {
        let ranges = self.missing.iter().map(|range| format!("{} to {}", range.from, range.last())).join(", ");
        let gap = (!self.missing.is_empty()).then(|| format!("there is a gap, missing blocks {ranges}"));
        let rebuild = self.rebuild_pending.then(|| "the entities keep their old rows until they are rebuilt".into());
        self.trouble.clone().into_iter().chain(gap).chain(rebuild).collect()
    }
}
