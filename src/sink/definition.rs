//! What a manifest asks a sink to hold for one chain.

use std::sync::Arc;

use crate::{
    chain::{Coverage, Plan},
    handlers::Program,
    model::{
        entities::EntityTable,
        mapping::{Mapping, Statement},
        table::{Index, Table},
    },
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Definition {
    pub kind: String,
    pub schema: String,
    pub tables: Vec<Table>,
    /// For each table, where the sink has more types than a [`Table`] tells apart.
    pub column_types: Vec<Vec<String>>,
    /// The names of tables that an earlier release held or lacked under the same manifest.
    pub optional_tables: Vec<String>,
    pub coverage: Vec<Coverage>,
    pub indexes: Vec<Index>,
    pub mappings: Vec<Mapping>,
    pub handlers: Option<Arc<Program>>,
    pub entities: Option<Vec<EntityTable>>,
}

impl Definition {
    pub fn new(
        plan: &Plan,
        schema: String,
        indexes: Vec<Index>,
        mappings: Vec<Mapping>,
        entities: Option<Vec<EntityTable>>,
    ) -> Self {
        let kind = plan.dialect.name.into();
        Self {
            kind,
            schema,
            tables: plan.tables.clone(),
            column_types: vec![],
            optional_tables: plan.optional_tables.clone(),
            coverage: Coverage::of(plan),
            indexes,
            mappings,
            handlers: None,
            entities,
        }
    }

    /// Whether anything fills the entities.
    pub fn has_code(&self) -> bool {
        !self.mappings.is_empty() || self.handlers.is_some()
    }

    pub fn has_table(&self, name: &str) -> bool {
        self.tables.iter().any(|table| table.name == name)
    }

    /// Of the chain's own tables and the entities.
    pub fn table_names(&self) -> Vec<&str> {
        let entities = self.entities.iter().flatten().map(|entity| entity.name.as_str());
        self.tables.iter().map(|table| table.name.as_str()).chain(entities).collect()
    }

    /// Those of all mappings, in order, each with its file.
    pub fn statements(&self) -> impl Iterator<Item = (&str, &Statement)> {
        let mappings = self.mappings.iter();
        mappings.flat_map(|mapping| {
            mapping.statements.iter().map(|statement| (mapping.file.as_str(), statement))
        })
    }

    /// Whether the same mappings run on the same tables.
    pub fn has_same_code(&self, other: &Self) -> bool {
        (&self.mappings, &self.handlers, &self.tables, &self.entities)
            == (&other.mappings, &other.handlers, &other.tables, &other.entities)
    }

    /// Whether its mappings and handlers make of the same rows what those of `old` do.
    pub fn acts_like(&self, old: &Self) -> bool {
        let [own, theirs] = [self, old].map(|it| it.statements().flat_map(|(_, it)| it.essence()));
        own.eq(theirs)
            && match (&self.handlers, &old.handlers) {
                (Some(own), Some(theirs)) => own.acts_like(theirs),
                (own, theirs) => own == theirs,
            }
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.statements().any(|(_, statement)| statement.mentions(name))
    }

    /// Within a transaction, each update of a row takes longer than the last, so such mappings need
    /// small batches.
    pub fn may_repeat_updates(&self) -> bool {
        self.statements().any(|(_, statement)| statement.may_repeat_updates())
    }
}
