//! What fixtures need of Postgres: a database to spoil, and a look at a chain's rows.

use std::collections::BTreeMap;

use alloy_primitives::B256;
use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::{Map, Value};
use sqlx::{PgConnection, Row};

use super::{
    ChainSchemas, Database,
    connection::sql::{idents, literal, own_name, query, run},
    ddl::table_ddl::column_list,
    mapping::{answers, handler_store::exactly},
    write::load::copy_out,
};
use crate::{
    handlers::Answer,
    model::{
        BlockRange,
        entities::EntityTable,
        table::{Rows, Table},
    },
};

/// The entities' rows, by table and id. Numerics are text.
pub type Snapshot = BTreeMap<(String, String), Map<String, Value>>;

pub struct Scratch {
    pub database: Database,
    name: String,
    /// Holds the lock by which runs take turns.
    owner: PgConnection,
}

impl Scratch {
    /// On the same server as `host`, whose own data is left alone.
    pub async fn create(host: &Database) -> Result<Self> {
        let mut owner = host.connect().await?;
        // A lock holds within one database, so each has a scratch database of its own.
        let name = own_name("test", host.options().await?.get_database().unwrap_or_default());
        for statement in [
            format!("select pg_advisory_lock(hashtext('{name}'))"),
            format!("drop database if exists {name} with (force)"),
            format!("create database {name}"),
            format!("alter database {name} set synchronous_commit = off"),
        ] {
            run(&mut owner, statement)
                .await
                .with_context(|| format!("cannot make the database {name}"))?;
        }
        Ok(Self { database: host.sibling(&name).await?, name, owner })
    }

    pub async fn remove(mut self) -> Result<()> {
        Ok(run(&mut self.owner, format!("drop database {} with (force)", self.name)).await?)
    }
}

pub struct Inspector<'a> {
    connection: PgConnection,
    schemas: &'a ChainSchemas,
}

impl<'a> Inspector<'a> {
    pub async fn connect(database: &Database, schemas: &'a ChainSchemas) -> Result<Self> {
        Ok(Self { connection: database.connect().await?, schemas })
    }

    /// Starts with the scratch database as it was new, and then runs `setup`.
    pub async fn of_cleared(
        scratch: &Scratch,
        schemas: &'a ChainSchemas,
        setup: &str,
    ) -> Result<Self> {
        let mut inspector = Self::connect(&scratch.database, schemas).await?;
        let clear = "do $$ declare name text; begin
            for name in select nspname from pg_namespace where nspname !~ '^(pg_|information_schema$)' loop
                execute format('drop schema %I cascade', name);
            end loop;
            create schema public; end $$";
        run(&mut inspector.connection, clear).await?;
        run(&mut inspector.connection, setup).await.context("tests/setup.sql has failed")?;
        Ok(inspector)
    }

    pub async fn ask_for_rebuild(&mut self) -> Result<()> {
        let status = self.schemas.state_table("squid_status");
        Ok(run(&mut self.connection, format!("update {status} set frozen = true")).await?)
    }

    pub async fn entities(&mut self, entities: &[EntityTable]) -> Result<Snapshot> {
        let mut snapshot = Snapshot::new();
        for entity in entities {
            let select = format!(
                "select row_to_json(squid_row.*)::text from (select {} from {} stored) squid_row",
                entity.columns.iter().map(exactly).join(", "),
                self.schemas.table(&entity.name)
            );
            for row in query(select).persistent(false).fetch_all(&mut self.connection).await? {
                let mut row: Map<String, Value> = serde_json::from_str(row.try_get(0)?)?;
                for column in entity.columns.iter().filter(|it| it.sql_type.starts_with("bytea")) {
                    row[&column.name] =
                        row[&column.name].to_string().replace(r"\\x", "0x").parse()?;
                }
                let id = row["id"].as_str().map_or_else(|| row["id"].to_string(), String::from);
                snapshot.insert((entity.name.clone(), id), row);
            }
        }
        Ok(snapshot)
    }

    /// At most `limit`, in the order of their key.
    pub async fn rows(&mut self, table: &Table, range: BlockRange, limit: usize) -> Result<Rows> {
        let select = format!(
            "select {} from {} where chain = {} and block_number between {} and {} order by {} limit {limit}",
            column_list(table),
            self.schemas.table(&table.name),
            literal(&self.schemas.chain),
            range.from,
            range.last(),
            idents(&table.key)
        );
        copy_out(&mut self.connection, &select).await
    }

    /// Those that handlers have been given.
    pub async fn answers(&mut self, questions: &[B256]) -> Result<Vec<Answer>> {
        match questions {
            [] => Ok(vec![]),
            _ => answers::load(&mut self.connection, self.schemas, questions).await,
        }
    }
}
