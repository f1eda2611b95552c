//! The types of the tables that squid fills.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Field, Kind, Model, Role, Roots, Stored, Type, Value, underscored};
use crate::{
    api::{ServedChain, names},
    chain::{Dialect, HEADER},
    model::{
        entities::{API_TYPE_ENDINGS, API_TYPES, Scalar},
        table::{ColumnType, RowKind, Table},
    },
};

impl Model {
    pub(super) fn add_tables(&mut self, chains: &[ServedChain], chosen: Option<&[String]>) {
        let chains =
            chains.iter().filter(|chain| chain.schemas.schema == self.schema).collect_vec();
        let mut tables: IndexMap<&str, (Table, Vec<String>)> = IndexMap::new();
        for (chain, table) in chains
            .iter()
            .flat_map(|chain| chain.plan.tables.iter().map(move |table| (chain, table)))
            .filter(|(_, table)| {
                !table.holds_misfits() && chosen.is_none_or(|names| names.contains(&table.name))
            })
        {
            let (shared, fillers) =
                tables.entry(&table.name).or_insert_with(|| (table.clone(), vec![]));
            let more = table
                .columns
                .iter()
                .filter(|column| shared.column(&column.name).is_none())
                .cloned()
                .collect_vec();
            shared.columns.extend(more);
            fillers.push(chain.schemas.chain.clone());
        }
        for (table, fillers) in tables.into_values() {
            self.add_table(&table, fillers);
        }
        for dialect in
            chains.iter().map(|chain| chain.plan.dialect).unique_by(|dialect| dialect.name)
        {
            self.link_raw_tables(dialect);
        }
    }

    /// `wanted`, with as many suffixes as it takes to clash with nothing.
    pub fn free_name(&self, mut wanted: String, suffix: &str) -> String {
        let is_taken = |name: &str| {
            let ours = Roots::of(self.dialect, name);
            let clashes = |theirs: &Roots| {
                [&theirs.list, &theirs.by_id]
                    .iter()
                    .any(|it| [&ours.list, &ours.by_id].contains(it))
                    || theirs.connection == ours.connection
            };
            let is_made_from = |made: &str, of: &str| {
                made.strip_prefix(of)
                    .is_some_and(|ending| ending == "Edge" || API_TYPE_ENDINGS.contains(&ending))
            };
            let mut others = self.types.keys().chain(self.enums.keys());
            API_TYPES.contains(&name)
                || name == "Subscription"
                || self.unused.iter().any(|unused| unused == name)
                || others.any(|other| is_made_from(name, other) || is_made_from(other, name))
                || Scalar::named(name).is_some()
                || self.uses_scalar(name)
                || self.enums.contains_key(name)
                || self
                    .types
                    .values()
                    .any(|ty| ty.name == name || ty.roots.as_ref().is_some_and(clashes))
        };
        while is_taken(&wanted) {
            wanted += suffix;
        }
        wanted
    }

    fn add_table(&mut self, table: &Table, chains: Vec<String>) {
        let name = self.free_name(
            names::type_of_table(&table.name),
            if table.meaning.kind == RowKind::Event { "Event" } else { "Row" },
        );
        let (mut fields, mut key) = (IndexMap::new(), vec![]);
        for column in &table.columns {
            let is_index = column.is_position() && column.ty == ColumnType::Integer;
            let value = if column.name == "block_number" || is_index {
                Value::BlockNumber
            } else {
                column.ty.into()
            };
            let field = add_field(
                &mut fields,
                names::field_of_column(&column.name),
                Field::value(&column.name, value, column.nullable),
            );
            key.extend(table.key.contains(&column.name).then_some(field));
        }
        let id = Field {
            description: Some(format!("{}, joined by dashes", key.join(", "))),
            ..Field::new("", Kind::RowId, false)
        };
        let id_name = if fields.contains_key("id") { "rowId" } else { "id" };
        add_field(&mut fields, id_name.into(), id);
        let (role, roots) = (
            Role::Stored(Stored { table: table.name.clone(), key, chains }),
            Some(Roots::of(self.dialect, &name)),
        );
        self.types.insert(
            name.clone(),
            Type {
                name,
                description: Some(table.meaning.to_string()),
                fields,
                role,
                roots,
                ..Type::default()
            },
        );
    }

    /// Each item to its block and its transaction, and back.
    fn link_raw_tables(&mut self, dialect: &Dialect) {
        let type_of = |kind: usize| {
            let raw = Table::raw(dialect.table_name(kind), dialect.name, dialect.kinds[kind].list);
            self.types
                .values()
                .find(|ty| ty.stored().is_some() && ty.description == Some(raw.meaning.to_string()))
                .map(|ty| ty.name.clone())
        };
        let types = (0..dialect.kinds.len()).map(type_of).collect_vec();
        let transaction_of = |kind: usize| {
            Some(dialect.kinds[kind].fields[dialect.kinds[kind].transaction?].name.clone())
        };
        let owners = std::iter::once(HEADER).chain(dialect.list("transactions"));
        for (owner, (item, declared)) in owners
            .cartesian_product(dialect.lists().collect_vec())
            .filter(|(owner, (item, _))| owner != item)
        {
            let (Some(owner_type), Some(item_type)) = (&types[owner], &types[item]) else {
                continue;
            };
            let mut on =
                ["chain", "blockNumber"].map(|field| (field.to_owned(), field.to_owned())).to_vec();
            match transaction_of(item).zip(transaction_of(owner)) {
                Some(pair) => on.push(pair),
                None if owner != HEADER => continue,
                None => {}
            }
            let back = on.iter().map(|(ours, theirs)| (theirs.clone(), ours.clone())).collect();
            let link = |target: &String, on, many: bool| {
                Field::new(
                    "",
                    Kind::Related { target: target.clone(), on, many, unique: !many },
                    !many,
                )
            };
            add_field(
                &mut self.types[item_type].fields,
                dialect.kinds[owner].selector.into(),
                link(owner_type, on, false),
            );
            add_field(
                &mut self.types[owner_type].fields,
                declared.list.into(),
                link(item_type, back, true),
            );
        }
    }
}

/// Returns the name that it got.
pub fn add_field(fields: &mut IndexMap<String, Field>, name: String, field: Field) -> String {
    let name = underscored(name, |name| fields.contains_key(name));
    fields.insert(name.clone(), field);
    name
}
