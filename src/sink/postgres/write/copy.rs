//! Binary `COPY`.

use sqlx::PgConnection;

use crate::{
    model::{BlockRows, table::Table},
    sink::postgres::ddl::table_ddl::column_list,
};

const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// The server starts on a message only when it has all of it.
const MESSAGE_BYTES: usize = 64 << 10;

/// Sends the batch' rows of one table, the plan's `at`th, to `target`.
pub async fn copy(
    connection: &mut PgConnection,
    target: &str,
    table: &Table,
    at: usize,
    batch: &[&BlockRows],
) -> sqlx::Result<()> {
    if !has_rows(at, batch) {
        return Ok(());
    }
    let mut stream = connection
        .copy_in_raw(&format!("copy {target} ({}) from stdin (format binary)", column_list(table)))
        .await?;
    let mut message = HEADER.to_vec();
    for part in batch {
        for piece in part.rows[at].open().as_bytes().chunks(MESSAGE_BYTES) {
            message.extend_from_slice(piece);
            if message.len() >= MESSAGE_BYTES {
                stream.send(message.as_slice()).await?;
                message.clear();
            }
        }
    }
    message.extend_from_slice(&(-1i16).to_be_bytes());
    stream.send(message).await?;
    stream.finish().await.map(drop)
}

pub fn has_rows(at: usize, batch: &[&BlockRows]) -> bool {
    batch.iter().any(|part| !part.rows[at].is_empty())
}
