//! The types of `schema.graphql`.

use indexmap::IndexMap;

use super::{Field, Holding, Kind, Model, Role, Roots, Stored, Type, Value};
use crate::{
    api::Dialect,
    model::{
        entities,
        entities::{Constraint, IdType, Object, Schema, Shape, sql_name},
    },
};

impl Model {
    pub(super) fn add_entities(&mut self, schema: &Schema) {
        let dialect = self.dialect;
        let fields = |object: &Object, in_table| fields(dialect, schema, object, in_table);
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
                    let Roots { list, by_id, .. } = Roots::of(dialect, name);
                    let (list, by_id) = (
                        object.list_query_name.clone().unwrap_or(list),
                        object.query_name.clone().unwrap_or(by_id),
                    );
                    Type {
                        role,
                        roots: Some(Roots { list, by_id, ..Roots::of(dialect, name) }),
                        ..with_id_fields(dialect, with(object, true))
                    }
                }
                Shape::Object(object) => with(object, false),
                Shape::Interface { object, queryable } => {
                    let is_listed = (*queryable || dialect == Dialect::TheGraph)
                        && schema.entities().any(|(_, entity)| entity.interfaces.contains(name));
                    Type {
                        role: Role::Interface,
                        roots: is_listed.then(|| Roots::of(dialect, name)),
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
        self.follow_members();
        let searches = schema.searches.iter().map(|name| (name.clone(), "full-text search"));
        let aggregations =
            schema.aggregations.iter().map(|name| (Roots::of(dialect, name).list, "@aggregation"));
        self.lacking = searches.chain(aggregations).collect();
    }

    /// An interface's `id` and lists are as its entities store them.
    fn follow_members(&mut self) {
        for at in 0..self.types.len() {
            let (ty, mut kinds) = (&self.types[at], vec![]);
            let members = if ty.stored().is_none() { self.members(ty) } else { vec![] };
            for name in ty.fields.keys() {
                let mut theirs = members.iter().filter_map(|member| member.fields.get(name));
                let first = theirs.clone().next();
                if name == "id" || theirs.all(|field| matches!(field.kind, Kind::References(_))) {
                    kinds.extend(
                        first.map(|it| (name.clone(), it.kind.clone(), it.refers_by_number)),
                    );
                }
            }
            for (name, kind, refers_by_number) in kinds {
                let field = &mut self.types[at].fields[&name];
                (field.kind, field.refers_by_number) = (kind, refers_by_number);
            }
        }
    }
}

/// OpenReader has `ownerId` beside each `owner`.
fn with_id_fields(dialect: Dialect, mut ty: Type) -> Type {
    let declared = std::mem::take(&mut ty.fields);
    for (name, field) in &declared {
        ty.fields.insert(name.clone(), field.clone());
        let id = format!("{name}Id");
        if dialect == Dialect::OpenReader
            && matches!(field.kind, Kind::Reference(_))
            && !declared.contains_key(&id)
        {
            ty.fields.insert(id, Field { kind: Kind::Value(Value::Text), ..field.clone() });
        }
    }
    ty
}

fn fields(
    dialect: Dialect,
    schema: &Schema,
    object: &Object,
    in_table: bool,
) -> IndexMap<String, Field> {
    let served = |(name, declared): (&String, &entities::Field)| {
        let source = declared.column(name).filter(|_| in_table).unwrap_or_else(|| name.into());
        let mut field = field(schema, source, declared);
        let is_text = matches!(field.kind, Kind::Value(Value::Text | Value::Enum(_)));
        if in_table && !is_text && object.relation_behind(name).is_some() {
            field.holding = Holding::IdText;
        }
        if let entities::Kind::Reference { constraint: Constraint::None, .. } = declared.kind {
            field.holding = Holding::UncheckedId;
            field.nullable |= dialect == Dialect::OpenReader;
        }
        if name == "id" && matches!(field.kind, Kind::Value(Value::Text)) {
            field.kind = Kind::Value(match (object.id_type, dialect) {
                (Some(IdType::Bytes), _) => Value::HexId,
                (Some(IdType::Int8), _) => {
                    field.holding = Holding::IdText;
                    Value::Int8
                }
                (None, Dialect::TheGraph) => Value::Id,
                (None, Dialect::OpenReader) => Value::Text,
            });
        }
        (name.clone(), field)
    };
    object.fields.iter().map(served).collect()
}

fn is_unique(schema: &Schema, entity: &str, field: &str) -> bool {
    let Some(Shape::Entity(object)) = schema.types.get(entity).map(|ty| &ty.shape) else {
        return false;
    };
    let is_one =
        object.fields.get(field).is_some_and(|it| !matches!(it.kind, entities::Kind::List(_)));
    field == "id"
        || is_one && object.indexes.iter().any(|(fields, unique)| *unique && fields == &[field])
}

fn field(schema: &Schema, source: String, declared: &entities::Field) -> Field {
    let kind = match &declared.kind {
        entities::Kind::Scalar(scalar) => Kind::Value((*scalar).into()),
        entities::Kind::Enum(name) => Kind::Value(Value::Enum(name.clone())),
        entities::Kind::Object(name) | entities::Kind::Union(name) => Kind::Nested(name.clone()),
        entities::Kind::List(item) => match &item.kind {
            entities::Kind::Reference { entity, .. } => Kind::References(entity.clone()),
            _ => Kind::List(field(schema, String::new(), item).into()),
        },
        entities::Kind::Reference { entity, .. } => Kind::Reference(entity.clone()),
        entities::Kind::Derived { entity, field, many } => Kind::Related {
            target: entity.clone(),
            on: vec![("id".into(), field.clone())],
            many: *many,
            unique: is_unique(schema, entity, field),
        },
    };
    Field {
        description: declared.description.clone(),
        refers_by_number: declared.referred().and_then(|it| schema.id_type(it))
            == Some(IdType::Int8),
        ..Field::new(source, kind, declared.nullable)
    }
}
