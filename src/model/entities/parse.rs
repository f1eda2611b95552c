//! Reads and checks a schema file.

use async_graphql::{
    Positioned, Value,
    parser::{
        types::{
            BaseType, ConstDirective, FieldDefinition, Type as TypeRef, TypeDefinition, TypeKind,
            TypeSystemDefinition,
        },
        {self},
    },
};
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Field, Kind, Object, Scalar, Schema, Shape, Type};
use crate::support::graphql_text::check_nesting;

/// Those after `query` mean nothing here, but the Squid SDK's schemas have them.
const DIRECTIVES: [&str; 12] = [
    "entity",
    "index",
    "unique",
    "derivedFrom",
    "cascade",
    "query",
    "cardinality",
    "byteWeight",
    "fulltext",
    "disableForeignKeyConstraint",
    "variant",
    "jsonField",
];

#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

pub(super) type Result<T> = std::result::Result<T, Fault>;
type Directives = [Positioned<ConstDirective>];

pub(super) fn fault<T, N>(at: &Positioned<N>, message: impl Into<String>) -> Result<T> {
    Err(Fault { line: at.pos.line, message: message.into() })
}

impl Schema {
    pub fn parse(text: &str) -> Result<Self> {
        check_nesting(text).map_err(|message| Fault { line: 1, message })?;
        let document = parser::parse_schema(text).map_err(|error| Fault {
            line: error.positions().next().map_or(1, |position| position.line),
            message: format!(
                "this is not GraphQL: {}",
                error.to_string().lines().last().unwrap_or_default().trim_start_matches([' ', '='])
            ),
        })?;
        let mut definitions = IndexMap::new();
        for definition in &document.definitions {
            if let TypeSystemDefinition::Type(ty) = definition
                && !matches!(ty.node.kind, TypeKind::Scalar)
                && (definitions.insert(ty.node.name.node.as_str(), ty).is_some()
                    || Scalar::named(&ty.node.name.node).is_some())
            {
                return fault(
                    ty,
                    format!("there is already a type {}: rename one", ty.node.name.node),
                );
            }
        }
        let reader = Reader(definitions);
        let types = reader
            .0
            .iter()
            .map(|(&name, ty)| Ok((name.to_owned(), reader.read_type(ty)?)))
            .try_collect()?;
        let schema = Self { types };
        reader.check_interfaces(&schema)?;
        reader.check_names(&schema).map(|()| schema)
    }
}

pub(super) struct Reader<'a>(pub IndexMap<&'a str, &'a Positioned<TypeDefinition>>);

fn find<'a>(
    directives: &'a Directives,
    name: &'a str,
) -> impl Iterator<Item = &'a Positioned<ConstDirective>> {
    directives.iter().filter(move |directive| directive.node.name.node == name)
}

fn has(directives: &Directives, name: &str) -> bool {
    find(directives, name).next().is_some()
}

fn argument<'a>(directive: &'a Positioned<ConstDirective>, name: &str) -> Option<&'a Value> {
    directive.node.get_argument(name).map(|value| &value.node)
}

fn check_directives(directives: &Directives) -> Result<()> {
    match directives
        .iter()
        .find(|directive| !DIRECTIVES.contains(&directive.node.name.node.as_str()))
    {
        Some(unknown) => fault(
            unknown,
            format!(
                "squid has no @{}: remove it, or use @{}",
                unknown.node.name.node,
                DIRECTIVES[..6].join(", @")
            ),
        ),
        None => Ok(()),
    }
}

/// The fields and uniqueness of an `@index`, which may start with the field that it stands on.
fn index(directive: &Positioned<ConstDirective>, first: Option<&str>) -> (Vec<String>, bool) {
    let listed = match argument(directive, "fields") {
        Some(Value::List(fields)) => fields.as_slice(),
        one => one.map(std::slice::from_ref).unwrap_or_default(),
    };
    let listed = listed.iter().map(|field| {
        if let Value::String(name) = field { name.clone() } else { field.to_string() }
    });
    (
        first.map(String::from).into_iter().chain(listed).unique().collect(),
        argument(directive, "unique") == Some(&Value::Boolean(true)),
    )
}

