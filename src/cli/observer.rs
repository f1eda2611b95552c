//! Where each chain stands, as its store tells: for `squid status`, and the progress of `squid
//! run`.

use std::collections::{HashMap, hash_map::Entry};

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use sqlx::{Connection, PgConnection};

use super::invocation::Invocation;
use crate::{
    manifest::{Chain, Destination},
    model::BlockRange,
    sink::{
        files::{FileSettings, Folder, missing},
        postgres::{ChainSchemas, Leader, State},
    },
    support::progress::Reading,
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub chain: String,
    pub location: String,
    pub state: &'static str,
    /// Whether a process is writing it.
    running: bool,
    pub height: Option<u64>,
    pub finalized_height: Option<u64>,
    pub head: Option<u64>,
    pub source: Option<String>,
    /// Why it is stuck, or why it stopped.
    trouble: Option<String>,
    missing: Vec<BlockRange>,
    rebuild_pending: bool,
    /// The last block of the files that are being written.
    pub open_chunk_height: Option<u64>,
    #[serde(skip)]
    rows: Option<u64>,
}

/// Reads the chains' positions, and keeps open what it needs to read them again.
pub struct Observer<'a> {
    invocation: &'a Invocation<'a>,
    connection: Option<PgConnection>,
    folders: HashMap<String, Watched>,
    /// Kept, since planning a chain reads its ABI files.
    ranges: HashMap<String, BlockRange>,
}

struct Watched {
    folder: Folder,
    /// With the number of writers at the time. Listing a bucket is slow and costs money, so it
    /// waits for that to change.
    chunks: Option<(usize, Vec<BlockRange>)>,
}

impl<'a> Observer<'a> {
    pub fn new(invocation: &'a Invocation<'a>) -> Self {
        Self { invocation, connection: None, folders: HashMap::new(), ranges: HashMap::new() }
    }

    pub async fn look(&mut self, chain: &Chain<'_>) -> Result<Status> {
        let status = match chain.destination()? {
            Destination::Files(settings) => self.in_files(chain, &settings).await?,
            Destination::Postgres(schemas) => self.in_postgres(&schemas).await?,
        };
        // A position is worth showing even where an ABI file or a variable of the plan is not at
        // hand.
        let state = status.state(self.range(chain).ok().and_then(|range| range.to));
        Ok(Status { chain: chain.name.into(), state, ..status })
    }

    fn range(&mut self, chain: &Chain<'_>) -> Result<BlockRange> {
        Ok(match self.ranges.entry(chain.name.into()) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(chain.plan()?.range),
        })
    }

    async fn in_postgres(&mut self, schemas: &ChainSchemas) -> Result<Status> {
        let unstarted =
            Status { location: format!("schema {}", schemas.schema), ..Status::default() };
        // Put back only once it has worked.
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None if self.invocation.database()?.exists() => {
                self.invocation.database()?.connect_plain().await?
            }
            None => return Ok(unstarted),
        };
        // A pooler keeps a statement's parts together only inside a transaction.
        let mut reading = connection.begin().await?;
        let (state, leader) =
            (State::load(&mut reading, schemas).await?, Leader::find(&mut reading, schemas).await?);
        reading.commit().await?;
        self.connection = Some(connection);
        let Some(state) = state else { return Ok(unstarted) };
        Ok(Status {
            running: leader.is_some(),
            missing: state
                .gap_span()
                .map(|(from, to)| BlockRange { from, to: Some(to) })
                .into_iter()
                .collect(),
            height: state.height,
            finalized_height: state.finalized_height,
            // The head is reported only once a second.
            head: state.head.map(|head| head.max(state.height.unwrap_or(0))),
            source: state.source.filter(|source| !source.is_empty()),
            trouble: leader.and_then(|leader| leader.trouble).or(state.trouble),
            rebuild_pending: state.frozen,
            rows: Some(state.rows_written),
            ..unstarted
        })
    }

    async fn in_files(&mut self, chain: &Chain<'_>, settings: &FileSettings) -> Result<Status> {
        let (range, location) = (self.range(chain)?, settings.location.to_string());
        let gaps =
            |chunks| missing(range, chunks).into_iter().filter(|part| part.to.is_some()).collect();
        let watched = match self.folders.entry(chain.name.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if settings.location.is_absent() => {
                return Ok(Status {
                    location,
                    head: range.to,
                    missing: gaps(&[]),
                    ..Status::default()
                });
            }
            Entry::Vacant(new) => {
                let folder = Folder::open(&settings.location)?;
                folder.check_chain(chain.name).await?;
                new.insert(Watched { folder, chunks: None })
            }
        };
        let writers = watched.folder.writers().await?;
        let live =
            writers.iter().filter(|(is_live, _)| *is_live).map(|(_, report)| report).collect_vec();
        let is_current =
            |(count, _): &(usize, _)| *count == live.len() && watched.folder.is_bucket();
        let chunks = match watched.chunks.take().filter(is_current) {
            Some((_, chunks)) => chunks,
            None => watched.folder.chunks().await?,
        };
        let (_, chunks) = watched.chunks.insert((live.len(), chunks));
        watched.folder.check_apart(chunks)?;
        let height = chunks.last().map(|chunk| chunk.last());
        let troubles =
            writers.iter().filter_map(|(_, report)| report.trouble.as_ref()).unique().join("; ");
        Ok(Status {
            location,
            running: !live.is_empty(),
            height,
            finalized_height: height,
            head: range.to.or(live.iter().filter_map(|report| report.head).max()),
            source: live.iter().find_map(|report| report.source.clone()),
            trouble: Some(troubles).filter(|troubles| !troubles.is_empty()),
            missing: gaps(chunks),
            open_chunk_height: live
                .iter()
                .filter_map(|report| report.height)
                .max()
                .filter(|&open| Some(open) > height),
            rows: live.iter().filter_map(|report| report.rows).sum1(),
            ..Status::default()
        })
    }
}

impl Status {
    pub fn reading(&self, first: u64) -> Reading {
        let height = self.open_chunk_height.or(self.height);
        // What lies ahead of the position is no gap to a progress bar.
        let is_only_ahead = self.missing.first().is_some_and(|gap| Some(gap.from) > self.height);
        let note =
            if is_only_ahead { self.trouble.clone() } else { self.notes().into_iter().next() };
        Reading { first, height, target: self.head, rows: self.rows, note }
    }

    fn state(&self, end: Option<u64>) -> &'static str {
        match (self.running, &self.trouble) {
            (true, Some(_)) => "stuck",
            (true, None) if self.reading(0).is_caught_up() && self.missing.is_empty() => {
                "caught up"
            }
            (true, None) => "catching up",
            (false, Some(_)) => "failed",
            _ if self.height.is_none() => "not started",
            _ if !self.missing.is_empty() => "incomplete",
            _ if end.is_some() && self.finalized_height >= end => "finished",
            _ => "stopped",
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let ranges = self
            .missing
            .iter()
            .map(|range| format!("{} to {}", range.from, range.last()))
            .join(", ");
        let gap = (!self.missing.is_empty() && self.height.is_some())
            .then(|| format!("there is a gap, missing blocks {ranges}"));
        let rebuild = self
            .rebuild_pending
            .then(|| "the entities keep their old rows until they are rebuilt".into());
        self.trouble.clone().into_iter().chain(gap).chain(rebuild).collect()
    }
}
