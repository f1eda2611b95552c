//! The results of view calls as the rows of a table.

use std::convert::Infallible;

use super::abi::{Entry, Param, Reader, Type};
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
    // Early tokens, such as MKR, return their name as bytes32.
    if let ([Param { ty: Type::String, .. }], Ok(word)) =
        (outputs, const_hex::decode_to_array::<_, 32>(digits))
    {
        row.text(&storable_text(word.split(|&byte| byte == 0).next().unwrap_or_default()));
        return Ok(());
    }
    let mut reader = Reader::new(digits);
    outputs.iter().try_for_each(|output| reader.write(&output.ty, row))
}
