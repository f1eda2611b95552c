//! The names by which a type is queried.

use std::collections::HashSet;

use super::{Model, underscored};
use crate::api::names;

#[derive(Clone)]
pub struct Roots {
    pub list: String,
    pub by_id: String,
    pub connection: String,
    pub aggregate: String,
    pub connection_type: String,
    pub edge_type: String,
}

impl Roots {
    pub(super) fn of(name: &str) -> Self {
        let singular = names::query_of_type(name);
        let list = names::plural(&singular);
        Self {
            by_id: format!("{singular}ById"),
            connection: format!("{list}Connection"),
            aggregate: format!("{list}Aggregate"),
            connection_type: format!("{}Connection", names::plural(name)),
            edge_type: format!("{name}Edge"),
            list,
        }
    }
}

impl Model {
    /// Where two types want one name, as `Stat` and `Stats` do, the later one has it, as in
    /// OpenReader. The other's gains an underscore.
    pub(super) fn settle_roots(&mut self) {
        let mut fields = HashSet::from(["squidStatus".to_owned()]);
        let mut types = self.types.keys().chain(self.enums.keys()).cloned().collect();
        let claim = |name: &mut String, taken: &mut HashSet<String>| {
            *name = underscored(std::mem::take(name), |name| taken.contains(name));
            taken.insert(name.clone());
        };
        for ty in self.types.values_mut().rev() {
            let Some(roots) = &mut ty.roots else { continue };
            claim(&mut roots.list, &mut fields);
            claim(&mut roots.connection, &mut fields);
            claim(&mut roots.by_id, &mut fields);
            claim(&mut roots.connection_type, &mut types);
            claim(&mut roots.edge_type, &mut types);
        }
        // OpenReader has no aggregates, so these come last.
        for roots in self.types.values_mut().rev().filter_map(|ty| ty.roots.as_mut()) {
            claim(&mut roots.aggregate, &mut fields);
        }
    }
}
