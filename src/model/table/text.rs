//! Rows as CSV and as JSON.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use chrono::{DateTime, SecondsFormat};

use super::{Cell, ColumnType, Table};

pub struct RowText {
    /// Each column's type, and what goes before its value.
    columns: Vec<(ColumnType, String)>,
    is_csv: bool,
    /// The rows of a block share their time.
    time: (i64, String),
}

impl RowText {
    pub fn csv(table: &Table) -> Self {
        Self::new(table, true, |at, _| if at == 0 { "" } else { "," }.into())
    }

    pub fn json(table: &Table) -> Self {
        Self::new(table, false, |at, name| {
            format!("{}{}:", if at == 0 { '{' } else { ',' }, serde_json::json!(name))
        })
    }

    fn new(table: &Table, is_csv: bool, lead: fn(usize, &str) -> String) -> Self {
        let columns = table.columns.iter().enumerate().map(|(at, it)| (it.ty, lead(at, &it.name)));
        Self { columns: columns.collect(), is_csv, time: (i64::MIN, String::new()) }
    }

    /// One row, with no line's end.
    pub fn write<'a>(
        &mut self,
        out: &mut impl Write,
        cells: impl Iterator<Item = Cell<'a>>,
    ) -> io::Result<()> {
        for (at, cell) in cells.enumerate() {
            let (ty, lead) = &self.columns[at];
            out.write_all(lead.as_bytes())?;
            self.write_cell(out, cell, *ty)?;
        }
        out.write_all(if self.is_csv { b"" } else { b"}" })
    }

    fn write_cell(
        &mut self,
        out: &mut impl Write,
        cell: Cell<'_>,
        ty: ColumnType,
    ) -> io::Result<()> {
        let quote = if self.is_csv { "" } else { "\"" };
        match (cell, ty) {
            (Cell::Null, _) if self.is_csv => {}
            (Cell::Text(text), ColumnType::Hex | ColumnType::Numeric) => {
                [quote, &text, quote].iter().try_for_each(|part| out.write_all(part.as_bytes()))?;
            }
            (Cell::Text(text), _) if self.is_csv => {
                out.write_all(csv_field(&text, true).as_bytes())?;
            }
            (Cell::Text(text), ColumnType::Text | ColumnType::Code) => {
                serde_json::to_writer(out, &text)?;
            }
            (Cell::UnixSeconds(seconds), _) => {
                if self.time.0 != seconds {
                    let time = DateTime::from_timestamp(seconds, 0)
                        .unwrap_or_default()
                        .to_rfc3339_opts(SecondsFormat::Secs, true);
                    self.time = (seconds, format!("{quote}{time}{quote}"));
                }
                out.write_all(self.time.1.as_bytes())?;
            }
            (plain, _) => write!(out, "{plain}")?,
        }
        Ok(())
    }
}

/// Text that a spreadsheet would run gets a leading apostrophe, and so does text that has one, so
/// that removing one always gives the original back. Empty text is quoted, to differ from null.
pub fn csv_field(value: &str, is_text: bool) -> Cow<'_, str> {
    let is_risky = value.starts_with(['\'', '\t', '\r', '\n'])
        || value.trim_start().starts_with(['=', '+', '-', '@']);
    let guarded: Cow<'_, str> =
        if is_text && is_risky { format!("'{value}").into() } else { value.into() };
    if guarded.is_empty()
        || guarded.bytes().any(|byte| matches!(byte, b',' | b';' | b'"' | b'\t' | b'\r' | b'\n'))
    {
        return format!("\"{}\"", guarded.replace('"', "\"\"")).into();
    }
    guarded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_stay_text_and_can_be_restored() {
        let written =
            ["=1+1", " @x", "'quoted", "a,\"b\"", "", "plain"].map(|text| csv_field(text, true));
        assert_eq!(written, ["'=1+1", "' @x", "''quoted", "\"a,\"\"b\"\"\"", "\"\"", "plain"]);
        assert_eq!(csv_field("-5", false), "-5");
    }
}
