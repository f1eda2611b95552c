//! A read's `address` and `args`: columns of the row that sets it off, or values.

use serde_json::Value;

use super::{
    decoded::Tables,
    error::Result,
    place::{OrAt, Place},
    values::choose,
};
use crate::{
    chain::evm::{
        abi::{Entry, Type},
        read::{Operand, Read},
    },
    model::table::{Column, ColumnType, snake_case},
};

/// Of the columns that come of no parameter, these hold addresses.
const ADDRESS_ENDINGS: [&str; 5] = ["address", "caller", "from", "to", "miner"];

/// `source` is the table that the read is `on`. Without one, the row is a tick.
pub fn operands(
    entry: &Place<'_>,
    function: &Entry,
    source: Option<usize>,
    tables: &Tables<'_>,
) -> Result<Vec<Operand>> {
    let (address, arguments) = (entry.key("address"), entry.key("args").items());
    if !address.exists() {
        return Err(
            entry.error("a read needs the contract's `address`, or a column like `$address`")
        );
    }
    if arguments.len() != function.inputs.len() {
        let (wanted, given) = (function.inputs.len(), arguments.len());
        let place = if entry.key("args").exists() { entry.key("args") } else { entry.clone() };
        return Err(place.error(format!(
            "`{}` takes {wanted} arguments, and `args` has {given}: list one for each",
            function.canonical()
        )));
    }
    let (ticks, _) = Read::table("", false, &[]);
    let columns = &source.map_or(&ticks, |table| &tables.all[table]).columns;
    let operand = |(place, wanted): (&Place<'_>, &Type)| {
        let text = place.text().unwrap_or_default();
        let Some(name) = text.strip_prefix('$').filter(|name| !name.starts_with('$')) else {
            let is_column = columns.iter().any(|column| column.name == snake_case(&text));
            return match wanted.value(&literal(place)?) {
                Err(_) if is_column => Err(place.error(format!("for the column, write `${text}`"))),
                value => value.map(Operand::Literal).or_at(place),
            };
        };
        let names = columns.iter().map(|column| column.name.as_str());
        let at = choose(&snake_case(name), names, "column", place)?;
        let declared = source.and_then(|table| tables.abi_type(table, at)).cloned();
        let held = declared.unwrap_or_else(|| likely_type(&columns[at], wanted));
        if !wanted.takes(&held) {
            let (held, wanted) = (held.describe(false), wanted.describe(false));
            return Err(place.error(format!(
                "`{text}` is of type {held}, and this takes {wanted}: name another column"
            )));
        }
        // JSON has the member names of its own declaration.
        let ty = if columns[at].ty == ColumnType::Json { held } else { wanted.clone() };
        Ok(Operand::Column { at, name: columns[at].name.clone(), ty })
    };
    let types = function.inputs.iter().map(|input| &input.ty);
    [(&address, &Type::Address)]
        .into_iter()
        .chain(arguments.iter().zip(types))
        .map(operand)
        .collect()
}

fn likely_type(column: &Column, wanted: &Type) -> Type {
    let ending = column.name.rsplit('_').next().unwrap_or_default();
    match column.ty {
        ColumnType::Integer | ColumnType::BigInt | ColumnType::Numeric | ColumnType::Time => {
            Type::Int { bits: 256, signed: false }
        }
        ColumnType::Bool => Type::Bool,
        ColumnType::Hex if ADDRESS_ENDINGS.contains(&ending) => Type::Address,
        ColumnType::Hex if ["hash", "root"].contains(&ending) => Type::FixedBytes(32),
        ColumnType::Hex if matches!(wanted, Type::FixedBytes(_)) => wanted.clone(),
        ColumnType::Hex => Type::Bytes,
        _ => Type::String,
    }
}

fn literal(place: &Place<'_>) -> Result<Value> {
    if place.is_map() {
        return place.keys().map(|key| Ok((key, literal(&place.key(key))?))).collect();
    }
    if place.is_list() {
        return place.items().iter().map(literal).collect();
    }
    let text = place.text()?;
    match text.strip_prefix('$') {
        Some(plain) if plain.starts_with('$') => Ok(plain.into()),
        Some(_) => {
            Err(place.error("a column can only be a whole argument: write `$$` for a plain `$`"))
        }
        None => Ok(text.into()),
    }
}
