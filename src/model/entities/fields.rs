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
            _ if in_interface && lists == 1 && self.has_rows(item) => derived(item, "", true),
            Some(directive) if !in_interface => self.read_derived(owner, &ty.node, directive)?,
            _ if lists > usize::from(self.is_entity(owner)) && self.has_rows(item) => {
                return Err(format!(
                    "only an entity can hold a list of {item}, and no list of lists: hold their \
                     ids, or use @derivedFrom"
                ));
            }
            _ => self.read_stored(&ty.node, directives)?,
        };
        field.description = description.as_ref().map(|text| text.node.clone());
        if name.node == "id" && self.is_entity(owner) {
            let is_id = matches!(
                field.kind,
                Kind::Scalar(Scalar::Id | Scalar::String | Scalar::Bytes | Scalar::Int8)
            );
            if field.nullable || !is_id {
                return Err("an entity's id is an ID, String, Bytes or Int8, and required: write \
                            `id: ID!`"
                    .into());
            }
            field.kind = Kind::Scalar(Scalar::Id);
        }
        Ok(field)
    }

    fn read_stored(&self, ty: &Type, directives: &Directives) -> Result<Field, String> {
        let kind = match &ty.base {
            BaseType::List(item) => Kind::List(self.read_stored(item, directives)?.into()),
            BaseType::Named(name) => match (Scalar::named(name), self.kind(name)) {
                (Some(scalar), _) => Kind::Scalar(scalar),
                _ if self.is_entity(name) => {
                    Kind::Reference { entity: name.to_string(), constraint: constraint(directives) }
                }
                // No one table has all its rows, so no foreign key can point to them.
                _ if self.has_rows(name) => {
                    Kind::Reference { entity: name.to_string(), constraint: Constraint::None }
                }
                (_, None) if let Some(scalar) = Scalar::of_subgraphs(name) => Kind::Scalar(scalar),
                (_, Some(TypeKind::Interface(_))) => {
                    return Err(format!(
                        "no entity implements {name}: add one, or use another type"
                    ));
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
        let links_entities = lists < 2 && self.has_rows(entity) && self.is_entity(owner);
        let (Some(Value::String(field)), true) = (argument(directive, "field"), links_entities)
        else {
            return Err("@derivedFrom links two entities: write `things: [Thing!]! \
                        @derivedFrom(field: \"owner\")`"
                .into());
        };
        let refers_back = |member: &str| {
            field == "id"
                || self.field(member, field).is_some_and(|theirs| {
                    let (target, _) = innermost(&theirs.node.ty.node);
                    self.entities_of(target).any(|it| it == owner)
                        && !has(&theirs.node.directives, "derivedFrom")
                })
        };
        match self.entities_of(entity).find(|member| !refers_back(member)) {
            Some(member) => Err(format!(
                "{member} has no field `{field}: {owner}`: add it, or name the one that refers to \
                 {owner}"
            )),
            None => Ok(derived(entity, field, lists == 1)),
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
