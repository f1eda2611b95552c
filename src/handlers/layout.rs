//! The tables and entities as handlers see them. `js/layout.ts` describes the same JSON.

use heck::ToLowerCamelCase;
use indexmap::IndexMap;
use serde::Serialize;

use crate::{
    chain::{Plan, evm::abi},
    model::{
        entities::{Constraint, Field, IdType, Kind, Object, Scalar, Schema, Shape, sql_name},
        mapping::Mapping,
        table::{Column, ColumnType},
    },
};

#[derive(Clone, Default, Serialize)]
pub struct Layout {
    /// Each table's columns, in order.
    pub tables: IndexMap<String, Vec<Member>>,
    pub entities: IndexMap<String, Entity>,
    /// The types that are stored as JSON.
    pub objects: IndexMap<String, Vec<Member>>,
}

#[derive(Clone, Serialize)]
pub struct Entity {
    pub table: String,
    pub fields: Vec<Member>,
    /// The fields that `findBy` takes.
    pub indexed: Vec<String>,
    /// The fields whose row is deleted with the one they refer to, each with that one's entity.
    pub owners: Vec<(String, String)>,
}

#[derive(Clone, Serialize)]
pub struct Member {
    pub name: String,
    /// Its name in stored JSON.
    pub key: String,
    #[serde(rename = "type")]
    pub ty: Type,
    pub nullable: bool,
}

#[derive(Clone, Serialize)]
#[serde(tag = "kind", content = "of", rename_all = "camelCase")]
pub enum Type {
    Text,
    Hex,
    /// Hex that a column holds as bytes.
    Bytea,
    Int,
    Float,
    Bool,
    BigInt,
    Int8,
    /// An id of type `Int8`, which is a string like any other.
    Digits,
    BigDecimal,
    Time,
    Json,
    /// A column of type `jsonb[]`.
    JsonList,
    Enum(Vec<String>),
    List(Box<Member>),
    Struct(Vec<Member>),
    Object(String),
    Union(Vec<String>),
}

impl Member {
    fn new(name: &str, ty: Type, nullable: bool) -> Self {
        Self { name: name.into(), key: name.into(), ty, nullable }
    }
}

