//! Reads a schema file's types, and gathers all its mistakes.

use async_graphql::{
    Name, Positioned, Value,
    parser::types::{ConstDirective, TypeDefinition, TypeKind},
};
use indexmap::IndexSet;
use itertools::Itertools;

use super::{
    Field, IdType, Kind, Object, Scalar, Schema, Shape, Type,
    syntax::{Definition, Directives, ESCAPE, Syntax, argument, find, has, innermost},
};

/// Those after `disableForeignKeyConstraint` mean nothing here, but the Squid SDK's schemas have
/// them.
const DIRECTIVES: [&str; 13] = [
    "entity",
    "index",
    "unique",
    "derivedFrom",
    "cascade",
    "query",
    "disableForeignKeyConstraint",
    "cardinality",
    "byteWeight",
    "fulltext",
    "variant",
    "jsonField",
    "deprecated",
];

#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

impl Fault {
    pub(super) fn at<N>(at: &Positioned<N>, message: impl Into<String>) -> Self {
        Self { line: at.pos.line, message: message.into() }
    }
}

impl Schema {
    /// Refuses whatever a database or the API would. The faults are in the order of their lines.
    pub fn parse(text: &str) -> Result<Self, Vec<Fault>> {
        let mut faults = vec![];
        let syntax = Syntax::parse(text, &mut faults).map_err(|fault| vec![fault])?;
        let (mut reader, mut schema) = (Reader { syntax: &syntax, faults }, Self::default());
        let used = used_types(&syntax);
        for (name, ty) in &syntax.types {
            match used.contains(name.as_str()).then(|| reader.read_type(ty)).flatten() {
                Some(read) => drop(schema.types.insert(name.clone(), read)),
                None => schema.unused.push(name.clone()),
            }
        }
        for (name, ty) in &syntax.types {
            let searches = find(&ty.node.directives, "fulltext");
            schema.searches.extend(searches.filter_map(|it| match argument(it, "name")? {
                Value::String(name) => Some(name.clone()),
                _ => None,
            }));
            schema
                .aggregations
                .extend(has(&ty.node.directives, "aggregation").then(|| name.clone()));
        }
        reader.check_api_names(&schema);
        reader.check_tables(&schema);
        reader.faults.sort_by_key(|fault| fault.line);
        if reader.faults.is_empty() { Ok(schema) } else { Err(reader.faults) }
    }
}

/// The entities and what they lead to. As in OpenReader, the rest means nothing.
fn used_types(syntax: &Syntax) -> IndexSet<&str> {
    let mut used: IndexSet<_> =
        syntax.types.keys().map(String::as_str).filter(|name| syntax.is_entity(name)).collect();
    let mut next = 0;
    while let Some(&name) = used.get_index(next) {
        used.extend(syntax.fields(name).iter().map(|field| innermost(&field.node.ty.node).0));
        let named = match syntax.kind(name) {
            Some(TypeKind::Object(object)) => object.implements.as_slice(),
            Some(TypeKind::Union(union)) => &union.members,
            _ => &[],
        };
        used.extend(named.iter().map(|name| name.node.as_str()));
        next += 1;
    }
    used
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

pub(super) struct Reader<'a> {
    pub syntax: &'a Syntax,
    pub faults: Vec<Fault>,
}

