//! The steps that follow from changed indexes.

use itertools::Itertools;

use super::{Draft, Risk};
use crate::sink::{
    Definition,
    postgres::ddl::table_ddl::{create_index, index_name},
};

impl Draft<'_> {
    /// The statements are for show: a chore builds and drops indexes beside the
    /// writers.
    pub(super) fn compare_indexes(&mut self) {
        let all = |definition: &Definition| {
            let of_entities =
                definition.entities.iter().flatten().flat_map(|entity| &entity.indexes);
            let is_apart = !self.state.frozen && self.before.holdings.definition.entities.is_some();
            let is_kept = |table: &String| self.wanted.table_names().contains(&table.as_str());
            let indexes = definition.indexes.iter().chain(of_entities.filter(|_| is_apart));
            indexes.filter(|index| is_kept(&index.table)).cloned().collect_vec()
        };
        let (old, new, schema) =
            (all(&self.before.holdings.definition), all(self.wanted), &self.wanted.schema);
        for index in new.iter().filter(|index| !old.contains(index)) {
            let waits = self.wanted.indexes.contains(index)
                && !self.before.synced
                && !self.inputs.stored.contains(&index.table);
            let when = if waits { ", once the backfill has ended" } else { "" };
            let words = format!("index {} ({}){when}", index.table, index.columns.join(", "));
            self.step(
                Risk::Safe,
                words,
                vec![format!("-- {}", create_index(schema, index, "concurrently"))],
            );
        }
        for index in old.iter().filter(|index| !new.contains(index)) {
            let unless = if self.peers.is_empty() { "" } else { ", unless another chain wants it" };
            let words =
                format!("drop the index on {} ({}){unless}", index.table, index.columns.join(", "));
            self.step(
                Risk::Deliberate,
                words,
                vec![format!("-- drop index concurrently {}", index_name(index))],
            );
        }
    }
}
