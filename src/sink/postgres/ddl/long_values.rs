//! Indexes over values of any length. A B-tree serves order, ranges and `on conflict`, and copes
//! with any number of equal values, but refuses one over 2.7 kB. So each index is a B-tree until it
//! meets such a value, and then takes its long form.

use std::{borrow::Cow, sync::LazyLock};

use anyhow::Result;
use itertools::Itertools;
use regex::{Captures, Regex};
use sqlx::{PgConnection, Row};
use tracing::warn;

use super::{
    catalog::{self, Catalog},
    table_ddl::index_name,
};
use crate::{
    model::{
        mapping::Statement,
        table::{Index, IndexKind},
    },
    sink::{
        Definition,
        postgres::{
            State,
            connection::{
                recovery::end_transaction,
                sql::{self, ident, own_name, qualified, query, run},
            },
            mapping::{journal, routines},
        },
    },
};

const TOO_LONG: &str = "54000";
const CHECK_FAILED: &str = "23514";
/// A little under what a B-tree takes.
const SAFE_BYTES: usize = 2000;

static CONFLICT_TARGET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)\bon\s+conflict\s*\(([\w\s",]+)\)"#).expect("a valid pattern")
});

/// An index with columns that can be too long for it.
pub struct Stretchable<'a> {
    pub index: &'a Index,
    long_columns: Vec<&'a String>,
}

impl<'a> Stretchable<'a> {
    pub fn all(definition: &'a Definition) -> Vec<Self> {
        let own = definition.indexes.iter().filter(|index| index.kind == IndexKind::LongText);
        let own = own.map(|index| Self { index, long_columns: index.columns.iter().collect() });
        let of_entities = definition.entities.iter().flatten().flat_map(|entity| {
            let long = entity.columns.iter().filter(|column| column.is_unbounded());
            let is_tree =
                |index: &&Index| !matches!(index.kind, IndexKind::Json | IndexKind::Items);
            let indexes = entity.indexes.iter().filter(is_tree);
            indexes.map(move |index| Self {
                index,
                long_columns: long
                    .clone()
                    .map(|column| &column.name)
                    .filter(|name| index.columns.contains(name))
                    .collect(),
            })
        });
        own.chain(of_entities).filter(|one| !one.long_columns.is_empty()).collect()
    }

    /// A lone column is hashed, which still finds equal values. Otherwise, and for uniqueness,
    /// digests stand for the long ones.
    fn creation(&self, schema: &str, manner: &str) -> Vec<String> {
        let Index { table, columns, kind } = self.index;
        let ([hashed, digested], table) =
            (long_names(self.index).map(|name| ident(&name)), qualified(schema, table));
        let (mut statements, unique) =
            (vec![], if *kind == IndexKind::Unique { "unique" } else { "" });
        if let [lone] = &columns[..] {
            statements.push(format!(
                "create index {manner} if not exists {hashed} on {table} using hash ({})",
                ident(lone)
            ));
        }
        if columns.len() > 1 || *kind == IndexKind::Unique {
            statements.push(format!(
                "create or replace function {}(anyelement) returns bytea language sql immutable \
                 strict set bytea_output = hex
                as $$ select sha256(convert_to($1::text, 'UTF8')) $$",
                qualified(schema, "squid_digest")
            ));
            statements.push(format!(
                "create {unique} index {manner} if not exists {digested} on {table} ({})",
                self.digests(schema)
            ));
        }
        statements
    }

    fn digests(&self, schema: &str) -> String {
        let digest = |column| match self.long_columns.contains(&column) {
            true => format!("{}({})", qualified(schema, "squid_digest"), ident(column)),
            false => ident(column),
        };
        self.index.columns.iter().map(digest).join(", ")
    }

    /// `manner` is `concurrently` or empty.
    pub async fn stretch(
        &self,
        connection: &mut PgConnection,
        schema: &str,
        manner: &str,
    ) -> Result<()> {
        let Index { table, columns, .. } = self.index;
        warn!(
            "a value is too long for the index on {table} ({}), which from now on finds only \
             equal values",
            columns.join(", ")
        );
        for statement in self.creation(schema, manner) {
            run(connection, statement).await?;
        }
        Ok(run(
            connection,
            format!("drop index {manner} if exists {}", qualified(schema, &index_name(self.index))),
        )
        .await?)
    }

    fn guard_name(&self) -> String {
        own_name("guard", &index_name(self.index))
    }
}

/// What an index's long form may consist of.
pub fn long_names(index: &Index) -> [String; 2] {
    ["hashed", "digested"].map(|form| {
        own_name(
            &format!("{}_{}_{form}", index.table, index.columns.join("_")),
            &(index_name(index) + form),
        )
    })
}

pub fn is_stretched(index: &Index, catalog: &Catalog) -> bool {
    let whole = |name: &String| {
        catalog.get(&index.table).is_some_and(|existing| existing.indexes.get(name) == Some(&true))
    };
    long_names(index).iter().any(whole) && !whole(&index_name(index))
}

