//! Stores what handlers have changed: many rows by `COPY`, and a few inside a statement.

use std::{borrow::Cow, collections::BTreeSet};

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::value::RawValue;
use sqlx::PgConnection;

use super::{
    answers,
    mapper::Mapper,
    script::{Origin, Script},
};
use crate::{
    handlers::{Change, Outcome},
    model::{
        entities::{EntityColumn, EntityTable},
        table::IndexKind,
    },
    sink::postgres::{
        connection::{
            array_text::ArrayText,
            sql::{ident, idents, literal, qualified, text_array},
        },
        write::load::MESSAGE_BYTES,
    },
};

/// Up to this many rows, the round trips of a `COPY` cost more than parsing does.
const INLINE_ROWS: usize = 500;
const SCRATCH: &str = "pg_temp.squid_changed";

struct Flush<'a> {
    connection: &'a mut PgConnection,
    mapper: Mapper<'a>,
    script: Script<'a>,
}

pub async fn run(
    connection: &mut PgConnection,
    mapper: Mapper<'_>,
    outcome: Outcome,
) -> Result<()> {
    let mut flush = Flush { connection, mapper, script: Script::default() };
    let entities = mapper.definition.entities.as_deref().unwrap_or_default();
    let changed = entities.iter().filter_map(|it| Some((it, outcome.changes.get(&it.name)?)));
    // A row may have been given to another owner, which must be stored before the old one goes.
    for (entity, changes) in changed.sorted_by_cached_key(|(entity, _)| reach(entities, entity)) {
        flush.store(entity, changes, reach(entities, entity) > 0).await?;
    }
    if let Some(insertion) = answers::insertion(mapper.schemas, &outcome.answers) {
        flush.script.push(insertion);
    }
    flush.script.push(format!(
        "insert into {} values (true, {}) on conflict (id) do update set cache_version = \
         excluded.cache_version",
        qualified(mapper.entity_schema, "squid_undo_turn"),
        outcome.version
    ));
    flush.script.send(flush.connection).await.map(drop)
}

impl Flush<'_> {
    async fn store(
        &mut self,
        entity: &EntityTable,
        changes: &[Change],
        is_owner: bool,
    ) -> Result<()> {
        let table = qualified(self.mapper.entity_schema, &entity.name);
        // Rows may have traded a unique value, which an update of one after another refuses.
        let replaces = !is_owner && unique_keys(entity).next().is_some();
        let goes = |change: &&Change| change.row.is_none() || (replaces && !change.is_new);
        let gone = text_array(changes.iter().filter(goes).map(|change| &*change.id));
        let deletion = format!("delete from {table} where id = any ({gone})");
        let deletion = changes.iter().find(goes).map(|_| deletion);
        // In the order of their ids, rows meet the index's pages one after another.
        let (new, old): (Vec<_>, Vec<_>) = changes
            .iter()
            .filter(|change| change.row.is_some())
            .sorted_unstable_by_key(|change| &change.id)
            .partition(|change| change.is_new || replaces);
        let making_way = making_way(&table, entity, old.len(), deletion.as_ref().map(|_| &*gone));
        let (columns, is_inline) =
            (names(entity), old.len() <= INLINE_ROWS && making_way.is_none());
        if !is_inline {
            self.push(&format!(
                "create table {SCRATCH} as select {columns} from {table} with no data"
            ));
            self.insert(SCRATCH, entity, &old).await?;
        }
        making_way.into_iter().chain(deletion).for_each(|statement| self.push(&statement));
        let upsert =
            |rows| format!("insert into {table} ({columns}) {rows} {}", on_conflict(entity));
        if !is_inline {
            self.push(&upsert(format!("table {SCRATCH}")));
            self.push(&format!("drop table {SCRATCH}"));
        } else if !old.is_empty() {
            self.push(&upsert(values(entity, &old)?));
        }
        self.insert(&table, entity, &new).await
    }

    fn push(&mut self, statement: &str) {
        self.script.push_as(Origin::Check(self.mapper), statement);
    }

    async fn insert(
        &mut self,
        table: &str,
        entity: &EntityTable,
        changes: &[&Change],
    ) -> Result<()> {
        let target = format!("{table} ({})", names(entity));
        match changes.len() {
            0 => {}
            1..=INLINE_ROWS => {
                self.push(&format!("insert into {target} {}", values(entity, changes)?));
            }
            _ => self.copy(&target, entity, changes).await?,
        }
        Ok(())
    }

    async fn copy(
        &mut self,
        target: &str,
        entity: &EntityTable,
        changes: &[&Change],
    ) -> Result<()> {
        std::mem::take(&mut self.script).send(self.connection).await?;
        let mut stream = self.connection.copy_in_raw(&format!("copy {target} from stdin")).await?;
        let mut message = vec![];
        for row in changes.iter().filter_map(|change| change.row.as_deref()) {
            write_line(&cells(entity, row)?, &mut message);
            if message.len() >= MESSAGE_BYTES {
                stream.send(message.as_slice()).await?;
                message.clear();
            }
        }
        stream.send(message).await?;
        stream.finish().await.map(drop).map_err(|error| self.mapper.blame_for_check(error))
    }
}

