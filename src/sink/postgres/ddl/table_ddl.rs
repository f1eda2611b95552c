//! The SQL that defines squid's own tables and indexes.

use itertools::Itertools;

use crate::{
    model::table::{Column, ColumnType, Index, IndexKind, Table},
    sink::{
        format::{self, Stored},
        postgres::connection::sql::{ident, idents, own_name, qualified},
    },
};

/// As Postgres prints it.
pub fn type_name(ty: ColumnType) -> &'static str {
    match ty {
        ColumnType::Hex | ColumnType::Code | ColumnType::Text => "text",
        ColumnType::Integer => "integer",
        ColumnType::BigInt => "bigint",
        ColumnType::Numeric => "numeric",
        ColumnType::Float => "double precision",
        ColumnType::Bool => "boolean",
        ColumnType::Time => "timestamp with time zone",
        ColumnType::Json => "jsonb",
    }
}

pub fn column(column: &Column) -> String {
    let collation =
        if matches!(column.ty, ColumnType::Hex | ColumnType::Code) { " collate \"C\"" } else { "" };
    format!(
        "{} {}{collation}{}",
        ident(&column.name),
        type_name(column.ty),
        if column.nullable { "" } else { " not null" }
    )
}

pub fn create(target: &str, table: &Table) -> String {
    format!(
        "create table {target} ({}, primary key ({}))",
        table.columns.iter().map(column).join(", "),
        idents(&table.key)
    )
}

/// A table of the session alone, which each commit empties. It takes its types from `model`, which
/// may have been widened.
pub fn create_scratch(name: &str, model: &str, table: &Table) -> String {
    format!(
        "create temp table if not exists {} on commit delete rows as select {} from {model} with \
         no data",
        ident(name),
        column_list(table)
    )
}

pub fn column_list(table: &Table) -> String {
    idents(table.columns.iter().map(|column| &column.name))
}

pub fn index_name(index: &Index) -> String {
    // Format 1 had another method for these, so their old names must not count.
    let method = if index.kind == IndexKind::LongText { " btree" } else { "" };
    own_name(
        &format!("{}_{}", index.table, index.columns.join("_")),
        &format!("{}{method}", serde_json::json!(format::Index::of(index))),
    )
}

/// `manner` is `concurrently` or empty.
pub fn create_index(schema: &str, index: &Index, manner: &str) -> String {
    let columns = idents(&index.columns);
    let (unique, key) = match index.kind {
        IndexKind::Ordered | IndexKind::LongText => ("", format!("btree ({columns})")),
        IndexKind::Unique => ("unique ", format!("btree ({columns})")),
        IndexKind::Json => ("", format!("gin ({columns} jsonb_path_ops)")),
        IndexKind::Items => ("", format!("gin ({columns})")),
        IndexKind::Digits => ("", format!("btree (({columns}::bigint))")),
    };
    let (name, table) = (ident(&index_name(index)), qualified(schema, &index.table));
    format!("create {unique}index {manner} if not exists {name} on {table} using {key}")
}
