//! The steps that give squid's own tables their columns.

use anyhow::Result;
use itertools::Itertools;
use sqlx::PgConnection;

use super::{Draft, Risk};
use crate::{
    model::table::Table,
    sink::postgres::{
        State,
        connection::sql::{ident, literal},
        ddl::{
            catalog::Existing,
            table_ddl::{column, create, type_name},
        },
    },
};

impl Draft<'_> {
    pub(super) async fn shape_tables(&mut self, connection: &mut PgConnection) -> Result<()> {
        let gone =
            self.before.holdings.tables().filter(|table| !self.catalog.contains_key(&table.name));
        gone.for_each(|table| self.state.holdings.forget(table));
        for table in &self.wanted.tables {
            let target = self.state.schemas.table(&table.name);
            let Some(existing) = self.catalog.get(&table.name).cloned() else {
                self.step(
                    Risk::Safe,
                    format!("create table {}", table.name),
                    vec![create(&target, table)],
                );
                self.empty(table);
                continue;
            };
            if let Some(holds) = self.other_content(table, &existing) {
                let words = format!(
                    "drop table {}, which holds {holds}, to hold {} (or give the new table \
                     another name)",
                    table.name, table.meaning
                );
                // Another chain may be storing its first rows just now, and a stranger's table is
                // worth keeping even if it is empty.
                let is_in = |state: &State| state.holdings.tables().any(|it| it.name == table.name);
                let risk = match is_in(&self.before) && !self.peers.iter().any(is_in) {
                    true => {
                        Self::risk_of_deleting(connection, std::slice::from_ref(&target)).await?
                    }
                    false => Risk::Lossy,
                };
                self.step(
                    risk,
                    words,
                    vec![format!("drop table {target}"), create(&target, table)],
                );
                self.alters_tables = true;
                self.empty(table);
                continue;
            }
            let missing: Vec<_> = table
                .columns
                .iter()
                .filter(|column| !existing.columns.contains_key(&column.name))
                .collect();
            if !missing.is_empty() {
                self.alters_tables = true;
                let words = format!(
                    "add {} to table {}",
                    missing.iter().map(|column| &column.name).join(", "),
                    table.name
                );
                self.step(
                    Risk::Safe,
                    words,
                    missing
                        .iter()
                        .map(|new| format!("alter table {target} add column {}", column(new)))
                        .collect(),
                );
                for held in self
                    .state
                    .holdings
                    .definition
                    .tables
                    .iter_mut()
                    .filter(|held| held.name == table.name)
                {
                    held.columns.retain(|column| existing.columns.contains_key(&column.name));
                }
            }
            self.allow_nulls(table, &existing);
            let held = self
                .before
                .holdings
                .definition
                .tables
                .iter()
                .filter(|held| held.name == table.name);
            let left = held
                .flat_map(|held| &held.columns)
                .filter(|column| table.column(&column.name).is_none());
            let left = left.map(|column| &column.name).join(", ");
            if !left.is_empty() {
                self.step(
                    Risk::Deliberate,
                    format!("stop filling {left} in table {}; the stored values stay", table.name),
                    vec![],
                );
            }
            if self.state.holdings.tables().all(|held| held.name != table.name) {
                let own =
                    [format!("{target} where chain = {}", literal(&self.state.schemas.chain))];
                if Self::risk_of_deleting(connection, &own).await? == Risk::Lossy {
                    let words = format!(
                        "delete the chain's rows in {}, of which its state knows nothing",
                        table.name
                    );
                    self.step(Risk::Lossy, words, vec![format!("delete from {}", own[0])]);
                }
            }
        }
        Ok(())
    }

    fn allow_nulls(&mut self, table: &Table, existing: &Existing) {
        let is_required =
            |name: &&String| existing.columns.get(*name).is_some_and(|(_, nullable)| !nullable);
        let names = table
            .columns
            .iter()
            .filter(|column| column.nullable)
            .map(|column| &column.name)
            .filter(is_required)
            .collect_vec();
        if !names.is_empty() {
            let changes = names
                .iter()
                .map(|name| format!("alter column {} drop not null", ident(name)))
                .join(", ");
            let sql = format!("alter table {} {changes}", self.state.schemas.table(&table.name));
            self.step(
                Risk::Safe,
                format!("let {} in table {} be null", names.iter().join(", "), table.name),
                vec![sql],
            );
            self.alters_tables = true;
        }
    }

    fn empty(&mut self, table: &Table) {
        self.state.holdings.forget(table);
        self.emptied.extend((!table.holds_misfits()).then(|| table.clone()));
    }

    /// What an existing table is for, if it cannot be the wanted one.
    fn other_content(&self, table: &Table, existing: &Existing) -> Option<String> {
        for state in self.peers.iter().chain([&self.state]) {
            if let Some(held) = state
                .holdings
                .tables()
                .find(|held| held.name == table.name && held.meaning != table.meaning)
            {
                return Some(format!("{} for chain {}", held.meaning, state.schemas.chain));
            }
        }
        let fits = table.columns.iter().all(|column| match existing.columns.get(&column.name) {
            Some((ty, _)) => ty == type_name(column.ty) || (column.is_position() && ty == "bigint"),
            None => column.nullable,
        });
        let needs_more = existing
            .columns
            .iter()
            .any(|(name, (_, nullable))| !nullable && table.column(name).is_none());
        // A user may have added a column with a default to a table of ours.
        let is_ours = self
            .peers
            .iter()
            .chain([&self.state])
            .any(|state| state.holdings.tables().any(|held| held.name == table.name));
        (!fits || (needs_more && !is_ours)).then(|| "other columns".into())
    }
}
