//! CSV and JSON Lines.

use std::{
    borrow::Cow,
    fs::File,
    io::{BufWriter, Write},
};

use anyhow::Result;
use chrono::{DateTime, SecondsFormat};
use itertools::Itertools;

use super::{FileFormat, chunk::TableFile};
use crate::model::table::{Cell, ColumnType, Rows, Table};

pub struct TextFile {
    out: BufWriter<File>,
    /// What goes before each column's value, and after the last.
    leads: Vec<String>,
    end: &'static str,
    is_csv: bool,
    /// The rows of a block share their time.
    time: (i64, String),
}

impl TextFile {
    pub fn new(file: File, table: &Table, format: FileFormat) -> Result<Self> {
        let (mut out, is_csv) =
            (BufWriter::with_capacity(64 << 10, file), format == FileFormat::Csv);
        if is_csv {
            writeln!(
                out,
                "{}",
                table.columns.iter().map(|column| csv_field(&column.name, true)).join(",")
            )?;
        }
        let lead = |(at, name): (usize, &String)| match (is_csv, at) {
            (true, 0) => String::new(),
            (true, _) => ",".into(),
            (false, _) => {
                format!("{}{}:", if at == 0 { '{' } else { ',' }, serde_json::json!(name))
            }
        };
        let leads = table.columns.iter().map(|column| &column.name).enumerate().map(lead).collect();
        Ok(Self {
            out,
            leads,
            end: if is_csv { "\n" } else { "}\n" },
            is_csv,
            time: (i64::MIN, String::new()),
        })
    }

    fn write_cell(&mut self, cell: Cell<'_>, ty: ColumnType) -> Result<()> {
        let (out, quote) = (&mut self.out, if self.is_csv { "" } else { "\"" });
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

impl TableFile for TextFile {
    fn write(&mut self, table: &Table, rows: &[Rows]) -> Result<()> {
        for row in rows.iter().flat_map(Rows::iter) {
            for (at, (cell, column)) in row.cells(table).zip(&table.columns).enumerate() {
                self.out.write_all(self.leads[at].as_bytes())?;
                self.write_cell(cell, column.ty)?;
            }
            self.out.write_all(self.end.as_bytes())?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<File> {
        Ok(self.out.into_inner()?)
    }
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
