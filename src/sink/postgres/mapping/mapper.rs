//! Runs a chain's mappings on the rows in its `batch_` tables.

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::{blame::blame, inputs::Inputs, routines};
use crate::{
    model::{mapping::Statement, table::Table},
    sink::{
        Definition,
        postgres::{
            ChainSchemas, State,
            connection::{
                sql,
                sql::{ident, qualified, query, run},
            },
            ddl::{entity_ddl, table_ddl},
        },
    },
};

/// What the transaction has written, or locked as if to alter it, apart from the rows of the tables
/// in `$1`.
const FOOTPRINT: &str = r"
    select c.oid::regclass::text, relname::text, mode, case when is_open then 0 else
        pg_stat_get_xact_tuples_inserted(c.oid) + pg_stat_get_xact_tuples_updated(c.oid) + pg_stat_get_xact_tuples_deleted(c.oid) end
    from pg_locks join pg_class c on c.oid = relation, lateral (
        select relkind = 'v' or relname like 'squid\_undo%' or exists (select from unnest($1::text[]) name where to_regclass(name) = c.oid)
    ) as open (is_open)
    where pid = pg_backend_pid() and locktype = 'relation'
        and mode not in ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock', 'SIReadLock')
        and relkind in ('r', 'p', 'S', 'f', 'm', 'v') and relpersistence <> 't' and relnamespace <> 'pg_catalog'::regnamespace
        and not (mode = 'RowExclusiveLock' and is_open)";