impl Reader<'_> {
    pub(super) fn fault<N>(&mut self, at: &Positioned<N>, message: impl Into<String>) {
        self.faults.push(Fault::at(at, message));
    }

    fn check_directives(&mut self, directives: &Directives) {
        for directive in directives {
            let name = directive.node.name.node.as_str();
            if !DIRECTIVES.contains(&name) && self.syntax.directives.iter().all(|own| own != name) {
                let known = DIRECTIVES[..7].join(", @");
                self.fault(directive, format!("squid has no @{name}: remove it, or use @{known}"));
            }
        }
    }

    /// A field that has an `input` as its type is at fault, not the `input`.
    fn read_type(&mut self, ty: &Definition) -> Option<Type> {
        let TypeDefinition { name, kind, directives, description, .. } = &ty.node;
        self.check_directives(directives);
        let shape = match kind {
            TypeKind::Object(object) => {
                let interfaces =
                    object.implements.iter().map(|name| name.node.to_string()).unique();
                let interfaces =
                    interfaces.filter(|interface| self.check_interface(ty, interface)).collect();
                let read = Object { interfaces, ..self.read_object(ty) };
                if self.syntax.is_entity(&name.node) {
                    Shape::Entity(read)
                } else {
                    Shape::Object(read)
                }
            }
            TypeKind::Interface(_) => Shape::Interface {
                object: self.read_object(ty),
                queryable: has(directives, "query"),
            },
            TypeKind::Enum(choices) => {
                let values = choices.values.iter().map(|value| value.node.value.node.as_str());
                Shape::Enum(values.map(|it| it.strip_prefix(ESCAPE).unwrap_or(it).into()).collect())
            }
            TypeKind::Union(union) => Shape::Union(self.read_members(&union.members)),
            TypeKind::Scalar | TypeKind::InputObject(_) => return None,
        };
        if matches!(&shape, Shape::Enum(choices) | Shape::Union(choices) if choices.is_empty()) {
            self.fault(ty, format!("{} has nothing to choose from: add a choice", name.node));
        }
        Some(Type { description: description.as_ref().map(|text| text.node.clone()), shape })
    }

    fn read_members(&mut self, members: &[Positioned<Name>]) -> Vec<String> {
        for member in members {
            let is_object = matches!(self.syntax.kind(&member.node), Some(TypeKind::Object(_)));
            if !is_object || self.syntax.is_entity(&member.node) {
                self.fault(
                    member,
                    format!(
                        "a union is stored as JSON, so {} must be a type without @entity",
                        member.node
                    ),
                );
            }
        }
        members.iter().map(|member| member.node.to_string()).unique().collect()
    }

    fn read_object(&mut self, ty: &Definition) -> Object {
        let (owner, mut object) = (ty.node.name.node.as_str(), Object::default());
        let chosen = |name| match argument(find(&ty.node.directives, "entity").next()?, name)? {
            Value::String(name) if !name.is_empty() => Some(name.clone()),
            _ => None,
        };
        (object.query_name, object.list_query_name) =
            (chosen("queryName"), chosen("listQueryName"));
        let fields = self.syntax.fields(owner);
        if self.syntax.is_entity(owner) {
            let id = Field { description: None, kind: Kind::Scalar(Scalar::Id), nullable: false };
            object.fields.insert("id".into(), id);
            let declared = self.syntax.field(owner, "id").map(|id| innermost(&id.node.ty.node).0);
            object.id_type = match declared {
                Some("Bytes") => Some(IdType::Bytes),
                Some("Int8") => Some(IdType::Int8),
                _ => None,
            };
        } else if fields.is_empty() {
            self.fault(ty, format!("{owner} has no field: add one"));
        }
        for twice in fields.iter().duplicates_by(|field| &field.node.name.node) {
            self.fault(twice, format!("{owner} has `{}` twice: keep one", twice.node.name.node));
        }
        let mut faulty = vec![];
        for definition in fields {
            let (name, directives) =
                (definition.node.name.node.to_string(), &definition.node.directives);
            self.check_directives(directives);
            object
                .indexes
                .extend(find(directives, "index").map(|directive| index(directive, Some(&name))));
            object.indexes.extend(has(directives, "unique").then(|| (vec![name.clone()], true)));
            match self.syntax.read_field(owner, &definition.node) {
                Ok(field) => drop(object.fields.insert(name, field)),
                Err(why) => {
                    self.fault(definition, why);
                    faulty.push(name);
                }
            }
        }
        object
            .indexes
            .extend(find(&ty.node.directives, "index").map(|directive| index(directive, None)));
        let is_column = |name: &String| {
            object.fields.get(name).is_some_and(|field| field.column(name).is_some())
        };
        let is_unusable = |(fields, _): &mut (Vec<String>, bool)| {
            fields.is_empty() || !fields.iter().all(is_column)
        };
        for (fields, _) in object.indexes.extract_if(.., is_unusable) {
            if !fields.iter().any(|field| faulty.contains(field)) {
                let fields = fields.join(", ");
                self.fault(
                    ty,
                    format!("{owner} cannot have an index on [{fields}]: name its stored fields"),
                );
            }
        }
        object
    }
}
