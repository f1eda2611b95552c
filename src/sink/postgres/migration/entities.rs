//! The steps that follow from a changed schema file or mapping.

use anyhow::Result;
use itertools::Itertools;
use sqlx::PgConnection;

use super::{Draft, EntityChange, Risk};
use crate::{
    model::{entities::EntityTable, table::IndexKind},
    sink::{
        Definition,
        postgres::{
            connection::sql::{query, run},
            ddl::{catalog, catalog::Catalog, entity_ddl},
            mapping::{answers, journal},
        },
    },
};

impl Draft<'_> {
    pub(super) async fn shape_entities(&mut self, connection: &mut PgConnection) -> Result<()> {
        let old = self.before.holdings.definition.clone();
        let Some(wanted) = &self.wanted.entities else {
            if old.entities.is_some() {
                self.step(
                    Risk::Deliberate,
                    "stop filling the entities, whose tables stay".into(),
                    vec![],
                );
                (self.state.frozen, self.rewinds) = (false, true);
            }
            return Ok(());
        };
        let foreign = wanted.iter().filter(|entity| {
            self.catalog
                .get(&entity.name)
                .is_some_and(|existing| !existing.tracked && !existing.blank)
        });
        for name in foreign.map(|entity| entity.name.clone()).collect_vec() {
            let any_row = query(format!("select from {} limit 1", self.state.schemas.table(&name)))
                .persistent(false);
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
            .or(self.peers.iter().find_map(|peer| peer.holdings.definition.entities.as_ref()))
            .cloned();
        let is_pending = self.before.frozen || self.peers.iter().any(|peer| peer.frozen);
        match shared {
            None if !self.catalog.values().any(|existing| existing.tracked)
                && wanted.iter().all(|entity| {
                    self.catalog.get(&entity.name).is_none_or(|existing| existing.blank)
                }) =>
            {
                self.create_entities(wanted);
            }
            Some(shared)
                if shapes(&shared) == shapes(wanted)
                    && (is_pending || are_whole(self.wanted, &self.catalog)) =>
            {
                // A chain that joins while the new shape is pending has to wait for it too.
                self.state.frozen |= is_pending && !self.is_shaped();
            }
            Some(shared) if !is_pending && self.can_extend(&shared, wanted) => {
                self.extend_entities(&shared, wanted);
            }
            shared => {
                entity_ddl::check_views(wanted, &self.catalog)?;
                self.reshape_entities(&shared.unwrap_or_default(), wanted);
            }
        }
        if old.handlers.is_none() && self.wanted.handlers.is_some() {
            let words = "keep the answers to the handlers' reads and fetches";
            self.step(Risk::Safe, words.into(), vec![answers::creation(&self.state.schemas)]);
        }
        if !self.wanted.acts_like(&old) && self.before.height.is_some() {
            let (risk, how) =
                if !old.has_code() { (Risk::Safe, "new") } else { (Risk::Deliberate, "changed") };
            let what = if old.handlers == self.wanted.handlers { "mappings" } else { "handlers" };
            self.step(risk, format!("use the {how} {what}"), vec![]);
            self.state.frozen = true;
        }
        if !self.steps.is_empty() {
            self.announce_rebuild();
        }
        Ok(())
    }

    /// One transaction cannot lock that many new tables, so they are made beforehand, empty and one
    /// by one.
    pub(super) async fn create_many_entities(&self, connection: &mut PgConnection) -> Result<()> {
        let (schema, entities) =
            (&self.wanted.schema, self.wanted.entities.as_deref().unwrap_or_default());
        if entities.len() > entity_ddl::MANY {
            let catalog = catalog::read(connection, schema).await?;
            if entities.iter().all(|entity| {
                catalog.get(&entity.name).is_none_or(|existing| existing.blank && !existing.tracked)
            }) {
                let creation = catalog::schema_creation(connection, schema).await?;
                for statements in creation
                    .into_iter()
                    .chain(entity_ddl::reshape(schema, entities, &catalog))
                    .collect_vec()
                    .chunks(entity_ddl::MANY)
                {
                    run(connection, statements.join("; ")).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn is_shaped(&self) -> bool {
        entity_ddl::is_shaped(self.wanted.entities.as_deref().unwrap_or_default(), &self.catalog)
    }

    pub(super) fn announce_rebuild(&mut self) {
        if !self.state.frozen {
            return;
        }
        let awaits_rows = self.state.holdings.gaps.iter().any(|gap| self.inputs.need(gap));
        let when = match self.peers.iter().find(|peer| peer.awaits_rows()) {
            _ if awaits_rows => ", once those are fetched".into(),
            Some(peer) => format!(", once chain {} has fetched what it lacks", peer.schemas.chain),
            None => String::new(),
        };
        self.step(Risk::Safe, format!("rebuild the entities from the stored rows{when}"), vec![]);
    }

    /// The statements in comments are for show: the rebuild runs them when it ends.
    fn reshape_entities(&mut self, old: &[EntityTable], wanted: &[EntityTable]) {
        let schema = &self.wanted.schema;
        let journal = (!self.catalog.contains_key("squid_undo")).then(|| journal::creation(schema));
        let later = entity_ddl::reshape(schema, wanted, &self.catalog)
            .into_iter()
            .map(|sql| format!("-- {sql}"));
        let (old, new) = (shapes(old), shapes(wanted));
        let changed =
            new.iter().filter(|entity| !old.contains(entity) || !is_tracked(entity, &self.catalog));
        let changed = changed.map(|entity| {
            format!(
                "{} {}",
                if self.catalog.contains_key(&entity.name) { "reshape" } else { "create" },
                entity.name
            )
        });
        let gone = old.iter().filter(|entity| new.iter().all(|kept| kept.name != entity.name));
        let changes = changed
            .chain(gone.map(|entity| format!("stop filling {}, which stays", entity.name)))
            .join("; ");
        let whose = if self.peers.is_empty() { "" } else { " of every chain that shares them" };
        self.step(
            Risk::Deliberate,
            format!("change the entities{whose}: {changes}"),
            journal.into_iter().chain(later).collect(),
        );
        (self.entity_change, self.state.frozen) = (Some(EntityChange::Reshaped), true);
    }

    fn create_entities(&mut self, entities: &[EntityTable]) {
        let schema = &self.wanted.schema;
        let mut sql = Vec::from_iter(
            (!self.catalog.contains_key("squid_undo")).then(|| journal::creation(schema)),
        );
        sql.extend(entity_ddl::reshape(schema, entities, &self.catalog));
        sql.extend(entity_ddl::track(schema, entities, &self.catalog));
        self.step(
            Risk::Safe,
            format!(
                "create the entity tables {}",
                entities.iter().map(|entity| &entity.name).join(", ")
            ),
            sql,
        );
    }
}

/// Whether nobody has dropped one of the entities' tables.
pub(super) fn are_whole(definition: &Definition, catalog: &Catalog) -> bool {
    catalog.contains_key("squid_undo")
        && definition.entities.iter().flatten().all(|entity| is_tracked(entity, catalog))
}

pub(super) fn is_tracked(entity: &EntityTable, catalog: &Catalog) -> bool {
    catalog.get(&entity.name).is_some_and(|existing| existing.tracked)
}

/// What decides the rows: not the order of types and fields, nor an index that allows repeats.
pub(super) fn shapes(entities: &[EntityTable]) -> Vec<EntityTable> {
    let mut shapes = entities.to_vec();
    shapes.sort_by(|a, b| a.name.cmp(&b.name));
    for shape in &mut shapes {
        shape.columns.sort_by(|a, b| a.name.cmp(&b.name));
        shape.indexes.retain(|index| index.kind == IndexKind::Unique);
    }
    shapes
}
