//! Reads the fields of a schema's types.

use async_graphql::{
    Positioned, Value,
    parser::types::{BaseType, ConstDirective, FieldDefinition, Type, TypeKind},
};

use super::{
    Constraint, Field, Kind, Scalar,
    syntax::{Directives, Syntax, argument, find, has, innermost},
};

impl Syntax {
    pub(super) fn read_field(
        &self,
        owner: &str,
        definition: &FieldDefinition,
    ) -> Result<Field, String> {
        let FieldDefinition { name, ty, directives, description, .. } = definition;
        let (item, lists) = innermost(&ty.node);
        let in_interface = matches!(self.kind(owner), Some(TypeKind::Interface(_)));
        let mut field = match find(directives, "derivedFrom").next() {
            // Each entity says for itself where its list comes from.
            _ if in_interface && lists == 1 && self.is_entity(item) => derived(item, "", true),
            Some(directive) if !in_interface => self.read_derived(owner, &ty.node, directive)?,
            _ => self.read_stored(&ty.node, directives)?,
        };
        field.description = description.as_ref().map(|text| text.node.clone());
        if name.node == "id" && self.is_entity(owner) {
            if field.nullable || !matches!(field.kind, Kind::Scalar(Scalar::Id | Scalar::String)) {
                return Err("an entity's id is text: write `id: ID!`".into());
            }
            field.kind = Kind::Scalar(Scalar::Id);
        }
        Ok(field)
    }

    fn read_stored(&self, ty: &Type, directives: &Directives) -> Result<Field, String> {
        let kind = match &ty.base {
            BaseType::List(item) => match self.read_stored(item, directives)? {
                Field { kind: Kind::Reference { entity, .. }, .. } => {
                    return Err(format!(
                        "a list of {entity} is not stored: add @derivedFrom(field: \"…\")"
                    ));
                }
                item => Kind::List(item.into()),
            },
            BaseType::Named(name) => match (Scalar::named(name), self.kind(name)) {
                (Some(scalar), _) => Kind::Scalar(scalar),
                _ if self.is_entity(name) => {
                    Kind::Reference { entity: name.to_string(), constraint: constraint(directives) }
                }
                (_, Some(TypeKind::Object(_))) => Kind::Object(name.to_string()),
                (_, Some(TypeKind::Union(_))) => Kind::Union(name.to_string()),
                (_, Some(TypeKind::Enum(_))) => Kind::Enum(name.to_string()),
                _ => {
                    let scalars = Scalar::ALL.map(|(name, _)| name).join(", ");
                    return Err(format!(
                        "{name} is no type that a field can have: declare it, or use one of \
                         {scalars}"
                    ));
                }
            },
        };
        Ok(Field { description: None, kind, nullable: ty.nullable })
    }

    fn read_derived(
        &self,
        owner: &str,
        ty: &Type,
        directive: &Positioned<ConstDirective>,
    ) -> Result<Field, String> {
        let (entity, lists) = innermost(ty);
        let links_entities = lists < 2 && self.is_entity(entity) && self.is_entity(owner);
        let (Some(Value::String(field)), true) = (argument(directive, "field"), links_entities)
        else {
            return Err("@derivedFrom links two entities: write `things: [Thing!]! \
                        @derivedFrom(field: \"owner\")`"
                .into());
        };
        let theirs = self.field(entity, field).map(|theirs| &theirs.node).filter(|theirs| {
            innermost(&theirs.ty.node) == (owner, 0) && !has(&theirs.directives, "derivedFrom")
        });
        match theirs.map(|theirs| &theirs.directives) {
            None => Err(format!(
                "{entity} has no field `{field}: {owner}`: add it, or name the one that refers to \
                 {owner}"
            )),
            Some(marks) if lists == 0 && !has(marks, "unique") && !has(marks, "index") => {
                Err(format!(
                    "several {entity} may refer to one {owner}: make this a list, or mark \
                     {entity}.{field} @unique"
                ))
            }
            Some(_) => Ok(derived(entity, field, lists == 1)),
        }
    }
}

fn derived(entity: &str, field: &str, many: bool) -> Field {
    let kind = Kind::Derived { entity: entity.into(), field: field.into(), many };
    Field { description: None, kind, nullable: !many }
}

fn constraint(directives: &Directives) -> Constraint {
    match (has(directives, "cascade"), has(directives, "disableForeignKeyConstraint")) {
        (true, _) => Constraint::Cascade,
        (_, true) => Constraint::None,
        _ => Constraint::Restrict,
    }
}
