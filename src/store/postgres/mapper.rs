//! Runs a chain's mappings on the rows in its `batch_` tables.

use anyhow::{Result, anyhow};
use itertools::Itertools;
use sqlx::{PgConnection, Row, postgres::PgErrorPosition};

use super::{
    Definition, Home, entity_ddl,
    mapping::Statement,
    sql::{self, ident, qualified, query, run},
    table_ddl,
};
use crate::table::Table;

/// What the transaction has written, or locked as if to alter it, apart from the rows of the tables in `$1`.
const FOOTPRINT: &str = "
    select c.oid::regclass::text, relname::text, mode,
        pg_stat_get_xact_tuples_inserted(c.oid) + pg_stat_get_xact_tuples_updated(c.oid) + pg_stat_get_xact_tuples_deleted(c.oid)
    from pg_locks join pg_class c on c.oid = relation
    where pid = pg_backend_pid() and locktype = 'relation'
        and mode not in ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock', 'SIReadLock')
        and relkind in ('r', 'p', 'S', 'f', 'm') and relpersistence <> 't' and relname not like 'squid\\_undo%'
        and relnamespace <> 'pg_catalog'::regnamespace and (mode <> 'RowExclusiveLock' or not exists (select from unnest($1::text[]) name where to_regclass(name) = c.oid))";

pub struct Mapper<'a> {
    pub home: &'a Home,
    pub definition: &'a Definition,
    /// Where the entities are: the data schema, or a rebuild's own.
    pub entity_schema: &'a str,
}

impl<'a> Mapper<'a> {
    pub fn new(home: &'a Home, definition: &'a Definition) -> Self {
        Self { home, definition, entity_schema: &home.schema }
    }

    /// The tables whose batches the mappings read, with their places among all.
    pub fn batched(&self) -> Vec<(usize, &'a Table)> {
        self.definition.tables.iter().enumerate().filter(|(_, table)| self.definition.batches(table)).collect()
    }

    /// Sets the session up for the mappings.
    pub async fn prepare(&self, connection: &mut PgConnection) -> Result<()> {
        let path = [self.entity_schema, &self.home.schema, "public"].map(ident).join(", ");
        let tables = self.batched().into_iter().map(|(_, table)| table_ddl::create_scratch(&table.batch_name(), table));
        Ok(run(connection, format!("set search_path = {path}; {}", tables.format("; "))).await?)
    }

    pub async fn run(&self, connection: &mut PgConnection) -> Result<()> {
        let before = self.footprint(connection).await?;
        for (file, statement) in self.statements().into_iter().filter(|(_, statement)| statement.routine().is_none()) {
            run(connection, &statement.text).await.map_err(|error| blame(file, statement, error))?;
        }
        if let Err(error) = run(connection, "set constraints all immediate; set constraints all deferred").await {
            let (file, statement) =
                self.suspect(sql::server_error(&error).and_then(|error| error.table()).unwrap_or_default());
            return Err(blame(file, statement, error));
        }
        self.check_footprint(connection, &before).await
    }

    /// Tries the mappings on empty tables of the shape that is wanted, and leaves no trace.
    pub async fn check(&self, connection: &mut PgConnection) -> Result<()> {
        let entities = self.definition.entities.as_deref().unwrap_or_default();
        let names =
            self.definition.tables.iter().map(|table| &table.name).chain(entities.iter().map(|entity| &entity.name));
        for (name, (file, statement)) in names.cartesian_product(self.statements()) {
            if statement.qualifies(&self.home.schema, name) {
                return Err(anyhow!(
                    "{file}:{}: a rebuild could not stand in for `{}.{name}`: write `{name}` alone",
                    statement.line,
                    self.home.schema
                ));
            }
        }
        let stand_ins = entity_ddl::reshape("pg_temp", entities, &Default::default());
        let own = self.definition.tables.iter().map(|table| table_ddl::create_scratch(&table.name, table));
        run(connection, format!("savepoint trial; {}", stand_ins.into_iter().chain(own).join("; "))).await?;
        self.prepare(connection).await?;
        let before = self.footprint(connection).await?;
        for (file, statement) in
            self.statements().into_iter().sorted_by_key(|(_, statement)| statement.routine().is_none())
        {
            run(connection, "savepoint statement").await?;
            if let Err(error) = run(connection, statement.routine().unwrap_or_else(|| statement.text.clone())).await {
                // Other errors may come of the batch being empty.
                if sql::server_error(&error)
                    .is_none_or(|error| ["42", "0A", "3F", "22P02"].iter().any(|class| error.code().starts_with(class)))
                {
                    return Err(blame(file, statement, error));
                }
                run(connection, "rollback to statement").await?;
            }
        }
        self.check_stand_ins(connection).await?;
        self.check_footprint(connection, &before).await?;
        Ok(run(connection, "rollback to trial").await?)
    }