fn names(entity: &EntityTable) -> String {
    idents(entity.columns.iter().map(|column| &column.name))
}

fn unique_keys(entity: &EntityTable) -> impl Iterator<Item = &[String]> {
    let unique = entity.indexes.iter().filter(|index| index.kind == IndexKind::Unique);
    unique.map(|index| index.columns.as_slice())
}

/// Sets aside those of so many changed rows that, as they are stored, hold a unique value that
/// another takes, or belong to one that is `gone`. `None` where there can be none.
fn making_way(
    table: &str,
    entity: &EntityTable,
    count: usize,
    gone: Option<&str>,
) -> Option<String> {
    let holders = unique_keys(entity).filter(|_| count > 1).map(|key| {
        let key = idents(key);
        format!("select held.id from {table} held join {SCRATCH} taker using ({key}) where held.id <> taker.id")
    });
    let owners = entity.columns.iter().filter(|column| count > 0 && is_owned_by(column, entity));
    let moved = owners.filter_map(|column| {
        Some(format!("select id from {table} where {} = any ({})", ident(&column.name), gone?))
    });
    let rows = Some(holders.chain(moved).join(" union ")).filter(|rows| !rows.is_empty())?;
    Some(format!(
        "select pg_temp.squid_set_aside({}, array_agg(id)) from ({rows}) found \
         where id in (select id from {SCRATCH}) having count(*) > 0",
        literal(&entity.name)
    ))
}

fn values(entity: &EntityTable, changes: &[&Change]) -> Result<String> {
    let value = |cell: &Option<Cow<'_, str>>| cell.as_deref().map_or("null".into(), literal);
    let tuples = changes.iter().filter_map(|change| change.row.as_deref()).map(|row| {
        cells(entity, row).map(|cells| format!("({})", cells.iter().map(value).format(",")))
    });
    tuples.process_results(|tuples| format!("values {}", tuples.format(",")))
}

fn on_conflict(entity: &EntityTable) -> String {
    let others = entity.columns.iter().filter(|column| column.name != "id");
    match others.map(|column| format!("{0} = excluded.{0}", ident(&column.name))).join(", ") {
        settings if settings.is_empty() => "on conflict (id) do nothing".into(),
        settings => format!("on conflict (id) do update set {settings}"),
    }
}

/// A row's JSON as the text that Postgres reads for each column.
fn cells<'a>(entity: &EntityTable, row: &'a str) -> Result<Vec<Option<Cow<'a, str>>>> {
    let values: IndexMap<&str, &RawValue, alloy_primitives::map::DefaultHashBuilder> =
        serde_json::from_str(row)?;
    let cell = |column: &EntityColumn| match values.get(column.name.as_str()) {
        Some(value) => text_of(value.get(), column.sql_type == "jsonb"),
        None => Ok(None),
    };
    entity.columns.iter().map(cell).collect()
}

fn text_of(json: &str, stays_json: bool) -> Result<Option<Cow<'_, str>>> {
    Ok(Some(match json.as_bytes() {
        b"null" => return Ok(None),
        _ if stays_json => json.into(),
        [b'"', ..] if !json.contains('\\') => json[1..json.len() - 1].into(),
        [b'"', ..] => serde_json::from_str::<String>(json)?.into(),
        [b'[', ..] => {
            let mut array = ArrayText::default();
            for item in serde_json::from_str::<Vec<&RawValue>>(json)? {
                match text_of(item.get(), false)? {
                    Some(text) => array.push_text(&text),
                    None => array.push_null(),
                }
            }
            array.finish().into()
        }
        _ => json.into(),
    }))
}

/// In the text format of `COPY`.
fn write_line(cells: &[Option<Cow<'_, str>>], out: &mut Vec<u8>) {
    for (at, cell) in cells.iter().enumerate() {
        match cell {
            None => out.extend_from_slice(br"\N"),
            Some(text) => text.bytes().for_each(|byte| match byte {
                b'\\' => out.extend_from_slice(br"\\"),
                b'\t' => out.extend_from_slice(br"\t"),
                b'\n' => out.extend_from_slice(br"\n"),
                b'\r' => out.extend_from_slice(br"\r"),
                plain => out.push(plain),
            }),
        }
        out.push(if at + 1 < cells.len() { b'\t' } else { b'\n' });
    }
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
