//! Rows as one block of ClickHouse's `Native` format. The server takes it with the least work,
//! checks its types, and refuses it whole if the request is cut short.

use alloy_primitives::U256;
use anyhow::{Context, Result};
use serde_json::Value;

use super::types::{Scalar, Type};
use crate::{
    chain::parse_number,
    model::table::{Cell, ColumnType, Rows, Table, read_numeric},
};

#[derive(Default)]
pub struct Block {
    columns: Vec<Column>,
    pub rows: usize,
}

struct Column {
    name: String,
    ty: Type,
    nulls: Vec<u8>,
    /// For each depth of an array, from the outside in: where each list ends, and the last end.
    offsets: Vec<(Vec<u8>, u64)>,
    values: Vec<u8>,
}

impl Block {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Type)>) -> Self {
        let columns = columns.into_iter().map(|(name, ty)| Column::new(name, ty));
        Self { columns: columns.collect(), rows: 0 }
    }

    /// For the columns after `chain`, which is the same throughout a database.
    pub fn of(table: &Table, types: &[Type]) -> Self {
        let names = table.columns.iter().map(|column| column.name.as_str());
        Self::new(names.zip(types.iter().copied()).skip(1))
    }

    pub fn push(&mut self, table: &Table, rows: &Rows) -> Result<()> {
        for row in rows.iter() {
            let cells = row.raw_cells().zip(&table.columns).skip(1);
            for (column, (cell, declared)) in self.columns.iter_mut().zip(cells) {
                column.push(declared.ty, cell).with_context(|| {
                    format!(
                        "in block {}, `{}` of table {} has a value that is no {}: check the \
                         sources with `squid probe`",
                        row.block_number().unwrap_or(0),
                        column.name,
                        table.name,
                        column.ty
                    )
                })?;
            }
        }
        self.rows += rows.len();
        Ok(())
    }

    /// Adds a column that has one value in all rows.
    pub fn with_constant(mut self, name: &str, value: u64) -> Self {
        let values = value.to_le_bytes().repeat(self.rows);
        self.columns.push(Column { values, ..Column::new(name, Type::plain(Scalar::UInt64)) });
        self
    }

    pub fn bytes(&self) -> usize {
        let of_column = |column: &Column| {
            let offsets = column.offsets.iter().map(|(ends, _)| ends.len());
            column.nulls.len() + offsets.sum::<usize>() + column.values.len()
        };
        self.columns.iter().map(of_column).sum()
    }

    /// The block in pieces, so that no column is copied.
    pub fn finish(self) -> Vec<Vec<u8>> {
        let (mut pieces, mut head) = (vec![], vec![]);
        write_length(&mut head, self.columns.len());
        write_length(&mut head, self.rows);
        for Column { name, ty, nulls, offsets, values } in self.columns {
            write_string(&mut head, name.as_bytes());
            write_string(&mut head, ty.to_string().as_bytes());
            pieces.extend([std::mem::take(&mut head), nulls]);
            pieces.extend(offsets.into_iter().map(|(ends, _)| ends).chain([values]));
        }
        pieces.retain(|piece| !piece.is_empty());
        pieces
    }
}

impl Column {
    fn new(name: &str, ty: Type) -> Self {
        let offsets = vec![(vec![], 0); ty.depth];
        Self { name: name.into(), ty, nulls: vec![], offsets, values: vec![] }
    }

    /// `None` if the value does not fit.
    fn push(&mut self, from: ColumnType, cell: Option<&[u8]>) -> Option<()> {
        if self.ty.is_nullable {
            self.nulls.push(cell.is_none().into());
        }
        let Some(bytes) = cell else { return self.push_json(&Value::Null, 0) };
        match from {
            ColumnType::Hex | ColumnType::Code | ColumnType::Text => {
                write_string(&mut self.values, bytes);
            }
            ColumnType::Numeric => return self.push_number(read_numeric(bytes)?),
            _ => match Cell::read(from, bytes)? {
                Cell::Text(json) if self.ty.depth > 0 => {
                    return self.push_json(&serde_json::from_str(&json).ok()?, 0);
                }
                Cell::Text(json) => write_string(&mut self.values, json.as_bytes()),
                Cell::Int(number) | Cell::UnixSeconds(number) => {
                    return self.push_number((U256::from(number.unsigned_abs()), number < 0));
                }
                Cell::Float(number) => self.values.extend(number.to_le_bytes()),
                Cell::Bool(flag) => self.values.push(flag.into()),
                Cell::Null => return None,
            },
        }
        Some(())
    }

