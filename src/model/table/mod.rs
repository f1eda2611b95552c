//! Table definitions and typed rows: what chains produce and stores consume.

mod index;
mod meaning;
mod numeric;
mod parcel;
mod rows;
mod text;

use heck::ToSnakeCase;

pub use self::{
    index::{Index, IndexKind},
    meaning::{Meaning, RowKind},
    numeric::read as read_numeric,
    parcel::Parcel,
    rows::{Cell, Row, RowWriter, Rows},
    text::{RowText, csv_field},
};

/// Postgres cuts longer names short without an error.
pub const MAX_NAME_BYTES: usize = 63;
pub const BATCH_PREFIX: &str = "batch_";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    /// Lowercase `0x…` text.
    Hex,
    /// Text that sorts by its bytes, such as base58 or a keyword.
    Code,
    Text,
    Integer,
    BigInt,
    /// A whole number of any size.
    Numeric,
    Float,
    Bool,
    Time,
    Json,
}

impl ColumnType {
    /// The narrowest column that holds every value of an integer type.
    pub fn for_integer(bits: usize, signed: bool) -> Self {
        match bits + usize::from(!signed) {
            ..=32 => Self::Integer,
            33..=64 => Self::BigInt,
            _ => Self::Numeric,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub ty: ColumnType,
    pub nullable: bool,
    /// Whether hex or code in it can be of any length.
    pub unbounded: bool,
}

impl Column {
    pub fn required(name: impl Into<String>, ty: ColumnType) -> Self {
        Self { name: name.into(), ty, nullable: false, unbounded: false }
    }

    pub fn nullable(name: impl Into<String>, ty: ColumnType) -> Self {
        Self { name: name.into(), ty, nullable: true, unbounded: false }
    }

    pub fn unbounded(self, unbounded: bool) -> Self {
        Self { unbounded, ..self }
    }

    /// Whether it holds an item's index in its block, which some nodes push past 2^31. It goes by
    /// the name, since a stored definition says no more.
    pub fn is_position(&self) -> bool {
        matches!(self.ty, ColumnType::Integer | ColumnType::BigInt)
            && ["log_index", "transaction_index"].iter().any(|name| self.name.contains(name))
    }

    pub fn is_long(&self) -> bool {
        self.unbounded || matches!(self.ty, ColumnType::Text | ColumnType::Json)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    pub key: Vec<String>,
    pub meaning: Meaning,
}

impl Table {
    /// A table with the two columns that start every table and its key.
    pub fn new(name: impl Into<String>, kind: RowKind, detail: impl Into<String>) -> Self {
        let meaning = Meaning { kind, detail: detail.into() };
        let mut table = Self { name: name.into(), columns: vec![], key: vec![], meaning };
        table.push_key("chain", ColumnType::Code);
        table.push_key("block_number", ColumnType::BigInt);
        table
    }

    pub fn raw(name: String, kind: &str, list: &str) -> Self {
        Self::new(name, RowKind::Raw, format!("{kind} {list}"))
    }

    #[cfg(test)]
    pub fn for_test() -> Self {
        Self::new("t", RowKind::Event, "")
    }

    pub fn is_raw(&self) -> bool {
        self.meaning.kind == RowKind::Raw
    }

    pub fn holds_misfits(&self) -> bool {
        self.meaning.kind == RowKind::Misfit
    }

    /// With room for indexes of 64 bits.
    pub fn widened(&self) -> Self {
        let mut table = self.clone();
        let indexes = table.columns.iter_mut().filter(|column| column.is_position());
        indexes.for_each(|column| column.ty = ColumnType::BigInt);
        table
    }

    /// The name under which mappings read a batch's rows.
    pub fn batch_name(&self) -> String {
        format!("{BATCH_PREFIX}{}", self.name)
    }

    pub fn push_key(&mut self, name: &str, ty: ColumnType) {
        self.columns.push(Column::required(name, ty));
        self.key.push(name.into());
    }

    /// Adds a column for a name that a contract chose, which may be empty, too long or taken.
    pub fn push_parameter(&mut self, position: usize, column: Column) {
        let mut wanted = snake_case(&column.name);
        wanted.truncate(wanted.floor_char_boundary(MAX_NAME_BYTES - "_arg000".len()));
        let first = if wanted.is_empty() { format!("arg{position}") } else { wanted };
        let is_free = |name: &str| self.column(name).is_none() && !SYSTEM_COLUMNS.contains(&name);
        let mut name = first.clone();
        for suffix in
            std::iter::once("_arg".to_owned()).chain((position..).map(|n| format!("_arg{n}")))
        {
            if is_free(&name) {
                break;
            }
            name = format!("{first}{suffix}");
        }
        self.columns.push(Column { name, ..column });
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }
}

/// Postgres gives every table these.
pub const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// The one rule by which fields, parameters and events become SQL names.
pub fn snake_case(name: &str) -> String {
    name.to_snake_case()
}

/// The name of one of the tables that a whole ABI or IDL fills.
pub fn part_name(table: &str, part: &str) -> String {
    shorten(format!("{table}_{part}"), MAX_NAME_BYTES - BATCH_PREFIX.len())
}

/// A name that is too long ends in a hash of all of it, which no other name has a say in.
pub fn shorten(name: String, most_bytes: usize) -> String {
    if name.len() <= most_bytes {
        return name;
    }
    let hash = const_hex::encode(&alloy_primitives::keccak256(&name)[..4]);
    let start = &name[..name.floor_char_boundary(most_bytes - hash.len() - 1)];
    format!("{}_{hash}", start.trim_end_matches('_'))
}

/// Checks a name that the user chose for a table or a schema.
pub fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty() || name.chars().any(char::is_control) {
        Err(format!("{name:?} cannot be a name in Postgres: use letters, digits and underscores"))
    } else if name.len() > MAX_NAME_BYTES {
        Err(format!(
            "`{name}` is longer than the {MAX_NAME_BYTES} bytes that Postgres allows: shorten it"
        ))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_are_too_long_are_shortened() {
        let [fits, long, longer] = [55, 56, 57].map(|length| part_name("t", &"x".repeat(length)));
        assert_eq!(fits, format!("t_{}", "x".repeat(55)));
        assert_eq!((long.len(), &long[..49]), (57, format!("t_{}_", "x".repeat(46)).as_str()));
        assert_ne!(long, longer);
    }

    #[test]
    fn parameters_get_distinct_usable_names() {
        let mut table = Table::for_test();
        let long = "x".repeat(80);
        for (position, name) in
            ["", "chain", "_chain", "sqrtPriceX96", "xmin", &long, &long].into_iter().enumerate()
        {
            table.push_parameter(position, Column::required(name, ColumnType::Hex));
        }
        let names: Vec<_> = table.columns[2..].iter().map(|column| column.name.as_str()).collect();
        assert_eq!(names[..5], ["arg0", "chain_arg", "chain_arg2", "sqrt_price_x96", "xmin_arg"]);
        assert!(names[5] != names[6] && names[6].len() <= MAX_NAME_BYTES);
    }
}
