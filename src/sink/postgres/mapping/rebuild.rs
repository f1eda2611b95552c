//! Makes a schema's entities anew from the stored rows. The long part runs in a schema of its own,
//! beside the writers, and one transaction then puts the result in place.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use sqlx::{PgConnection, Row};
use tokio::time::Instant;
use tracing::info;

use super::{mapper::Mapper, routines};
use crate::{
    model::entities::EntityTable,
    sink::postgres::{
        COMMIT, State,
        connection::{
            locks::Lock,
            recovery::{end_transaction, unless_deadlocked},
            sql::{ident, idents, literal, own_name, qualified, query, run},
        },
        ddl::{catalog, entity_ddl, table_ddl::column_list},
        state::signed,
    },
    support::progress::LINE_INTERVAL,
};

const BATCH_ROWS: usize = 250_000;
const SMALL_BATCH_ROWS: usize = 4000;

pub async fn if_due(connection: &mut PgConnection, schema: &str) -> Result<()> {
    if due(connection, schema).await?.is_none() {
        return Ok(());
    }
    let lock = Lock::Migration(schema);
    lock.take(connection, || info!("waiting for a migration to end")).await?;
    if let Some(states) = due(connection, schema).await? {
        let staging = own_name("rebuild", schema);
        let outcome = rebuild(connection, schema, &staging, &states).await;
        let cleaned = clean_up(connection, &staging).await;
        outcome.context("the entities were not rebuilt, and stay as they were")?;
        cleaned?;
    }
    lock.release(connection).await
}

/// To be asked before a rebuild is made due, because the mappings rest until it is done.
pub async fn check_privilege(connection: &mut PgConnection) -> Result<()> {
    let select = "select has_database_privilege(current_database(), 'create'), format('%I to %I', \
                  current_database(), current_user)";
    let row = query(select).fetch_one(connection).await?;
    ensure!(
        row.try_get::<bool, _>(0)?,
        "nothing was changed, because a rebuild of the entities needs a schema of its own: run \
         `grant create on database {}`",
        row.try_get::<&str, _>(1)?
    );
    Ok(())
}

async fn clean_up(connection: &mut PgConnection, staging: &str) -> sqlx::Result<()> {
    end_transaction(connection).await?;
    run(connection, format!("discard temp; drop schema if exists {staging} cascade")).await
}

/// The chains that share the entities, if one has asked for a rebuild and all have their rows.
async fn due(connection: &mut PgConnection, schema: &str) -> Result<Option<Vec<State>>> {
    let mut states = State::sharing(connection, schema).await?;
    states.retain(|state| state.holdings.definition.entities.is_some());
    Ok((states.iter().any(|state| state.frozen) && !states.iter().any(State::awaits_rows))
        .then_some(states))
}

async fn rebuild(
    connection: &mut PgConnection,
    schema: &str,
    staging: &str,
    states: &[State],
) -> Result<()> {
    info!("rebuilding the entities in schema {schema} from the stored rows");
    let tables = entity_ddl::reshape(staging, entities(states), &Default::default()).join("; ");
    run(
        connection,
        format!("drop schema if exists {staging} cascade; create schema {staging}; {tables}"),
    )
    .await?;
    run(connection, tuning(states, staging)).await?;
    for state in states {
        Replay::new(connection, state, staging).await?.finalized(None, true).await?;
    }
    while unless_deadlocked(swap(connection, schema, staging, states).await, connection)
        .await?
        .is_none()
    {}
    info!("the entities in schema {schema} are rebuilt");
    Ok(())
}

/// Holds the writers back, catches up with them, and puts the result in place. `states` is how far
/// it has come.
async fn swap(
    connection: &mut PgConnection,
    schema: &str,
    staging: &str,
    states: &[State],
) -> Result<()> {
    run(
        connection,
        format!("begin; lock table {} in exclusive mode", qualified(schema, "squid_undo")),
    )
    .await?;
    let mut latest = vec![];
    for state in states {
        latest.push(State::lock(connection, &state.schemas).await?);
    }
    for (before, now) in states.iter().zip(&latest) {
        Replay::new(connection, now, staging)
            .await?
            .finalized(before.finalized_height, false)
            .await?;
    }
    install(connection, schema, staging, &latest).await?;
    for state in &latest {
        Replay::new(connection, state, schema).await?.unfinalized().await?;
        run(
            connection,
            format!("update {} set frozen = false", state.schemas.state_table("squid_status")),
        )
        .await?;
    }
    Ok(run(connection, COMMIT).await?)
}

/// Those of any chain: a migration gives all the same.
fn entities(states: &[State]) -> &[EntityTable] {
    states
        .iter()
        .find_map(|state| state.holdings.definition.entities.as_deref())
        .unwrap_or_default()
}

fn tuning(states: &[State], entity_schema: &str) -> String {
    let mappers = states.iter().map(|state| Mapper { entity_schema, ..Mapper::of(state) });
    mappers.map(|mapper| mapper.tuning()).join("; ")
}