impl Layout {
    /// The entities that mappings write are left out, because they change behind the cache.
    pub fn new(plan: &Plan, schema: &Schema, mappings: &[Mapping]) -> Self {
        let is_mapped = |name: &str| {
            mappings
                .iter()
                .flat_map(|mapping| &mapping.statements)
                .any(|it| it.writes(&sql_name(name)))
        };
        let mut layout = Self::default();
        for table in plan.tables.iter().filter(|table| !table.holds_misfits()) {
            let types = plan.abi_types.get(&table.name).map_or(&[][..], Vec::as_slice);
            let member = |(at, column): (usize, &Column)| {
                let declared = types.iter().find(|(own, _)| *own == at).map(|(_, ty)| ty);
                Member::new(
                    &column.name.to_lower_camel_case(),
                    of_column(column, declared),
                    column.nullable,
                )
            };
            layout
                .tables
                .insert(table.name.clone(), table.columns.iter().enumerate().map(member).collect());
        }
        for (name, ty) in &schema.types {
            match &ty.shape {
                Shape::Entity(object) if !is_mapped(name) => {
                    layout.entities.insert(name.clone(), entity(schema, name, object));
                }
                Shape::Object(object) => {
                    let members = object
                        .fields
                        .iter()
                        .map(|(name, field)| of_field(schema, name, field, true));
                    layout.objects.insert(name.clone(), members.collect());
                }
                _ => {}
            }
        }
        // The order in the schema file decides no row.
        layout.entities.sort_keys();
        layout.objects.sort_keys();
        layout
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

pub fn of_column(column: &Column, declared: Option<&abi::Type>) -> Type {
    match column.ty {
        ColumnType::Hex => Type::Hex,
        ColumnType::Code | ColumnType::Text => Type::Text,
        ColumnType::BigInt if column.name == "block_number" => Type::Int,
        ColumnType::Integer => Type::Int,
        ColumnType::BigInt | ColumnType::Numeric => Type::BigInt,
        ColumnType::Float => Type::Float,
        ColumnType::Bool => Type::Bool,
        ColumnType::Time => Type::Time,
        ColumnType::Json => declared.map_or(Type::Json, of_abi),
    }
}

fn of_abi(ty: &abi::Type) -> Type {
    match ty {
        abi::Type::Array(item, _) => Type::List(Member::new("", of_abi(item), false).into()),
        abi::Type::Tuple(members) => {
            let member = |at: usize| {
                Member::new(&abi::member_key(members, at), of_abi(&members[at].ty), false)
            };
            Type::Struct((0..members.len()).map(member).collect())
        }
        plain => of_column(&Column::required("", plain.column_type()), None),
    }
}

fn entity(schema: &Schema, name: &str, object: &Object) -> Entity {
    let (mut fields, mut indexed, mut owners) = (vec![], vec![], vec![]);
    let own = object.fields.iter().filter(|(name, _)| object.relation_behind(name).is_none());
    for (name, field, key) in
        own.filter_map(|(name, field)| Some((name, field, field.column(name)?)))
    {
        let mut member =
            Member { key, ..of_field(schema, name, field, field.sql_type() == "jsonb") };
        if name == "id" {
            member.ty = of_id(object.id_type);
        }
        let is_relation = matches!(field.kind, Kind::Reference { .. });
        if is_relation {
            member.name += "Id";
        }
        if let Kind::Reference { entity, constraint: Constraint::Cascade } = &field.kind {
            owners.push((member.name.clone(), entity.clone()));
        }
        let leads_an_index = object.indexes.iter().any(|(fields, _)| fields.first() == Some(name));
        indexed.extend((is_relation || leads_an_index).then(|| member.name.clone()));
        fields.push(member);
    }
    fields.sort_by(|one, other| one.name.cmp(&other.name));
    indexed.sort();
    owners.sort();
    Entity { table: sql_name(name), fields, indexed, owners }
}

fn of_id(ty: Option<IdType>) -> Type {
    match ty {
        None => Type::Text,
        Some(IdType::Bytes) => Type::Hex,
        Some(IdType::Int8) => Type::Digits,
    }
}

fn of_field(schema: &Schema, name: &str, field: &Field, is_in_json: bool) -> Member {
    let variants = |name: &String| match schema.types.get(name).map(|ty| &ty.shape) {
        Some(Shape::Enum(variants) | Shape::Union(variants)) => variants.clone(),
        _ => vec![],
    };
    let ty = match &field.kind {
        Kind::Scalar(Scalar::Id | Scalar::String) | Kind::Derived { .. } => Type::Text,
        Kind::Reference { entity, .. } => of_id(schema.id_type(entity)),
        Kind::Scalar(Scalar::Int) => Type::Int,
        Kind::Scalar(Scalar::Float) => Type::Float,
        Kind::Scalar(Scalar::Boolean) => Type::Bool,
        Kind::Scalar(Scalar::BigInt) => Type::BigInt,
        Kind::Scalar(Scalar::Int8) => Type::Int8,
        Kind::Scalar(Scalar::BigDecimal) => Type::BigDecimal,
        Kind::Scalar(Scalar::DateTime | Scalar::Timestamp) => Type::Time,
        Kind::Scalar(Scalar::Bytes) if is_in_json => Type::Hex,
        Kind::Scalar(Scalar::Bytes) => Type::Bytea,
        Kind::Scalar(Scalar::Json) => Type::Json,
        Kind::Enum(name) => Type::Enum(variants(name)),
        Kind::Union(name) => Type::Union(variants(name)),
        Kind::Object(name) => Type::Object(name.clone()),
        Kind::List(item) if item.kind == Kind::Scalar(Scalar::Json) && !is_in_json => {
            Type::JsonList
        }
        Kind::List(item) => Type::List(of_field(schema, "", item, is_in_json).into()),
    };
    Member::new(name, ty, field.nullable)
}
