//! A chain's mappings as statements that run on the rows in its `batch_` tables.

use anyhow::Result;
use itertools::Itertools;
use sqlx::PgConnection;

use super::{
    blame::{MappingFailure, blame},
    handling::{Handling, Input},
    inputs::Inputs,
    script::{Origin, Script},
};
use crate::{
    handlers::versions_of,
    model::{mapping::Statement, table::Table},
    sink::{
        Definition,
        postgres::{
            ChainSchemas, State,
            connection::sql::{self, ident, literal, qualified, run, text_array},
            ddl::table_ddl,
        },
    },
};

/// The code with which `squid_check_footprint` fails.
const FOOTPRINT_GREW: &str = "SQ001";

#[derive(Clone, Copy)]
pub struct Mapper<'a> {
    pub schemas: &'a ChainSchemas,
    pub definition: &'a Definition,
    pub inputs: &'a Inputs,
    /// Where the entities are: the data schema, or a rebuild's own.
    pub entity_schema: &'a str,
}

impl<'a> Mapper<'a> {
    pub fn of(State { schemas, holdings, inputs, .. }: &'a State) -> Self {
        Self { schemas, definition: &holdings.definition, inputs, entity_schema: &schemas.schema }
    }

    /// The tables whose batches the mappings read.
    pub fn batched(self) -> impl Iterator<Item = &'a Table> {
        self.inputs.batched.iter().map(|&at| &self.definition.tables[at])
    }

    /// Sets the session up for the mappings. Where a day begins must not depend on the server.
    pub async fn prepare(self, connection: &mut PgConnection) -> Result<()> {
        if !self.definition.has_code() {
            return Ok(());
        }
        let path = [self.entity_schema, &self.schemas.schema, "public"].map(ident).join(", ");
        let tables = self.batched().map(|table| {
            let name = table.batch_name();
            format!(
                "drop table if exists pg_temp.{}; {}",
                ident(&name),
                table_ddl::create_scratch(&name, &ident(&table.name), table)
            )
        });
        let (tables, functions) =
            (tables.collect_vec().join("; "), include_str!("../../../../migrations/session.sql"));
        Ok(run(
            connection,
            format!("set search_path = {path}; set timezone = 'UTC'; {functions}; {tables}"),
        )
        .await?)
    }

    /// The handlers, and then the mappings.
    pub fn push(self, script: &mut Script<'a>, input: Input<'a>) {
        if let Some(program) = &self.definition.handlers {
            script.push_handlers(Handling { mapper: self, program, input });
        }
        if self.definition.mappings.is_empty() {
            script.push_as(Origin::Check(self), "set constraints all immediate");
            return script.push("set constraints all deferred");
        }
        self.push_before(script);
        for (file, statement) in self.batch_statements() {
            script.push_as(
                Origin::Mapping(self, file, statement),
                &self.inputs.keys.adapt(statement),
            );
        }
        script.push_as(Origin::Check(self), "set constraints all immediate");
        script.push("set constraints all deferred");
        self.push_after(script);
        // Another chain's handlers may have cached the rows that these mappings write.
        let (first, last) = versions_of(&self.schemas.chain).into_inner();
        script.push(format!(
            "delete from {} where cache_version not between {first} and {last}",
            qualified(self.entity_schema, "squid_undo_turn")
        ));
    }

    pub(super) fn push_before(self, script: &mut Script<'a>) {
        script.push(format!(
            "select set_config('squid.footprint', {}::text, true)",
            self.footprint()
        ));
    }

    pub(super) fn push_after(self, script: &mut Script<'a>) {
        script.push_as(
            Origin::Check(self),
            &format!("select pg_temp.squid_check_footprint({})", self.footprint()),
        );
        if ["temp", "temporary", "pg_temp"].iter().any(|word| self.definition.mentions(word)) {
            let batches = self.definition.tables.iter().map(Table::batch_name);
            let kept = self
                .definition
                .table_names()
                .into_iter()
                .map(String::from)
                .chain(batches)
                .chain(self.inputs.views.clone());
            script.push(format!("select pg_temp.squid_drop_leftovers({})", text_array(kept)));
        }
    }

    fn footprint(self) -> String {
        let entities = self.definition.entities.iter().flatten().map(|entity| &entity.name);
        format!(
            "pg_temp.squid_footprint({}, {})",
            literal(self.entity_schema),
            text_array(entities)
        )
    }

    pub(super) fn blame_for_check(self, error: sqlx::Error) -> anyhow::Error {
        let Some(complaint) = sql::server_error(&error) else { return error.into() };
        let table = complaint.table().unwrap_or_default();
        match complaint.code() {
            FOOTPRINT_GREW => self.refusal(complaint.message(), table),
            _ => blame(self.definition, self.suspect(table), 0, error),
        }
    }

    /// Leaves room beside the rows of entities that are updated, so that an update touches no
    /// index. It halves their cost.
    pub fn tuning(self) -> String {
        let is_updated = |name: &str| {
            (self.definition.handlers.is_some() && self.writer_of(name).is_none())
                || self
                    .definition
                    .statements()
                    .any(|(_, statement)| statement.mentions("update") && statement.writes(name))
        };
        let updated =
            self.definition.entities.iter().flatten().filter(|entity| is_updated(&entity.name));
        updated
            .map(|entity| {
                format!(
                    "alter table if exists {} set (fillfactor = 50)",
                    qualified(self.entity_schema, &entity.name)
                )
            })
            .join("; ")
    }

    pub(super) fn batch_statements(self) -> Vec<(&'a str, &'a Statement)> {
        self.definition
            .statements()
            .filter(|(_, statement)| statement.routine_name().is_none())
            .collect()
    }

    /// The statement that most likely touched a table. Only for mappings that have one.
    pub(super) fn suspect(self, table: &str) -> (&'a str, &'a Statement) {
        static WHOLE_FILE: Statement = Statement { line: 1, text: String::new() };
        if let Some(program) =
            self.definition.handlers.as_ref().filter(|_| self.writer_of(table).is_none())
        {
            return (&program.entry, &WHOLE_FILE);
        }
        let statements = self.definition.statements();
        let ranked = statements
            .min_by_key(|(_, statement)| (!statement.writes(table), !statement.mentions(table)));
        ranked.expect("only a statement can touch a table")
    }

    fn writer_of(self, table: &str) -> Option<(&'a str, &'a Statement)> {
        self.definition.statements().find(|(_, statement)| statement.writes(table))
    }

    pub(super) fn refusal(self, name: &str, bare: &str) -> anyhow::Error {
        let (file, Statement { line, .. }) = self.suspect(bare);
        let words = format!(
            "{file}:{line}: a reorg could not undo what this does to `{name}`: only insert, \
             update and delete, and only in entities"
        );
        MappingFailure { words, cause: None }.into()
    }
}
