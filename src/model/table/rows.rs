//! Rows, held in the tuple format of Postgres's binary `COPY`, so that the main store sends them as
//! they are.

use std::borrow::Cow;

use alloy_primitives::U256;

use super::{Column, ColumnType, Table, numeric};

/// Seconds from 1970 to 2000, where Postgres starts to count.
const POSTGRES_EPOCH: i64 = 946_684_800;
const JSONB_VERSION: u8 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    pub(super) bytes: Vec<u8>,
    pub(super) count: usize,
    /// Whether some index takes 8 bytes.
    pub(super) is_wide: bool,
}

impl Rows {
    /// Appends the row that `fill` writes after `chain` and `block_number`, or nothing if `fill`
    /// fails.
    pub fn push<E>(
        &mut self,
        table: &Table,
        chain: &str,
        block: u64,
        fill: impl FnOnce(&mut RowWriter<'_>) -> Result<(), E>,
    ) -> Result<Row<'_>, E> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&(table.columns.len() as i16).to_be_bytes());
        let mut row = RowWriter { bytes: &mut self.bytes, is_wide: false };
        row.text(chain);
        row.big_int(block as i64);
        if let Err(error) = fill(&mut row) {
            self.bytes.truncate(start);
            return Err(error);
        }
        self.is_wide |= row.is_wide;
        self.count += 1;
        Ok(Row(&self.bytes[start + 2..]))
    }

    /// The rows as [`Table::widened`] takes them. `table` may be that one, or the plan's.
    pub fn widened(&self, table: &Table) -> Self {
        let are_indexes: Vec<_> = table.columns.iter().map(Column::is_position).collect();
        let mut bytes = Vec::with_capacity(self.bytes.len() + 8 * self.count);
        for Row(mut rest) in self.iter() {
            bytes.extend_from_slice(&(table.columns.len() as i16).to_be_bytes());
            let mut row = RowWriter { bytes: &mut bytes, is_wide: false };
            for &is_index in &are_indexes {
                match take_cell(&mut rest).flatten().map(|cell| (cell, cell.try_into())) {
                    Some((_, Ok(narrow))) if is_index => {
                        row.big_int(i32::from_be_bytes(narrow).into());
                    }
                    Some((cell, _)) => row.cell(&[cell]),
                    None => row.null(),
                }
            }
        }
        Self { bytes, ..*self }
    }

    /// The tuples of a binary `COPY`.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        let rows = Self { bytes, ..Self::default() };
        Self { count: rows.iter().count(), ..rows }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The rows are in the order of their blocks.
    pub fn before_block(&self, number: u64) -> Self {
        let kept = self.iter().take_while(|row| row.block_number() < Some(number));
        let (count, length) = kept.fold((0, 0), |(count, length), row| {
            (count + 1, length + size_of::<i16>() + row.0.len())
        });
        let mut rows = self.clone();
        rows.bytes.truncate(length);
        rows.count = count;
        rows
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        let mut rest = self.bytes.as_slice();
        std::iter::from_fn(move || {
            let (width, cells) = rest.split_first_chunk()?;
            rest = cells;
            for _ in 0..i16::from_be_bytes(*width) {
                take_cell(&mut rest)?;
            }
            Some(Row(&cells[..cells.len() - rest.len()]))
        })
    }
}

impl FromIterator<Self> for Rows {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().fold(Self::default(), |mut all, part| {
            all.bytes.extend(part.bytes);
            Self { count: all.count + part.count, is_wide: all.is_wide || part.is_wide, ..all }
        })
    }
}

/// Writes a row's values, in the order of the table's columns.
pub struct RowWriter<'a> {
    bytes: &'a mut Vec<u8>,
    is_wide: bool,
}

