//! Reads an operation's fields and arguments as a [query](super::query). A dialect is its names,
//! and its own root fields; the rest is shared.

mod filter;
pub mod openreader;
mod resolve;
pub mod thegraph;

use async_graphql::Value as Given;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::{
    filter::Operator,
    resolve::{Context, STATUS_FIELDS, resolve},
};
use super::{
    Refusal,
    model::{Kind, Model, Type},
};
use crate::support::json::excerpt;

type Result<T> = std::result::Result<T, Refusal>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    OpenReader,
    TheGraph,
}

impl Dialect {
    /// The root fields for one row of a type, and for a list.
    pub(super) fn root_names(self, ty: &str) -> (String, String) {
        match self {
            Self::OpenReader => openreader::root_names(ty),
            Self::TheGraph => thegraph::root_names(ty),
        }
    }

    pub(super) fn other_root_names(self, ty: &str) -> Option<(String, String)> {
        (self == Self::TheGraph).then(|| thegraph::openreader_root_names(ty))
    }

    /// The keys that join filters: all of them, and any.
    pub(super) fn conjunctions(self) -> [&'static str; 2] {
        match self {
            Self::OpenReader => ["AND", "OR"],
            Self::TheGraph => ["and", "or"],
        }
    }

    pub(super) fn filters(self, ty: &Type) -> IndexMap<String, (String, Operator)> {
        let mut filters: IndexMap<String, (String, Operator)> = IndexMap::new();
        for (name, field) in &ty.fields {
            let endings = match self {
                Self::OpenReader => openreader::endings(field),
                Self::TheGraph => thegraph::endings(field),
            };
            for (ending, operator) in endings {
                // `a_not_eq` is about a field `a_not`, if there is one.
                let key = format!("{name}{ending}");
                if filters.get(&key).is_none_or(|(other, _)| other.len() < name.len()) {
                    filters.insert(key, (name.clone(), operator));
                }
            }
        }
        filters
    }

    pub(super) fn orderings(self, model: &Model, ty: &Type) -> IndexMap<String, Vec<String>> {
        let is_graph = self == Self::TheGraph;
        let own = |ty: &Type| -> Vec<String> {
            let fields = ty.fields.iter().filter(|(_, field)| {
                field.is_orderable() || is_graph && matches!(field.kind, Kind::Reference(_))
            });
            fields.map(|(name, _)| name.clone()).collect()
        };
        let mut paths: IndexMap<_, _> =
            own(ty).into_iter().map(|it| (it.clone(), vec![it])).collect();
        for (step, field) in &ty.fields {
            for name in field.target().map(|it| own(&model.types[it])).unwrap_or_default() {
                let word = format!("{step}{}{name}", if is_graph { "__" } else { "_" });
                paths.entry(word).or_insert_with(|| vec![step.clone(), name]);
            }
        }
        paths
    }
}

/// A value where a list is expected is a list of one.
fn items(given: &Given) -> &[Given] {
    match given {
        Given::List(items) => items,
        Given::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// An enum's value, which a variable gives as a string.
fn word(given: &Given) -> &str {
    match given {
        Given::Enum(name) => name,
        Given::String(text) => text,
        _ => "",
    }
}

pub fn unknown(name: &str) -> Refusal {
    format!("`{}` is not known here", excerpt(name))
}
