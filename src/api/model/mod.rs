//! What the API serves: entities and squid's own tables, as one set of types.

mod from_entities;
mod from_tables;
mod roots;
mod value;

use indexmap::IndexMap;

pub use self::{from_tables::add_field, roots::Roots, value::Value};
use super::ServedChain;
use crate::model::entities::Schema;

#[derive(Default)]
pub struct Model {
    pub schema: String,
    pub types: IndexMap<String, Type>,
    /// Each one's description and values.
    pub enums: IndexMap<String, (Option<String>, Vec<String>)>,
    /// Types that `schema.graphql` declares and does not use. Tables still give way to them.
    unused: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Type {
    pub name: String,
    pub description: Option<String>,
    /// For a union, those of all its members, to filter and order by.
    pub fields: IndexMap<String, Field>,
    pub interfaces: Vec<String>,
    pub role: Role,
    /// The names of its root fields, if it has any.
    pub roots: Option<Roots>,
}

#[derive(Clone, Default)]
pub enum Role {
    #[default]
    Json,
    Stored(Stored),
    Interface,
    Union(Vec<String>),
}

#[derive(Clone)]
pub struct Stored {
    pub table: String,
    /// The fields that tell its rows apart.
    pub key: Vec<String>,
    /// For one of squid's own tables, the chains that fill it.
    pub chains: Vec<String>,
}

#[derive(Clone)]
pub struct Field {
    pub description: Option<String>,
    /// Its column or, in typed JSON, its key.
    pub source: String,
    pub nullable: bool,
    pub kind: Kind,
    pub holding: Holding,
}

/// What a field's column holds, where its kind does not say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holding {
    Plain,
    /// The text of a reference, although the field has another type.
    IdText,
    /// An id that no foreign key vouches for.
    UncheckedId,
}

#[derive(Clone)]
pub enum Kind {
    Value(Value),
    /// The row's key as one text.
    RowId,
    List(Box<Field>),
    /// Typed JSON: an object or a union.
    Nested(String),
    /// Holds the id of an entity.
    Reference(String),
    /// The rows of `target` whose fields equal ours, pair by pair.
    Related {
        target: String,
        on: Vec<(String, String)>,
        many: bool,
    },
}

impl Field {
    pub fn value(source: impl Into<String>, value: Value, nullable: bool) -> Self {
        Self::new(source, Kind::Value(value), nullable)
    }

    pub fn new(source: impl Into<String>, kind: Kind, nullable: bool) -> Self {
        Self { description: None, source: source.into(), nullable, kind, holding: Holding::Plain }
    }

    /// The type of the one row or object that it leads to.
    pub fn target(&self) -> Option<&str> {
        match &self.kind {
            Kind::Nested(target)
            | Kind::Reference(target)
            | Kind::Related { target, many: false, .. } => Some(target),
            _ => None,
        }
    }

    /// Ids and references are text.
    pub fn compared_as(&self) -> Value {
        if let Kind::Value(value) = &self.kind { value.clone() } else { Value::Text }
    }

    pub fn is_orderable(&self) -> bool {
        matches!(&self.kind, Kind::Value(value) if *value != Value::Json)
            || matches!(self.kind, Kind::RowId)
    }
}

impl Type {
    pub fn stored(&self) -> Option<&Stored> {
        if let Role::Stored(stored) = &self.role { Some(stored) } else { None }
    }

    /// What can be grouped by, each under its name among a group's keys.
    pub fn group_keys(&self) -> impl Iterator<Item = (String, &String, Value)> {
        self.fields.iter().filter_map(|(name, field)| match &field.kind {
            Kind::Value(value) if field.is_orderable() => Some((name.clone(), name, value.clone())),
            Kind::Reference(_) if !self.fields.contains_key(&format!("{name}Id")) => {
                Some((format!("{name}Id"), name, Value::Text))
            }
            _ => None,
        })
    }

    /// The fields that an aggregate function takes, each with the type of its result.
    pub fn measures(&self, function: &str) -> impl Iterator<Item = (&String, Value)> {
        self.fields.iter().filter_map(move |(name, field)| match &field.kind {
            Kind::Value(value) => Some((name, value.aggregated(function)?)),
            _ => None,
        })
    }
}

pub const AGGREGATES: [&str; 4] = ["sum", "min", "max", "avg"];

impl Model {
    pub fn new(schema: &str, entities: &Schema, chains: &[ServedChain]) -> Self {
        let mut model =
            Self { schema: schema.into(), unused: entities.unused.clone(), ..Self::default() };
        model.add_entities(entities);
        model.add_tables(chains);
        model.settle_roots();
        model
    }

    fn has_type(&self, name: &str) -> bool {
        self.types.contains_key(name) || self.enums.contains_key(name)
    }

    /// The type of subscriptions' root. It gives way to a type of the user's.
    pub fn subscription_name(&self) -> String {
        underscored("Subscription".into(), |name| self.has_type(name))
    }

    /// The type of a group of rows, which starts the names of several more. They give way to types
    /// of the user's.
    pub fn aggregate_name(&self, ty: &Type) -> String {
        underscored(format!("{}Aggregate", ty.name), |name| {
            let parts = AGGREGATES.iter().chain(&["key"]).map(|part| format!("{name}_{part}"));
            let others = ["", "GroupBy", "OrderByInput"].map(|ending| format!("{name}{ending}"));
            parts.chain(others).any(|name| self.has_type(&name))
        })
    }

    /// The stored types that make up a type's list.
    pub fn members<'a>(&'a self, ty: &'a Type) -> Vec<&'a Type> {
        self.types
            .values()
            .filter(|member| {
                member.stored().is_some()
                    && (member.name == ty.name || member.interfaces.contains(&ty.name))
            })
            .collect()
    }

    /// Whether a fragment on `condition` applies to a value of a type.
    pub fn is_a(&self, name: &str, condition: &str) -> bool {
        name == condition || self.types.get(name).is_some_and(|ty| ty.interfaces.iter().any(|interface| interface == condition)) || self.types.get(condition).is_some_and(|ty| matches!(&ty.role, Role::Union(members) if members.iter().any(|member| member == name)))
    }

    /// What a list can be ordered by: its own fields, and those one step away. Each has its name
    /// and its path.
    pub fn orderings<'a>(&'a self, ty: &'a Type) -> Vec<(String, Vec<&'a str>)> {
        let own = |ty: &'a Type| {
            ty.fields
                .iter()
                .filter(|(_, field)| field.is_orderable())
                .map(|(name, _)| name.as_str())
        };
        let further = ty
            .fields
            .iter()
            .filter_map(|(name, field)| Some((name.as_str(), &self.types[field.target()?])));
        let further =
            further.flat_map(|(step, target)| own(target).map(move |name| vec![step, name]));
        own(ty).map(|name| vec![name]).chain(further).map(|path| (path.join("_"), path)).collect()
    }
}

/// The name, with as many underscores after it as it takes to be free.
fn underscored(mut name: String, is_taken: impl Fn(&str) -> bool) -> String {
    while is_taken(&name) {
        name.push('_');
    }
    name
}