pub fn may_mend(error: &anyhow::Error) -> bool {
    let is_guard = |name: &str| name.starts_with("squid_guard_");
    sql::complaint(error).is_some_and(|complaint| {
        complaint.code() == TOO_LONG
            || (complaint.code() == CHECK_FAILED && complaint.constraint().is_some_and(is_guard))
    })
}

/// Whether work that failed on a long value can be tried again now. Postgres does not always say
/// which index refused it, so the first failure gives each a check constraint as its guard, and the
/// second names the one to stretch.
pub async fn mend(
    connection: &mut PgConnection,
    outcome: &Result<()>,
    schema: &str,
    states: &[State],
) -> Result<bool> {
    let Some(complaint) =
        outcome.as_ref().err().filter(|error| may_mend(error)).and_then(sql::complaint)
    else {
        return Ok(false);
    };
    end_transaction(connection).await?;
    // Other chains' mappings lock the same tables, in other orders.
    let has_journal = catalog::read(connection, schema).await?.contains_key("squid_undo_turn");
    let turn = if has_journal { journal::take_turn(schema, false) } else { String::new() };
    run(connection, format!("begin; {turn}")).await?;
    let catalog = catalog::read(connection, schema).await?;
    let all = states
        .iter()
        .flat_map(|state| Stretchable::all(&state.holdings.definition))
        .unique_by(|one| one.index);
    let is_plain = |one: &Stretchable<'_>| {
        catalog
            .get(&one.index.table)
            .is_some_and(|existing| existing.indexes.contains_key(&index_name(one.index)))
    };
    let candidates = all.filter(is_plain).collect_vec();
    let guarded = r"select format('alter table %s drop constraint %I', conrelid::regclass, conname) from pg_constraint
        where connamespace = to_regnamespace(quote_ident($1)) and conname ~ '^squid_guard_[0-9a-f]{8}$'";
    let removals = query(guarded).bind(schema).fetch_all(&mut *connection).await?;
    let culprit = candidates.iter().find(|one| {
        complaint
            .constraint()
            .is_some_and(|name| name == one.guard_name() || name == index_name(one.index))
    });
    run(connection, removals.iter().map(|row| row.get::<&str, _>(0)).join("; ")).await?;
    let guards = culprit.is_none() && removals.is_empty() && !candidates.is_empty();
    if let Some(culprit) = culprit {
        culprit.stretch(connection, schema, "").await?;
        // Their `on conflict` has to name the digests. A rebuild creates its routines itself.
        let is_live = |state: &&State| state.schemas.schema == schema && !state.frozen;
        for state in states.iter().filter(is_live).collect_vec() {
            routines::install(connection, &state.holdings.definition).await?;
        }
    }
    for one in candidates.iter().filter(|_| guards) {
        let bytes = one
            .long_columns
            .iter()
            .map(|column| format!("coalesce(octet_length({}::text), 0)", ident(column)))
            .join(" + ");
        let table = qualified(schema, &one.index.table);
        run(
            connection,
            format!(
                "alter table {table} add constraint {} check ({bytes} <= {SAFE_BYTES}) not valid",
                one.guard_name()
            ),
        )
        .await?;
    }
    run(connection, "commit").await?;
    Ok(guards || culprit.is_some())
}

/// The unique keys that are held by digests: each one's table and columns, and how `on conflict`
/// has to name it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keys(Vec<(String, Vec<String>, String)>);

impl Keys {
    pub async fn of(
        connection: &mut PgConnection,
        schema: &str,
        definition: &Definition,
    ) -> Result<Self> {
        let mut keys = vec![];
        for one in Stretchable::all(definition)
            .into_iter()
            .filter(|one| one.index.kind == IndexKind::Unique)
        {
            let [_, digested] = long_names(one.index);
            keys.push((
                qualified(schema, &digested),
                (
                    one.index.table.clone(),
                    one.index.columns.iter().cloned().sorted().collect(),
                    one.digests(schema),
                ),
            ));
        }
        if keys.is_empty() {
            return Ok(Self::default());
        }
        let select = query(
            "select array(select to_regclass(name) is not null from unnest($1::text[]) name)",
        );
        let row = select
            .bind(keys.iter().map(|(name, _)| name.clone()).collect_vec())
            .persistent(false)
            .fetch_one(connection)
            .await?;
        Ok(Self(
            keys.into_iter()
                .zip(row.get::<Vec<bool>, _>(0))
                .filter(|(_, exists)| *exists)
                .map(|((_, key), _)| key)
                .collect(),
        ))
    }

    pub fn adapt<'s>(&self, statement: &'s Statement) -> Cow<'s, str> {
        if self.0.is_empty() {
            return statement.text.as_str().into();
        }
        CONFLICT_TARGET.replace_all(&statement.text, |found: &Captures<'_>| {
            let named = found[1]
                .split(',')
                .map(|name| name.trim().trim_matches('"').to_lowercase())
                .sorted()
                .collect_vec();
            let key = self
                .0
                .iter()
                .find(|(table, columns, _)| *columns == named && statement.writes(table));
            key.map_or(found[0].into(), |(.., digests)| format!("on conflict ({digests})"))
        })
    }
}