    pub fn routines(&self) -> Vec<String> {
        let routines = self.statements().into_iter().filter_map(|(_, statement)| statement.routine()).collect_vec();
        let setting = format!(
            "set local check_function_bodies = off; set local search_path = {}, public",
            ident(&self.home.schema)
        );
        (!routines.is_empty()).then_some(setting).into_iter().chain(routines).collect()
    }

    /// Leaves room beside the rows of entities that are updated, so that an update touches no index. It halves their cost.
    pub fn tuning(&self) -> String {
        let is_updated = |name: &str| {
            self.statements().iter().any(|(_, statement)| statement.mentions("update") && statement.writes(name))
        };
        let updated = self.definition.entities.iter().flatten().filter(|entity| is_updated(&entity.name));
        updated
            .map(|entity| {
                format!("alter table if exists {} set (fillfactor = 50)", qualified(self.entity_schema, &entity.name))
            })
            .join("; ")
    }

    fn statements(&self) -> Vec<(&'a str, &'a Statement)> {
        let mappings = self.definition.mappings.iter();
        mappings
            .flat_map(|mapping| mapping.statements.iter().map(|statement| (mapping.file.as_str(), statement)))
            .collect()
    }

    /// The statement that most likely touched a table. Only for mappings that have one.
    fn suspect(&self, table: &str) -> (&'a str, &'a Statement) {
        let statements = self.statements();
        let ranked =
            statements.iter().min_by_key(|(_, statement)| (!statement.writes(table), !statement.mentions(table)));
        *ranked.expect("only a statement can touch a table")
    }

    async fn footprint(&self, connection: &mut PgConnection) -> Result<Vec<(String, String, String, i64)>> {
        let entities =
            self.definition.entities.iter().flatten().map(|entity| qualified(self.entity_schema, &entity.name));
        let rows = query(FOOTPRINT).bind(entities.collect_vec()).fetch_all(connection).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?, row.try_get(3)?))).collect()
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

    /// The stand-ins for squid's own tables are temporary, and so not part of the footprint.
    async fn check_stand_ins(&self, connection: &mut PgConnection) -> Result<()> {
        let written = "select relname::text from pg_locks join pg_class c on c.oid = relation
            where pid = pg_backend_pid() and mode = 'RowExclusiveLock' and relnamespace = pg_my_temp_schema() and relname = any ($1)";
        let own = self.definition.tables.iter().map(|table| table.name.clone()).collect_vec();
        match query(written).bind(own).fetch_optional(connection).await? {
            Some(row) => Err(self.refusal(row.try_get(0)?, row.try_get(0)?)),
            None => Ok(()),
        }
    }

    fn refusal(&self, name: &str, bare: &str) -> anyhow::Error {
        let (file, Statement { line, .. }) = self.suspect(bare);
        anyhow!(
            "{file}:{line}: a reorg could not undo what this does to `{name}`: only insert, update and delete, and only in entities"
        )
    }
}

/// Outages and conflicts stay what they are, to be tried again.
fn blame(file: &str, statement: &Statement, error: sqlx::Error) -> anyhow::Error {
    let Some(server) = sql::server_error(&error).filter(|_| !sql::is_outage(&error) && !sql::is_conflict(&error))
    else {
        return error.into();
    };
    let lines_in = match (server.position(), server.r#where().and_then(block_line)) {
        (Some(PgErrorPosition::Original(at)), _) => {
            statement.text.chars().take(at.saturating_sub(1)).filter(|&c| c == '\n').count()
        }
        (_, Some(line)) => {
            statement.text.split('$').next().unwrap_or_default().matches('\n').count() + line.saturating_sub(1)
        }
        _ => 0,
    };
    anyhow!("{file}:{}: {}", statement.line + lines_in, sql::explain(&error))
}

/// The line inside a `do` block that an error's context names.
fn block_line(context: &str) -> Option<usize> {
    context.rsplit_once("inline_code_block line ")?.1.split(' ').next()?.parse().ok()
}