impl Reader<'_> {
    fn is_entity(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|ty| has(&ty.node.directives, "entity"))
    }

    fn read_type(&self, ty: &Positioned<TypeDefinition>) -> Result<Type> {
        let TypeDefinition { name, kind, directives, description, .. } = &ty.node;
        check_directives(directives)?;
        let names = |names: &[Positioned<async_graphql::Name>]| {
            names.iter().map(|name| name.node.to_string()).collect_vec()
        };
        let shape = match kind {
            TypeKind::Object(object) => {
                let read = Object {
                    interfaces: names(&object.implements),
                    ..self.read_object(ty, &object.fields)?
                };
                if self.is_entity(&name.node) { Shape::Entity(read) } else { Shape::Object(read) }
            }
            TypeKind::Interface(interface) => Shape::Interface {
                object: self.read_object(ty, &interface.fields)?,
                queryable: has(directives, "query"),
            },
            TypeKind::Enum(choices) => Shape::Enum(
                choices.values.iter().map(|value| value.node.value.node.to_string()).collect(),
            ),
            TypeKind::Union(union) => {
                let is_json = |name: &str| {
                    self.0.get(name).is_some_and(|ty| matches!(ty.node.kind, TypeKind::Object(_)))
                        && !self.is_entity(name)
                };
                if let Some(member) = union.members.iter().find(|member| !is_json(&member.node)) {
                    return fault(
                        member,
                        format!(
                            "a union is stored as JSON, so {} must be a type without @entity",
                            member.node
                        ),
                    );
                }
                Shape::Union(names(&union.members))
            }
            TypeKind::Scalar | TypeKind::InputObject(_) => {
                return fault(ty, "an `input` is no part of the data: remove it");
            }
        };
        Ok(Type { description: description.as_ref().map(|text| text.node.clone()), shape })
    }

    fn read_object(
        &self,
        ty: &Positioned<TypeDefinition>,
        fields: &[Positioned<FieldDefinition>],
    ) -> Result<Object> {
        let (owner, mut object) = (ty.node.name.node.as_str(), Object::default());
        let chosen = |name| match argument(find(&ty.node.directives, "entity").next()?, name)? {
            Value::String(name) => Some(name.clone()),
            _ => None,
        };
        (object.query_name, object.list_query_name) =
            (chosen("queryName"), chosen("listQueryName"));
        let id = Field { description: None, kind: Kind::Scalar(Scalar::Id), nullable: false };
        if self.is_entity(owner) {
            object.fields.insert("id".into(), id.clone());
        }
        if let Some(twice) = fields.iter().duplicates_by(|field| &field.node.name.node).next() {
            return fault(twice, format!("{owner} has `{}` twice: keep one", twice.node.name.node));
        }
        for definition in fields {
            let (name, directives) =
                (definition.node.name.node.as_str(), &definition.node.directives);
            check_directives(directives)?;
            let mut field = match find(directives, "derivedFrom").next() {
                Some(directive) => self.read_derived(owner, definition, directive)?,
                None => self.read_field(&definition.node.ty.node, definition)?,
            };
            field.description = definition.node.description.as_ref().map(|text| text.node.clone());
            if name == "id" && self.is_entity(owner) {
                if field.nullable
                    || !matches!(field.kind, Kind::Scalar(Scalar::Id | Scalar::String))
                {
                    return fault(definition, "an entity's id is text: write `id: ID!`");
                }
                field.kind = id.kind.clone();
            }
            object
                .indexes
                .extend(find(directives, "index").map(|directive| index(directive, Some(name))));
            object.indexes.extend(has(directives, "unique").then(|| (vec![name.into()], true)));
            object.fields.insert(name.into(), field);
        }
        object
            .indexes
            .extend(find(&ty.node.directives, "index").map(|directive| index(directive, None)));
        let is_column = |name: &String| {
            object.fields.get(name).is_some_and(|field| !matches!(field.kind, Kind::Derived { .. }))
        };
        match object
            .indexes
            .iter()
            .find(|(fields, _)| fields.is_empty() || !fields.iter().all(is_column))
        {
            Some((fields, _)) => fault(
                ty,
                format!(
                    "{owner} cannot have an index on [{}]: name its stored fields",
                    fields.join(", ")
                ),
            ),
            None if object.fields.is_empty() => fault(ty, format!("{owner} has no field: add one")),
            None => Ok(object),
        }
    }

    fn read_field(&self, ty: &TypeRef, definition: &Positioned<FieldDefinition>) -> Result<Field> {
        let kind = match &ty.base {
            BaseType::List(item) => match self.read_field(item, definition)? {
                Field { kind: Kind::Reference { entity, .. }, .. } => {
                    return fault(
                        definition,
                        format!("a list of {entity} is not stored: add @derivedFrom(field: \"…\")"),
                    );
                }
                item => Kind::List(item.into()),
            },
            BaseType::Named(name) => {
                match (Scalar::named(name), self.0.get(name.as_str()).map(|ty| &ty.node.kind)) {
                    (Some(scalar), _) => Kind::Scalar(scalar),
                    _ if self.is_entity(name) => Kind::Reference {
                        entity: name.to_string(),
                        cascade: has(&definition.node.directives, "cascade"),
                    },
                    (_, Some(TypeKind::Object(_))) => Kind::Object(name.to_string()),
                    (_, Some(TypeKind::Union(_))) => Kind::Union(name.to_string()),
                    (_, Some(TypeKind::Enum(_))) => Kind::Enum(name.to_string()),
                    _ => {
                        let scalars = Scalar::ALL.map(|(name, _)| name).join(", ");
                        return fault(
                            definition,
                            format!(
                                "{name} is no type that a field can have: declare it, or use one \
                                 of {scalars}"
                            ),
                        );
                    }
                }
            }
        };
        Ok(Field { description: None, kind, nullable: ty.nullable })
    }

    fn read_derived(
        &self,
        owner: &str,
        definition: &Positioned<FieldDefinition>,
        directive: &Positioned<ConstDirective>,
    ) -> Result<Field> {
        let (base, many) = match &definition.node.ty.node.base {
            BaseType::List(item) => (&item.base, true),
            named => (named, false),
        };
        let (entity, field) = match (base, argument(directive, "field")) {
            (BaseType::Named(entity), Some(Value::String(field)))
                if self.is_entity(entity) && self.is_entity(owner) =>
            {
                (entity.as_str(), field)
            }
            _ => {
                return fault(
                    definition,
                    "@derivedFrom links two entities: write `things: [Thing!]! \
                     @derivedFrom(field: \"owner\")`",
                );
            }
        };
        let theirs = if let TypeKind::Object(object) = &self.0[entity].node.kind {
            object.fields.as_slice()
        } else {
            &[]
        };
        let refers_back = |their: &&Positioned<FieldDefinition>| {
            their.node.name.node == *field
                && matches!(&their.node.ty.node.base, BaseType::Named(name) if name == owner)
                && !has(&their.node.directives, "derivedFrom")
        };
        match theirs.iter().find(refers_back) {
            None => fault(
                definition,
                format!(
                    "{entity} has no field `{field}: {owner}`: add it, or name the one that \
                     refers to {owner}"
                ),
            ),
            Some(their)
                if !many
                    && !has(&their.node.directives, "unique")
                    && !has(&their.node.directives, "index") =>
            {
                fault(
                    definition,
                    format!(
                        "several {entity} may refer to one {owner}: make this a list, or mark \
                         {entity}.{field} @unique"
                    ),
                )
            }
            Some(_) => Ok(Field {
                description: None,
                kind: Kind::Derived { entity: entity.into(), field: field.clone(), many },
                nullable: !many,
            }),
        }
    }
}
