//! The types of `schema.graphql`.

use indexmap::IndexMap;

use super::{Field, Holding, Kind, Model, Role, Roots, Stored, Type, Value};
use crate::model::{
    entities,
    entities::{Constraint, Object, Schema, Shape, sql_name},
};

impl Model {
    pub(super) fn add_entities(&mut self, schema: &Schema) {
        for (name, declared) in &schema.types {
            let named = Type {
                name: name.clone(),
                description: declared.description.clone(),
                ..Type::default()
            };
            let with = |object: &Object, in_table: bool| Type {
                fields: fields(object, in_table),
                interfaces: object.interfaces.clone(),
                ..named.clone()
            };
            let ty = match &declared.shape {
                Shape::Entity(object) => {
                    let role = Role::Stored(Stored {
                        table: sql_name(name),
                        key: vec!["id".into()],
                        chains: vec![],
                    });
                    let Roots { list, by_id, .. } = Roots::of(name);
                    let (list, by_id) = (
                        object.list_query_name.clone().unwrap_or(list),
                        object.query_name.clone().unwrap_or(by_id),
                    );
                    Type {
                        role,
                        roots: Some(Roots { list, by_id, ..Roots::of(name) }),
                        ..with(object, true)
                    }
                }
                Shape::Object(object) => with(object, false),
                Shape::Interface { object, queryable } => {
                    let is_listed = *queryable
                        && schema.entities().any(|(_, entity)| entity.interfaces.contains(name));
                    Type {
                        role: Role::Interface,
                        roots: is_listed.then(|| Roots::of(name)),
                        ..with(object, true)
                    }
                }
                Shape::Union(members) => {
                    let objects = members.iter().filter_map(|member| {
                        if let Shape::Object(object) = &schema.types[member].shape {
                            Some(object)
                        } else {
                            None
                        }
                    });
                    let mut fields: IndexMap<_, _> =
                        objects.flat_map(|object| fields(object, false)).collect();
                    fields.insert("isTypeOf".into(), Field::value("isTypeOf", Value::Text, false));
                    Type { fields, role: Role::Union(members.clone()), ..named }
                }
                Shape::Enum(values) => {
                    self.enums.insert(name.clone(), (named.description, values.clone()));
                    continue;
                }
            };
            self.types.insert(name.clone(), ty);
        }
    }
}

fn fields(object: &Object, in_table: bool) -> IndexMap<String, Field> {
    let served = |(name, declared): (&String, &entities::Field)| {
        let source = declared.column(name).filter(|_| in_table).unwrap_or_else(|| name.into());
        let mut field = field(source, declared);
        let is_text = matches!(field.kind, Kind::Value(Value::Text | Value::Enum(_)));
        if in_table && !is_text && object.relation_behind(name).is_some() {
            field.holding = Holding::IdText;
        }
        if let entities::Kind::Reference { constraint: Constraint::None, .. } = declared.kind {
            (field.holding, field.nullable) = (Holding::UncheckedId, true);
        }
        (name.clone(), field)
    };
    object.fields.iter().map(served).collect()
}

fn field(source: String, declared: &entities::Field) -> Field {
    let kind = match &declared.kind {
        entities::Kind::Scalar(scalar) => Kind::Value((*scalar).into()),
        entities::Kind::Enum(name) => Kind::Value(Value::Enum(name.clone())),
        entities::Kind::Object(name) | entities::Kind::Union(name) => Kind::Nested(name.clone()),
        entities::Kind::List(item) => Kind::List(field(String::new(), item).into()),
        entities::Kind::Reference { entity, .. } => Kind::Reference(entity.clone()),
        entities::Kind::Derived { entity, field, many } => Kind::Related {
            target: entity.clone(),
            on: vec![("id".into(), field.clone())],
            many: *many,
        },
    };
    Field {
        description: declared.description.clone(),
        ..Field::new(source, kind, declared.nullable)
    }
}
