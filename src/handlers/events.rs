//! Rows as the events that handlers get, in the order of the chain.

use std::borrow::Cow;

use itertools::Itertools;
use rquickjs::{BigInt, Ctx, IntoJs, Value};

use crate::{
    model::table::{Cell, Column, ColumnType, Row, RowKind, Rows, Table},
    support::json::excerpt,
};

/// A row, with its table's place among those that have handlers.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub at: usize,
    pub table: &'a Table,
    pub row: Row<'a>,
}

/// Where an event stands, in the order of the fields.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    block: u64,
    stage: u8,
    transaction: i64,
    /// Of a call or an instruction in its transaction.
    path: Vec<i64>,
    log: Option<i64>,
    /// What else is in its table's key.
    rest: Vec<String>,
}

const CALLS: u8 = 1;
const LOGS: u8 = 2;

/// `rows` are those of each table.
pub fn in_order<'a>(tables: &'a [Table], rows: &'a [Cow<'_, Rows>]) -> Vec<Event<'a>> {
    let each = tables.iter().zip(rows).enumerate();
    let events =
        each.flat_map(|(at, (table, rows))| rows.iter().map(move |row| Event { at, table, row }));
    if matches!(tables, [only] if stage(only) == LOGS) {
        return events.collect();
    }
    let has_calls = tables.iter().any(|table| stage(table) == CALLS);
    let indexes =
        tables.iter().map(|table| transaction_of_logs(table).filter(|_| has_calls)).collect_vec();
    let mut placed = events.map(|event| (event.place(indexes[event.at]), event)).collect_vec();
    // An instruction may log after its inner ones have, and then its log stands behind them.
    let logs = placed
        .iter_mut()
        .map(|(place, _)| place)
        .filter(|it| it.log.is_some() && !it.path.is_empty());
    let mut furthest = Place::default();
    for log in logs.sorted_by_key(|it| (it.block, it.transaction, it.log)) {
        if (log.block, log.transaction) == (furthest.block, furthest.transaction)
            && log.path < furthest.path
        {
            log.path.clone_from(&furthest.path);
        }
        (furthest.block, furthest.transaction, furthest.path) =
            (log.block, log.transaction, log.path.clone());
    }
    placed.sort_by(|(one, _), (other, _)| one.cmp(other));
    placed.into_iter().map(|(_, event)| event).collect()
}

/// Within a block: its header, what is known by its transaction, logs, and reads.
fn stage(table: &Table) -> u8 {
    match table.key.get(2) {
        _ if table.meaning.kind == RowKind::Read => 3,
        Some(first) if first == "log_index" => LOGS,
        Some(_) => CALLS,
        None => 0,
    }
}

/// The column that puts a table of logs among the calls. A parameter may have taken its name.
fn transaction_of_logs(table: &Table) -> Option<usize> {
    let is_it = |column: &Column| column.name.trim_end_matches("_included") == "transaction_index";
    table.columns.iter().rposition(is_it).filter(|_| stage(table) == LOGS)
}

impl Event<'_> {
    pub fn block(self) -> u64 {
        self.row.block_number().unwrap_or_default()
    }

    fn place(self, transaction_column: Option<usize>) -> Place {
        let mut place = Place { block: self.block(), stage: stage(self.table), ..Place::default() };
        let cells = self.table.columns.iter().zip(self.row.cells(self.table)).skip(2);
        for (column, cell) in cells.filter(|(column, _)| self.table.key.contains(&column.name)) {
            match (column.name.as_str(), cell) {
                ("transaction_index", Cell::Int(index)) => place.transaction = index,
                ("log_index", Cell::Int(index)) => {
                    place.log = Some(index).filter(|&index| index >= 0);
                }
                (_, Cell::Int(index)) => place.path.push(index),
                (_, Cell::Text(path)) if column.ty == ColumnType::Json => {
                    place.path = serde_json::from_str(&path).unwrap_or_default();
                }
                (_, other) => place.rest.push(other.to_string()),
            }
        }
        if let Some(Cell::Int(transaction)) =
            transaction_column.and_then(|at| self.row.cells(self.table).nth(at))
        {
            // No source tells which of a transaction's calls has made a log.
            (place.stage, place.transaction, place.path) = (CALLS, transaction, vec![i64::MAX]);
        }
        place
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

/// What `values.ts` reads: times are milliseconds, and wide integers may be text.
pub fn value<'js>(
    ctx: &Ctx<'js>,
    column: &Column,
    cell: &Cell<'_>,
) -> rquickjs::Result<Value<'js>> {
    match (cell, column.ty) {
        (Cell::Null, _) => Ok(Value::new_null(ctx.clone())),
        (Cell::Text(json), ColumnType::Json) => ctx.json_parse(json.as_bytes()),
        (Cell::Text(text), _) => text.into_js(ctx),
        (&Cell::Int(number), ColumnType::BigInt) => {
            BigInt::from_i64(ctx.clone(), number).into_js(ctx)
        }
        (Cell::Int(number), _) => number.into_js(ctx),
        (Cell::UnixSeconds(seconds), _) => (seconds * 1000).into_js(ctx),
        (Cell::Float(number), _) => number.into_js(ctx),
        (Cell::Bool(flag), _) => flag.into_js(ctx),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_of_instructions_come_as_they_were_made_however_they_are_given() {
        let mut table = Table::for_test();
        table.push_key("transaction_index", ColumnType::Integer);
        table.push_key("instruction_address", ColumnType::Json);
        table.push_key("log_index", ColumnType::Integer);
        let made = [("[0]", 3), ("[0, 0]", 5), ("[0]", 7), ("[0, 1]", -1), ("[1]", 9)];
        for given in made.iter().permutations(made.len()) {
            let mut rows = Rows::default();
            for (path, log) in given {
                _ = rows.push::<()>(&table, "", 1, |row| {
                    row.integer(0);
                    row.json(path);
                    row.integer(*log);
                    Ok(())
                });
            }
            let (tables, rows) = ([table.clone()], [Cow::Owned(rows)]);
            let logs = in_order(&tables, &rows)
                .into_iter()
                .filter_map(|event| event.row.cells(&table).last());
            assert_eq!(logs.collect_vec(), made.map(|(_, log)| Cell::Int(log.into())));
        }
    }
}