/// The temporary tables and views that are neither squid's own nor named in `$1`.
const LEFTOVERS: &str = r"
    select format('drop %s if exists pg_temp.%I cascade', case relkind when 'v' then 'view' else 'table' end, relname)
    from pg_depend join pg_class c on c.oid = objid and classid = 'pg_class'::regclass
    where refclassid = 'pg_namespace'::regclass and refobjid = pg_my_temp_schema()
        and relkind in ('r', 'v') and relname not like 'squid\_%' and relname <> all ($1)";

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

    /// The tables whose batches the mappings read, with their places among all.
    pub fn batched(&self) -> Vec<(usize, &'a Table)> {
        self.inputs.batched.iter().map(|&at| (at, &self.definition.tables[at])).collect()
    }

    /// Sets the session up for the mappings. Where a day begins must not depend on the server.
    pub async fn prepare(&self, connection: &mut PgConnection) -> Result<()> {
        let path = [self.entity_schema, &self.schemas.schema, "public"].map(ident).join(", ");
        let tables = self
            .batched()
            .into_iter()
            .map(|(_, table)| table_ddl::create_scratch(&table.batch_name(), table));
        Ok(run(
            connection,
            format!("set search_path = {path}; set timezone = 'UTC'; {}", tables.format("; ")),
        )
        .await?)
    }

    pub async fn run(&self, connection: &mut PgConnection) -> Result<()> {
        let before = self.footprint(connection).await?;
        for (file, statement) in self.batch_statements() {
            run(connection, &statement.text)
                .await
                .map_err(|error| blame(self.definition, file, statement, error))?;
        }
        if let Err(error) =
            run(connection, "set constraints all immediate; set constraints all deferred").await
        {
            let (file, statement) = self.suspect(
                sql::server_error(&error).and_then(|error| error.table()).unwrap_or_default(),
            );
            return Err(blame(self.definition, file, statement, error));
        }
        self.check_footprint(connection, &before).await?;
        self.drop_leftovers(connection).await
    }

    /// Tries the mappings on empty tables of the shape that is wanted, and leaves no trace.
    pub async fn check(&self, connection: &mut PgConnection) -> Result<()> {
        self.check_text()?;
        let entities = self.definition.entities.as_deref().unwrap_or_default();
        let stand_ins = entity_ddl::reshape("pg_temp", entities, &Default::default());
        let own = self
            .definition
            .tables
            .iter()
            .map(|table| table_ddl::create_scratch(&table.name, table));
        run(
            connection,
            format!("savepoint trial; {}", stand_ins.into_iter().chain(own).join("; ")),
        )
        .await?;
        self.prepare(connection).await?;
        let before = self.footprint(connection).await?;
        routines::create(connection, self.definition).await?;
        for (file, statement) in self.batch_statements() {
            run(connection, "savepoint statement").await?;
            if let Err(error) = run(connection, &statement.text).await {
                // Other errors may come of the batch being empty.
                let is_certain = |code: &str| {
                    ["42", "0A", "2D", "3F", "22P02"].iter().any(|class| code.starts_with(class))
                };
                if sql::server_error(&error).is_none_or(|error| is_certain(error.code())) {
                    return Err(blame(self.definition, file, statement, error));
                }
                run(connection, "rollback to statement").await?;
            }
        }
        self.check_stand_ins(connection).await?;
        self.check_footprint(connection, &before).await?;
        if self.batched().is_empty()
            && let Some((file, Statement { line, .. })) = self.batch_statements().first()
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

    /// What a trial cannot show, because it reaches past the stand-ins or needs no rows of theirs.
    fn check_text(&self) -> Result<()> {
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
            if statement.writes("squid_undo") {
                return Err(self.refusal("squid_undo", "squid_undo"));
            }
        }
        Ok(())
    }

    /// Leaves room beside the rows of entities that are updated, so that an update touches no
    /// index. It halves their cost.
    pub fn tuning(&self) -> String {
        let is_updated = |name: &str| {
            self.definition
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

    fn batch_statements(&self) -> Vec<(&'a str, &'a Statement)> {
        self.definition
            .statements()
            .filter(|(_, statement)| statement.routine_name().is_none())
            .collect()
    }

    /// The statement that most likely touched a table. Only for mappings that have one.
    fn suspect(&self, table: &str) -> (&'a str, &'a Statement) {
        let statements = self.definition.statements();
        let ranked = statements
            .min_by_key(|(_, statement)| (!statement.writes(table), !statement.mentions(table)));
        ranked.expect("only a statement can touch a table")
    }

    /// A temporary table that outlived its batch would carry rows past a reorg, and lose them at a
    /// restart.
    async fn drop_leftovers(&self, connection: &mut PgConnection) -> Result<()> {
        if !["temp", "temporary", "pg_temp"].iter().any(|word| self.definition.mentions(word)) {
            return Ok(());
        }
        let kept = self
            .definition
            .tables
            .iter()
            .flat_map(|table| [table.name.clone(), table.batch_name()]);
        let rows = query(LEFTOVERS).bind(kept.collect_vec()).fetch_all(&mut *connection).await?;
        let drops: Vec<String> = rows.iter().map(|row| row.try_get(0)).try_collect()?;
        Ok(run(connection, drops.join("; ")).await?)
    }

    async fn footprint(
        &self,
        connection: &mut PgConnection,
    ) -> Result<Vec<(String, String, String, i64)>> {
        let entities = self
            .definition
            .entities
            .iter()
            .flatten()
            .map(|entity| qualified(self.entity_schema, &entity.name));
        let rows = query(FOOTPRINT).bind(entities.collect_vec()).fetch_all(connection).await?;
        rows.iter()
            .map(|row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?, row.try_get(3)?)))
            .collect()
    }

    async fn check_footprint(
        &self,
        connection: &mut PgConnection,
        before: &[(String, String, String, i64)],
    ) -> Result<()> {
        match self.footprint(connection).await?.into_iter().find(|mark| !before.contains(mark)) {
            Some((name, bare, ..)) => Err(self.refusal(&name, &bare)),
            None => Ok(()),
        }
    }

    /// The stand-ins are temporary, and so not part of the footprint.
    async fn check_stand_ins(&self, connection: &mut PgConnection) -> Result<()> {
        let harmed = "select name from unnest($1::text[]) name, to_regclass(format('pg_temp.%I', \
                      name)) stand_in
            where stand_in is null or name = any ($2) and exists (
                select from pg_locks where pid = pg_backend_pid() and mode = 'RowExclusiveLock' \
                      and relation = stand_in
            )";
        let own = self.definition.tables.iter().map(|table| table.name.clone()).collect_vec();
        match query(harmed)
            .bind(self.definition.table_names())
            .bind(own)
            .fetch_optional(connection)
            .await?
        {
            Some(row) => Err(self.refusal(row.try_get(0)?, row.try_get(0)?)),
            None => Ok(()),
        }
    }

    fn refusal(&self, name: &str, bare: &str) -> anyhow::Error {
        let (file, Statement { line, .. }) = self.suspect(bare);
        anyhow!(
            "{file}:{line}: a reorg could not undo what this does to `{name}`: only insert, \
             update and delete, and only in entities"
        )
    }
}
