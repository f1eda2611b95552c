//! The results of view calls as the rows of a table.

use alloy_primitives::keccak256;

use super::{Question, Read};
use crate::{
    chain::{
        Misfit,
        evm::{
            CONTRACT,
            abi::{Entry, Padding, Param, Reader, Type},
        },
    },
    model::table::{Column, ColumnType, RowKind, RowWriter, Rows, Table},
    support::json::storable_text,
};

pub const TIMESTAMP: &str = "block_timestamp";
/// A key has at most 32 columns.
const MOST_KEYED_ARGUMENTS: usize = 28;

/// Arguments of any length cannot be in a key, so their hash stands for them.
fn is_keyed_by_hash(function: &Entry) -> bool {
    function.inputs.len() > MOST_KEYED_ARGUMENTS
        || function.inputs.iter().any(|input| !input.ty.is_word())
}

impl Read {
    /// The table, and the types of those columns that have one in the ABI.
    pub fn table(name: &str, is_once: bool, functions: &[Entry]) -> (Table, Vec<(usize, Type)>) {
        let detail = match functions {
            _ if is_once => String::new(),
            [function, ..] => function.declaration(),
            [] => "at intervals".into(),
        };
        let (mut table, mut types) = (Table::new(name, RowKind::Read, detail), vec![]);
        table.columns.extend((!is_once).then(|| Column::required(TIMESTAMP, ColumnType::Time)));
        if !functions.is_empty() {
            types.push((table.columns.len(), Type::Address));
            table.push_key(CONTRACT, ColumnType::Hex);
        }
        for function in functions {
            for (position, input) in function.inputs.iter().enumerate() {
                let at = table.columns.len();
                types.push((at, input.ty.clone()));
                table.push_parameter(position, input.column());
                table
                    .key
                    .extend((!is_keyed_by_hash(function)).then(|| table.columns[at].name.clone()));
            }
            for (position, output) in function.outputs.iter().enumerate() {
                let name = match output.name.as_str() {
                    own if !is_once && !own.is_empty() => own.into(),
                    _ if function.outputs.len() == 1 => function.name.clone(),
                    "" => format!("{}_{position}", function.name),
                    part => format!("{}_{part}", function.name),
                };
                types.push((table.columns.len(), output.ty.clone()));
                table.push_parameter(position, Column { name, nullable: true, ..output.column() });
            }
            if is_keyed_by_hash(function) {
                table.push_parameter(0, Column::required("arguments_hash", ColumnType::Hex));
                table.key.extend(table.columns.last().map(|hash| hash.name.clone()));
            }
        }
        (table, types)
    }

    /// How much of a result is decoded at most, where each of its values is one word.
    pub fn result_bytes(&self) -> Option<usize> {
        self.functions.iter().try_fold(0, |longest: usize, Entry { outputs, .. }| {
            let are_words = outputs.iter().all(|output| output.ty.is_word());
            are_words.then(|| longest.max(32 * outputs.len()))
        })
    }

    /// Writes the columns after `block_number`. `results` has each function's lowercase hex, unless
    /// it reverted.
    pub fn write(
        &self,
        table: &Table,
        (Question { address, arguments, .. }, time): (&Question, i64),
        results: &[Option<String>],
        row: &mut RowWriter<'_>,
    ) -> Result<(), Misfit> {
        if !self.is_once {
            row.time(time);
        }
        if !self.functions.is_empty() {
            row.text(&const_hex::encode_prefixed(address));
        }
        for (function @ Entry { inputs, outputs, .. }, result) in self.functions.iter().zip(results)
        {
            write_values(inputs, &const_hex::encode(arguments), row)?;
            let digits = result.as_deref().and_then(|result| result.strip_prefix("0x"));
            let fits = |digits: &&str| {
                Rows::default()
                    .push(table, "", 0, |trial| write_outputs(outputs, digits, trial))
                    .is_ok()
            };
            if digits.filter(fits).is_none_or(|digits| write_outputs(outputs, digits, row).is_err())
            {
                outputs.iter().for_each(|_| row.null());
            }
            if is_keyed_by_hash(function) {
                row.text(&keccak256(arguments).to_string());
            }
        }
        Ok(())
    }
}

pub fn write_outputs(
    outputs: &[Param],
    digits: &str,
    row: &mut RowWriter<'_>,
) -> Result<(), Misfit> {
    if let ([Param { ty: Type::String, .. }], Some(word)) = (outputs, lone_word(digits)) {
        row.text(&storable_text(word.split(|&byte| byte == 0).next().unwrap_or_default()));
        return Ok(());
    }
    write_values(outputs, digits, row)
}

fn write_values(params: &[Param], digits: &str, row: &mut RowWriter<'_>) -> Result<(), Misfit> {
    let mut reader = Reader::new(digits, Padding::Ignored);
    params.iter().try_for_each(|param| reader.write(&param.ty, row))
}

/// Early tokens, such as MKR, return their name as bytes32, and some proxies add zeros to every
/// reply. A string's reply starts with an offset instead, whose first byte is zero.
fn lone_word(digits: &str) -> Option<[u8; 32]> {
    let (word, rest) = digits.split_at_checked(64)?;
    let is_padded = !word.starts_with("00") && rest.bytes().all(|digit| digit == b'0');
    const_hex::decode_to_array(word).ok().filter(|_| rest.is_empty() || is_padded)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chain::evm::abi::EntryKind;

    #[test]
    fn a_symbol_is_a_string_or_a_word_whatever_zeros_follow() {
        let functions = vec![Entry::parse(EntryKind::Function, "symbol()(string)").unwrap()];
        let (table, _) = Read::table("tokens", true, &functions);
        let read = Read { table: 0, is_once: true, occasions: vec![], functions };
        let question = Question { block: 0, address: Default::default(), arguments: vec![] };
        let string = format!("{:064x}{:064x}4142", 32, 2);
        for (start, length, expected) in [
            ("4142", 64, "AB"),
            ("4142", 4000, "AB"),
            (&string, 4000, "AB"),
            (&format!("{:0<64}1", "4142"), 128, "null"),
        ] {
            let (reply, mut rows) = ([Some(format!("0x{start:0<length$}"))], Rows::default());
            let row = rows
                .push(&table, "", 0, |row| read.write(&table, (&question, 0), &reply, row))
                .unwrap();
            assert_eq!(row.cells(&table).last().unwrap().to_string(), expected);
        }
    }
}
