//! The rows of some blocks, as JSON, up to a size.

use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use itertools::Itertools;
use sqlx::{PgConnection, Row, postgres::PgRow};

use super::settings::{Comparison, Filter, StreamSettings};
use crate::{
    model::table::{Cell, Column, RowText, Table},
    sink::postgres::{
        ChainSchemas,
        sql::{ident, idents, literal, query},
    },
};

/// No row's JSON is shorter.
const SMALLEST_ROW_BYTES: usize = 28;

/// What a stream takes of one table.
pub struct Selection {
    table: Table,
    select: String,
}

#[derive(Default)]
pub struct TableRows {
    pub name: String,
    /// The rows, each followed by a comma.
    json: Vec<u8>,
    /// Each row's block, and where it starts.
    starts: Vec<(i64, usize)>,
}

/// It is larger than the stream's limit only if it has the rows of just one block, its last.
pub struct Page {
    pub last: i64,
    pub tables: Vec<TableRows>,
}

impl Selection {
    pub fn new(schemas: &ChainSchemas, table: &Table, settings: &StreamSettings) -> Self {
        let select = format!(
            "select {} from {} where chain = {} and block_number between $1 and $2 {} order by {} \
             limit $3",
            idents(table.columns.iter().map(|column| &column.name)),
            schemas.table(&table.name),
            literal(&schemas.chain),
            settings.filters.iter().map(condition).join(" "),
            idents(&table.key),
        );
        Self { table: table.clone(), select }
    }
}

fn condition(Filter { column, comparison, values }: &Filter) -> String {
    let operator = match comparison {
        Comparison::Equal => "in",
        Comparison::Above => ">",
        Comparison::AtLeast => ">=",
        Comparison::Below => "<",
        Comparison::AtMost => "<=",
    };
    format!("and {} {operator} ({})", ident(column), values.iter().map(|it| literal(it)).join(", "))
}

impl TableRows {
    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        let starts = self.starts.iter().map(|&(_, start)| start).chain([self.json.len()]);
        starts.tuple_windows().map(|(start, next)| &self.json[start..next - 1])
    }

    fn cut_after(&mut self, last: i64) {
        while let Some((_, start)) = self.starts.pop_if(|(block, _)| *block > last) {
            self.json.truncate(start);
        }
    }
}

impl Page {
    /// The first of these blocks, as far as their rows fit.
    pub async fn read(
        connection: &mut PgConnection,
        selections: &[Selection],
        blocks: RangeInclusive<i64>,
        most_bytes: usize,
    ) -> Result<Self> {
        let mut page = Self { last: *blocks.end(), tables: vec![] };
        for selection in selections {
            let most_rows = most_bytes / SMALLEST_ROW_BYTES + 1;
            page.add(connection, selection, *blocks.start(), Some(most_rows as i64), most_bytes)
                .await?;
            if page.tables.pop_if(|added| added.starts.len() == most_rows).is_some() {
                page.add(connection, selection, page.last, None, most_bytes).await?;
            }
        }
        Ok(page)
    }

    async fn add(
        &mut self,
        connection: &mut PgConnection,
        Selection { table, select }: &Selection,
        first: i64,
        most_rows: Option<i64>,
        most_bytes: usize,
    ) -> Result<()> {
        let mut rows = query(select).bind(first).bind(self.last).bind(most_rows).fetch(connection);
        let (mut text, mut others) = (RowText::json(table), self.bytes());
        self.tables.push(TableRows { name: table.name.clone(), ..TableRows::default() });
        while let Some(row) = rows.try_next().await? {
            let block = row.try_get(1)?;
            if block > self.last {
                break;
            }
            let own = self.tables.last_mut().context("a page has lost its table")?;
            own.starts.push((block, own.json.len()));
            text.write(&mut own.json, table.columns.iter().enumerate().map(|it| cell(&row, it)))?;
            own.json.push(b',');
            if others + own.json.len() > most_bytes {
                self.shrink_to(most_bytes);
                others = self.tables.iter().rev().skip(1).map(|table| table.json.len()).sum();
            }
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.tables.iter().map(|table| table.json.len()).sum()
    }

    fn shrink_to(&mut self, most_bytes: usize) {
        while self.bytes() > most_bytes {
            let ends = self.tables.iter().flat_map(|it| [it.starts.first(), it.starts.last()]);
            let Some((first, last)) = ends.flatten().map(|row| row.0).minmax().into_option() else {
                return;
            };
            self.last = first.max(last - 1);
            self.tables.iter_mut().for_each(|table| table.cut_after(self.last));
            if first == last {
                return;
            }
        }
    }
}

fn cell<'a>(row: &'a PgRow, (at, column): (usize, &Column)) -> Cell<'a> {
    let bytes = row.try_get_raw(at).ok().and_then(|value| value.as_bytes().ok());
    bytes.and_then(|bytes| Cell::read(column.ty, bytes)).unwrap_or(Cell::Null)
}
