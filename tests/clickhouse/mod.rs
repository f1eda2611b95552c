//! The ClickHouse sink. The tests that need an engine are ignored without one: `just clickhouse`
//! installs it, and `CLICKHOUSE_URL` names a server in its place.

mod commands;
mod faults;
mod migrate;
mod proxy;
mod soak;
mod tables;

use self::proxy::Proxy;
use crate::{
    sim::{Chain, Server},
    support::{CLICKHOUSE, ClickHouse, Project, eventually, manifest},
};

const SOURCES: &str =
    "sources: [{type: portal, url: '${PORTAL_URL}'}, {type: rpc, name: node, url: '${RPC_URL}'}]";
const HEIGHT: &str = "select argMax(tuple(height), revision).1 from squid_state";

/// A project that reads a chain, and writes to a database of its own through a proxy.
struct Setup {
    project: Project,
    database: ClickHouse,
    proxy: Proxy,
    portal: Server,
    node: Server,
}

impl Setup {
    fn new(parts: &[&str], chain: &Chain) -> Self {
        Self::on(ClickHouse::new(), &[&[SOURCES], parts].concat(), chain)
    }

    fn on(database: ClickHouse, parts: &[&str], chain: &Chain) -> Self {
        let project = Project::without_database(&manifest(&[&[CLICKHOUSE], parts].concat()));
        let (portal, node) = (Server::portal(chain), Server::node(chain));
        let proxy = Proxy::new(&database.engine.url);
        database.serve(&project);
        project.set("PORTAL_URL", &portal.url).set("RPC_URL", &node.url).set("CH_URL", &proxy.url);
        Self { project, database, proxy, portal, node }
    }

    fn declare(&self, parts: &[&str]) -> &Project {
        self.project.write("squid.yaml", manifest(&[&[SOURCES, CLICKHOUSE], parts].concat()))
    }

    #[track_caller]
    fn rows(&self, sql: &str) -> Vec<String> {
        self.database.rows(sql)
    }

    #[track_caller]
    fn wait_for(&self, sql: &str, expected: &[impl ToString]) {
        let expected = expected.iter().map(ToString::to_string).collect::<Vec<_>>();
        eventually(|| self.database.try_rows(sql), Ok(expected));
    }

    #[track_caller]
    fn assert_follows(&self, chain: &Chain) {
        self.wait_for(HEIGHT, &[chain.head().number]);
        self.wait_for(Project::TRANSFER_ROWS, &chain.transfers());
    }

    /// A materialized view as the manual has it, on a table that is still empty.
    fn keep_balances(&self) {
        self.project.run("migrate").succeeds();
        self.rows(
            "create table balances (holder String, value Int256) engine = SummingMergeTree order \
             by holder settings non_replicated_deduplication_window = 10000",
        );
        self.rows(&format!(
            "create materialized view balances_view to balances as {}",
            balances_of("squid_final_transfers")
        ));
    }

    /// The manual's way, for a view that has missed a change.
    fn fill_balances_again(&self) {
        self.rows("truncate table balances");
        self.rows(&format!(
            "insert into balances {}",
            balances_of(
                "squid_final_transfers where block_number < (select argMax(settled, revision) \
                 from squid_state)"
            )
        ));
    }

    /// For when all blocks are final.
    #[track_caller]
    fn assert_balances(&self, chain: &Chain) {
        let truth = chain.balances().into_iter().filter(|row| !row.ends_with("|0"));
        let sums =
            "select holder, sum(value) as sum from balances group by 1 having sum != 0 order by 1";
        self.wait_for(sums, &truth.collect::<Vec<_>>());
    }
}

fn balances_of(table: &str) -> String {
    format!(
        "select change.1 as holder, change.2 as value from (select arrayJoin([(`from`, \
         -toInt256(value)), (`to`, toInt256(value))]) as change from {table})"
    )
}
