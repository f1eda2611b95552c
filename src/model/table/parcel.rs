//! Rows that wait for a store.

use std::{borrow::Cow, sync::Arc};

use super::Rows;

/// Less than this is not worth compressing.
const SMALLEST_PACKED: usize = 16 << 10;
/// Packed rows weigh at least this fraction of their size, so that a transaction's size stays
/// bounded too.
const BEST_RATIO: usize = 4;

/// A clone shares the rows.
#[derive(Clone, Debug)]
pub enum Parcel {
    Plain(Arc<Rows>),
    Packed { compressed: Arc<[u8]>, count: usize, size: usize, is_wide: bool },
}

impl Parcel {
    pub fn plain(mut rows: Rows) -> Self {
        rows.bytes.shrink_to_fit();
        Self::Plain(rows.into())
    }

    /// Lets a batch of the same weight hold several times the rows.
    pub fn packed(rows: Rows) -> Self {
        let size = rows.bytes.len();
        match (size >= SMALLEST_PACKED).then(|| zstd::bulk::compress(&rows.bytes, 1)) {
            Some(Ok(compressed)) => Self::Packed {
                compressed: compressed.as_slice().into(),
                count: rows.count,
                size,
                is_wide: rows.is_wide,
            },
            _ => Self::plain(rows),
        }
    }

    pub fn open(&self) -> Cow<'_, Rows> {
        match self {
            Self::Plain(rows) => Cow::Borrowed(rows),
            &Self::Packed { ref compressed, count, size, is_wide } => Cow::Owned(Rows {
                bytes: zstd::bulk::decompress(compressed, size).expect("it was packed here"),
                count,
                is_wide,
            }),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Plain(rows) => rows.count,
            Self::Packed { count, .. } => *count,
        }
    }

    /// Of the rows once they are opened, in bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Plain(rows) => rows.bytes.len(),
            Self::Packed { size, .. } => *size,
        }
    }

    /// Whether some index needs 64 bits, so that only [`Table::widened`](super::Table::widened)
    /// holds the rows.
    pub fn is_wide(&self) -> bool {
        match self {
            Self::Plain(rows) => rows.is_wide,
            Self::Packed { is_wide, .. } => *is_wide,
        }
    }

    pub fn is_clone_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Plain(own), Self::Plain(other)) => Arc::ptr_eq(own, other),
            (Self::Packed { compressed: own, .. }, Self::Packed { compressed: other, .. }) => {
                Arc::ptr_eq(own, other)
            }
            _ => false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What it counts against a queue, in bytes.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Plain(rows) => rows.bytes.len(),
                Self::Packed { compressed, size, .. } => compressed.len().max(size / BEST_RATIO),
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::table::{Cell, ColumnType, Table};

    #[test]
    fn an_index_takes_8_bytes_only_where_it_must_or_is_widened() {
        let mut table = Table::for_test();
        table.push_key("log_index", ColumnType::Integer);
        table.push_key("tick", ColumnType::Integer);
        let rows = |indexes: &[i64], write: fn(&mut super::super::RowWriter<'_>, i64)| {
            let mut rows = Rows::default();
            for &index in indexes.iter().cycle().take(1000) {
                _ = rows.push::<()>(&table, "eth", 7, |row| {
                    write(row, index);
                    row.integer(-3);
                    Ok(())
                });
            }
            rows
        };
        let (indexes, wide) = ([5, 1 << 31], table.widened());
        let mixed = rows(&indexes, |row, index| row.position(index));
        assert!(!Parcel::packed(rows(&[i32::MAX.into()], |row, at| row.position(at))).is_wide());
        assert!(Parcel::packed(mixed.clone()).is_wide() && Parcel::plain(mixed.clone()).is_wide());
        let types = [2, 3].map(|at| wide.columns[at].ty);
        assert_eq!(types, [ColumnType::BigInt, ColumnType::Integer]);
        for table in [&table, &wide] {
            let all_wide = rows(&indexes, |row, index| row.big_int(index));
            assert_eq!(mixed.widened(table).as_bytes(), all_wide.as_bytes());
            let read: Vec<_> = mixed.iter().filter_map(|row| row.cells(table).nth(2)).collect();
            assert_eq!(read[..2], indexes.map(Cell::Int));
        }
    }

    #[test]
    fn packing_loses_nothing_and_never_makes_rows_weightless() {
        let (table, mut rows) = (Table::for_test(), Rows::default());
        (0..10_000).for_each(|_| _ = rows.push::<()>(&table, "eth", 7, |_| Ok(())));
        let parcel = Parcel::packed(rows.clone());
        assert_eq!((parcel.len(), &*parcel.open()), (10_000, &rows));
        assert!((rows.bytes.len() / BEST_RATIO..rows.bytes.len() / 2).contains(&parcel.weight()));
    }
}