    /// Null gives the type's default.
    fn push_json(&mut self, value: &Value, depth: usize) -> Option<()> {
        if let Some((ends, end)) = self.offsets.get_mut(depth) {
            let items = if value.is_null() { &[][..] } else { value.as_array()? };
            *end += items.len() as u64;
            ends.extend(end.to_le_bytes());
            return items.iter().try_for_each(|item| self.push_json(item, depth + 1));
        }
        match (self.ty.scalar, value) {
            (Scalar::String, Value::Null) => write_string(&mut self.values, b""),
            (Scalar::String, Value::String(text)) => {
                write_string(&mut self.values, text.as_bytes());
            }
            (Scalar::String, other) => write_string(&mut self.values, other.to_string().as_bytes()),
            (Scalar::Bool, &Value::Bool(flag)) => self.values.push(flag.into()),
            (_, Value::Null) => return self.push_number((U256::ZERO, false)),
            (_, Value::String(digits)) => return self.push_number(parse_number(digits)?),
            (_, other) => return self.push_number(parse_number(&other.to_string())?),
        }
        Some(())
    }

    fn push_number(&mut self, (magnitude, is_negative): (U256, bool)) -> Option<()> {
        let (bytes, is_signed) = match self.ty.scalar {
            Scalar::Bool => (1, false),
            Scalar::Int32 => (4, true),
            Scalar::Int64 | Scalar::DateTime64 | Scalar::Float64 => (8, true),
            Scalar::UInt64 => (8, false),
            Scalar::Int256 => (32, true),
            Scalar::UInt256 => (32, false),
            Scalar::String => return None,
        };
        let is_negative = is_negative && !magnitude.is_zero();
        let word = if is_negative { magnitude.wrapping_neg() } else { magnitude };
        let bits = if is_negative { !word } else { word }.bit_len() + usize::from(is_signed);
        (bits <= 8 * bytes && (is_signed || !is_negative))
            .then(|| self.values.extend_from_slice(&word.to_le_bytes::<32>()[..bytes]))
    }
}

fn write_length(out: &mut Vec<u8>, mut length: usize) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

fn write_string(out: &mut Vec<u8>, bytes: &[u8]) {
    write_length(out, bytes.len());
    out.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests {
    use alloy_primitives::{I256, Sign};
    use proptest::prelude::*;

    use super::*;

    fn written(scalar: Scalar, number: (U256, bool)) -> Option<Vec<u8>> {
        let mut column = Column::new("n", Type::plain(scalar));
        column.push_number(number).map(|()| column.values)
    }

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]
        #[test]
        fn a_number_is_written_exactly_or_refused(
            bits in prop::sample::select(vec![0, 5, 31, 32, 63, 64, 200, 255, 256usize]),
            less in 0..3u8,
            is_negative: bool,
        ) {
            let magnitude = (U256::ONE << bits).wrapping_sub(U256::from(less));
            let sign = if is_negative && !magnitude.is_zero() { Sign::Negative } else { Sign::Positive };
            let signed = I256::checked_from_sign_and_abs(sign, magnitude);
            let unsigned = sign.is_positive().then_some(magnitude);
            for (scalar, expected) in [
                (Scalar::Int256, signed.map(|n| n.to_le_bytes::<32>().to_vec())),
                (Scalar::UInt256, unsigned.map(|n| n.to_le_bytes::<32>().to_vec())),
                (Scalar::Int64, signed.and_then(|n| i64::try_from(n).ok()).map(|n| n.to_le_bytes().to_vec())),
                (Scalar::Int32, signed.and_then(|n| i32::try_from(n).ok()).map(|n| n.to_le_bytes().to_vec())),
                (Scalar::UInt64, unsigned.and_then(|n| u64::try_from(n).ok()).map(|n| n.to_le_bytes().to_vec())),
            ] {
                prop_assert_eq!(written(scalar, (magnitude, is_negative)), expected);
            }
        }
    }
}
