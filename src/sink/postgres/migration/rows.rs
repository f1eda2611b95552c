//! The steps that make the stored rows those that the manifest selects: what to delete, to leave
//! and to fetch.

use anyhow::Result;
use itertools::Itertools;
use sqlx::PgConnection;

use super::{Draft, Risk};
use crate::{
    chain::{Coverage, evm::CONTRACT, misfits::MISFITS},
    model::BlockRange,
    sink::{
        holdings::{Difference, Excess},
        postgres::{
            connection::sql::{literal, text_array},
            write::gaps,
        },
    },
    support::json::excerpt,
};

impl Draft<'_> {
    pub(super) async fn match_rows(&mut self, connection: &mut PgConnection) -> Result<()> {
        let Some(height) = self.before.height else { return Ok(()) };
        let Difference { excess, missing, leaving } =
            self.state.holdings.compare(self.wanted, height);
        for excess in &excess {
            self.delete(connection, excess).await?;
        }
        self.retire(leaving);
        if !missing.is_empty() {
            self.open_gaps(missing);
        }
        Ok(())
    }

    async fn delete(&mut self, connection: &mut PgConnection, excess: &Excess) -> Result<()> {
        let (schemas, from, to) = (&self.state.schemas, excess.range.from, excess.range.last());
        let contracts = excess.contracts.as_ref().and_then(|contracts| contracts.values());
        let list = contracts.map(|list| list.iter().map(|one| literal(one)).join(", "));
        let only = |column: &str| {
            list.as_ref().map(|list| format!(" and {column} in ({list})")).unwrap_or_default()
        };
        let rows = format!(
            "chain = {} and block_number between {from} and {to}{}",
            literal(&schemas.chain),
            only(CONTRACT)
        );
        let tables = self
            .state
            .holdings
            .tables()
            .filter(|table| excess.is_in(table))
            .map(|table| &table.name)
            .collect_vec();
        let doomed = tables
            .iter()
            .map(|table| format!("{} where {rows}", schemas.table(table)))
            .collect_vec();
        let mut sql = doomed.iter().map(|rows| format!("delete from {rows}")).collect_vec();
        let same_rows = format!("block_number between {from} and {to}{}", only("address"));
        sql.extend(self.deletion_of_misfits(tables.iter().copied(), &same_rows));
        let whose =
            contracts.map(|list| format!(" of {}", excerpt(&list.join(", ")))).unwrap_or_default();
        let words = format!(
            "delete the rows{whose} in {} from block {from} to {to}, because the manifest selects \
             less there",
            tables.iter().join(", ")
        );
        self.step(Self::risk_of_deleting(connection, &doomed).await?, words, sql);
        self.state.frozen |= self
            .wanted
            .coverage
            .iter()
            .any(|part| part.table == excess.table && self.inputs.need(part));
        self.rewinds = true;
        Ok(())
    }

    pub(super) fn forget_misfits_of_emptied_tables(&mut self) {
        let deletion =
            self.deletion_of_misfits(self.emptied.iter().map(|table| &table.name), "true");
        if let Some(step) = self.steps.last_mut().filter(|_| !self.emptied.is_empty()) {
            step.sql.extend(deletion);
        }
    }

    fn deletion_of_misfits<'t>(
        &self,
        tables: impl Iterator<Item = &'t String>,
        condition: &str,
    ) -> Option<String> {
        let (misfits, tables) = (self.state.schemas.table(MISFITS), text_array(tables));
        self.catalog.contains_key(MISFITS).then(|| {
            format!("delete from {misfits} where table_name = any ({tables}) and {condition}")
        })
    }

    fn retire(&mut self, leaving: Vec<Coverage>) {
        let held = self.state.holdings.definition.tables.iter().map(|table| table.name.clone());
        for name in held.filter(|name| !self.wanted.has_table(name)).collect_vec() {
            let risk = if self.wanted.optional_tables.contains(&name) {
                Risk::Safe
            } else {
                Risk::Deliberate
            };
            self.step(risk, format!("stop filling table {name}, which stays"), vec![]);
            self.rewinds = true;
        }
        // A table with a gap is of no use later, so all of it counts as missing then.
        let is_whole =
            |part: &&Coverage| self.before.holdings.gaps.iter().all(|gap| gap.table != part.table);
        let mark = self.before.finalized_height.map(|mark| BlockRange { from: 0, to: Some(mark) });
        let kept = leaving.iter().filter(is_whole).filter_map(|part| part.within(mark?)).collect();
        self.state.holdings.retire(self.wanted, kept);
    }

    fn open_gaps(&mut self, missing: Vec<Coverage>) {
        for (table, parts) in missing
            .iter()
            .into_group_map_by(|part| &part.table)
            .into_iter()
            .sorted_by_key(|(table, _)| *table)
        {
            let (from, to) = (
                parts.iter().map(|part| part.range.from).min(),
                parts.iter().map(|part| part.range.last()).max(),
            );
            let what = table
                .as_ref()
                .map_or("the raw tables lack".into(), |table| format!("{table} lacks"));
            self.step(
                Risk::Safe,
                format!(
                    "let `squid process` fetch what {what} from block {} to {}",
                    from.unwrap_or(0),
                    to.unwrap_or(0)
                ),
                vec![],
            );
        }
        let unfinished = self.before.open_gaps().into_iter().chain(gaps::aftermath(
            &self.before,
            &self.before.holdings.gaps,
            &self.wanted.coverage,
        ));
        let mark = self.before.finalized_height.map(|mark| BlockRange { from: 0, to: Some(mark) });
        self.state.holdings.gaps = missing
            .into_iter()
            .chain(unfinished)
            .filter_map(|gap| gap.within(mark?))
            .unique()
            .collect();
        self.state.gap_height = None;
        self.state.frozen |= self.state.holdings.gaps.iter().any(|gap| self.inputs.need(gap));
        self.rewinds = true;
    }
}
