//! The ClickHouse type of each column.

use std::fmt;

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
    let declared = match plan.dialect.name {
        "solana" => idl_field(table, at).and_then(of_idl_field),
        _ => declared.find(|(own, _)| *own == at).and_then(|(_, ty)| of_abi(ty)),
    };
    // An array cannot be NULL, and an empty one would hide that a read has reverted.
    let may_revert = table.meaning.kind == RowKind::Read && column.nullable;
    let scalar = match (column.ty, declared) {
        (ColumnType::Json, Some(list)) if !may_revert => return list,
        (ColumnType::Json, _) => match own_list(table, at) {
            Some(scalar) => return Type::plain(scalar).list(),
            None => Scalar::String,
        },
        (ColumnType::Numeric, Some(number)) => number.scalar,
        (ColumnType::Numeric, None) if plan.dialect.name == "evm" => Scalar::UInt256,
        (ColumnType::Numeric, None) => Scalar::Int256,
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
        AbiType::Int { bits, signed } | AbiType::Decimal { bits, signed, .. } => {
            of_integer(bits, signed)
        }
        _ => of_narrow(ty.column_type()),
    }))
}

fn of_integer(bits: usize, signed: bool) -> Scalar {
    match (ColumnType::for_integer(bits, signed), bits, signed) {
        (ColumnType::Numeric, _, true) => Scalar::Int256,
        (ColumnType::Numeric, 64, false) => Scalar::UInt64,
        (ColumnType::Numeric, _, false) => Scalar::UInt256,
        (narrow, ..) => of_narrow(narrow),
    }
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

/// How a Solana program declares a column. The table's meaning lists the fields, as
/// `name(field: type, …)`, in the order of their columns.
fn idl_field(table: &Table, at: usize) -> Option<&str> {
    let first = table.column("is_committed").filter(|_| !table.is_raw())? + 1;
    let declared = table.meaning.detail.split_once('(')?.1.rsplit_once(')')?.0;
    let mut depth = 0;
    let mut fields = declared.split(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    });
    Some(fields.nth(at.checked_sub(first)?)?.split_once(": ")?.1)
}

/// An option only makes the column nullable, which an array cannot be.
fn of_idl_field(ty: &str) -> Option<Type> {
    match ty.strip_prefix("option<").or(ty.strip_prefix("coption<")) {
        Some(inner) => of_idl_field(inner.strip_suffix('>')?).filter(|inner| inner.depth == 0),
        None => of_idl(ty),
    }
}

/// `None` for what stays JSON: structs, enums, and lists of those, of options or of floats.
fn of_idl(ty: &str) -> Option<Type> {
    if let Some(list) = ty.strip_prefix('[').and_then(|ty| ty.strip_suffix(']')) {
        let sized = list.rsplit_once("; ").filter(|(_, length)| length.parse::<u64>().is_ok());
        return of_idl(sized.map_or(list, |(inner, _)| inner)).map(Type::list);
    }
    Some(Type::plain(match (ty, ty.split_at_checked(1)?) {
        ("bool", _) => Scalar::Bool,
        ("bytes" | "string" | "pubkey", _) => Scalar::String,
        (_, (sign @ ("i" | "u"), bits)) => of_integer(bits.parse().ok()?, sign == "i"),
        _ => return None,
    }))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_solana_field_is_found_by_its_place() {
        let fields = [
            ("{x: u64, y: u8}", None),
            ("i128", Some("Int256")),
            ("option<coption<u256>>", Some("UInt256")),
            ("u64", Some("UInt64")),
            ("[pubkey]", Some("Array(String)")),
            ("[[u32; 4]]", Some("Array(Array(Int64))")),
            ("[[bool]; 2]", Some("Array(Array(Bool))")),
            ("[option<u8>]", None),
            ("option<[u8]>", None),
            ("[f64]", None),
            ("[#0]", None),
        ];
        let declared = fields.iter().map(|(ty, _)| format!("a: {ty}")).join(", ");
        let detail = format!("f({declared}) with layout 00");
        let mut table = Table::new("t", RowKind::Instruction, detail);
        table.push_key("is_committed", ColumnType::Bool);
        for (at, (ty, expected)) in fields.into_iter().enumerate() {
            let found = idl_field(&table, 3 + at).and_then(of_idl_field).map(|ty| ty.to_string());
            assert_eq!(found.as_deref(), expected, "{ty}");
        }
        assert_eq!(idl_field(&table, 3 + fields.len()), None);
    }
}
