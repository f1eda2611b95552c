//! The checks that span several types.

use std::collections::HashMap;

use async_graphql::parser::types::{Type, TypeKind};
use itertools::Itertools;

use super::{
    Schema, Shape,
    parse::Reader,
    sql_name,
    syntax::{Definition, has, innermost},
};
use crate::model::table::SYSTEM_COLUMNS;

/// The API's types that do not give way to a user's.
pub const API_TYPES: [&str; 4] = ["Query", "PageInfo", "SquidStatus", "SquidChainStatus"];
/// Likewise, after the name of another type.
pub const API_TYPE_ENDINGS: [&str; 2] = ["WhereInput", "OrderByInput"];
/// The misfits, the state's tables, which may share the entities' schema, and the journal with its
/// indexes.
const OWN_RELATIONS: [&str; 13] = [
    "squid_misfits",
    "squid_status",
    "squid_blocks",
    "squid_build",
    "squid_undo",
    "squid_undo_id_seq",
    "squid_undo_pkey",
    "squid_undo_steps",
    "squid_undo_steps_pkey",
    "squid_undo_open",
    "squid_undo_open_by_chain",
    "squid_undo_turn",
    "squid_undo_turn_pkey",
];

/// What a type is in the API, apart from where it may be null.
fn served(ty: &Type) -> (&str, usize) {
    let (name, lists) = innermost(ty);
    (if name == "ID" { "String" } else { name }, lists)
}

fn is_graphql_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && !name.starts_with("__")
}

impl Reader<'_> {
    /// Returns whether the API can say that the type has the interface. It cannot where a field
    /// narrows a union to one member.
    pub(super) fn check_interface(&mut self, ty: &Definition, interface: &str) -> bool {
        let (syntax, name) = (self.syntax, ty.node.name.node.as_str());
        if !matches!(syntax.kind(interface), Some(TypeKind::Interface(_))) {
            self.fault(ty, format!("there is no interface {interface}: declare it"));
            return false;
        }
        let (is_queried, mut is_served) =
            (has(&syntax.types[interface].node.directives, "query"), true);
        for promised in syntax.fields(interface).iter().map(|field| &field.node) {
            let (field, wanted) = (&promised.name.node, served(&promised.ty.node));
            let own = syntax.field(name, field);
            let implicit = (field == "id" && syntax.is_entity(name)).then_some(("String", 0));
            let Some(found) = own.map(|own| served(&own.node.ty.node)).or(implicit) else {
                self.fault(ty, format!("{name} lacks `{field}`, which {interface} has: add it"));
                continue;
            };
            let is_member = matches!(
                syntax.kind(wanted.0),
                Some(TypeKind::Union(union)) if union.members.iter().any(|it| it.node == found.0)
            );
            if is_member && found.1 == wanted.1 && !is_queried {
                is_served = false;
            } else if found != wanted {
                let message = format!(
                    "`{field}` is {} in {interface}: give {name}.{field} that type",
                    promised.ty.node
                );
                match own {
                    Some(own) => self.fault(own, message),
                    None => self.fault(ty, message),
                }
            }
        }
        is_served
    }

    pub(super) fn check_api_names(&mut self, schema: &Schema) {
        let syntax = self.syntax;
        for (name, ty) in &schema.types {
            let at = &syntax.types[name];
            let is_input_of = |ending: &&str| {
                let other = name.strip_suffix(ending).and_then(|other| schema.types.get(other));
                other.is_some_and(|other| match other.shape {
                    Shape::Entity(_) | Shape::Interface { queryable: true, .. } => true,
                    Shape::Object(_) | Shape::Union(_) => *ending == API_TYPE_ENDINGS[0],
                    _ => false,
                })
            };
            if API_TYPES.contains(&name.as_str()) || API_TYPE_ENDINGS.iter().any(is_input_of) {
                self.fault(
                    at,
                    format!("the API needs the name {name} for a type of its own: rename this one"),
                );
            }
            let roots = match &ty.shape {
                Shape::Entity(object) => vec![&object.query_name, &object.list_query_name],
                _ => vec![],
            };
            let fields = syntax.fields(name).iter().map(|field| field.node.name.node.as_str());
            let names = roots.into_iter().flatten().chain([name]).map(String::as_str).chain(fields);
            for wrong in names.filter(|name| !is_graphql_name(name)) {
                self.fault(
                    at,
                    format!(
                        "GraphQL does not allow the name `{wrong}`: start with a letter, and use \
                         letters, digits and _"
                    ),
                );
            }
        }
    }

    pub(super) fn check_tables(&mut self, schema: &Schema) {
        let mut owners = HashMap::new();
        for (name, object) in schema.entities() {
            let (at, table) = (&self.syntax.types[name], sql_name(name));
            let stored =
                object.fields.iter().filter(|(field, _)| object.relation_behind(field).is_none());
            let columns = stored.filter_map(|(name, field)| field.column(name)).collect_vec();
            for column in columns.iter().duplicates() {
                self.fault(
                    at,
                    format!("two fields of {name} would be the column `{column}`: rename one"),
                );
            }
            for column in columns.iter().filter(|column| SYSTEM_COLUMNS.contains(&column.as_str()))
            {
                self.fault(
                    at,
                    format!(
                        "Postgres has a column `{column}` of its own: rename that field of {name}"
                    ),
                );
            }
            if OWN_RELATIONS.contains(&table.as_str()) {
                self.fault(at, format!("the table `{table}` is squid's own: rename {name}"));
            }
            if let Some(other) = owners.insert(table.clone(), name) {
                self.fault(
                    at,
                    format!("{other} and {name} would both be the table `{table}`: rename one"),
                );
            }
        }
    }
}
