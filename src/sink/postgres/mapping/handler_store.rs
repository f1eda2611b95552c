//! The database as handlers see it.

use alloy_primitives::B256;
use anyhow::{Context, Result};
use async_trait::async_trait;
use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::{answers, flush, mapper::Mapper};
use crate::{
    handlers::{Answer, Bearings, Lookup, Outcome, Store},
    model::{BlockRef, entities::EntityColumn},
    sink::postgres::connection::sql::{ident, literal, qualified, query, run},
};

pub struct HandlerStore<'a> {
    pub connection: &'a mut PgConnection,
    pub mapper: Mapper<'a>,
}

#[async_trait]
impl Store for HandlerStore<'_> {
    async fn version(&mut self) -> Result<Option<i64>> {
        let turn = qualified(self.mapper.entity_schema, "squid_undo_turn");
        let select = query(format!("select max(cache_version) from {turn}"));
        Ok(select.fetch_one(&mut *self.connection).await?.try_get(0)?)
    }

    async fn empty_tables(&mut self) -> Result<Vec<String>> {
        let tests = self.mapper.definition.entities.iter().flatten().map(|entity| {
            let table = qualified(self.mapper.entity_schema, &entity.name);
            format!("select {}::text where not exists (select from {table})", literal(&entity.name))
        });
        let select = query(tests.collect_vec().join(" union all ")).persistent(false);
        Ok(select.fetch_all(&mut *self.connection).await?.iter().map(|row| row.get(0)).collect())
    }

    async fn rows(
        &mut self,
        table: &str,
        lookups: &[Lookup],
    ) -> Result<Vec<(usize, String, String)>> {
        let mut entities = self.mapper.definition.entities.iter().flatten();
        let entity = entities.find(|entity| entity.name == table).context("no such entity")?;
        let (table, column) = (qualified(self.mapper.entity_schema, table), &lookups[0].column);
        let values = lookups
            .iter()
            .map(|lookup| format!("{{{}:{}}}", serde_json::json!(column), lookup.value));
        let (values, column) = (format!("[{}]", values.collect_vec().join(",")), ident(column));
        let select = format!(
            "select squid_asked.place, stored.id::text, (select row_to_json(squid_row.*)::text \
             from (select {}) squid_row)
            from json_array_elements($1::json) with ordinality squid_asked (json, place),
                json_populate_record(null::{table}, squid_asked.json) wanted
            join {table} stored on stored.{column} = wanted.{column}",
            entity.columns.iter().map(exactly).join(", ")
        );
        let rows =
            query(select).bind(values).persistent(false).fetch_all(&mut *self.connection).await?;
        Ok(rows
            .iter()
            .map(|row| (row.get::<i64, _>(0) as usize - 1, row.get(1), row.get(2)))
            .collect())
    }

    async fn answers(&mut self, questions: &[B256]) -> Result<Vec<Answer>> {
        answers::load(self.connection, self.mapper.schemas, questions).await
    }

    async fn save(&mut self, outcome: Outcome) -> Result<()> {
        flush::run(self.connection, self.mapper, outcome).await
    }

    async fn keep_alive(&mut self) -> Result<()> {
        Ok(run(self.connection, "select").await?)
    }

    async fn bearings(&mut self) -> Result<Bearings> {
        let [blocks, status] =
            ["squid_blocks", "squid_status"].map(|it| self.mapper.schemas.state_table(it));
        let select = query(format!(
            "select number, hash, false from {blocks} union all
            select finalized_height, finalized_hash, true from {status} where finalized_hash is \
             not null"
        ));
        let mut bearings = Bearings { finalized: None, unfinalized: Default::default() };
        for row in select.fetch_all(&mut *self.connection).await? {
            let (number, hash) = (row.get::<i64, _>(0) as u64, row.get(1));
            match row.get(2) {
                true => bearings.finalized = Some(BlockRef { number, hash }),
                false => _ = bearings.unfinalized.insert(number, hash),
            }
        }
        Ok(bearings)
    }
}

/// JSON would round a wide number.
pub fn exactly(column: &EntityColumn) -> String {
    let name = ident(&column.name);
    let cast = match column.sql_type.as_str() {
        "numeric" | "bigint" => "::text",
        "numeric[]" | "bigint[]" => "::text[]",
        _ => "",
    };
    format!("stored.{name}{cast} as {name}")
}