async fn install(
    connection: &mut PgConnection,
    schema: &str,
    staging: &str,
    states: &[State],
) -> Result<()> {
    let entities = entities(states);
    let catalog = catalog::read(connection, schema).await?;
    let copies = entities.iter().map(|entity| {
        let columns = idents(entity.columns.iter().map(|column| &column.name));
        format!(
            "insert into {} ({columns}) select {columns} from {}",
            qualified(schema, &entity.name),
            qualified(staging, &entity.name)
        )
    });
    let statements = entity_ddl::reshape(schema, entities, &catalog)
        .into_iter()
        .chain(entity_ddl::track(schema, entities, &catalog));
    let statements = statements
        .chain([tuning(states, schema)])
        .chain(copies)
        .chain([format!("delete from {}", qualified(schema, "squid_undo"))])
        .join("; ");
    run(connection, format!("discard temp; {statements}")).await?;
    for state in states {
        routines::install(connection, &state.holdings.definition).await?;
    }
    Ok(())
}

/// One chain's mappings, run over its stored rows.
struct Replay<'a> {
    connection: &'a mut PgConnection,
    state: &'a State,
    mapper: Mapper<'a>,
}

impl<'a> Replay<'a> {
    /// Views stand in for the chain's tables, so that a mapping sees no row later than its batch.
    async fn new(
        connection: &'a mut PgConnection,
        state: &'a State,
        entity_schema: &'a str,
    ) -> Result<Self> {
        let (schemas, definition) = (&state.schemas, &state.holdings.definition);
        let mut views = definition.tables.iter().map(|table| {
            format!(
                "create temp view {} as select * from {} where chain <> {} or block_number <= \
                 (select current_setting('squid.last')::bigint)",
                ident(&table.name),
                schemas.table(&table.name),
                literal(&schemas.chain),
            )
        });
        let views = views.join("; ");
        run(connection, format!("discard temp; {views}")).await?;
        let mapper = Mapper { entity_schema, ..Mapper::of(state) };
        mapper.prepare(connection).await?;
        if entity_schema != schemas.schema {
            // A routine's arguments and result may be rows of an entity, which are another type
            // here.
            routines::create(connection, definition).await?;
        }
        Ok(Self { connection, state, mapper })
    }

    /// The final blocks above `done`. With `commits`, each batch is a transaction.
    async fn finalized(mut self, mut done: Option<u64>, commits: bool) -> Result<()> {
        let (Some(mark), mut logged) = (self.state.finalized_height, Instant::now()) else {
            return Ok(());
        };
        let rows =
            if self.mapper.definition.may_repeat_updates() { SMALL_BATCH_ROWS } else { BATCH_ROWS };
        while done < Some(mark) && !self.mapper.batched().is_empty() {
            let last = self.block_after(done, rows).await?.map_or(mark, |block| block.min(mark));
            run(self.connection, if commits { "begin" } else { "" }).await?;
            self.batch(done, last).await?;
            run(self.connection, if commits { "commit" } else { "" }).await?;
            done = Some(last);
            if logged.elapsed() > LINE_INTERVAL {
                info!("rebuilt chain {} up to block {last} of {mark}", self.state.schemas.chain);
                logged = Instant::now();
            }
        }
        Ok(())
    }

    async fn unfinalized(mut self) -> Result<()> {
        let (schemas, mut done) = (&self.state.schemas, self.state.finalized_height);
        while let Some(block) = self.block_after(done, 0).await? {
            let begin = query(format!("select {}($1, $2, null)", schemas.table("squid_begin")));
            begin.bind(&schemas.chain).bind(block as i64).execute(&mut *self.connection).await?;
            self.batch(done, block).await?;
            done = Some(block);
        }
        Ok(())
    }

    /// The first block at which a batched table has more than `rows` rows above `done`.
    async fn block_after(&mut self, done: Option<u64>, rows: usize) -> Result<Option<u64>> {
        let (schemas, mut blocks) = (&self.state.schemas, vec![]);
        for (_, table) in self.mapper.batched() {
            let select = format!(
                "select block_number from {} where chain = $1 and block_number > $2 order by 1 \
                 offset {rows} limit 1",
                schemas.table(&table.name)
            );
            let select = query(select)
                .bind(&schemas.chain)
                .bind(signed(done).unwrap_or(-1))
                .persistent(false);
            blocks.extend(
                select
                    .fetch_optional(&mut *self.connection)
                    .await?
                    .map(|row| row.get::<i64, _>(0) as u64),
            );
        }
        Ok(blocks.into_iter().min())
    }

    async fn batch(&mut self, done: Option<u64>, last: u64) -> Result<()> {
        let (schemas, mut rows) = (&self.state.schemas, 0);
        run(self.connection, format!("set local squid.last = {last}")).await?;
        for (_, table) in self.mapper.batched() {
            let (batch, columns) = (ident(&table.batch_name()), column_list(table));
            run(self.connection, format!("truncate {batch}")).await?;
            let fill = format!(
                "insert into {batch} select {columns} from {} where chain = $1 and block_number > \
                 $2 and block_number <= $3 order by {}",
                schemas.table(&table.name),
                idents(&table.key),
            );
            let fill = query(fill)
                .bind(&schemas.chain)
                .bind(signed(done).unwrap_or(-1))
                .bind(last as i64)
                .persistent(false);
            rows += fill.execute(&mut *self.connection).await?.rows_affected();
        }
        if rows > 0 {
            let blocks = || format!("chain {}, in the batch up to block {last}", schemas.chain);
            self.mapper.run(self.connection).await.with_context(blocks)?;
        }
        Ok(())
    }
}
