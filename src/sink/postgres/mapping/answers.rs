//! What handlers' `read` and `fetch` have returned, kept so that a rerun gives the same result.

use alloy_primitives::B256;
use anyhow::Result;
use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::{journal, rebuild};
use crate::{
    handlers::Answer,
    sink::postgres::{
        COMMIT, ChainSchemas, State,
        connection::sql::{literal, query, run},
    },
};

const TABLE: &str = "squid_answers";
const FAILED_PAGE: &str = r#"{"ok":false"#;

/// Reorgs go unnoticed while a chain has no handlers, so it starts empty.
pub fn creation(schemas: &ChainSchemas) -> String {
    let table = schemas.state_table(TABLE);
    format!(
        "drop table if exists {table};
        create table {table} (question bytea primary key, block_number bigint not null, answer \
         text);
        create index on {table} (block_number)"
    )
}

pub fn deletion(schemas: &ChainSchemas, above: i64) -> String {
    format!("delete from {} where block_number > {above}", schemas.state_table(TABLE))
}

pub fn insertion(schemas: &ChainSchemas, answers: &[Answer]) -> Option<String> {
    let row = |Answer { question, block, text }: &Answer| {
        format!(
            "(decode('{question:x}', 'hex'), {block}, {})",
            text.as_deref().map_or("null".into(), literal)
        )
    };
    let (table, rows) = (schemas.state_table(TABLE), answers.iter().map(row).join(","));
    (!answers.is_empty())
        .then(|| format!("insert into {table} values {rows} on conflict do nothing"))
}

pub async fn load(
    connection: &mut PgConnection,
    schemas: &ChainSchemas,
    questions: &[B256],
) -> Result<Vec<Answer>> {
    let select = format!(
        "select question, block_number, answer from {} where question = any ($1)",
        schemas.state_table(TABLE)
    );
    let questions = questions.iter().map(|question| question.to_vec()).collect_vec();
    let rows = query(select).bind(questions).persistent(false).fetch_all(connection).await?;
    let answer = |row: &sqlx::postgres::PgRow| Answer {
        question: B256::from_slice(row.get(0)),
        block: row.get::<i64, _>(1) as u64,
        text: row.get::<Option<&str>, _>(2).map(Into::into),
    };
    Ok(rows.iter().map(answer).collect())
}

pub async fn forget_failed_pages(
    connection: &mut PgConnection,
    schemas: &ChainSchemas,
) -> Result<u64> {
    let state = State::load(connection, schemas).await?;
    if state.is_none_or(|state| state.holdings.definition.handlers.is_none()) {
        return Ok(0);
    }
    rebuild::check_privilege(connection).await?;
    run(connection, format!("begin; {}", journal::take_turn(&schemas.schema, false))).await?;
    let mut state = State::lock(connection, schemas).await?;
    let deletion =
        query(format!("delete from {} where starts_with(answer, $1)", schemas.state_table(TABLE)));
    let count = deletion.bind(FAILED_PAGE).execute(&mut *connection).await?.rows_affected();
    state.frozen |= count > 0;
    state.save(connection).await?;
    run(connection, COMMIT).await?;
    Ok(count)
}
