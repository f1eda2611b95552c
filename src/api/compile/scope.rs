//! Where a value is in SQL, and the joins that lead to it.

use async_graphql::indexmap::IndexMap;
use itertools::Itertools;

use super::{Compiler, Result};
use crate::{
    api::{
        dialect::unknown,
        model::{Field, Holding, Kind, Type, Value},
    },
    sink::postgres::sql::{ident, literal, qualified},
};

/// A row, or typed JSON inside one.
#[derive(Clone)]
pub struct At<'a> {
    pub ty: &'a Type,
    /// The row's alias, or the expression of the JSON.
    pub sql: String,
    pub is_json: bool,
    /// Whether a left join or a missing object can make everything in it null.
    pub optional: bool,
}

/// One `select`'s table, and the joins that its filters and order have asked for.
#[derive(Clone)]
pub struct Scope<'a> {
    pub root: At<'a>,
    pub table: String,
    /// By alias and field: the alias of the joined row, and the join.
    joins: IndexMap<(String, String), (String, String)>,
}

impl Scope<'_> {
    /// `source` stands in for the table.
    pub fn from(&self, source: &str) -> String {
        format!(
            "{source} {} {}",
            self.root.sql,
            self.joins.values().map(|(_, join)| join).format(" ")
        )
    }
}

impl<'a> At<'a> {
    pub fn row(ty: &'a Type, alias: String) -> Self {
        Self { ty, sql: alias, is_json: false, optional: false }
    }

    pub fn json(ty: &'a Type, sql: String) -> Self {
        Self { ty, sql, is_json: true, optional: true }
    }

    pub fn field(&self, name: &str) -> Result<&'a Field> {
        self.ty.fields.get(name).ok_or_else(|| unknown(name))
    }

    /// As it is stored: a column, or JSON in which null is SQL's.
    pub fn stored(&self, field: &Field) -> String {
        if self.is_json {
            return format!("nullif({} -> {}, 'null')", self.sql, literal(&field.source));
        }
        let column = self.column(field);
        match (field.holding, field.compared_as()) {
            // As its index has it.
            (Holding::IdText, Value::Int8) => format!("{column}::bigint"),
            (Holding::IdText, value) => from_json(&value, &format!("to_jsonb({column})")),
            _ => column,
        }
    }

    pub fn column(&self, field: &Field) -> String {
        format!("{}.{}", self.sql, ident(&field.source))
    }

    /// A value or an id, as its own SQL type.
    pub fn native(&self, field: &Field) -> String {
        match (&field.kind, self.is_json) {
            (Kind::Value(value), true) => from_json(value, &self.stored(field)),
            (Kind::Reference(_), true) => from_json(&field.compared_as(), &self.stored(field)),
            (Kind::Reference(_), _) if field.refers_by_number => {
                format!("{}::bigint", self.column(field))
            }
            (Kind::RowId, _) => {
                format!(
                    "({})",
                    self.key()
                        .map(|part| format!("{}::text", self.stored(part)))
                        .join(" || '-' || ")
                )
            }
            _ => self.stored(field),
        }
    }

    pub fn key(&self) -> impl Iterator<Item = &'a Field> + use<'a> {
        let ty = self.ty;
        ty.stored().into_iter().flat_map(|stored| &stored.key).map(|name| &ty.fields[name])
    }

    /// The condition that `other` is a row that a field of this one leads to.
    pub fn link(&self, field: &Field, other: &At<'_>) -> String {
        let equal = |ours: &Field, theirs: &str| {
            let id = match self.is_json {
                true => from_json(&Value::Text, &self.stored(ours)),
                false => self.column(ours),
            };
            let theirs = &other.ty.fields[theirs];
            let column = other.column(theirs);
            match (&ours.kind, &theirs.kind) {
                (Kind::References(_), _) => format!("{column} = any ({id})"),
                (_, Kind::References(_)) => format!("{column} @> array[{id}]"),
                _ => format!("{column} = {id}"),
            }
        };
        match &field.kind {
            Kind::Related { on, .. } => {
                on.iter().map(|(ours, theirs)| equal(&self.ty.fields[ours], theirs)).join(" and ")
            }
            _ => equal(field, "id"),
        }
    }
}

pub fn from_json(value: &Value, json: &str) -> String {
    match value {
        Value::Json => json.into(),
        Value::Bytes => format!("decode(substr({json} #>> '{{}}', 3), 'hex')"),
        _ => format!("({json} #>> '{{}}')::{}", value.sql_type()),
    }
}

impl<'a> Compiler<'a> {
    pub fn scope(&mut self, ty: &'a Type) -> Scope<'a> {
        let table = ty
            .stored()
            .map(|stored| qualified(&self.model.schema, &stored.table))
            .unwrap_or_default();
        Scope { root: At::row(ty, self.alias()), table, joins: IndexMap::new() }
    }

    /// The stored types of the rows that a field leads to.
    pub fn targets(&self, field: &Field) -> Vec<&'a Type> {
        let (model, target) = (self.model, field.target().or(field.listed()));
        target.map(|name| model.members(&model.types[name])).unwrap_or_default()
    }

    /// Whether a field leads into typed JSON, or to one row at most of one table.
    pub fn can_step(&self, field: &Field) -> bool {
        match &field.kind {
            Kind::Nested(_) => true,
            Kind::Reference(target) | Kind::Related { target, unique: true, .. } => {
                self.model.types[target].stored().is_some()
            }
            _ => false,
        }
    }

    /// Follows such a field to the one row or object that it leads to.
    pub fn step(&mut self, scope: &mut Scope<'a>, at: &At<'a>, name: &str) -> Result<At<'a>> {
        let field = at.field(name)?;
        let target = &self.model.types[field.target().ok_or_else(|| unknown(name))?];
        if let Kind::Nested(_) = field.kind {
            return Ok(At::json(target, at.stored(field)));
        }
        let (alias, _) = scope.joins.entry((at.sql.clone(), name.into())).or_insert_with(|| {
            self.weigh_join();
            let Scope { root, table, .. } = self.scope(target);
            (
                root.sql.clone(),
                format!("left join {table} {} on {}", root.sql, at.link(field, &root)),
            )
        });
        Ok(At { optional: true, ..At::row(target, alias.clone()) })
    }
}
