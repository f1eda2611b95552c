//! The table that keeps, raw, what a named contract or program did that fits no declaration.

use std::convert::Infallible;

use itertools::Itertools;

use super::{Block, Decoded, Dialect, Item, ItemKind, Misfit, Plan, Wire};
use crate::model::table::{Column, ColumnType, RowKind, Rows, Table};

pub const MISFITS: &str = "squid_misfits";

/// What each kind of item calls its contract, and its payload.
const CONTRACT: [&str; 4] = ["address", "to", "callTo", "programId"];
const PAYLOAD: [&str; 4] = ["data", "input", "callInput", "message"];

/// The same for every kind of chain, so that they can share it.
pub fn table() -> Table {
    let mut table = Table::new(MISFITS, RowKind::Misfit, "");
    table.push_key("table_name", ColumnType::Text);
    table.push_key("item", ColumnType::Code);
    table.push_key("position", ColumnType::Json);
    table.columns.extend([
        Column::nullable("address", ColumnType::Code),
        Column::nullable("topics", ColumnType::Json),
        Column::nullable("accounts", ColumnType::Json),
        Column::nullable("data", ColumnType::Text),
        Column::required("reason", ColumnType::Text),
    ]);
    table
}

/// Whether an entry names its contracts. One that takes any contract's meets mere look-alikes.
pub fn are_kept(dialect: &Dialect, decoded: &Decoded) -> bool {
    let filters = &dialect.kinds[decoded.request.kind].filters;
    decoded.follow.is_some()
        || decoded.request.filters.keys().any(|&at| CONTRACT.contains(&filters[at].name.as_str()))
}

/// The misfits of one block.
#[derive(Default)]
pub(super) struct Keeper {
    /// An item may come by several of the ways to fill one table.
    keys: std::collections::BTreeSet<(usize, usize, String)>,
}

impl Keeper {
    #[cold]
    pub fn keep(
        &mut self,
        plan: &Plan,
        (block, item): (&Block, Item<'_>),
        (decoded, Misfit(reason)): (&Decoded, Misfit),
        rows: &mut [Rows],
    ) {
        let Some(at) = plan.tables.iter().rposition(Table::holds_misfits) else { return };
        let kind = &plan.dialect.kinds[decoded.request.kind];
        let position = position(kind, item);
        if !self.keys.insert((decoded.table, decoded.request.kind, position.clone())) {
            return;
        }
        let value = |name: &str| item.get(kind.find(name)?);
        let topics = kind.find("topic0").map(|first| {
            serde_json::json!((first..first + 4).map_while(|at| item.get(at)).collect_vec())
                .to_string()
        });
        let Ok(_) =
            rows[at].push::<Infallible>(&plan.tables[at], &plan.chain, block.id.number, |row| {
                row.text(&plan.tables[decoded.table].name);
                row.text(kind.selector);
                row.json(&position);
                Wire::Code.write(CONTRACT.into_iter().find_map(value), row);
                Wire::Json.write(topics.as_deref(), row);
                Wire::Json.write(value("accounts"), row);
                Wire::Text.write(PAYLOAD.into_iter().find_map(value), row);
                row.text(reason);
                Ok(())
            });
    }
}

/// The item's key in its raw table, as a JSON list.
fn position(kind: &ItemKind, item: Item<'_>) -> String {
    let part = |&field: &usize| match item.int(field) {
        Some(index) => index.to_string(),
        None => item.get(field).unwrap_or("[]").into(),
    };
    format!("[{}]", kind.key.iter().map(part).join(","))
}
