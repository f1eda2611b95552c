//! What the entries of `events` and `calls` have in common on every kind of chain: a table, a range
//! and a factory.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;

use super::{
    error::Result,
    place::{OrAt, Place},
    spec::{AnnouncerSpec, DecodedSpec},
    values::{choose, within},
};
use crate::{
    chain::{
        AddressPlace, Alias, Announcer, Decoded, Dialect, Follow, ItemDecoder, Request,
        evm::{abi::Type, read::Read},
        upstream,
    },
    model::table::{ColumnType, RowKind, Table, check_name, part_name},
};

impl DecodedSpec {
    /// Leaves out the keys whose errors need their own places.
    pub fn read(place: &Place<'_>) -> Result<Self> {
        place.read_part(
            &[
                "table",
                "signature",
                "abi",
                "idl",
                "event",
                "function",
                "instruction",
                "internal",
                "includeFailed",
            ],
            &[],
        )
    }

    /// `part` is the event's name, where one entry fills a table for each.
    pub fn table_name(&self, part: Option<&str>, place: &Place<'_>) -> Result<String> {
        let table =
            self.table.as_deref().ok_or("this needs a `table`: add its name").or_at(place)?.trim();
        Ok(part.map_or_else(|| table.into(), |part| part_name(table, part)))
    }
}

/// Collects tables, and resolves factories once all are known.
#[derive(Default)]
pub struct Tables<'a> {
    pub all: Vec<Table>,
    pub optional: Vec<String>,
    pub member_paths: Vec<Vec<String>>,
    /// By the names of tables: the columns that have a type in an ABI.
    pub abi_types: HashMap<String, Vec<(usize, Type)>>,
    entries: Vec<(Decoded, Filler<'a>)>,
}

/// One way to fill a table, as a kind of chain describes it.
pub struct Filler<'a> {
    pub place: Place<'a>,
    /// The filter that best tells its request from others.
    pub selector: usize,
    /// The field that names the contract.
    pub contract: usize,
    pub alias: Option<Alias>,
}

impl<'a> Tables<'a> {
    /// Several entries may fill one table if they agree on what it is.
    pub fn add_table(&mut self, table: Table, place: &Place<'_>) -> Result<usize> {
        check_name(&table.name).or_at(place)?;
        check_name(&table.batch_name())
            .map_err(|_| format!("`{}` is too long for Postgres: shorten `table`", table.name))
            .or_at(place)?;
        if table.name.contains(['/', '\\']) {
            return Err(place.error(
                "a table's name is also a file's, so it cannot have a slash: choose another",
            ));
        }
        if table.name.starts_with("squid_") || table.name.starts_with("batch_") {
            return Err(
                place.error(format!("names like `{}` are squid's own: choose another", table.name))
            );
        }
        match self.all.iter().position(|other| other.name == table.name) {
            Some(at) if self.all[at] == table => Ok(at),
            Some(at) if self.all[at].meaning == table.meaning => Err(place.error(format!(
                "another entry fills `{}` with other columns: give both the same `include`",
                table.name
            ))),
            Some(at) => Err(place.error(format!(
                "`{}` already holds {}: choose another name",
                table.name, self.all[at].meaning
            ))),
            None => {
                self.all.push(table);
                Ok(self.all.len() - 1)
            }
        }
    }

    pub fn add(
        &mut self,
        table: Table,
        request: Request,
        decoder: Arc<dyn ItemDecoder>,
        mut filler: Filler<'a>,
    ) -> Result<()> {
        let table = self.add_table(table, &filler.place.key("table"))?;
        self.entries.push((
            Decoded {
                table,
                request,
                selector: filler.selector,
                follow: None,
                decoder,
                alias: filler.alias.take(),
            },
            filler,
        ));
        Ok(())
    }

    pub fn abi_type(&self, table: usize, column: usize) -> Option<&Type> {
        let types = self.abi_types.get(&self.all[table].name)?;
        types.iter().find(|(at, _)| *at == column).map(|(_, ty)| ty)
    }

