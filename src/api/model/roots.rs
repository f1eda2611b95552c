//! The names by which a type is queried.

use std::collections::HashSet;

use super::{Model, underscored};
use crate::api::{Dialect, names};

#[derive(Clone)]
pub struct Roots {
    pub list: String,
    pub by_id: String,
    /// Further names for those two, where servers of the dialect disagree.
    pub other_list: Option<String>,
    pub other_by_id: Option<String>,
    pub connection: String,
    pub aggregate: String,
    pub connection_type: String,
    pub edge_type: String,
}

impl Roots {
    pub(super) fn of(dialect: Dialect, name: &str) -> Self {
        let (by_id, list) = dialect.root_names(name);
        let (other_by_id, other_list) = dialect.other_root_names(name).unzip();
        Self {
            by_id,
            other_by_id,
            other_list,
            connection: format!("{list}Connection"),
            aggregate: format!("{list}Aggregate"),
            connection_type: format!("{}Connection", names::plural(name)),
            edge_type: format!("{name}Edge"),
            list,
        }
    }

    pub fn lists(&self) -> impl Iterator<Item = &String> {
        [&self.list].into_iter().chain(&self.other_list)
    }

    pub fn by_ids(&self) -> impl Iterator<Item = &String> {
        [&self.by_id].into_iter().chain(&self.other_by_id)
    }
}

impl Model {
    /// Where two types want one name, as `Stat` and `Stats` do, the later one has it, as in
    /// OpenReader. The other's gains an underscore.
    pub(super) fn settle_roots(&mut self) {
        let mut fields = HashSet::from(["squidStatus", "_meta"].map(String::from));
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
            for other in [&mut roots.other_list, &mut roots.other_by_id] {
                *other = other.take().filter(|name| fields.insert(name.clone()));
            }
        }
    }
}
