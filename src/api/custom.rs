//! The manifest's own SQL queries. Postgres says what columns each returns.

use anyhow::{Result, anyhow, bail};
use heck::ToUpperCamelCase;

use super::{
    CustomQuery,
    model::{Field, Model, Type, Value, add_field},
    names,
    pool::Pool,
};
use crate::sink::postgres::sql;

pub struct Custom {
    pub query: CustomQuery,
    /// The name of its rows' type.
    pub row: String,
}

impl CustomQuery {
    /// `parameter` gives the SQL for an argument.
    pub(super) fn sql(&self, mut parameter: impl FnMut(&str) -> String) -> String {
        let pieces = self.pieces.iter().enumerate();
        pieces
            .map(|(at, piece)| if at % 2 == 0 { piece.clone() } else { parameter(piece) })
            .collect()
    }

    pub(super) async fn describe(self, pool: &Pool, model: &mut Model) -> Result<Custom> {
        let context = || format!("api.queries.{}", self.name);
        let is_taken = |ty: &Type| {
            ty.roots.as_ref().is_some_and(|roots| {
                let others = [&roots.connection, &roots.aggregate];
                roots.lists().chain(roots.by_ids()).chain(others).any(|it| *it == self.name)
            })
        };
        if !names::is_valid(&self.name)
            || ["squidStatus", "_meta"].contains(&self.name.as_str())
            || model.types.values().any(is_taken)
        {
            bail!(
                "{}: the API has that name already, or GraphQL does not allow it: choose another",
                context()
            );
        }
        if let Some(name) = self.args.keys().find(|name| !names::is_valid(name)) {
            bail!(
                "{}: GraphQL does not allow an argument named `{name}`: use letters, digits and _",
                context()
            );
        }
        let text = self.sql(|name| format!("null::{}", self.args[name].value.sql_type()));
        let columns =
            pool.columns(&format!("select * from ({text}) rows")).await?.map_err(|error| {
                let is_missing = sql::server_error(&error)
                    .is_some_and(|error| matches!(error.code(), "42P01" | "42703"));
                let remedy = if is_missing {
                    "correct the SQL, or run `squid migrate` first"
                } else {
                    "correct the SQL"
                };
                anyhow!("{}: {}: {remedy}", context(), sql::explain(&error))
            })?;
        if columns.is_empty() {
            bail!("{}: the query returns no column: select one", context());
        }
        let mut ty = Type {
            name: model.free_name(format!("{}Row", self.name.to_upper_camel_case()), "_"),
            ..Type::default()
        };
        for (column, postgres_type) in &columns {
            if ty.fields.values().any(|field| field.source == *column) {
                bail!("{}: two columns are named `{}`: rename one with `as`", context(), column);
            }
            add_field(
                &mut ty.fields,
                names::field_of_column(column),
                Field::value(column, value(postgres_type), true),
            );
        }
        let row = ty.name.clone();
        model.types.insert(row.clone(), ty);
        Ok(Custom { query: self, row })
    }
}

fn value(postgres_type: &str) -> Value {
    match postgres_type {
        "TEXT" | "VARCHAR" | "CHAR" | "NAME" => Value::Text,
        "INT2" | "INT4" => Value::Int,
        "INT8" => Value::Long,
        "NUMERIC" => Value::Decimal,
        "FLOAT4" | "FLOAT8" => Value::Double,
        "BOOL" => Value::Bool,
        "TIMESTAMPTZ" => Value::Time,
        "BYTEA" => Value::Bytes,
        _ => Value::Json,
    }
}
