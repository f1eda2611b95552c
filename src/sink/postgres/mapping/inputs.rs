//! Which of a chain's tables its mappings read. Only the catalog knows what lies behind a view or a
//! function.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use sqlx::{PgConnection, Row};

use crate::{
    chain::Coverage,
    model::table::{BATCH_PREFIX, Table},
    sink::{
        Definition,
        postgres::{connection::sql::query, ddl::long_values::Keys},
    },
};

/// The relations and routines that the texts in `$1` lead to. Postgres records what a view depends
/// on, but not what PL/pgSQL does, so there every word that names something counts.
///
/// With `regexp_split_to_table` the planner expects 100 million rows, and spends up to a second on
/// compiling the query and sizing its hash table.
const REACHED: &str = r#"
    with recursive reached (name) as (
        select unnest(regexp_split_to_array(lower(source), '\W+')) collate "C" from unnest($1::text[]) source
        union
        select lower(next) from reached, lateral (
            select coalesce(used.relname, called.proname)::text
            from pg_class v
            join pg_rewrite r on r.ev_class = v.oid
            join pg_depend on (classid, objid) = ('pg_rewrite'::regclass, r.oid)
            left join pg_class used on (refclassid, refobjid) = ('pg_class'::regclass, used.oid)
            left join pg_proc called on (refclassid, refobjid) = ('pg_proc'::regclass, called.oid)
            where v.relname = name and v.relkind = 'v'
            union all
            select unnest(regexp_split_to_array(coalesce(pg_get_function_sqlbody(oid), prosrc), '\W+'))
            from pg_proc where proname = name and pronamespace <> 'pg_catalog'::regnamespace
        ) as step (next)
        where next is not null
    )
    select name, name in (select relname::text from pg_class where relkind = 'v' and relpersistence <> 't')
    from reached"#;

#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// The places of the tables whose batches they read.
    pub batched: Vec<usize>,
    /// The tables whose stored rows they read.
    pub stored: Vec<String>,
    /// The user's own views that they read.
    pub views: Vec<String>,
    /// The entities that they name.
    pub entities: Vec<String>,
    pub keys: Keys,
    mapped: Vec<String>,
}

impl Inputs {
    pub async fn of(connection: &mut PgConnection, definition: &Definition) -> Result<Self> {
        let handled = definition.handlers.iter().flat_map(|program| &program.tables);
        let handled = handled.map(|table| format!("{BATCH_PREFIX}{table}"));
        let texts = definition.statements().map(|(_, statement)| statement.essence().join(" "));
        let texts = texts.chain(handled).collect_vec();
        if texts.is_empty() {
            return Ok(Self::default());
        }
        let rows = query(REACHED).bind(texts).persistent(false).fetch_all(&mut *connection).await?;
        let reached: BTreeSet<String> = rows.iter().map(|row| row.try_get(0)).try_collect()?;
        // A name in quotes may be several words.
        let is_reached = |name: &str| {
            name.to_lowercase()
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .all(|word| word.is_empty() || reached.contains(word))
        };
        let names = |keep: &dyn Fn(&Table) -> bool| {
            definition
                .tables
                .iter()
                .filter(|table| keep(table))
                .map(|table| table.name.clone())
                .collect()
        };
        Ok(Self {
            batched: definition
                .tables
                .iter()
                .positions(|table| is_reached(&table.batch_name()))
                .collect(),
            views: rows.iter().filter(|row| row.get(1)).map(|row| row.get(0)).collect(),
            entities: definition
                .entities
                .iter()
                .flatten()
                .map(|entity| entity.name.clone())
                .filter(|name| is_reached(name) || definition.handlers.is_some())
                .collect(),
            keys: Keys::of(connection, &definition.schema, definition).await?,
            stored: names(&|table| is_reached(&table.name)),
            mapped: names(&|table| is_reached(&table.name) || is_reached(&table.batch_name())),
        })
    }

    /// Whether the entities depend on what this selects.
    pub fn need(&self, coverage: &Coverage) -> bool {
        coverage.tables.iter().any(|table| self.mapped.contains(table))
    }
}
