//! The JSON that a receiver gets.

use bytes::Bytes;
use serde_json::json;

use super::page::Page;

pub struct Message {
    pub body: Bytes,
    pub rows: usize,
    /// What tells it from a cursor's other messages.
    pub(super) label: String,
}

/// Some rows of each table.
type Part<'a> = Vec<Vec<&'a [u8]>>;

impl Message {
    pub(super) fn rollback(chain: &str, to: i64) -> Self {
        let body = json!({"type": "rollback", "chain": chain, "to": to}).to_string().into();
        Self { body, rows: 0, label: format!("rollback {to}") }
    }

    /// One, unless a block alone is too large. Its further parts are `from` the block after it, so
    /// that a receiver drops nothing for them.
    pub(super) fn of_page(chain: &str, first: i64, page: &Page, most_bytes: usize) -> Vec<Self> {
        let parts = split(page, most_bytes);
        let message = |(at, part): (usize, &Part<'_>)| {
            let (from, to) = (if at == 0 { first } else { page.last + 1 }, page.last);
            let mut head = json!({"type": "blocks", "chain": chain, "from": from, "to": to});
            if parts.len() > 1 {
                (head["part"], head["parts"]) = ((at + 1).into(), parts.len().into());
            }
            let label = head.to_string();
            let mut body = Vec::with_capacity(page.bytes().min(most_bytes) + 256);
            body.extend_from_slice(label.trim_end_matches('}').as_bytes());
            body.extend_from_slice(br#","rows":{"#);
            for (at, (table, rows)) in page.tables.iter().zip(part).enumerate() {
                body.extend(
                    format!("{}{}:[", if at == 0 { "" } else { "," }, json!(table.name)).bytes(),
                );
                for row in rows {
                    body.extend_from_slice(row);
                    body.push(b',');
                }
                body.pop_if(|last| *last == b',');
                body.push(b']');
            }
            body.extend_from_slice(b"}}");
            Self { body: body.into(), rows: part.iter().map(Vec::len).sum(), label }
        };
        parts.iter().enumerate().map(message).collect()
    }
}

fn split(page: &Page, most_bytes: usize) -> Vec<Part<'_>> {
    let (mut parts, mut bytes) = (vec![], 0);
    for (at, table) in page.tables.iter().enumerate() {
        for row in table.rows() {
            bytes += row.len() + 1;
            if parts.is_empty() || bytes > most_bytes {
                parts.push(vec![vec![]; page.tables.len()]);
                bytes = row.len() + 1;
            }
            parts.last_mut().into_iter().for_each(|part| part[at].push(row));
        }
    }
    parts
}
