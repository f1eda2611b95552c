//! The value of a table's column, as a user types it.

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::U256;
use serde_json::{Value, json};

use super::{
    error::Result,
    place::{OrAt, Place},
};
use crate::{
    chain::evm::{
        abi::{Param, Type},
        read::write_outputs,
    },
    fixture::milliseconds,
    model::table::{Cell, Column, ColumnType, RowKind, Rows, Table},
    support::json::excerpt,
};

pub fn read(column: &Column, place: &Place<'_>) -> Result<Cell<'static>> {
    if column.ty == ColumnType::Json {
        return Ok(Cell::Text(json(place, typed)?.to_string().into()));
    }
    let text = place.text()?;
    let plain = text.trim().to_ascii_lowercase();
    let (sign, digits) = plain.strip_prefix('-').map_or(("", plain.as_str()), |rest| ("-", rest));
    let whole =
        digits.parse::<U256>().ok().filter(|_| !digits.is_empty()).map(|it| format!("{sign}{it}"));
    let as_text = |text: Option<String>| text.map(|text| Cell::Text(text.into()));
    let (cell, wanted) = match column.ty {
        ColumnType::Hex => {
            let is_hex = plain.strip_prefix("0x").is_some_and(const_hex::check_raw);
            (as_text(is_hex.then_some(plain)), "0x hex")
        }
        ColumnType::Code | ColumnType::Text | ColumnType::Json => {
            (as_text(Some(text.clone()).filter(|it| !it.contains('\0'))), "text without NUL")
        }
        ColumnType::Integer => {
            let number = whole.and_then(|it| it.parse::<i32>().ok());
            (number.map(|it| Cell::Int(it.into())), "a whole number of 32 bits")
        }
        ColumnType::BigInt => {
            (whole.and_then(|it| it.parse().ok()).map(Cell::Int), "a whole number of 64 bits")
        }
        ColumnType::Numeric => (as_text(whole), "a whole number, like 1_000_000"),
        ColumnType::Time => (
            milliseconds(&text).map(|it| Cell::UnixSeconds(it / 1000)),
            "a time like 2024-01-31T12:00:00Z",
        ),
        ColumnType::Float => return place.read().map(Cell::Float),
        ColumnType::Bool => return place.read().map(Cell::Bool),
    };
    cell.ok_or_else(|| {
        place.error(format!("`{}` takes {wanted}, and not `{}`", column.name, excerpt(&text)))
    })
}

/// For a column that has a type in an ABI.
pub fn read_as(ty: &Type, place: &Place<'_>) -> Result<Cell<'static>> {
    let value = if ty.column_type() == ColumnType::Json {
        json(place, |tree| tree)?
    } else {
        place.text()?.into()
    };
    decoded(ty, &value).or_at(place)
}

pub fn zero_of(ty: &Type) -> Cell<'static> {
    decoded(ty, &zero(ty)).unwrap_or(Cell::Null)
}

fn zero(ty: &Type) -> Value {
    let hex = |bytes: usize| json!(format!("0x{}", "00".repeat(bytes)));
    match ty {
        Type::Address => hex(20),
        Type::Function => hex(24),
        Type::FixedBytes(bytes) => hex(*bytes),
        Type::Bytes => hex(0),
        Type::Bool => json!(false),
        Type::Int { .. } | Type::Decimal { .. } => json!(0),
        Type::String => json!(""),
        Type::Array(item, size) => vec![zero(item); size.unwrap_or(0)].into(),
        Type::Tuple(members) => members.iter().map(|member| zero(&member.ty)).collect(),
    }
}

/// By way of its encoding, so that the cell is just what a contract's value would give.
fn decoded(ty: &Type, value: &Value) -> std::result::Result<Cell<'static>, String> {
    let digits = const_hex::encode(DynSolValue::Tuple(vec![ty.value(value)?]).abi_encode_params());
    let param = [Param { name: String::new(), ty: ty.clone(), indexed: false }];
    let (mut table, mut rows) = (Table::new("", RowKind::Read, ""), Rows::default());
    table.columns.push(param[0].column());
    let row = rows.push(&table, "", 0, |row| write_outputs(&param, &digits, row)).ok();
    let cell = row.and_then(|row| row.cells(&table).last());
    cell.map(Cell::into_owned).ok_or_else(|| "this value is too large to be stored".into())
}

/// Lists and maps, or JSON in quotes.
fn json(place: &Place<'_>, of_tree: fn(Value) -> Value) -> Result<Value> {
    Ok(match place.tree()? {
        Value::String(text) => text.parse().unwrap_or(Value::String(text)),
        tree => of_tree(tree),
    })
}

/// With no type to go by, what looks like a flag or a small number is one.
fn typed(tree: Value) -> Value {
    match tree {
        Value::String(text) => {
            let flag = text.parse::<bool>().ok().map(Value::from);
            let number = text.parse::<i32>().ok().filter(|it| it.to_string() == text);
            flag.or(number.map(Value::from)).unwrap_or(Value::String(text))
        }
        Value::Array(items) => items.into_iter().map(typed).collect(),
        Value::Object(entries) => entries.into_iter().map(|(key, it)| (key, typed(it))).collect(),
        other => other,
    }
}
