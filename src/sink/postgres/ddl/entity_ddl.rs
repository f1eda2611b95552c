//! The SQL that gives a schema's entity tables the shape that is wanted.

use itertools::Itertools;

use super::{
    catalog::Catalog,
    table_ddl::{create_index, index_name},
};
use crate::{
    model::entities::{EntityColumn, EntityTable},
    sink::postgres::connection::sql::{ident, own_name, qualified},
};

/// Empties the entities, and changes only what differs, so that users' views and grants stay.
pub fn reshape(schema: &str, entities: &[EntityTable], catalog: &Catalog) -> Vec<String> {
    let mut sql = vec![];
    for (name, existing) in catalog.iter().filter(|(_, existing)| existing.tracked) {
        let (target, wanted) =
            (qualified(schema, name), entities.iter().find(|entity| entity.name == *name));
        let links: Vec<_> = wanted
            .iter()
            .flat_map(|entity| entity.columns.iter().map(|column| link_name(entity, column)))
            .collect();
        let unwanted = existing.links.iter().filter(|link| !links.contains(link));
        sql.extend(
            unwanted.map(|link| format!("alter table {target} drop constraint {}", ident(link))),
        );
        match wanted {
            None => sql.push(format!(
                "drop trigger squid_track on {target}; drop trigger squid_claim on {target}"
            )),
            Some(entity) => {
                let unwanted = existing
                    .indexes
                    .keys()
                    .filter(|&index| !entity.indexes.iter().map(index_name).contains(index));
                sql.extend(
                    unwanted.map(|index| format!("drop index {}", qualified(schema, index))),
                );
            }
        }
    }
    let present = entities.iter().filter(|entity| catalog.contains_key(&entity.name));
    sql.extend(present.map(|entity| format!("delete from {}", qualified(schema, &entity.name))));
    if !sql.is_empty() {
        // A table cannot be altered while checks of its rows are pending.
        sql.push("set constraints all immediate; set constraints all deferred".into());
    }
    for entity in entities {
        sql.extend(shape_columns(schema, entity, catalog));
    }
    for entity in entities {
        let existing = catalog.get(&entity.name).cloned().unwrap_or_default();
        let kept = |column: &String| {
            entity.columns.iter().any(|c| c.name == *column && has_column(&existing.columns, c))
        };
        let indexes = entity.indexes.iter().filter(|index| {
            !existing.indexes.contains_key(&index_name(index)) || !index.columns.iter().all(kept)
        });
        sql.extend(indexes.map(|index| create_index(schema, index, "")));
        let unlinked = entity
            .columns
            .iter()
            .filter(|column| !existing.links.contains(&link_name(entity, column)));
        sql.extend(unlinked.filter_map(|column| link(schema, entity, column)));
    }
    sql
}

/// Makes changes to the entities undoable.
pub fn track(schema: &str, entities: &[EntityTable], catalog: &Catalog) -> Vec<String> {
    let untracked = entities
        .iter()
        .filter(|entity| catalog.get(&entity.name).is_none_or(|existing| !existing.tracked));
    let triggers = untracked.flat_map(|entity| {
        let both = [
            ("squid_claim", "before insert", "squid.watch"),
            ("squid_track", "after insert or update or delete", "squid.track"),
        ];
        both.map(|(name, moment, setting)| {
            format!(
                "create trigger {name} {moment} on {} for each row when \
                 (current_setting('{setting}', true) = 'true') execute function {}()",
                qualified(schema, &entity.name),
                qualified(schema, name),
            )
        })
    });
    triggers.collect()
}

pub fn create_journal(schema: &str) -> String {
    format!(
        "set local search_path = {}, pg_temp;\n{}",
        ident(schema),
        include_str!("../../../../migrations/0001_undo.sql")
    )
}

/// Whether the tables have the entities' columns.
pub fn is_shaped(entities: &[EntityTable], catalog: &Catalog) -> bool {
    entities.iter().all(|entity| shape_columns("", entity, catalog).is_empty())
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
    drops.chain(changes).map(|change| format!("alter table {target} {change}")).collect()
}

fn column(column: &EntityColumn) -> String {
    let collation =
        if column.name == "id" || column.references.is_some() { " collate \"C\"" } else { "" };
    let constraint = match column.nullable {
        _ if column.name == "id" => " primary key",
        true => "",
        false => " not null",
    };
    format!("{} {}{collation}{constraint}", ident(&column.name), column.sql_type)
}

fn link_name(entity: &EntityTable, column: &EntityColumn) -> String {
    let essence = serde_json::json!([entity.name, column.name, column.references, column.cascade]);
    own_name(&format!("{}_{}", entity.name, column.name), &essence.to_string())
}

/// Deferred, so that mappings may write a batch's rows in any order.
fn link(schema: &str, entity: &EntityTable, column: &EntityColumn) -> Option<String> {
    Some(format!(
        "alter table {} add constraint {} foreign key ({}) references {} (id){} deferrable \
         initially deferred",
        qualified(schema, &entity.name),
        ident(&link_name(entity, column)),
        ident(&column.name),
        qualified(schema, column.references.as_ref()?),
        if column.cascade { " on delete cascade" } else { "" },
    ))
}
