//! The measure of every history: a database must equal one that was filled from nothing.

use super::{Connection, Database, Project, eventually};
use crate::sim::Chain;

/// A query for each table that is not squid's state, with the columns that it has here.
const SELECTS: &str = r"
    select format('select %s from %I.%I', string_agg(quote_ident(column_name), ', '), table_schema, table_name)
    from information_schema.columns
    where table_schema not in ('pg_catalog', 'information_schema') and table_schema not like 'pg\_%' and table_name not like 'squid\_%'
    group by table_schema, table_name";

/// At the head, with no gap to fill and no rebuild to wait for.
#[track_caller]
fn wait_until_settled(connection: &mut Connection, chains: &[(&str, &Chain)]) {
    for (name, chain) in chains {
        let state = format!(
            "select hash, frozen, build -> 'gaps' from {name}_processor.squid_status, {name}_processor.squid_build"
        );
        eventually(|| connection.try_rows(&state), Ok(vec![format!("{}|f|[]", chain.head().hash)]));
    }
}

impl Project {
    /// Waits for these chains' running processes. Tables and columns that have left the manifest
    /// are not compared.
    #[track_caller]
    pub fn assert_equals_clean_run(&self, chains: &[(&str, &Chain)]) {
        let empty = Database::create();
        self.set("DB_URL", &empty.url);
        let _running: Vec<_> =
            chains.iter().map(|(name, _)| self.start(&format!("process --chain {name}"))).collect();
        self.set("DB_URL", self.database_url());
        let [mut own, mut clean] = [self.database_url(), &empty.url].map(Connection::open);
        wait_until_settled(&mut own, chains);
        wait_until_settled(&mut clean, chains);
        let mut compared = 0;
        for select in clean.rows(SELECTS) {
            let [found, expected] = [&mut own, &mut clean].map(|connection| {
                let mut rows = connection.rows(&select);
                rows.sort();
                rows
            });
            assert_eq!(found, expected, "{select}");
            compared += expected.len();
        }
        assert!(compared > 0, "a clean run stores nothing");
    }

    /// Replaces text in a file of the project.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) -> &Self {
        let text = std::fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "no `{old}` in {text}");
        self.write(name, text.replace(old, new))
    }
}