impl RowWriter<'_> {
    pub fn null(&mut self) {
        self.bytes.extend_from_slice(&(-1i32).to_be_bytes());
    }

    /// The text must hold no NUL.
    pub fn text(&mut self, text: &str) {
        self.cell(&[text.as_bytes()]);
    }

    /// From lowercase hex digits without their prefix.
    pub fn hex(&mut self, digits: &str) {
        self.cell(&[b"0x", digits.as_bytes()]);
    }

    pub fn integer(&mut self, value: i32) {
        self.cell(&[&value.to_be_bytes()]);
    }

    /// An item's index in its block, which takes 8 bytes only if it must.
    pub fn position(&mut self, value: i64) {
        if let Ok(narrow) = i32::try_from(value) {
            return self.integer(narrow);
        }
        self.is_wide = true;
        self.big_int(value);
    }

    pub fn big_int(&mut self, value: i64) {
        self.cell(&[&value.to_be_bytes()]);
    }

    pub fn numeric(&mut self, magnitude: U256, negative: bool) {
        numeric::write(self.bytes, magnitude, negative);
    }

    /// Writes a whole number as `ty`, which must be wide enough for it.
    pub fn number(&mut self, ty: ColumnType, magnitude: U256, negative: bool) {
        let low = magnitude.as_limbs()[0] as i64;
        let small = if negative { low.wrapping_neg() } else { low };
        match ty {
            ColumnType::Integer => self.integer(small as i32),
            ColumnType::BigInt => self.big_int(small),
            _ => self.numeric(magnitude, negative),
        }
    }

    pub fn float(&mut self, value: f64) {
        self.cell(&[&value.to_be_bytes()]);
    }

    pub fn boolean(&mut self, value: bool) {
        self.cell(&[&[u8::from(value)]]);
    }

    pub fn time(&mut self, unix_seconds: i64) {
        self.big_int((unix_seconds - POSTGRES_EPOCH) * 1_000_000);
    }

    pub fn json(&mut self, json: &str) {
        self.cell(&[&[JSONB_VERSION], json.as_bytes()]);
    }

    /// Writes what [`Cell::read`] gives back. A numeric's text must be a whole number.
    pub fn put(&mut self, column: &Column, cell: &Cell<'_>) {
        match (cell, column.ty) {
            (Cell::Null, _) => self.null(),
            (Cell::Text(json), ColumnType::Json) => self.json(json),
            (Cell::Text(text), ColumnType::Numeric) => {
                self.numeric(
                    text.trim_start_matches('-').parse().unwrap_or_default(),
                    text.starts_with('-'),
                );
            }
            (Cell::Text(text), _) => self.text(text),
            (&Cell::Int(number), ColumnType::Integer) => self.position(number),
            (&Cell::Int(number), _) => self.big_int(number),
            (&Cell::Float(number), _) => self.float(number),
            (&Cell::Bool(flag), _) => self.boolean(flag),
            (&Cell::UnixSeconds(seconds), _) => self.time(seconds),
        }
    }

    #[inline]
    fn cell(&mut self, parts: &[&[u8]]) {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.bytes.extend_from_slice(&(length as i32).to_be_bytes());
        for part in parts {
            self.bytes.extend_from_slice(part);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a>(&'a [u8]);

impl<'a> Row<'a> {
    pub fn cells(self, table: &'a Table) -> impl Iterator<Item = Cell<'a>> {
        let mut rest = self.0;
        table.columns.iter().map_while(move |column| {
            take_cell(&mut rest).map(|bytes| {
                bytes.and_then(|bytes| Cell::read(column.ty, bytes)).unwrap_or(Cell::Null)
            })
        })
    }

    /// The value of a text column.
    pub fn text(self, column: usize) -> Option<&'a str> {
        str::from_utf8(self.bytes(column)?).ok()
    }

    /// The text of a JSON column.
    pub fn json(self, column: usize) -> Option<&'a str> {
        str::from_utf8(self.bytes(column)?.strip_prefix(&[JSONB_VERSION])?).ok()
    }

    pub fn block_number(self) -> Option<u64> {
        self.bytes(1)?.try_into().ok().map(u64::from_be_bytes)
    }

    /// The values as they are held, with `None` for null.
    pub fn raw_cells(self) -> impl Iterator<Item = Option<&'a [u8]>> {
        let mut rest = self.0;
        std::iter::from_fn(move || take_cell(&mut rest))
    }

    fn bytes(self, column: usize) -> Option<&'a [u8]> {
        self.raw_cells().nth(column)?
    }
}

fn take_cell<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let (length, after) = rest.split_first_chunk()?;
    *rest = after;
    match usize::try_from(i32::from_be_bytes(*length)) {
        Ok(length) => rest.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

/// A value read back from a row. Numerics and JSON come as their text.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    Text(Cow<'a, str>),
    Int(i64),
    Float(f64),
    Bool(bool),
    UnixSeconds(i64),
}

impl<'a> Cell<'a> {
    /// From Postgres's binary form.
    pub fn read(ty: ColumnType, bytes: &'a [u8]) -> Option<Self> {
        let long = || bytes.try_into().ok().map(i64::from_be_bytes);
        Some(match ty {
            ColumnType::Hex | ColumnType::Code | ColumnType::Text => {
                Self::Text(str::from_utf8(bytes).ok()?.into())
            }
            ColumnType::Json => Self::Text(str::from_utf8(bytes.get(1..)?).ok()?.into()),
            ColumnType::Numeric => Self::Text(numeric::to_decimal(bytes).into()),
            ColumnType::Integer | ColumnType::BigInt => Self::Int(match bytes.try_into() {
                Ok(narrow) => i32::from_be_bytes(narrow).into(),
                Err(_) => long()?,
            }),
            ColumnType::Float => Self::Float(f64::from_be_bytes(bytes.try_into().ok()?)),
            ColumnType::Bool => Self::Bool(bytes == [1]),
            ColumnType::Time => Self::UnixSeconds(long()? / 1_000_000 + POSTGRES_EPOCH),
        })
    }
}

impl Cell<'_> {
    pub fn into_owned(self) -> Cell<'static> {
        match self {
            Self::Null => Cell::Null,
            Self::Text(text) => Cell::Text(text.into_owned().into()),
            Self::Int(number) => Cell::Int(number),
            Self::Float(number) => Cell::Float(number),
            Self::Bool(flag) => Cell::Bool(flag),
            Self::UnixSeconds(seconds) => Cell::UnixSeconds(seconds),
        }
    }
}

impl std::fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Text(text) => text.fmt(f),
            Self::Int(number) | Self::UnixSeconds(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Bool(flag) => flag.fmt(f),
        }
    }
}
