//! A schema file's text as definitions.

use std::sync::LazyLock;

use async_graphql::{
    Positioned, Value,
    parser::{
        self,
        types::{
            BaseType, ConstDirective, FieldDefinition, Type, TypeDefinition, TypeKind,
            TypeSystemDefinition,
        },
    },
};
use indexmap::IndexMap;
use regex::{Captures, Regex};

use super::{Fault, Scalar};
use crate::support::graphql_text::check_nesting;

const STRING_OR_COMMENT: &str = r#""""(?s:\\"""|.)*?"""|"(?:\\.|[^"\\\n])*"|#[^\r\n]*"#;
/// Hides the start of an enum's value from the parser. No name in GraphQL may start so.
pub(super) const ESCAPE: &str = "__";

pub(super) type Definition = Positioned<TypeDefinition>;
pub(super) type Directives = [Positioned<ConstDirective>];

#[derive(Default)]
pub(super) struct Syntax {
    /// Each with its extensions. Scalars are left out.
    pub types: IndexMap<String, Definition>,
    /// Those that the file itself declares.
    pub directives: Vec<String>,
}

impl Syntax {
    /// Fails only if the text is no GraphQL.
    pub fn parse(text: &str, faults: &mut Vec<Fault>) -> Result<Self, Fault> {
        check_nesting(text).map_err(|message| Fault { line: 1, message })?;
        let document = parser::parse_schema(for_parser(text)).map_err(|error| Fault {
            line: error.positions().next().map_or(1, |position| position.line),
            message: format!(
                "this is not GraphQL: {}",
                error.to_string().lines().last().unwrap_or_default().trim_start_matches([' ', '='])
            ),
        })?;
        let (mut syntax, mut types) = (Self::default(), vec![]);
        for definition in document.definitions {
            match definition {
                TypeSystemDefinition::Type(ty) if !matches!(ty.node.kind, TypeKind::Scalar) => {
                    types.push(ty);
                }
                TypeSystemDefinition::Directive(own) => {
                    syntax.directives.push(own.node.name.node.to_string());
                }
                _ => {}
            }
        }
        types.sort_by_key(|ty| ty.node.extend);
        for ty in types {
            let name = ty.node.name.node.to_string();
            let twice = Fault::at(&ty, format!("there is already a type {name}: rename one"));
            let fits = match syntax.types.get_mut(&name) {
                Some(base) => ty.node.extend && extend(&mut base.node, ty.node),
                None => Scalar::named(&name).is_none() && syntax.types.insert(name, ty).is_none(),
            };
            faults.extend((!fits).then_some(twice));
        }
        Ok(syntax)
    }

    pub fn is_entity(&self, name: &str) -> bool {
        self.types.get(name).is_some_and(|ty| {
            matches!(ty.node.kind, TypeKind::Object(_)) && has(&ty.node.directives, "entity")
        })
    }

    /// The entities whose rows a type stands for: itself, or those that implement it.
    pub fn entities_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let is_one = move |own: &&str| match self.kind(own) {
            Some(TypeKind::Object(object)) if self.is_entity(own) => {
                *own == name || object.implements.iter().any(|it| it.node == name)
            }
            _ => false,
        };
        self.types.keys().map(String::as_str).filter(is_one)
    }

    pub fn has_rows(&self, name: &str) -> bool {
        self.kind(name).is_some() && self.entities_of(name).next().is_some()
    }

    pub fn kind(&self, name: &str) -> Option<&TypeKind> {
        self.types.get(name).map(|ty| &ty.node.kind)
    }

    pub fn fields(&self, name: &str) -> &[Positioned<FieldDefinition>] {
        match self.kind(name) {
            Some(TypeKind::Object(object)) => &object.fields,
            Some(TypeKind::Interface(interface)) => &interface.fields,
            _ => &[],
        }
    }

    pub fn field(&self, owner: &str, name: &str) -> Option<&Positioned<FieldDefinition>> {
        self.fields(owner).iter().find(|field| field.node.name.node == name)
    }
}

/// Returns whether the two are of one kind.
fn extend(base: &mut TypeDefinition, more: TypeDefinition) -> bool {
    base.directives.extend(more.directives);
    match (&mut base.kind, more.kind) {
        (TypeKind::Object(base), TypeKind::Object(more)) => {
            base.implements.extend(more.implements);
            base.fields.extend(more.fields);
        }
        (TypeKind::Interface(base), TypeKind::Interface(more)) => base.fields.extend(more.fields),
        (TypeKind::Enum(base), TypeKind::Enum(more)) => base.values.extend(more.values),
        (TypeKind::Union(base), TypeKind::Union(more)) => base.members.extend(more.members),
        (TypeKind::InputObject(_), TypeKind::InputObject(_)) => {}
        _ => return false,
    }
    true
}

/// Unlike GraphQL, the parser allows no space inside a type, and no enum value that starts with
/// `true`, `false` or `null`. Every line keeps its number.
fn for_parser(text: &str) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = format!(r"{STRING_OR_COMMENT}|[{{}}]|(?<type>(?:\[\s*)*\w+(?:\s*[!\]])*)");
        Regex::new(&pattern).expect("a valid pattern")
    });
    let (mut depth, mut in_enum) = (0usize, false);
    let mend = |found: &Captures<'_>| match &found[0] {
        "{" => {
            depth += 1;
            "{".to_owned()
        }
        "}" => {
            (depth, in_enum) = (depth.saturating_sub(1), false);
            "}".to_owned()
        }
        other if found.name("type").is_none() => other.to_owned(),
        word => {
            in_enum |= depth == 0 && word == "enum";
            let misleads =
                ["true", "false", "null"].iter().any(|it| word.starts_with(it) && word != *it);
            let escape = if in_enum && depth == 1 && misleads { ESCAPE } else { "" };
            let breaks = "\n".repeat(word.matches('\n').count());
            format!("{escape}{}{breaks}", word.replace(char::is_whitespace, ""))
        }
    };
    TOKEN.replace_all(text, mend).into_owned()
}

pub(super) fn find<'a>(
    directives: &'a Directives,
    name: &'a str,
) -> impl Iterator<Item = &'a Positioned<ConstDirective>> {
    directives.iter().filter(move |directive| directive.node.name.node == name)
}

pub(super) fn has(directives: &Directives, name: &str) -> bool {
    find(directives, name).next().is_some()
}

pub(super) fn argument<'a>(
    directive: &'a Positioned<ConstDirective>,
    name: &str,
) -> Option<&'a Value> {
    directive.node.get_argument(name).map(|value| &value.node)
}

/// The name inside a type, and how many lists lie around it.
pub(super) fn innermost(ty: &Type) -> (&str, usize) {
    match &ty.base {
        BaseType::Named(name) => (name, 0),
        BaseType::List(item) => {
            let (name, lists) = innermost(item);
            (name, lists + 1)
        }
    }
}
