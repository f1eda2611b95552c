//! Tables whose selection has changed. Rows cannot be updated or told from their duplicates in
//! place, so each is filled anew beside the old one, which follows the tip until they swap.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;

use super::{
    client::{BRIEF, cell},
    ddl::{FINAL, Layout, REFILL, SEAL, column_list, key_list, refill_name},
    state::Refill,
    store::Store,
    text::literal,
};
use crate::{
    chain::{Plan, Raw},
    model::table::Table,
};

impl Refill {
    /// The table that takes the rows of this one, if it is being filled.
    pub fn target(&self, table: &str) -> Option<String> {
        self.tables.iter().any(|own| own == table).then(|| refill_name(self.id, table))
    }

    /// Its tables, and those that their rows depend on.
    fn inputs(&self, plan: &Plan) -> BTreeSet<usize> {
        plan.upstream(plan.tables.iter().positions(|table| self.tables.contains(&table.name)))
    }

    /// The plan for only its tables, from the first block that they select. `None` if that is none.
    pub fn plan(&self, whole: &Plan) -> Option<Plan> {
        let (inputs, mut plan) = (self.inputs(whole), whole.clone());
        plan.decoded.retain(|decoded| inputs.contains(&decoded.table));
        plan.reads.retain(|read| inputs.contains(&read.table));
        if !inputs.iter().any(|&at| plan.tables[at].is_raw()) {
            plan.raw = Raw::default();
        }
        let query = plan.query();
        let ticks = plan.reads.iter().flat_map(|read| read.intervals()).map(|(_, it)| it.range);
        let ranges = query.requests.iter().map(|request| request.range).chain(ticks);
        plan.range.from = ranges.chain(query.all_blocks).map(|range| range.from).min()?;
        Some(plan)
    }
}

impl Store {
    fn refilled<'a>(&'a self, refill: &Refill) -> Vec<(Layout<'a>, String)> {
        let definition = &self.holdings.definition;
        let tables = definition.tables.iter().zip(&definition.column_types);
        tables
            .filter_map(|(table, types)| {
                Some((Layout { table, types }, refill.target(&table.name)?))
            })
            .collect()
    }

    /// A table that a refill has made carries its id as a comment, under whichever name.
    async fn is_made_by(&self, refill: &Refill, name: &str) -> Result<bool> {
        let select = format!(
            "select 1 from system.tables where {} and name = {} and comment = '{}'",
            self.client().in_database(),
            literal(name),
            refill.id
        );
        Ok(!self.client().rows(&select, BRIEF).await?.is_empty())
    }

    /// This also queues behind an exchange that an earlier writer has left running, which must not
    /// be made twice.
    pub async fn prepare(&self, refill: &Refill) -> Result<()> {
        for (layout, name) in self.refilled(refill) {
            let creation = self.client().final_creation(&name, layout);
            self.client().run(&format!("{creation} comment '{}'", refill.id)).await?;
        }
        Ok(())
    }

    /// Puts the full tables in the place of the old ones. It can be cut short and run again.
    pub async fn swap(&self, refill: &Refill, plan: &Plan) -> Result<()> {
        // The tip was followed without what the refill has found, such as a factory's children.
        self.commit(|state| state.unwind(None)).await?;
        let client = self.client();
        for (Layout { table, .. }, new) in self.refilled(refill) {
            let old = format!("{FINAL}{}", table.name);
            if self.is_made_by(refill, &old).await? {
                continue;
            }
            // An earlier try may have come further.
            self.unseal(&new).await?;
            if table.holds_misfits() {
                self.keep_other_misfits(refill, plan, table, [&old, &new]).await?;
            }
            self.seal(&new).await?;
            // Only the holder of the lease may, and a long copy can outlast it.
            self.commit(|_| {}).await?;
            let (first, second) = (client.table(&old), client.everywhere(&new));
            client.run(&format!("exchange tables {first} and {second}")).await?;
            self.warn_of_views(&old).await?;
        }
        self.commit(|state| state.refill = None).await
    }

    /// A new table lacks the old one's tokens, so it must refuse a late copy of an insert there.
    async fn seal(&self, name: &str) -> Result<()> {
        let (table, settled) = (self.client().table(name), self.journal.state().settled());
        let check = format!("{SEAL} check block_number >= {settled}");
        self.client()
            .run(&format!("alter table {table} add constraint if not exists {check}"))
            .await
    }

    /// Lets a table take earlier blocks again.
    pub async fn unseal(&self, name: &str) -> Result<()> {
        let table = self.client().table(name);
        self.client().run(&format!("alter table {table} drop constraint if exists {SEAL}")).await
    }

    async fn keep_other_misfits(
        &self,
        refill: &Refill,
        plan: &Plan,
        misfits: &Table,
        names: [&String; 2],
    ) -> Result<()> {
        let fetched =
            refill.inputs(plan).iter().map(|&at| literal(&plan.tables[at].name)).join(", ");
        let (columns, key) = (column_list(misfits), key_list(misfits));
        let [old, new] = names.map(|name| self.client().table(name));
        let insert = format!(
            "insert into {new} ({columns}) select {columns} from {old} where table_name not in \
             ({fetched}) order by {key}"
        );
        self.client().copy(&insert, "misfits").await
    }

    /// Drops the tables that refills have replaced, or have left unfinished.
    pub async fn drop_leftovers(&self) -> Result<()> {
        let client = self.client();
        let select = format!(
            "select name from system.tables where {} and startsWith(name, '{REFILL}')",
            client.in_database()
        );
        let rows = client.rows(&select, BRIEF).await?;
        // Read after the list, so that no table of a later refill is in it.
        let current = self.journal.refresh().await?.refill.map(|it| refill_name(it.id, ""));
        for row in rows {
            let name: String = cell(&row, 0)?;
            if current.as_ref().is_none_or(|current| !name.starts_with(current)) {
                let table = client.everywhere(&name);
                let drop =
                    format!("drop table if exists {table} settings max_table_size_to_drop = 0");
                client.run(&drop).await?;
            }
        }
        Ok(())
    }
}
