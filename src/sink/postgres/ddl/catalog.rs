//! What a schema holds now.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use sqlx::{PgConnection, Row, types::Json};

use crate::{
    chain::misfits::MISFITS,
    sink::postgres::{
        ChainSchemas, State,
        connection::sql::{ident, query},
    },
};

const MOST_COUNTED: u32 = 20_000;

/// Tables by name.
pub type Catalog = BTreeMap<String, Existing>;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Existing {
    /// Each column's type, and whether it may be null.
    pub columns: BTreeMap<String, (String, bool)>,
    /// The columns with the collation "C".
    pub bytewise: Vec<String>,
    /// The columns that a view uses, each with one such view.
    pub viewed: BTreeMap<String, String>,
    /// squid's own foreign keys, and its checks of ids.
    pub constraints: Vec<String>,
    /// squid's own secondary indexes, and whether each is whole.
    pub indexes: BTreeMap<String, bool>,
    /// Whether squid keeps it as an entity.
    pub tracked: bool,
    /// Whether it has never had a row.
    pub blank: bool,
}

pub async fn read(connection: &mut PgConnection, schema: &str) -> Result<Catalog> {
    let select = r"
        select coalesce(json_object_agg(t.relname, json_build_object(
            'columns', (select coalesce(json_object_agg(attname, json_build_array(format_type(atttypid, null), not attnotnull)), '{}')
                from pg_attribute where attrelid = t.oid and attnum > 0 and not attisdropped),
            'bytewise', array(select attname from pg_attribute join pg_collation c on c.oid = attcollation where attrelid = t.oid and collname = 'C'),
            'viewed', (select coalesce(json_object_agg(attname, ev_class::regclass::text), '{}')
                from pg_depend join pg_rewrite r on classid = 'pg_rewrite'::regclass and r.oid = objid
                    join pg_attribute on attrelid = refobjid and attnum = refobjsubid
                where refclassid = 'pg_class'::regclass and refobjid = t.oid),
            'constraints', array(select conname from pg_constraint where conrelid = t.oid and conname ~ $2
                and (contype = 'f' or contype = 'c' and conname !~ '^squid_guard_')),
            'indexes', (select coalesce(json_object_agg(i.relname, indisvalid), '{}')
                from pg_index join pg_class i on i.oid = indexrelid where indrelid = t.oid and i.relname ~ $2),
            'blank', t.relkind = 'r' and pg_relation_size(t.oid) = 0,
            'tracked', exists (select from pg_trigger where tgrelid = t.oid and tgname = 'squid_track')
        )), '{}')
        from pg_class t join pg_namespace n on n.oid = t.relnamespace
        where nspname = $1 and t.relkind in ('r', 'p')";
    let row =
        query(select).bind(schema).bind("^squid_.*_[0-9a-f]{8}$").fetch_one(connection).await?;
    Ok(row.try_get::<Json<_>, _>(0)?.0)
}

/// The data schema's tables, and the chain's misfits.
pub async fn of_chain(connection: &mut PgConnection, schemas: &ChainSchemas) -> Result<Catalog> {
    let mut catalog = read(connection, &schemas.schema).await?;
    catalog.remove(MISFITS);
    catalog.extend(read(connection, &schemas.state_schema).await?.remove_entry(MISFITS));
    Ok(catalog)
}

/// `create schema if not exists` needs a privilege that the owner of an existing schema may lack.
pub async fn schema_creation(
    connection: &mut PgConnection,
    schema: &str,
) -> Result<Option<String>> {
    let found = query("select from pg_namespace where nspname = $1")
        .bind(schema)
        .fetch_optional(connection)
        .await?;
    Ok(found.is_none().then(|| format!("create schema if not exists {}", ident(schema))))
}

/// Of a chain's tables and entities. A table with many rows is estimated.
pub async fn row_counts(connection: &mut PgConnection, state: State) -> Result<Vec<(String, u64)>> {
    let (present, mut counts) = (read(connection, &state.schemas.schema).await?, vec![]);
    for name in state.holdings.definition.table_names() {
        if present.contains_key(name) {
            let table = state.schemas.table(name);
            let select = format!(
                "select case when count(*) < {MOST_COUNTED} then count(*) else greatest(count(*), pg_stat_get_live_tuples($1::regclass)) end from (select from {table} limit {MOST_COUNTED}) first"
            );
            let row =
                query(select).bind(table).persistent(false).fetch_one(&mut *connection).await?;
            counts.push((name.into(), row.try_get::<i64, _>(0)? as u64));
        }
    }
    Ok(counts)
}
