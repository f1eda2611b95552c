//! `schema.graphql`, as the Squid SDK or a subgraph writes it: the entities that mappings fill, and
//! the tables that hold them.

mod check;
mod fields;
mod parse;
mod syntax;
mod tables;
#[cfg(test)]
mod tests;

use indexmap::IndexMap;
use itertools::Itertools;

pub use self::{
    check::{API_TYPE_ENDINGS, API_TYPES},
    parse::Fault,
    tables::{EntityColumn, EntityTable, sql_name},
};

#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub types: IndexMap<String, Type>,
    /// The names of the types that no entity leads to.
    pub unused: Vec<String>,
    /// The names of a subgraph's full-text searches, which squid does not make.
    pub searches: Vec<String>,
    /// Likewise its `@aggregation` types.
    pub aggregations: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Type {
    pub description: Option<String>,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Entity(Object),
    /// Typed JSON.
    Object(Object),
    /// With `@query`, its entities can be listed together.
    Interface {
        object: Object,
        queryable: bool,
    },
    Union(Vec<String>),
    Enum(Vec<String>),
}

#[derive(Clone, Debug, Default)]
pub struct Object {
    pub fields: IndexMap<String, Field>,
    pub interfaces: Vec<String>,
    /// The fields of each index, and whether it is unique.
    pub indexes: Vec<(Vec<String>, bool)>,
    /// Names that an entity chooses for its root fields.
    pub query_name: Option<String>,
    pub list_query_name: Option<String>,
    /// How `id` is declared, unless as text.
    pub id_type: Option<IdType>,
}

/// A subgraph's id that is no text. Its column is, so that the journal, relations and handlers
/// know one kind of id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdType {
    /// Lowercase hex, after `0x`.
    Bytes,
    Int8,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub description: Option<String>,
    pub kind: Kind,
    pub nullable: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Scalar(Scalar),
    Enum(String),
    Object(String),
    Union(String),
    List(Box<Field>),
    /// Holds another entity's id. `entity` may be an interface.
    Reference {
        entity: String,
        constraint: Constraint,
    },
    /// The entities whose `field` refers to this one. An interface names no field.
    Derived {
        entity: String,
        field: String,
        many: bool,
    },
}

/// The foreign key of a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constraint {
    /// The id need not be that of any row.
    None,
    Restrict,
    /// The row is deleted with the one it refers to.
    Cascade,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Id,
    String,
    Int,
    Float,
    Boolean,
    BigInt,
    BigDecimal,
    DateTime,
    Bytes,
    Json,
    Int8,
    Timestamp,
}

impl Scalar {
    pub const ALL: [(&str, Self); 10] = [
        ("ID", Self::Id),
        ("String", Self::String),
        ("Int", Self::Int),
        ("Float", Self::Float),
        ("Boolean", Self::Boolean),
        ("BigInt", Self::BigInt),
        ("BigDecimal", Self::BigDecimal),
        ("DateTime", Self::DateTime),
        ("Bytes", Self::Bytes),
        ("JSON", Self::Json),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|(known, _)| *known == name).map(|(_, scalar)| scalar)
    }

    /// Those that only subgraphs have. A type of the user's may have such a name instead.
    pub fn of_subgraphs(name: &str) -> Option<Self> {
        match name {
            "Int8" => Some(Self::Int8),
            "Timestamp" => Some(Self::Timestamp),
            _ => None,
        }
    }

    /// The SDK's column type.
    pub fn sql_type(self) -> &'static str {
        match self {
            Self::Id | Self::String => "text",
            Self::Int => "integer",
            Self::Float | Self::BigInt | Self::BigDecimal => "numeric",
            Self::Boolean => "boolean",
            Self::Int8 => "bigint",
            Self::DateTime | Self::Timestamp => "timestamp with time zone",
            Self::Bytes => "bytea",
            Self::Json => "jsonb",
        }
    }
}

impl Schema {
    /// As in a subgraph, where a reference may dangle. `@cascade` still asks for its key.
    pub fn drop_foreign_keys(&mut self) {
        for ty in self.types.values_mut() {
            let Shape::Entity(object) = &mut ty.shape else { continue };
            for field in object.fields.values_mut() {
                if let Kind::Reference { constraint: it @ Constraint::Restrict, .. } =
                    &mut field.kind
                {
                    *it = Constraint::None;
                }
            }
        }
    }

    /// That of an entity, or of those that implement an interface.
    pub fn id_type(&self, name: &str) -> Option<IdType> {
        let is_one = |(own, object): &(&String, &Object)| {
            *own == name || object.interfaces.iter().any(|it| it == name)
        };
        self.entities().filter(is_one).map(|(_, object)| object.id_type).all_equal_value().ok()?
    }

    pub fn entities(&self) -> impl Iterator<Item = (&String, &Object)> {
        self.types.iter().filter_map(|(name, ty)| {
            if let Shape::Entity(object) = &ty.shape { Some((name, object)) } else { None }
        })
    }
}
