//! A chain's `reads`.

use itertools::Itertools;

use super::{
    decoded::Tables,
    error::Result,
    place::{OrAt, Place},
    spec::ReadSpec,
};
use crate::chain::evm::{
    Read,
    abi::{AbiFile, Entry, EntryKind},
};

pub fn read(list: &Place<'_>, tables: &mut Tables<'_>) -> Result<Vec<Read>> {
    let mut reads: Vec<Read> = vec![];
    for place in list.items() {
        let spec: ReadSpec = place.read()?;
        let Some(name) =
            spec.table.filter(|_| !spec.announcers.is_empty() && !spec.functions.is_empty())
        else {
            return Err(place.error(
                "a read needs a `table`, its `functions`, and `for: {table: …, column: …}`",
            ));
        };
        let abi = spec.abi.map(|_| place.key("abi").file()).transpose()?;
        let abi = abi
            .map(|(file, text)| AbiFile::parse(&text).map_err(|why| format!("{file} {why}")))
            .transpose()
            .or_at(&place.key("abi"))?;
        let function = |place: Place<'_>| {
            let text = place.text()?;
            let found = abi.as_ref().map_or_else(
                || Entry::parse(EntryKind::Function, &text),
                |abi| abi.find(EntryKind::Function, &text),
            );
            match found.or_at(&place)? {
                function if !function.inputs.is_empty() => {
                    Err(place.error("a read passes no arguments: use a function that takes none"))
                }
                function if function.outputs.is_empty() => {
                    Err(place.error("say what it returns, like `symbol() returns (string)`"))
                }
                function => Ok(function),
            }
        };
        let functions: Vec<_> =
            place.key("functions").items().into_iter().map(function).try_collect()?;
        let announcers =
            place.key("for").items().iter().map(|place| tables.announcer(place)).try_collect()?;
        let table = tables.add_table(Read::table(&name, &functions), &place.key("table"))?;
        if reads.iter().any(|read| read.table == table) {
            return Err(place.key("table").error(format!(
                "another read fills `{name}`: list all its columns under one `for`"
            )));
        }
        reads.push(Read { table, announcers, functions });
    }
    Ok(reads)
}
