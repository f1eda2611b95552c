//! The ClickHouse type of each column.

use std::fmt;

use itertools::Itertools;

use crate::{
    chain::{Plan, evm::abi::Type as AbiType},
    model::table::{ColumnType, RowKind, Table},
};

/// The columns of raw items that are lists of text.
const TEXT_LISTS: [&str; 5] =
    ["accounts", "account_keys", "signatures", "uncles", "blob_versioned_hashes"];
const PATHS: [&str; 2] = ["trace_address", "instruction_address"];

/// Each is named as ClickHouse names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Int32,
    Int64,
    UInt64,
    Int256,
    UInt256,
    Float64,
    Bool,
    DateTime64,
    String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub scalar: Scalar,
    /// How many arrays lie around it.
    pub depth: usize,
    /// An array never is.
    pub is_nullable: bool,
}

impl Type {
    pub fn plain(scalar: Scalar) -> Self {
        Self { scalar, depth: 0, is_nullable: false }
    }

    fn list(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { depth: 1.., .. } => {
                write!(f, "Array({})", Self { depth: self.depth - 1, ..*self })
            }
            Self { is_nullable: true, scalar, .. } => {
                write!(f, "Nullable({})", Self::plain(scalar))
            }
            Self { scalar: Scalar::DateTime64, .. } => f.write_str("DateTime64(0, 'UTC')"),
            Self { scalar, .. } => write!(f, "{scalar:?}"),
        }
    }
}

/// For each table of a plan, as a definition records them.
pub fn column_types(plan: &Plan) -> Vec<Vec<String>> {
    let names = |table| of_table(plan, table).iter().map(Type::to_string).collect();
    plan.tables.iter().map(names).collect()
}

pub fn of_table(plan: &Plan, table: &Table) -> Vec<Type> {
    (0..table.columns.len()).map(|at| of_column(plan, table, at)).collect()
}

fn of_column(plan: &Plan, table: &Table, at: usize) -> Type {
    let column = &table.columns[at];
    let mut declared = plan.abi_types.get(&table.name).into_iter().flatten();
    let declared = declared.find(|(own, _)| *own == at).and_then(|(_, ty)| of_abi(ty));
    let scalar = match (column.ty, declared) {
        // An array cannot be NULL, and an empty one would hide that a read has reverted.
        (ColumnType::Json, Some(list)) if !column.nullable => return list,
        (ColumnType::Json, _) => match own_list(table, at) {
            Some(scalar) => return Type::plain(scalar).list(),
            None => Scalar::String,
        },
        (ColumnType::Numeric, Some(number)) => number.scalar,
        (ColumnType::Numeric, None) if plan.dialect.name == "evm" => Scalar::UInt256,
        (ColumnType::Numeric, None) => of_idl(table, at).unwrap_or(Scalar::Int256),
        _ if column.name == "block_number" => Scalar::UInt64,
        _ if column.is_position() => Scalar::Int64,
        (ty, _) => of_narrow(ty),
    };
    Type { scalar, depth: 0, is_nullable: column.nullable }
}

fn of_narrow(ty: ColumnType) -> Scalar {
    match ty {
        ColumnType::Integer => Scalar::Int32,
        ColumnType::BigInt => Scalar::Int64,
        ColumnType::Float => Scalar::Float64,
        ColumnType::Bool => Scalar::Bool,
        ColumnType::Time => Scalar::DateTime64,
        _ => Scalar::String,
    }
}

/// `None` for what holds a tuple, and so stays JSON.
fn of_abi(ty: &AbiType) -> Option<Type> {
    Some(Type::plain(match *ty {
        AbiType::Tuple(_) => return None,
        AbiType::Array(ref inner, _) => return of_abi(inner).map(Type::list),
        AbiType::Int { bits, signed } | AbiType::Decimal { bits, signed, .. }
            if ty.column_type() == ColumnType::Numeric =>
        {
            match (bits, signed) {
                (_, true) => Scalar::Int256,
                (64, false) => Scalar::UInt64,
                _ => Scalar::UInt256,
            }
        }
        _ => of_narrow(ty.column_type()),
    }))
}

/// The element of a list that squid names, and not a contract.
fn own_list(table: &Table, at: usize) -> Option<Scalar> {
    let name = &table.columns[at].name;
    let is_text = match table.meaning.kind {
        RowKind::Raw => TEXT_LISTS.contains(&name.as_str()),
        // Its remaining accounts.
        RowKind::Instruction => at + 1 == table.columns.len(),
        _ => false,
    };
    let is_path = PATHS.contains(&name.as_str()) && (table.is_raw() || table.key.contains(name));
    is_path.then_some(Scalar::Int32).or(is_text.then_some(Scalar::String))
}

/// The type of an unsigned field of a Solana program. The table's meaning lists the fields, as
/// `name(field: type, …)`, in the order of their columns.
fn of_idl(table: &Table, at: usize) -> Option<Scalar> {
    let first = table.column("is_committed").filter(|_| !table.is_raw())? + 1;
    let declared = table.meaning.detail.split_once('(')?.1.rsplit_once(')')?.0;
    let mut depth = 0;
    let fields = declared.split(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    });
    let field = *fields.collect_vec().get(at.checked_sub(first)?)?;
    match field.trim_end_matches('>').rsplit([' ', '<']).next()? {
        "u64" => Some(Scalar::UInt64),
        "u128" | "u256" => Some(Scalar::UInt256),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_solana_field_is_found_by_its_place() {
        let detail = "f(a: {x: u64, y: u8}, x: i128, c: option<u256>, d: u64) with layout 00";
        let mut table = Table::new("t", RowKind::Instruction, detail);
        table.push_key("is_committed", ColumnType::Bool);
        let found = [3, 4, 5, 6].map(|at| of_idl(&table, at));
        assert_eq!(found, [None, None, Some(Scalar::UInt256), Some(Scalar::UInt64)]);
    }
}
