//! Rows as the events that handlers get, in the order of the chain.

use std::io::Write;

use itertools::Itertools;

use crate::{
    model::table::{Cell, ColumnType, Row, RowKind, Rows, Table},
    support::json::excerpt,
};

/// A row, with its table's place among those that have handlers.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub at: usize,
    pub table: &'a Table,
    pub row: Row<'a>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum KeyPart {
    Number(i64),
    Text(String),
}

pub fn in_order(tables: &[(Table, Rows)]) -> Vec<Event<'_>> {
    let each = tables.iter().enumerate();
    let mut events = each
        .flat_map(|(at, (table, rows))| rows.iter().map(move |row| Event { at, table, row }))
        .collect_vec();
    if !matches!(tables, [(only, _)] if only.meaning.kind == RowKind::Event) {
        events.sort_by_cached_key(|event| (event.block(), stage(event.table), event.key()));
    }
    events
}

/// Within a block: its header, what is known by its transaction, logs, and reads.
fn stage(table: &Table) -> u8 {
    match table.key.get(2) {
        _ if table.meaning.kind == RowKind::Read => 3,
        Some(first) if first == "log_index" => 2,
        Some(_) => 1,
        None => 0,
    }
}

impl Event<'_> {
    pub fn block(self) -> u64 {
        self.row.block_number().unwrap_or_default()
    }

    fn key(self) -> Vec<KeyPart> {
        let cells = self.table.columns.iter().zip(self.row.cells(self.table)).skip(2);
        let parts = cells.filter(|(column, _)| self.table.key.contains(&column.name));
        let split = |(_, cell): (_, Cell<'_>)| match cell {
            Cell::Int(number) => vec![KeyPart::Number(number)],
            other => match serde_json::from_str::<Vec<i64>>(&other.to_string()) {
                Ok(path) => path.into_iter().map(KeyPart::Number).collect(),
                Err(_) => vec![KeyPart::Text(other.to_string())],
            },
        };
        parts.flat_map(split).collect()
    }

    /// For an error.
    pub fn describe(self) -> String {
        let cell = |name: &str| self.row.cells(self.table).nth(self.table.column(name)?);
        let places = ["transaction_hash", "transaction_index", "log_index"].into_iter();
        let places = places.filter_map(|name| {
            Some(format!(
                ", {} {}",
                name.trim_end_matches("_hash").replace('_', " "),
                excerpt(&cell(name)?.to_string())
            ))
        });
        format!("table {}, block {}{}", self.table.name, self.block(), places.format(""))
    }
}

/// A JSON list, in which times are milliseconds and integers that may be wide are strings.
pub fn to_json(table: &Table, row: Row<'_>) -> Vec<u8> {
    let mut json = Vec::with_capacity(512);
    for (column, cell) in table.columns.iter().zip(row.cells(table)) {
        json.push(if json.is_empty() { b'[' } else { b',' });
        // A vector takes all that it is given.
        let _ = match (cell, column.ty) {
            (Cell::Text(text), ColumnType::Json) => json.write_all(text.as_bytes()),
            (Cell::Text(text), _) => serde_json::to_writer(&mut json, &text).map_err(Into::into),
            (Cell::Int(number), ColumnType::BigInt) => write!(json, "\"{number}\""),
            (Cell::UnixSeconds(seconds), _) => write!(json, "{}", seconds * 1000),
            (plain, _) => write!(json, "{plain}"),
        };
    }
    json.push(b']');
    json
}
