//! Reads the stored tables as a log: what comes next for a cursor.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sqlx::{PgConnection, Row};

use super::{
    cursor::{Cursor, Forks},
    message::Message,
    page::{Page, Selection},
    settings::StreamSettings,
};
use crate::sink::postgres::{ChainSchemas, FORMAT, State, sql::query};

/// A look at more blocks is worth it while one is this quick.
const QUICK_READ: Duration = Duration::from_millis(100);
/// For a message's keys, beside its rows and the names of its tables.
const ENVELOPE_BYTES: usize = 256;

pub struct Log {
    schemas: ChainSchemas,
    settings: StreamSettings,
    /// The stored state when it was last read, and the stream's tables in it.
    known: Option<(State, Vec<Selection>)>,
    /// How many blocks are looked at together.
    span: i64,
}

pub struct Step {
    /// If one fails, all are sent again.
    pub messages: Vec<Message>,
    /// The cursor while they are on their way, and once all have arrived.
    pub during: Cursor,
    pub after: Cursor,
    /// The last block that could be read.
    pub end: i64,
}

/// How far the tables reach.
struct Extent {
    revision: i64,
    end: i64,
    gap_height: Option<i64>,
    forks: Option<Forks>,
    /// Whether blocks are being fetched again, so that it is not known yet which will stay.
    is_unsettled: bool,
}

impl Step {
    /// Whether more can be read at once.
    pub fn has_more(&self) -> bool {
        self.after.position < self.end
    }
}

impl Log {
    /// Starts a transaction in which [`Self::next`] sees one state of all tables.
    pub const BEGIN: &str = "begin isolation level repeatable read";

    pub fn new(schemas: ChainSchemas, settings: StreamSettings) -> Self {
        Self { schemas, settings, known: None, span: 64 }
    }

    /// For a receiver that has nothing. Without a first block, it starts after the stored ones.
    pub async fn start(
        &mut self,
        connection: &mut PgConnection,
        from: Option<u64>,
    ) -> Result<Cursor> {
        self.reload(connection).await?;
        let [forks, status] =
            ["squid_forks", "squid_status"].map(|it| self.schemas.state_table(it));
        let select =
            format!("select coalesce(height, -1), (select max(id) from {forks}) from {status}");
        let row = query(select).fetch_one(connection).await?;
        Ok(Cursor::new(from, row.try_get(0)?, row.try_get(1)?))
    }

    pub async fn next(&mut self, connection: &mut PgConnection, cursor: Cursor) -> Result<Step> {
        if self.known.is_none() {
            self.reload(connection).await?;
        }
        let extent = self.extent(connection, cursor).await?;
        if self.known.as_ref().is_none_or(|(state, _)| state.revision != extent.revision) {
            self.reload(connection).await?;
        }
        let idle = |cursor, end| Step { messages: vec![], during: cursor, after: cursor, end };
        if extent.is_unsettled {
            return Ok(idle(cursor, cursor.position));
        }
        let (next, rollback) = extent.forks.map_or((cursor, None), |forks| cursor.past(forks));
        if let Some(to) = rollback {
            let messages = vec![Message::rollback(&self.schemas.chain, to)];
            return Ok(Step { messages, during: cursor, after: next, end: extent.end });
        }
        let (first, end) = (next.position + 1, self.whole_up_to(&extent, next));
        let last = next.pending.unwrap_or(end.min(next.position.saturating_add(self.span)));
        if !(first..=end).contains(&last) {
            return Ok(idle(next, end.min(next.position)));
        }
        let names: usize = self.settings.tables.iter().map(|name| name.len() + 6).sum();
        let most_bytes = self.settings.most_bytes.saturating_sub(ENVELOPE_BYTES + names);
        let page = self.read(connection, first, last, most_bytes).await?;
        let messages = Message::of_page(&self.schemas.chain, first, &page, most_bytes);
        if messages.is_empty() {
            return Ok(idle(next.passed(page.last), end));
        }
        Ok(Step {
            messages,
            during: next.sending(page.last),
            after: next.delivered(page.last),
            end,
        })
    }

    async fn read(
        &mut self,
        connection: &mut PgConnection,
        first: i64,
        last: i64,
        most_bytes: usize,
    ) -> Result<Page> {
        let (started, asked) = (Instant::now(), last - first + 1);
        // It stays lower if the read runs out of time.
        let span = std::mem::replace(&mut self.span, (asked / 2).max(1));
        let selections = self.known.as_ref().map_or(&[][..], |(_, selections)| selections);
        let page = Page::read(connection, selections, first..=last, most_bytes).await?;
        self.span = match page.last - first + 1 {
            taken if taken < asked => taken,
            _ if asked < span || started.elapsed() > QUICK_READ => span,
            _ if page.bytes() < most_bytes / 2 => span.saturating_mul(2),
            _ => span + 1,
        };
        Ok(page)
    }

    async fn extent(&self, connection: &mut PgConnection, cursor: Cursor) -> Result<Extent> {
        let [status, forks, withdrawn] = ["squid_status", "squid_forks", "squid_withdrawn"]
            .map(|it| self.schemas.state_table(it));
        let end = if self.settings.finalized_only { "finalized_height" } else { "height" };
        let select = query(format!(
            "select revision, coalesce({end}, -1), gap_height, kept, last, exists (table {withdrawn}), top from {status}, (select min(kept) as kept, max(top) as top, max(id) as last from {forks} where id > $1) forks"
        ));
        let row = select.bind(cursor.fork).fetch_one(connection).await?;
        let forks = match row.try_get(3)? {
            Some(kept) => Some(Forks { kept, last: row.try_get(4)?, top: row.try_get(6)? }),
            None => None,
        };
        Ok(Extent {
            revision: row.try_get(0)?,
            end: row.try_get(1)?,
            gap_height: row.try_get(2)?,
            forks,
            is_unsettled: row.try_get(5)?,
        })
    }

    /// A gap in the stream's tables that lies ahead of the cursor is waited for.
    fn whole_up_to(&mut self, extent: &Extent, cursor: Cursor) -> i64 {
        let Some((state, _)) = &mut self.known else { return cursor.position };
        state.gap_height = extent.gap_height.map(|height| height as u64);
        let ahead = state.open_gaps().into_iter().filter(|gap| {
            gap.range.to.is_none_or(|to| to as i64 > cursor.position)
                && gap.tables.iter().any(|table| self.settings.tables.contains(table))
        });
        ahead.map(|gap| gap.range.from as i64 - 1).fold(extent.end, i64::min)
    }

    async fn reload(&mut self, connection: &mut PgConnection) -> Result<()> {
        let chain = &self.schemas.chain;
        let state = State::load_without_inputs(connection, &self.schemas).await?;
        let state = state.with_context(|| format!("chain {chain} has stored nothing yet"))?;
        ensure!(state.format == FORMAT, "chain {chain} has an older format: run `squid migrate`");
        let select = |name: &String| {
            let table = state.holdings.definition.tables.iter().find(|table| table.name == *name);
            let table = table.with_context(|| {
                format!("chain {chain} stores no table `{name}`: run `squid migrate`")
            })?;
            anyhow::Ok(Selection::new(&self.schemas, table, &self.settings))
        };
        let selections = self.settings.tables.iter().map(select).collect::<Result<_>>()?;
        self.known = Some((state, selections));
        // A statement's columns may have other types now.
        Ok(sqlx::Connection::clear_cached_statements(connection).await?)
    }
}
