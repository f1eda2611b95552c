//! Tries mappings on empty tables, before anything is stored.

use anyhow::{Result, bail};
use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::{
    blame::{MappingFailure, blame},
    mapper::Mapper,
    routines,
    script::Script,
};
use crate::{
    model::{entities::EntityTable, mapping::Statement},
    sink::{
        describe,
        postgres::{
            connection::sql::{self, qualified, query, run},
            ddl::{entity_ddl, table_ddl},
        },
    },
};

impl Mapper<'_> {
    /// The tables have the shape that is wanted. It leaves no trace.
    pub async fn try_out(self, connection: &mut PgConnection) -> Result<()> {
        self.check_text()?;
        let entities = entity_ddl::worth_copying(
            self.definition.entities.as_deref().unwrap_or_default(),
            &self.inputs.entities,
        );
        let stand_ins = entity_ddl::reshape("pg_temp", &entities, &Default::default());
        let own = self
            .definition
            .tables
            .iter()
            .map(|table| table_ddl::create(&qualified("pg_temp", &table.name), table));
        run(connection, format!("savepoint trial; {}", own.collect_vec().join("; "))).await?;
        self.prepare(connection).await?;
        self.keep_builtin_types(connection, &entities).await?;
        run(connection, stand_ins.join("; ")).await?;
        routines::create(connection, self.definition, self.entity_schema, &Default::default())
            .await?;
        self.try_batch(connection).await?;
        let names = self
            .definition
            .tables
            .iter()
            .map(|table| &table.name)
            .chain(entities.iter().map(|entity| &entity.name));
        self.check_stand_ins(connection, names.cloned().collect()).await?;
        match self.try_batch(connection).await {
            Err(error) if MappingFailure::is(&error) => bail!(
                "{}. This runs for every batch, and fails from the second on: create it once, \
                 with `squid sql`",
                describe(&error)
            ),
            outcome => outcome?,
        }
        if self.inputs.batched.is_empty()
            && let Some((file, Statement { line, .. })) = self.batch_statements().last()
        {
            let names = self
                .definition
                .tables
                .iter()
                .map(|table| format!("`{}`", table.batch_name()))
                .join(" or ");
            bail!(
                "{file}:{line}: no mapping reads a batch, so none would ever run: select from \
                 {names}"
            );
        }
        Ok(run(connection, "rollback to trial").await?)
    }

    /// A temporary table's row type hides a built-in one, so the stand-in for an entity named
    /// `Text` would break all that says `text`.
    async fn keep_builtin_types(
        self,
        connection: &mut PgConnection,
        entities: &[EntityTable],
    ) -> Result<()> {
        let select = "select set_config('search_path', 'pg_catalog, pg_temp, ' || \
                      current_setting('search_path'), true) from pg_type where typnamespace = \
                      'pg_catalog'::regnamespace and typname = any ($1) limit 1";
        let names = entities.iter().map(|entity| entity.name.clone()).collect_vec();
        query(select).bind(names).execute(connection).await?;
        Ok(())
    }

    async fn try_batch(self, connection: &mut PgConnection) -> Result<()> {
        let mut script = Script::default();
        self.push_before(&mut script);
        script.run(connection).await?;
        for (file, statement) in self.batch_statements() {
            run(connection, "savepoint statement").await?;
            if let Err(error) = run(connection, &statement.text).await {
                // Other errors may come of the batch being empty.
                let is_certain = |code: &str| {
                    ["42", "0A", "2D", "3F", "22P02"].iter().any(|class| code.starts_with(class))
                };
                if sql::server_error(&error).is_none_or(|error| is_certain(error.code())) {
                    return Err(blame(self.definition, (file, statement), 0, error));
                }
                run(connection, "rollback to statement").await?;
            }
        }
        self.push_after(&mut script);
        script.run(connection).await.map(drop)
    }

    /// What a trial cannot show, because it reaches past the stand-ins or needs no rows of theirs.
    fn check_text(self) -> Result<()> {
        for (file, statement) in self.definition.statements() {
            let (schema, line) = (&self.schemas.schema, statement.line);
            if let Some(name) = self
                .definition
                .table_names()
                .into_iter()
                .find(|name| statement.qualifies(schema, name))
            {
                bail!(
                    "{file}:{line}: a rebuild could not stand in for `{schema}.{name}`: write \
                     `{name}` alone"
                );
            }
            if let Some(own) =
                ["squid_undo", "squid_undo_steps"].into_iter().find(|own| statement.writes(own))
            {
                return Err(self.refusal(own, own));
            }
        }
        Ok(())
    }

    /// The stand-ins are temporary, and so not part of the footprint.
    async fn check_stand_ins(
        self,
        connection: &mut PgConnection,
        names: Vec<String>,
    ) -> Result<()> {
        let harmed = "select name from unnest($1::text[]) name, to_regclass(format('pg_temp.%I', \
                      name)) stand_in
            where stand_in is null or name = any ($2) and exists (
                select from pg_locks where pid = pg_backend_pid() and mode = 'RowExclusiveLock' \
                      and relation = stand_in
            )";
        let own = self.definition.tables.iter().map(|table| table.name.clone()).collect_vec();
        match query(harmed).bind(names).bind(own).fetch_optional(connection).await? {
            Some(row) => Err(self.refusal(row.try_get(0)?, row.try_get(0)?)),
            None => Ok(()),
        }
    }
}
