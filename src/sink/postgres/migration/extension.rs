//! New entities and nullable fields that nothing fills yet, which need no rebuild.

use itertools::Itertools;

use super::{
    Draft, Risk,
    entities::{is_tracked, shapes},
};
use crate::{
    model::entities::{EntityColumn, EntityTable},
    sink::postgres::{
        connection::sql::{literal, qualified},
        ddl::entity_ddl,
    },
};

/// Each entity that differs, with its new columns, or with `None` if it is new itself.
type Additions<'a> = Vec<(&'a EntityTable, Option<Vec<&'a EntityColumn>>)>;

fn additions<'a>(old: &[EntityTable], wanted: &'a [EntityTable]) -> Additions<'a> {
    let compare = |entity: &'a EntityTable| {
        let Some(known) = old.iter().find(|known| known.name == entity.name) else {
            return Some((entity, None));
        };
        let is_new = |column: &&EntityColumn| known.columns.iter().all(|it| it.name != column.name);
        let columns = entity.columns.iter().filter(is_new).collect_vec();
        (!columns.is_empty()).then_some((entity, Some(columns)))
    };
    wanted.iter().filter_map(compare).collect()
}

impl Draft<'_> {
    pub(super) fn can_extend(&self, old: &[EntityTable], wanted: &[EntityTable]) -> bool {
        let (mut rest, mut names) = (wanted.to_vec(), vec![]);
        for (entity, columns) in additions(old, wanted) {
            let existing = self.catalog.get(&entity.name);
            let Some(columns) = columns else {
                if existing.is_some() {
                    return false;
                }
                rest.retain(|other| other.name != entity.name);
                names.push(&entity.name);
                continue;
            };
            let is_free = |name| existing.is_some_and(|it| !it.columns.contains_key(name));
            if !columns.iter().all(|column| column.nullable && is_free(&column.name)) {
                return false;
            }
            for other in rest.iter_mut().filter(|other| other.name == entity.name) {
                other.columns.retain(|column| !columns.contains(&column));
            }
            names.extend(columns.iter().map(|column| &column.name));
        }
        let definitions =
            self.peers.iter().map(|peer| &peer.holdings.definition).chain([self.wanted]);
        !names.is_empty()
            && wanted.len() <= entity_ddl::MANY
            && shapes(&rest) == shapes(old)
            && old.iter().all(|entity| is_tracked(entity, &self.catalog))
            && self.catalog.contains_key("squid_undo")
            && self.wanted.acts_like(&self.before.holdings.definition)
            && !definitions.cartesian_product(&names).any(|(it, name)| it.mentions(name))
    }

    pub(super) fn extend_entities(&mut self, old: &[EntityTable], wanted: &[EntityTable]) {
        let (schema, additions) = (&self.wanted.schema, additions(old, wanted));
        let changed = additions.iter().map(|&(entity, _)| entity.clone()).collect_vec();
        let mut sql = entity_ddl::shape(schema, &changed, &self.catalog);
        sql.extend(entity_ddl::track(schema, &changed, &self.catalog));
        let mut words = vec![];
        for (entity, columns) in additions {
            let Some(columns) = columns else {
                words.push(format!("the entity {}", entity.name));
                continue;
            };
            words.push(format!(
                "{} to {}",
                columns.iter().map(|it| &it.name).join(", "),
                entity.name
            ));
            // An image is a row's text, in which each new NULL is one more comma.
            sql.push(format!(
                "update {} set image = left(image, -1) || '{})' where entity = {}",
                qualified(schema, "squid_undo"),
                ",".repeat(columns.len()),
                literal(&entity.name)
            ));
        }
        self.step(
            Risk::Deliberate,
            format!("add {}, which nothing fills yet", words.join("; ")),
            sql,
        );
        (self.entity_change, self.alters_tables) = (Some(super::EntityChange::Extended), true);
    }
}
