//! The SQL that gives entities the rows that they have in another schema.

use itertools::Itertools;

use crate::{
    model::entities::EntityTable,
    sink::postgres::connection::sql::{ident, idents, qualified},
};

/// Into empty tables.
pub fn all(from: &str, to: &str, entities: &[EntityTable]) -> Vec<String> {
    let copy = |entity: &EntityTable| {
        let columns = idents(entity.columns.iter().map(|column| &column.name));
        let (source, target) = (qualified(from, &entity.name), qualified(to, &entity.name));
        format!("insert into {target} ({columns}) select {columns} from {source}")
    };
    entities.iter().map(copy).collect()
}

/// Leaves the rows that are equal. All deletions come first, because they may cascade.
pub fn differences(from: &str, to: &str, entities: &[EntityTable]) -> Vec<String> {
    let delete = |entity: &EntityTable| {
        let (source, target) = (qualified(from, &entity.name), qualified(to, &entity.name));
        // As text, 1.0 differs from 1.00, and NULL equals NULL.
        let [due, was] = ["due", "was"].map(|row| {
            let mut values = entity.columns.iter().map(|it| format!("{row}.{}", ident(&it.name)));
            format!("row({})::text", values.join(", "))
        });
        format!(
            "delete from {target} was where not exists (select from {source} due where due.id = was.id and {due} = {was})"
        )
    };
    let inserts = all(from, to, entities).into_iter().map(|it| it + " on conflict (id) do nothing");
    entities.iter().map(delete).chain(inserts).collect()
}
