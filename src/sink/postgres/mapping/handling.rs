//! Runs a chain's handlers inside the open transaction, and stores what they have changed.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use itertools::Itertools;
use sqlx::PgConnection;

use super::{
    answers,
    handler_store::HandlerStore,
    mapper::Mapper,
    script::{Origin, Script},
};
use crate::{
    handlers::{Batch, Change, Orphaned, Outcome, Program, Runner},
    model::{
        BlockRows,
        entities::{EntityColumn, EntityTable},
        table::{IndexKind, Rows, Table},
    },
    sink::{
        SinkError,
        postgres::{
            connection::sql::{ident, idents, literal, qualified, text_array},
            ddl::table_ddl::column_list,
            write::load::copy_out,
        },
    },
};

/// Where the handlers' rows are.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    InMemory(&'a [&'a BlockRows]),
    BatchTables { is_trial: bool },
}

#[derive(Clone, Copy)]
pub struct Handling<'a> {
    pub mapper: Mapper<'a>,
    pub program: &'a Arc<Program>,
    pub input: Input<'a>,
}

impl<'a> Handling<'a> {
    /// Returns the statements that store the result.
    pub async fn run(self, connection: &mut PgConnection) -> Result<Script<'a>> {
        let Self { mapper, program, input } = self;
        let mut tables = vec![];
        for name in &program.tables {
            let found = mapper.definition.tables.iter().find_position(|table| table.name == *name);
            // A table that the user has dropped has no rows.
            tables.push(match found {
                Some((at, table)) => (table.clone(), rows(connection, input, at, table).await?),
                None => (Table::raw(name.clone(), "", ""), Rows::default()),
            });
        }
        let is_trial = matches!(input, Input::BatchTables { is_trial: true });
        let mut runner = Runner::of(mapper.entity_schema, &mapper.schemas.chain, program).await?;
        let batch = Batch { tables: tables.into(), is_trial };
        match runner.run(&mut HandlerStore { connection, mapper }, batch).await {
            Err(error) if error.is::<Orphaned>() => Err(SinkError::Outdated.into()),
            outcome => self.storing(outcome?),
        }
    }

    fn storing(self, Outcome { changes, answers, version }: Outcome) -> Result<Script<'a>> {
        let (mapper, mut script) = (self.mapper, Script::default());
        let entities = mapper.definition.entities.as_deref().unwrap_or_default();
        let by_table = changes.iter().into_group_map_by(|change| &change.table);
        let changed =
            entities.iter().filter_map(|entity| Some((entity, by_table.get(&entity.name)?)));
        // A row may have been given to another owner, which must be stored before the old one goes.
        for (entity, changes) in changed.sorted_by_cached_key(|(entity, _)| reach(entities, entity))
        {
            // Rows may have traded a unique value, which an update of one after another refuses.
            let has_unique = entity.indexes.iter().any(|index| index.kind == IndexKind::Unique);
            let replaces = has_unique && reach(entities, entity) == 0;
            let gone = changes.iter().filter(|change| replaces || change.row.is_none());
            let (gone, table) = (
                gone.map(|change| &change.id).collect_vec(),
                qualified(mapper.entity_schema, &entity.name),
            );
            let deletion = (!gone.is_empty())
                .then(|| format!("delete from {table} where id = any ({})", text_array(gone)));
            let upsert = upsert(mapper.entity_schema, entity, changes);
            let owns_its_like = entity.columns.iter().any(|column| is_owned_by(column, entity));
            for statement in if owns_its_like { [upsert, deletion] } else { [deletion, upsert] }
                .into_iter()
                .flatten()
            {
                script.push_as(Origin::Check(mapper), &statement);
            }
        }
        answers::insertion(mapper.schemas, &answers)
            .into_iter()
            .for_each(|insert| script.push(insert));
        script.push(format!(
            "insert into {} values (true, {version}) on conflict (id) do update set cache_version \
             = excluded.cache_version",
            qualified(mapper.entity_schema, "squid_undo_turn")
        ));
        Ok(script)
    }
}

async fn rows(
    connection: &mut PgConnection,
    input: Input<'_>,
    at: usize,
    table: &Table,
) -> Result<Rows> {
    if let Input::InMemory(parts) = input {
        return Ok(parts.iter().map(|part| part.rows[at].open().into_owned()).collect());
    }
    let (columns, batch, key) =
        (column_list(table), ident(&table.batch_name()), idents(&table.key));
    copy_out(connection, &format!("select {columns} from pg_temp.{batch} order by {key}")).await
}

fn is_owned_by(column: &EntityColumn, owner: &EntityTable) -> bool {
    column.cascade && column.references.as_ref() == Some(&owner.name)
}

/// How many entities a deletion in this one cascades to.
fn reach(entities: &[EntityTable], start: &EntityTable) -> usize {
    let (mut reached, mut waiting) = (BTreeSet::new(), vec![start]);
    while let Some(owner) = waiting.pop() {
        let owned =
            entities.iter().filter(|it| it.columns.iter().any(|column| is_owned_by(column, owner)));
        waiting.extend(owned.filter(|it| reached.insert(&it.name)));
    }
    reached.len()
}

fn upsert(schema: &str, entity: &EntityTable, changes: &[&Change]) -> Option<String> {
    let rows = changes.iter().filter_map(|change| change.row.as_deref()).join(",");
    let (table, names) =
        (qualified(schema, &entity.name), entity.columns.iter().map(|column| &column.name));
    let settings =
        names.clone().skip(1).map(|name| format!("{0} = excluded.{0}", ident(name))).join(", ");
    let (columns, action) = (
        idents(names),
        if settings.is_empty() { "nothing".into() } else { format!("update set {settings}") },
    );
    (!rows.is_empty()).then(|| {
        let rows = literal(&format!("[{rows}]"));
        format!(
            "insert into {table} ({columns}) select {columns} from \
             json_populate_recordset(null::{table}, {rows}) on conflict (id) do {action}"
        )
    })
}
