//! The results of view calls as the rows of a table.

use std::convert::Infallible;

use super::abi::{Entry, Padding, Param, Reader, Type};
use crate::{
    chain::{Announcer, Misfit},
    model::table::{Column, ColumnType, RowKind, RowWriter, Rows, Table},
    support::json::storable_text,
};

/// Calls that are made once for each address that its announcers name.
#[derive(Clone, Debug)]
pub struct Read {
    /// Its place among the plan's tables.
    pub table: usize,
    pub announcers: Vec<Announcer>,
    pub functions: Vec<Entry>,
}

impl Read {
    pub fn table(name: &str, functions: &[Entry]) -> Table {
        let mut table = Table::new(name, RowKind::Read, "");
        table.push_key("address", ColumnType::Hex);
        for function in functions {
            for (position, output) in function.outputs.iter().enumerate() {
                let name = match output.name.as_str() {
                    _ if function.outputs.len() == 1 => function.name.clone(),
                    "" => format!("{}_{position}", function.name),
                    part => format!("{}_{part}", function.name),
                };
                table.push_parameter(position, Column { name, nullable: true, ..output.column() });
            }
        }
        table
    }

    /// Writes the columns after `block_number`. `results` has each function's lowercase hex, unless
    /// it reverted.
    pub fn write(
        &self,
        table: &Table,
        address: &str,
        results: &[Option<String>],
        row: &mut RowWriter<'_>,
    ) -> Result<(), Infallible> {
        row.text(address);
        for (Entry { outputs, .. }, result) in self.functions.iter().zip(results) {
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
        }
        Ok(())
    }
}

fn write_outputs(outputs: &[Param], digits: &str, row: &mut RowWriter<'_>) -> Result<(), Misfit> {
    if let ([Param { ty: Type::String, .. }], Some(word)) = (outputs, lone_word(digits)) {
        row.text(&storable_text(word.split(|&byte| byte == 0).next().unwrap_or_default()));
        return Ok(());
    }
    let mut reader = Reader::new(digits, Padding::Ignored);
    outputs.iter().try_for_each(|output| reader.write(&output.ty, row))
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
        let table = Read::table("tokens", &functions);
        let read = Read { table: 0, announcers: vec![], functions };
        let string = format!("{:064x}{:064x}4142", 32, 2);
        for (start, length, expected) in [
            ("4142", 64, "AB"),
            ("4142", 4000, "AB"),
            (&string, 4000, "AB"),
            (&format!("{:0<64}1", "4142"), 128, "null"),
        ] {
            let (reply, mut rows) = ([Some(format!("0x{start:0<length$}"))], Rows::default());
            let Ok(row) = rows.push(&table, "", 0, |row| read.write(&table, "", &reply, row));
            assert_eq!(row.cells(&table).last().unwrap().to_string(), expected);
        }
    }
}
