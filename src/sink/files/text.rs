//! CSV and JSON Lines.

use std::{
    fs::File,
    io::{BufWriter, Write},
};

use anyhow::Result;
use itertools::Itertools;

use super::{FileFormat, chunk::TableFile};
use crate::model::table::{RowText, Rows, Table, csv_field};

pub struct TextFile {
    out: BufWriter<File>,
    text: RowText,
}

impl TextFile {
    pub fn new(file: File, table: &Table, format: FileFormat) -> Result<Self> {
        let mut out = BufWriter::with_capacity(64 << 10, file);
        if format != FileFormat::Csv {
            return Ok(Self { out, text: RowText::json(table) });
        }
        writeln!(
            out,
            "{}",
            table.columns.iter().map(|column| csv_field(&column.name, true)).join(",")
        )?;
        Ok(Self { out, text: RowText::csv(table) })
    }
}

impl TableFile for TextFile {
    fn write(&mut self, table: &Table, rows: &[Rows]) -> Result<()> {
        for row in rows.iter().flat_map(Rows::iter) {
            self.text.write(&mut self.out, row.cells(table))?;
            self.out.write_all(b"\n")?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<File> {
        Ok(self.out.into_inner()?)
    }
}
