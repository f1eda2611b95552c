//! Rows that wait for a store.

use std::borrow::Cow;

use super::Rows;

/// Less than this is not worth compressing.
const SMALLEST_PACKED: usize = 16 << 10;
/// Packed rows weigh at least this fraction of their size, so that a transaction's size stays
/// bounded too.
const BEST_RATIO: usize = 4;

#[derive(Debug)]
pub enum Parcel {
    Plain(Rows),
    Packed { compressed: Box<[u8]>, count: usize, size: usize },
}

impl Parcel {
    pub fn plain(mut rows: Rows) -> Self {
        rows.bytes.shrink_to_fit();
        Self::Plain(rows)
    }

    /// Lets a batch of the same weight hold several times the rows.
    pub fn packed(rows: Rows) -> Self {
        let size = rows.bytes.len();
        match (size >= SMALLEST_PACKED).then(|| zstd::bulk::compress(&rows.bytes, 1)) {
            Some(Ok(compressed)) => {
                Self::Packed { compressed: compressed.as_slice().into(), count: rows.count, size }
            }
            _ => Self::plain(rows),
        }
    }

    pub fn open(&self) -> Cow<'_, Rows> {
        match self {
            Self::Plain(rows) => Cow::Borrowed(rows),
            &Self::Packed { ref compressed, count, size } => Cow::Owned(Rows {
                bytes: zstd::bulk::decompress(compressed, size).expect("it was packed here"),
                count,
            }),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Plain(Rows { count, .. }) | Self::Packed { count, .. } => *count,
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
    use crate::model::table::Table;

    #[test]
    fn packing_loses_nothing_and_never_makes_rows_weightless() {
        let (table, mut rows) = (Table::for_test(), Rows::default());
        (0..10_000).for_each(|_| _ = rows.push::<()>(&table, "eth", 7, |_| Ok(())));
        let parcel = Parcel::packed(rows.clone());
        assert_eq!((parcel.len(), &*parcel.open()), (10_000, &rows));
        assert!((rows.bytes.len() / BEST_RATIO..rows.bytes.len() / 2).contains(&parcel.weight()));
    }
}