    /// The table of this name, of those whose rows can set something off.
    pub fn source(&self, name: &str, place: &Place<'_>) -> Result<usize> {
        let sources = self.all.iter().positions(|table| !table.is_raw()).collect_vec();
        let names = sources.iter().map(|&table| self.all[table].name.as_str());
        Ok(sources[choose(name, names, "decoded table", place)?])
    }

    fn address_places(&self, table: usize) -> Vec<AddressPlace> {
        if let Some((decoded, _)) = self.entries.iter().find(|(decoded, _)| decoded.table == table)
        {
            return decoded.decoder.address_places();
        }
        let types = self.abi_types.get(&self.all[table].name).into_iter().flatten();
        types.flat_map(|(at, ty)| ty.address_paths().into_iter().map(|path| (*at, path))).collect()
    }

    pub fn announcer(&mut self, place: &Place<'_>) -> Result<Announcer> {
        let spec: AnnouncerSpec = place.read()?;
        let table = self.source(&spec.table, &place.key("table"))?;
        let mut places = self.address_places(table);
        let columns = &self.all[table].columns;
        let names = places
            .iter()
            .map(|(column, keys)| std::iter::once(&columns[*column].name).chain(keys).join("."))
            .collect_vec();
        let wanted = spec.column.replace("[]", "").replace("[*]", "");
        let (column, keys) = places.swap_remove(choose(
            &wanted,
            names.iter().map(String::as_str),
            "address column",
            &place.key("column"),
        )?);
        let path = (columns[column].ty == ColumnType::Json).then(|| {
            self.member_paths.iter().position(|known| *known == keys).unwrap_or_else(|| {
                self.member_paths.push(keys);
                self.member_paths.len() - 1
            })
        });
        Ok(Announcer { table, column, path })
    }

    pub fn finish(
        &mut self,
        dialect: &Dialect,
        start: u64,
        reads: &[Read],
    ) -> Result<Vec<Decoded>> {
        for at in 0..self.entries.len() {
            let (place, field) = (self.entries[at].1.place.clone(), self.entries[at].1.contract);
            if place.key("factory").exists() {
                if dialect.name != "evm" {
                    place.forbid(&["factory"], "only EVM chains have factories")?;
                }
                place.forbid(
                    &["address"],
                    "with a `factory`, the addresses are those it announces",
                )?;
                let follow = Follow { factory: self.announcer(&place.key("factory"))?, field };

                self.entries[at].0.follow = Some(follow);
            }
        }
        let follows = self.entries.iter().filter_map(|(decoded, _)| decoded.follow);
        let announcing = upstream(&[], reads, follows.map(|follow| follow.factory.table));
        for (decoded, Filler { place, .. }) in &mut self.entries {
            // Children may be older than the chain's start.
            let start = if announcing.contains(&decoded.table) { 0 } else { start };
            decoded.request.range = within(place.key("range").read()?, start, &place.key("range"))?;
        }
        self.check_roots()?;
        let decoded = self
            .entries
            .drain(..)
            .map(|(decoded, _)| decoded)
            .sorted_by_key(|decoded| decoded.table);
        Ok(decoded.collect())
    }

    /// Factories that only follow one another never announce anything.
    fn check_roots(&self) -> Result<()> {
        let mut waiting: Vec<_> = self.entries.iter().collect();
        let mut filled =
            self.all.iter().map(|table| table.meaning.kind == RowKind::Read).collect_vec();
        loop {
            let (ready, rest): (Vec<_>, Vec<_>) = waiting.into_iter().partition(|(decoded, _)| {
                decoded.follow.is_none_or(|follow| filled[follow.factory.table])
            });
            ready.iter().for_each(|(decoded, _)| filled[decoded.table] = true);
            match rest.first() {
                None => return Ok(()),
                Some((_, filler)) if ready.is_empty() => {
                    return Err(filler
                        .place
                        .key("factory")
                        .error("these factories only follow one another: give one an `address`"));
                }
                Some(_) => waiting = rest,
            }
        }
    }
}
