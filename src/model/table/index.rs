//! Secondary indexes.

use super::{ColumnType, Table};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Index {
    pub table: String,
    pub columns: Vec<String>,
    pub kind: IndexKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IndexKind {
    Ordered,
    Unique,
    /// Over one column whose values can be of any length.
    LongText,
    Json,
    /// Over the items of an array.
    Items,
    /// Over a text, as the number that it spells.
    Digits,
}

impl Index {
    pub fn on(table: &Table, columns: &[usize]) -> Result<Self, String> {
        let columns: Vec<_> = columns.iter().map(|&at| &table.columns[at]).collect();
        let kind = match (
            columns.len(),
            columns.iter().find(|column| column.is_long() && !table.key.contains(&column.name)),
        ) {
            (0, _) => return Err("an index needs a column: name one".into()),
            (_, None) => IndexKind::Ordered,
            (1, Some(long)) if long.ty == ColumnType::Json => IndexKind::Json,
            (1, Some(_)) => IndexKind::LongText,
            (_, Some(long)) => {
                return Err(format!(
                    "`{}` can be of any length, so it needs an index of its own",
                    long.name
                ));
            }
        };
        Ok(Self {
            table: table.name.clone(),
            columns: columns.iter().map(|column| column.name.clone()).collect(),
            kind,
        })
    }
}
