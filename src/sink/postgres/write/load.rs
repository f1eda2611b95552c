//! Sends rows: many by binary `COPY`, and a few inside a statement, which costs no round trip of
//! its own.

use std::borrow::Cow;

use anyhow::ensure;
use futures_util::TryStreamExt;
use itertools::Itertools;
use sqlx::PgConnection;

use crate::{
    model::{
        BlockRows,
        table::{Cell, ColumnType, Rows, Table},
    },
    sink::postgres::{
        State,
        connection::{array_text::ArrayText, sql::literal},
        ddl::table_ddl::{column_list, type_name},
    },
};

const TRAILER: &[u8] = b"\xff\xff";
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// The server starts on a message only when it has all of it.
pub const MESSAGE_BYTES: usize = 64 << 10;

/// Sends the batch' rows of one table, the plan's `at`th, to `target`.
pub async fn copy(
    connection: &mut PgConnection,
    target: &str,
    state: &State,
    at: usize,
    batch: &[&BlockRows],
) -> sqlx::Result<()> {
    let table = &state.holdings.definition.tables[at];
    if !has_rows(at, batch) {
        return Ok(());
    }
    let mut stream = connection
        .copy_in_raw(&format!("copy {target} ({}) from stdin (format binary)", column_list(table)))
        .await?;
    let mut message = HEADER.to_vec();
    for part in batch {
        let mut rows = part.rows[at].open();
        if state.widened.contains(&table.name) {
            rows = Cow::Owned(rows.widened(table));
        }
        for piece in rows.as_bytes().chunks(MESSAGE_BYTES) {
            message.extend_from_slice(piece);
            if message.len() >= MESSAGE_BYTES {
                stream.send(message.as_slice()).await?;
                message.clear();
            }
        }
    }
    message.extend_from_slice(TRAILER);
    stream.send(message).await?;
    stream.finish().await.map(drop)
}

pub async fn copy_out(connection: &mut PgConnection, select: &str) -> anyhow::Result<Rows> {
    Ok(copy_out_while(connection, select, |_| true).await?.unwrap_or_default())
}

/// `is_kept` is told the size of each piece. `None` if it has refused one.
pub async fn copy_out_while(
    connection: &mut PgConnection,
    select: &str,
    mut is_kept: impl FnMut(usize) -> bool,
) -> anyhow::Result<Option<Rows>> {
    let mut pieces =
        connection.copy_out_raw(&format!("copy ({select}) to stdout (format binary)")).await?;
    let mut kept = Some(vec![]);
    while let Some(piece) = pieces.try_next().await? {
        match (is_kept(piece.len()), &mut kept) {
            (true, Some(bytes)) => bytes.extend_from_slice(&piece),
            _ => kept = None,
        }
    }
    let Some(mut bytes) = kept else { return Ok(None) };
    ensure!(
        bytes.starts_with(HEADER) && bytes.ends_with(TRAILER),
        "Postgres sent no binary `COPY`"
    );
    bytes.truncate(bytes.len() - TRAILER.len());
    bytes.drain(..HEADER.len());
    Ok(Some(Rows::from_bytes(bytes)))
}

pub fn has_rows(at: usize, batch: &[&BlockRows]) -> bool {
    batch.iter().any(|part| !part.rows[at].is_empty())
}

/// The `insert` that does what [`copy`] would. Postgres reads an array for each column much faster
/// than a list of `values`.
pub fn insert(target: &str, table: &Table, at: usize, batch: &[&BlockRows]) -> String {
    let mut arrays = vec![ArrayText::default(); table.columns.len()];
    for part in batch {
        for row in part.rows[at].open().iter() {
            arrays.iter_mut().zip(row.cells(table)).for_each(|(array, cell)| match cell {
                Cell::Null => array.push_null(),
                Cell::Text(text) => array.push_text(&text),
                Cell::Float(number) => array.push_plain(format_args!("{number:e}")),
                plain => array.push_plain(plain),
            });
        }
    }
    let values = table.columns.iter().zip(arrays).map(|(column, array)| {
        let array = literal(&array.finish());
        match column.ty {
            ColumnType::Time => format!("to_timestamp(unnest({array}::bigint[]))"),
            // The table may have been widened.
            ColumnType::Integer => format!("unnest({array}::bigint[])"),
            ty => format!("unnest({array}::{}[])", type_name(ty)),
        }
    });
    format!("insert into {target} ({}) select {}", column_list(table), values.format(", "))
}
