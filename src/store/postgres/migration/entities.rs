//! The steps that follow from a changed schema file or mapping.

use anyhow::Result;
use itertools::Itertools;
use sqlx::PgConnection;

use super::{Draft, Risk};
use crate::{
    entities::EntityTable,
    store::postgres::{Definition, Mapping, catalog::Catalog, entity_ddl, sql::query},
    table::IndexKind,
};

impl Draft<'_> {
    pub(super) async fn shape_entities(&mut self, connection: &mut PgConnection) -> Result<()> {
        let old = self.before.build.definition.clone();
        let Some(wanted) = &self.wanted.entities else {
            if old.entities.is_some() {
                self.step(Risk::Deliberate, "stop filling the entities, whose tables stay".into(), vec![]);
                (self.state.frozen, self.rewinds) = (false, true);
            }
            return Ok(());
        };
        let foreign =
            wanted.iter().filter(|entity| self.catalog.get(&entity.name).is_some_and(|existing| !existing.tracked));
        for name in foreign.map(|entity| entity.name.clone()).collect_vec() {
            let any_row = query(format!("select from {} limit 1", self.state.home.table(&name))).persistent(false);
            if !self.before.frozen && any_row.fetch_optional(&mut *connection).await?.is_some() {
                self.step(
                    Risk::Lossy,
                    format!("replace the rows of table {name}, which is no entity of squid's now"),
                    vec![],
                );
            }
        }
        let shared = old
            .entities
            .as_ref()
            .or(self.peers.iter().find_map(|peer| peer.build.definition.entities.as_ref()))
            .cloned();
        let is_pending = self.before.frozen || self.peers.iter().any(|peer| peer.frozen);
        match shared {
            None if !self.catalog.values().any(|existing| existing.tracked)
                && wanted.iter().all(|entity| !self.catalog.contains_key(&entity.name)) =>
            {
                self.create_entities(wanted);
            }
            Some(shared)
                if shapes(&shared) == shapes(wanted) && (is_pending || are_whole(self.wanted, &self.catalog)) => {}
            _ => {
                let sql = vec![entity_ddl::create_journal(&self.wanted.schema)];
                self.step(
                    Risk::Deliberate,
                    "give the entity tables their new shape, for every chain that shares them".into(),
                    sql,
                );
                (self.reshapes_entities, self.state.frozen) = (true, true);
            }
        }
        if essence(&old.mappings) != essence(&self.wanted.mappings) && self.before.height.is_some() {
            let (risk, how) = if old.mappings.is_empty() { (Risk::Safe, "new") } else { (Risk::Deliberate, "changed") };
            self.step(risk, format!("use the {how} mappings"), vec![]);
            self.state.frozen = true;
        }
        if self.state.frozen && !self.steps.is_empty() {
            let when = if self.state.build.gaps.iter().any(|gap| self.wanted.maps(gap)) {
                ", once those are fetched"
            } else {
                ""
            };
            self.step(Risk::Safe, format!("rebuild the entities from the stored rows{when}"), vec![]);
        }
        Ok(())
    }

    fn create_entities(&mut self, entities: &[EntityTable]) {
        let schema = &self.wanted.schema;
        let mut sql = vec![entity_ddl::create_journal(schema)];
        sql.extend(entity_ddl::reshape(schema, entities, &self.catalog));
        sql.extend(entity_ddl::track(schema, entities, &self.catalog));
        self.step(
            Risk::Safe,
            format!("create the entity tables {}", entities.iter().map(|entity| &entity.name).join(", ")),
            sql,
        );
    }
}

/// Whether nobody has dropped one of the entities' tables.
pub(super) fn are_whole(definition: &Definition, catalog: &Catalog) -> bool {
    let is_there = |entity: &EntityTable| catalog.get(&entity.name).is_some_and(|existing| existing.tracked);
    catalog.contains_key("squid_undo") && definition.entities.iter().flatten().all(is_there)
}

/// What decides the rows: not the order of types and fields, nor an index that allows repeats.
fn shapes(entities: &[EntityTable]) -> Vec<EntityTable> {
    let mut shapes = entities.to_vec();
    shapes.sort_by(|a, b| a.name.cmp(&b.name));
    for shape in &mut shapes {
        shape.columns.sort_by(|a, b| a.name.cmp(&b.name));
        shape.indexes.retain(|index| index.kind == IndexKind::Unique);
    }
    shapes
}

fn essence(mappings: &[Mapping]) -> Vec<&str> {
    mappings.iter().flat_map(Mapping::essence).collect()
}
