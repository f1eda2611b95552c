//! What the API serves: entities and squid's own tables, as one set of types.

mod from_entities;
mod from_tables;
mod roots;
mod value;

use indexmap::IndexMap;

pub use self::{from_tables::add_field, roots::Roots, value::Value};
use super::{Dialect, ServedChain, dialect::Operator};
use crate::model::entities::Schema;

#[derive(Default)]
pub struct Model {
    pub dialect: Dialect,
    pub schema: String,
    pub types: IndexMap<String, Type>,
    /// Each one's description and values.
    pub enums: IndexMap<String, (Option<String>, Vec<String>)>,
    /// Types that `schema.graphql` declares and does not use. Tables still give way to them.
    unused: Vec<String>,
    /// Root fields that a subgraph would have, each with what squid lacks for it.
    pub lacking: Vec<(String, &'static str)>,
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
    /// The keys of its filter, each with its field.
    pub filters: IndexMap<String, (String, Operator)>,
    /// What its lists can be ordered by, each with its path: a field, or one of a related row.
    pub orderings: IndexMap<String, Vec<String>>,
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
    /// Whether the ids that it refers by are of type `Int8`.
    pub refers_by_number: bool,
}

/// What a field's column holds, where its kind does not say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holding {
    Plain,
    /// The text of an id, although the field has another type.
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
    /// Holds a list of such ids.
    References(String),
    /// The rows of `target` whose fields equal ours, pair by pair.
    Related {
        target: String,
        on: Vec<(String, String)>,
        many: bool,
        /// Whether a key allows only one of them.
        unique: bool,
    },
}

impl Field {
    pub fn value(source: impl Into<String>, value: Value, nullable: bool) -> Self {
        Self::new(source, Kind::Value(value), nullable)
    }

    pub fn new(source: impl Into<String>, kind: Kind, nullable: bool) -> Self {
        let (source, holding) = (source.into(), Holding::Plain);
        Self { description: None, source, nullable, kind, holding, refers_by_number: false }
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

    /// The type of the rows that it lists.
    pub fn listed(&self) -> Option<&str> {
        match &self.kind {
            Kind::References(target) | Kind::Related { target, many: true, .. } => Some(target),
            _ => None,
        }
    }

    /// Of a list it is the type of the items.
    pub fn compared_as(&self) -> Value {
        match &self.kind {
            Kind::Value(value) => value.clone(),
            Kind::List(item) => item.compared_as(),
            _ if self.refers_by_number => Value::Int8,
            _ => Value::Text,
        }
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

    /// The field that names a row. An event may have another `id`.
    pub fn id(&self) -> Option<(&String, &Field)> {
        let row_id = self.fields.iter().find(|(_, field)| matches!(field.kind, Kind::RowId));
        row_id.or_else(|| self.fields.get_key_value("id"))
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
    /// Of the chains' tables it takes those in `tables`, or else all.
    pub fn new(
        dialect: Dialect,
        schema: &str,
        entities: &Schema,
        chains: &[ServedChain],
        tables: Option<&[String]>,
    ) -> Self {
        let mut model = Self {
            dialect,
            schema: schema.into(),
            unused: entities.unused.clone(),
            ..Self::default()
        };
        model.add_entities(entities);
        model.add_tables(chains, tables);
        model.settle_roots();
        for at in 0..model.types.len() {
            let ty = &model.types[at];
            let words = (dialect.filters(ty), dialect.orderings(&model, ty));
            let ty = &mut model.types[at];
            (ty.filters, ty.orderings) = words;
        }
        model
    }

    /// Whether a field has the scalar of this name.
    fn uses_scalar(&self, name: &str) -> bool {
        let mut values =
            self.types.values().flat_map(|ty| ty.fields.values()).map(Field::compared_as);
        values.any(|value| !matches!(value, Value::Enum(_)) && value.graphql_name() == name)
    }

    pub fn has_type(&self, name: &str) -> bool {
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
        if ty.stored().is_some() {
            return vec![ty];
        }
        let is_member =
            |member: &&Type| member.stored().is_some() && member.interfaces.contains(&ty.name);
        self.types.values().filter(is_member).collect()
    }

    /// Whether a fragment on `condition` applies to a value of a type.
    pub fn is_a(&self, name: &str, condition: &str) -> bool {
        let role = || self.types.get(condition).map(|ty| &ty.role);
        name == condition
            || self.types.get(name).is_some_and(|ty| ty.interfaces.iter().any(|it| it == condition))
            || matches!(role(), Some(Role::Union(members)) if members.iter().any(|it| it == name))
    }
}

/// The name, with as many underscores after it as it takes to be free.
fn underscored(mut name: String, is_taken: impl Fn(&str) -> bool) -> String {
    while is_taken(&name) {
        name.push('_');
    }
    name
}
