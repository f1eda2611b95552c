//! The SQL that gives a schema's entity tables the shape that is wanted.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{
    catalog::{Catalog, Existing},
    long_values::long_names,
    table_ddl::{create_index, index_name},
};
use crate::{
    model::{
        entities::{EntityColumn, EntityTable, IdType},
        table::Index,
    },
    sink::postgres::connection::sql::{ident, own_name, qualified},
};

/// Stock settings give a transaction some 6,000 locks, and an entity takes a dozen.
pub const MANY: usize = 200;

/// Empties the entities, and changes only what differs, so that users' views and grants stay.
pub fn reshape(schema: &str, entities: &[EntityTable], catalog: &Catalog) -> Vec<String> {
    let mut sql = drop_unwanted(schema, entities, catalog);
    let present = entities.iter().filter(|entity| {
        catalog.get(&entity.name).is_some_and(|existing| !existing.blank || entities.len() <= MANY)
    });
    sql.extend(present.map(|entity| format!("delete from {}", qualified(schema, &entity.name))));
    if !sql.is_empty() {
        // A table cannot be altered while checks of its rows are pending.
        sql.push("set constraints all immediate; set constraints all deferred".into());
    }
    sql.extend(shape(schema, entities, catalog));
    sql
}

/// Whether [`reshape`] would only empty the entities.
pub fn fits(schema: &str, entities: &[EntityTable], catalog: &Catalog) -> bool {
    drop_unwanted(schema, entities, catalog).is_empty()
        && shape(schema, entities, catalog).is_empty()
}

fn drop_unwanted(schema: &str, entities: &[EntityTable], catalog: &Catalog) -> Vec<String> {
    let mut sql = vec![];
    for (name, existing) in catalog.iter().filter(|(_, existing)| existing.tracked) {
        let (target, wanted) =
            (qualified(schema, name), entities.iter().find(|entity| entity.name == *name));
        let kept = wanted.iter().flat_map(|entity| constraints(schema, entity)).collect_vec();
        let unwanted =
            existing.constraints.iter().filter(|&it| kept.iter().all(|(own, _)| own != it));
        sql.extend(
            unwanted.map(|it| format!("alter table {target} drop constraint {}", ident(it))),
        );
        match wanted {
            None => sql.push(format!("drop trigger squid_track on {target}")),
            Some(entity) => {
                let unwanted = existing
                    .indexes
                    .keys()
                    .filter(|&index| !entity.indexes.iter().flat_map(every_name).contains(index));
                sql.extend(
                    unwanted.map(|index| format!("drop index {}", qualified(schema, index))),
                );
            }
        }
    }
    sql
}

/// Gives the tables their columns, indexes and foreign keys, and leaves their rows.
pub fn shape(schema: &str, entities: &[EntityTable], catalog: &Catalog) -> Vec<String> {
    let mut sql =
        entities.iter().flat_map(|entity| shape_columns(schema, entity, catalog)).collect_vec();
    for entity in entities {
        let existing = catalog.get(&entity.name).cloned().unwrap_or_default();
        let kept = |column: &String| {
            entity.columns.iter().any(|c| c.name == *column && has_column(&existing.columns, c))
        };
        let indexes = entity.indexes.iter().filter(|index| {
            !every_name(index).iter().any(|name| existing.indexes.contains_key(name))
                || !index.columns.iter().all(kept)
        });
        sql.extend(indexes.map(|index| create_index(schema, index, "")));
        let target = qualified(schema, &entity.name);
        let missing =
            constraints(schema, entity).filter(|(it, _)| !existing.constraints.contains(it));
        sql.extend(missing.map(|(name, rule)| {
            format!("alter table {target} add constraint {} {rule}", ident(&name))
        }));
    }
    sql
}

/// Makes changes to the entities undoable.
pub fn track(schema: &str, entities: &[EntityTable], catalog: &Catalog) -> Vec<String> {
    let untracked = entities
        .iter()
        .filter(|entity| catalog.get(&entity.name).is_none_or(|existing| !existing.tracked));
    let trigger = |entity: &EntityTable| {
        format!(
            "create trigger squid_track after insert or update or delete on {} for each row when \
             (current_setting('squid.track', true) = 'true') execute function {}()",
            qualified(schema, &entity.name),
            qualified(schema, "squid_track"),
        )
    };
    untracked.map(trigger).collect()
}

/// The entities of which a trial or a rebuild makes copies. Of very many, only the `named` ones and
/// what they refer to.
pub fn worth_copying(entities: &[EntityTable], named: &[String]) -> Vec<EntityTable> {
    let (mut chosen, mut waiting) = (HashSet::new(), named.iter().collect_vec());
    while let Some(name) = waiting.pop() {
        let entity = entities.iter().filter(|entity| entity.name == *name && chosen.insert(name));
        waiting.extend(
            entity
                .flat_map(|entity| &entity.columns)
                .filter_map(|column| column.references.as_ref()),
        );
    }
    entities
        .iter()
        .filter(|entity| entities.len() <= MANY || chosen.contains(&entity.name))
        .cloned()
        .collect()
}

