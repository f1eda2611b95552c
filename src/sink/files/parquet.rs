//! Parquet.

use std::{fs::File, sync::Arc};

use anyhow::Result;
use bytes::Bytes;
use parquet::{
    basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical, ZstdLevel},
    column::writer::ColumnWriter,
    data_type::ByteArray,
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::types::Type,
};

use super::chunk::TableFile;
use crate::model::table::{Cell, Column, ColumnType, Rows, Table};

/// Hashes and amounts seldom repeat, and a small dictionary gives up on them early.
const DICTIONARY_BYTES: usize = 256 << 10;

pub struct ParquetFile(SerializedFileWriter<File>);

impl ParquetFile {
    pub fn new(file: File, table: &Table) -> Result<Self> {
        let fields = table.columns.iter().map(field).collect::<Result<_>>()?;
        let schema = Type::group_type_builder(&table.name).with_fields(fields).build()?;
        let compression = Compression::ZSTD(ZstdLevel::try_new(1)?);
        let properties = WriterProperties::builder()
            .set_compression(compression)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .build();
        Ok(Self(SerializedFileWriter::new(file, schema.into(), properties.into())?))
    }
}

fn field(column: &Column) -> Result<Arc<Type>> {
    let (physical, logical) = match column.ty {
        // A uint256 has 78 digits, and readers' decimals end at 38 or 76.
        ColumnType::Hex | ColumnType::Code | ColumnType::Text | ColumnType::Numeric => {
            (Physical::BYTE_ARRAY, Some(LogicalType::String))
        }
        ColumnType::Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        ColumnType::Integer => (Physical::INT32, None),
        ColumnType::BigInt => (Physical::INT64, None),
        ColumnType::Float => (Physical::DOUBLE, None),
        ColumnType::Bool => (Physical::BOOLEAN, None),
        ColumnType::Time => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MILLIS))),
    };
    let repetition = if column.nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
    Ok(Type::primitive_type_builder(&column.name, physical)
        .with_logical_type(logical)
        .with_repetition(repetition)
        .build()?
        .into())
}

/// One column of a row group.
#[derive(Clone, Default)]
struct Values {
    present: Vec<i16>,
    /// Whole numbers, flags and times, or the ends of the texts.
    numbers: Vec<i64>,
    floats: Vec<f64>,
    text: Vec<u8>,
}

impl Values {
    fn push(&mut self, cell: Cell<'_>) {
        self.present.push((cell != Cell::Null).into());
        match cell {
            Cell::Null => {}
            Cell::Text(text) => {
                self.text.extend_from_slice(text.as_bytes());
                self.numbers.push(self.text.len() as i64);
            }
            Cell::Int(number) => self.numbers.push(number),
            Cell::UnixSeconds(seconds) => self.numbers.push(seconds * 1000),
            Cell::Bool(flag) => self.numbers.push(flag.into()),
            Cell::Float(number) => self.floats.push(number),
        }
    }

    fn write(
        self,
        writer: &mut ColumnWriter<'_>,
        nullable: bool,
    ) -> parquet::errors::Result<usize> {
        let (present, numbers) =
            (nullable.then_some(self.present.as_slice()), self.numbers.iter().copied());
        match writer {
            ColumnWriter::BoolColumnWriter(writer) => writer.write_batch(
                &numbers.map(|flag| flag != 0).collect::<Vec<_>>(),
                present,
                None,
            ),
            ColumnWriter::Int32ColumnWriter(writer) => writer.write_batch(
                &numbers.map(|number| number as i32).collect::<Vec<_>>(),
                present,
                None,
            ),
            ColumnWriter::Int64ColumnWriter(writer) => {
                writer.write_batch(&self.numbers, present, None)
            }
            ColumnWriter::DoubleColumnWriter(writer) => {
                writer.write_batch(&self.floats, present, None)
            }
            ColumnWriter::ByteArrayColumnWriter(writer) => {
                let (text, mut start) = (Bytes::from(self.text), 0);
                let values = numbers.map(|end| {
                    ByteArray::from(
                        text.slice(std::mem::replace(&mut start, end as usize)..end as usize),
                    )
                });
                writer.write_batch(&values.collect::<Vec<_>>(), present, None)
            }
            _ => unreachable!("no column has another type"),
        }
    }
}

impl TableFile for ParquetFile {
    fn write(&mut self, table: &Table, rows: &[Rows]) -> Result<()> {
        let mut columns = vec![Values::default(); table.columns.len()];
        for row in rows.iter().flat_map(Rows::iter) {
            columns.iter_mut().zip(row.cells(table)).for_each(|(values, cell)| values.push(cell));
        }
        let mut group = self.0.next_row_group()?;
        for (values, column) in columns.into_iter().zip(&table.columns) {
            let mut writer = group.next_column()?.expect("the schema has every column");
            values.write(writer.untyped(), column.nullable)?;
            writer.close()?;
        }
        group.close()?;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<File> {
        Ok(self.0.into_inner()?)
    }
}
