//! The tables of entities, named and typed as the Squid SDK does it.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{Constraint, Field, IdType, Kind, Object, Scalar, Schema};
use crate::model::table::{Index, IndexKind, MAX_NAME_BYTES};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntityTable {
    pub name: String,
    /// The first is `id`.
    pub columns: Vec<EntityColumn>,
    pub indexes: Vec<Index>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntityColumn {
    pub name: String,
    /// As Postgres prints it.
    pub sql_type: String,
    pub nullable: bool,
    /// The table that its foreign key points to.
    pub references: Option<String>,
    /// Whether the row is deleted with the one it refers to.
    pub cascade: bool,
    /// Whether it holds ids of other rows, with no foreign key.
    pub may_dangle: bool,
    /// The form that the one id in it must have.
    pub id_type: Option<IdType>,
}

impl EntityColumn {
    pub fn holds_ids(&self) -> bool {
        self.name == "id" || self.references.is_some() || self.may_dangle
    }

    /// An id has to fit its own B-tree.
    pub fn is_unbounded(&self) -> bool {
        matches!(self.sql_type.as_str(), "text" | "bytea" | "jsonb") && !self.holds_ids()
            || self.sql_type.ends_with("[]")
    }
}

/// The SDK's snake case, which differs from the usual one around digits and leading underscores.
pub fn sql_name(name: &str) -> String {
    static EDGES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"([A-Z\d]+)([A-Z][a-z])", r"([a-z\d])([A-Z])"]
            .map(|edge| Regex::new(edge).expect("a valid pattern"))
    });
    let split = EDGES
        .iter()
        .fold(name.to_owned(), |name, edge| edge.replace_all(&name, "${1}_${2}").into_owned());
    cut(split.to_lowercase())
}

/// As Postgres cuts a name, so that a mapping may write it in full.
fn cut(mut name: String) -> String {
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    name
}

impl Object {
    /// The reference whose column a field shares, as `ownerId` shares that of `owner`.
    pub fn relation_behind(&self, name: &str) -> Option<&String> {
        let field = self.fields.get(name)?;
        let is_value = matches!(field.kind, Kind::Scalar(_) | Kind::Enum(_));
        let column = field.column(name).filter(|column| is_value && column.ends_with("_id"))?;
        let mut references =
            self.fields.iter().filter(|(_, it)| matches!(it.kind, Kind::Reference { .. }));
        references
            .find(|(name, it)| it.column(name).as_ref() == Some(&column))
            .map(|(name, _)| name)
    }
}

impl Field {
    /// The name of its column, if it is stored.
    pub fn column(&self, name: &str) -> Option<String> {
        match self.kind {
            Kind::Derived { .. } => None,
            Kind::Reference { .. } => Some(cut(format!("{}_id", sql_name(name)))),
            _ => Some(sql_name(name)),
        }
    }

    /// The entity or interface of which it holds an id, or a list of ids.
    pub fn referred(&self) -> Option<&str> {
        match &self.kind {
            Kind::Reference { entity, .. } => Some(entity),
            Kind::List(item) => item.referred(),
            _ => None,
        }
    }

    pub fn sql_type(&self) -> String {
        match &self.kind {
            Kind::Scalar(scalar) => scalar.sql_type().into(),
            Kind::Enum(_) | Kind::Reference { .. } => "text".into(),
            Kind::List(item)
                if matches!(
                    item.kind,
                    Kind::Scalar(_) | Kind::Enum(_) | Kind::Reference { .. }
                ) =>
            {
                format!("{}[]", item.sql_type())
            }
            _ => "jsonb".into(),
        }
    }
}

impl Schema {
    pub fn tables(&self) -> Vec<EntityTable> {
        self.entities()
            .map(|(name, object)| table(self, sql_name(name), &without_repeats(object)))
            .collect()
    }
}

/// The entity with one field for each column. A reference stands for the fields that repeat its id.
fn without_repeats(declared: &Object) -> Object {
    let mut object = declared.clone();
    for (name, field) in &declared.fields {
        let Some(relation) = declared.relation_behind(name) else { continue };
        object.fields.shift_remove(name);
        object.fields[relation].nullable &= field.nullable;
        for (fields, _) in &mut object.indexes {
            let renamed = fields.iter().map(|it| if it == name { relation } else { it });
            *fields = renamed.unique().cloned().collect();
        }
    }
    object
}

fn table(schema: &Schema, name: String, object: &Object) -> EntityTable {
    let column = |(name, field): (&String, &Field)| {
        let (references, cascade) = match &field.kind {
            Kind::Reference { entity, constraint } if *constraint != Constraint::None => {
                (Some(sql_name(entity)), *constraint == Constraint::Cascade)
            }
            _ => (None, false),
        };
        Some(EntityColumn {
            name: field.column(name)?,
            sql_type: field.sql_type(),
            nullable: field.nullable,
            may_dangle: field.referred().is_some() && references.is_none(),
            id_type: match &field.kind {
                Kind::Reference { entity, .. } => schema.id_type(entity),
                _ => object.id_type.filter(|_| name == "id"),
            },
            references,
            cascade,
        })
    };
    let references = object.fields.iter().filter(|(_, field)| field.referred().is_some());
    let unindexed =
        references.filter(|(name, _)| object.indexes.iter().all(|(fields, _)| fields[0] != **name));
    let index = |(fields, unique): (Vec<String>, bool)| {
        let kind = match (&object.fields[&fields[0]].kind, fields.len()) {
            _ if unique => IndexKind::Unique,
            (Kind::Scalar(Scalar::String), 1) => IndexKind::LongText,
            (Kind::List(item), 1) if item.referred().is_some() => IndexKind::Items,
            (Kind::Scalar(Scalar::Json) | Kind::Object(_) | Kind::Union(_), 1) => IndexKind::Json,
            _ => IndexKind::Ordered,
        };
        Index {
            table: name.clone(),
            columns: fields.iter().filter_map(|field| object.fields[field].column(field)).collect(),
            kind,
        }
    };
    let numbers = (object.id_type == Some(IdType::Int8)).then(|| Index {
        table: name.clone(),
        columns: vec!["id".into()],
        kind: IndexKind::Digits,
    });
    let declared = object.indexes.iter().filter(|(fields, _)| fields != &["id"]).cloned();
    let indexes = declared
        .chain(unindexed.map(|(name, _)| (vec![name.clone()], false)))
        .map(index)
        .chain(numbers)
        .unique()
        .collect();
    EntityTable { columns: object.fields.iter().filter_map(column).collect(), indexes, name }
}