fn every_name(index: &Index) -> Vec<String> {
    long_names(index).into_iter().chain([index_name(index)]).collect()
}

/// Whether the tables have the entities' columns.
pub fn is_shaped(entities: &[EntityTable], catalog: &Catalog) -> bool {
    entities.iter().all(|entity| shape_columns("", entity, catalog).is_empty())
}

/// Postgres neither drops nor retypes a column that a view uses.
pub fn check_views(entities: &[EntityTable], catalog: &Catalog) -> Result<()> {
    for entity in entities {
        let Some(existing) = catalog.get(&entity.name) else { continue };
        for (name, view) in &existing.viewed {
            let stays = entity.columns.iter().any(|column| {
                column.name == *name
                    && has_column(&existing.columns, column)
                    && !needs_collation(existing, column)
            });
            ensure!(
                stays,
                "nothing was changed, because view {view} uses {}.{name}, which goes or gets \
                 another type: drop the view, and create it again after the migration",
                entity.name
            );
        }
    }
    Ok(())
}

/// A join can use the indexes of both sides only if they have one collation.
fn needs_collation(existing: &Existing, column: &EntityColumn) -> bool {
    column.holds_ids()
        && has_column(&existing.columns, column)
        && !existing.bytewise.contains(&column.name)
}

fn has_column(
    columns: &std::collections::BTreeMap<String, (String, bool)>,
    column: &EntityColumn,
) -> bool {
    columns.get(&column.name).is_some_and(|(ty, _)| *ty == column.sql_type)
}

fn shape_columns(schema: &str, entity: &EntityTable, catalog: &Catalog) -> Vec<String> {
    let target = qualified(schema, &entity.name);
    let Some(existing) = catalog.get(&entity.name) else {
        return vec![format!(
            "create table {target} ({})",
            entity.columns.iter().map(column).join(", ")
        )];
    };
    let wanted = |name: &String| {
        entity
            .columns
            .iter()
            .any(|column| column.name == *name && has_column(&existing.columns, column))
    };
    let drops = existing
        .columns
        .keys()
        .filter(|name| !wanted(name))
        .map(|name| format!("drop column {}", ident(name)));
    let changes =
        entity.columns.iter().filter_map(|wanted| match existing.columns.get(&wanted.name) {
            _ if !has_column(&existing.columns, wanted) => {
                Some(format!("add column {}", column(wanted)))
            }
            Some((_, nullable)) if *nullable != wanted.nullable => Some(format!(
                "alter column {} {} not null",
                ident(&wanted.name),
                if wanted.nullable { "drop" } else { "set" }
            )),
            _ => None,
        });
    let collations = entity.columns.iter().filter(|it| needs_collation(existing, it));
    let collations = collations
        .map(|it| format!("alter column {} type {} collate \"C\"", ident(&it.name), it.sql_type));
    drops
        .chain(changes)
        .chain(collations)
        .map(|change| format!("alter table {target} {change}"))
        .collect()
}

fn column(column: &EntityColumn) -> String {
    let collation = if column.holds_ids() { " collate \"C\"" } else { "" };
    let constraint = match column.nullable {
        _ if column.name == "id" => " primary key",
        true => "",
        false => " not null",
    };
    format!("{} {}{collation}{constraint}", ident(&column.name), column.sql_type)
}

/// Each one's name and rule.
fn constraints(schema: &str, entity: &EntityTable) -> impl Iterator<Item = (String, String)> {
    let columns = entity.columns.iter();
    columns.flat_map(move |column| link(schema, entity, column).into_iter().chain(id_check(column)))
}

/// Deferred, so that mappings may write a batch's rows in any order.
fn link(schema: &str, entity: &EntityTable, column: &EntityColumn) -> Option<(String, String)> {
    let rule = format!(
        "foreign key ({}) references {} (id){} deferrable initially deferred",
        ident(&column.name),
        qualified(schema, column.references.as_ref()?),
        if column.cascade { " on delete cascade" } else { "" },
    );
    let essence = serde_json::json!([entity.name, column.name, column.references, column.cascade]);
    Some((own_name(&format!("{}_{}", entity.name, column.name), &essence.to_string()), rule))
}

/// Postgres turns any value into text, and no query would find an id in another form. The name is
/// all that its error says.
fn id_check(column: &EntityColumn) -> Option<(String, String)> {
    let id = ident(&column.name);
    let (form, test) = match column.id_type? {
        IdType::Bytes => {
            ("lowercase_0x_hex", format!("{id} ~ '^0x[0-9a-f]*$' and length({id}) % 2 = 0"))
        }
        IdType::Int8 => ("whole_number", format!("{id} = {id}::bigint::text")),
    };
    Some((own_name(&format!("{form}_in_{}", column.name), &test), format!("check ({test})")))
}
