//! Several chains in one database.

use alloy_primitives::U256;

use crate::{
    sim::{Chain, Fault, Server, TOKEN, holder, transfer},
    support::{Process, Project, TRANSFERS, eventually, manifest},
};

const ACCOUNTS: &str = "select count(*) from account";

/// Chains that fill the ERC-20 example's entities.
struct Chains {
    project: Project,
    names: Vec<String>,
    chains: Vec<Chain>,
    portals: Vec<Server>,
}

impl Chains {
    /// A chain for each entry of `settings`, named `c0`, `c1` and so on.
    fn new(top: &str, settings: &[&str]) -> Self {
        let names: Vec<_> = (0..settings.len()).map(|at| format!("c{at}")).collect();
        let chains: Vec<_> = (0..settings.len()).map(|at| Chain::new(at as u64)).collect();
        let portals: Vec<_> = chains.iter().map(Server::portal).collect();
        let mut text = format!("{top}\nentities: schema.graphql\nchains:\n");
        for ((name, portal), own) in names.iter().zip(&portals).zip(settings) {
            let sources = format!("sources: [{{type: portal, url: '{}'}}]", portal.url);
            let chain = manifest(&[&sources, TRANSFERS, "mappings: [mappings/balances.sql]", own]);
            text += &chain.replace("chains:\n  eth:", &format!("  {name}:"));
        }
        let project = Project::new("");
        project.copy_from("examples/erc20").write("squid.yaml", text);
        Self { project, names, chains, portals }
    }

    fn start(&self) -> Vec<Process> {
        self.names
            .iter()
            .map(|name| self.project.start(&format!("process --chain {name}")))
            .collect()
    }

    #[track_caller]
    fn follow(&self, at: usize) {
        self.project.wait_for_head(&self.names[at], &self.chains[at]);
    }

    /// Stores a block in which one account pays another.
    #[track_caller]
    fn pay(&self, at: usize, from: u64, to: u64) {
        self.chains[at].mine_logs([transfer(TOKEN, holder(from), holder(to), U256::from(5))]);
        self.follow(at);
    }

    #[track_caller]
    fn orphan(&self, at: usize, depth: u64) {
        self.chains[at].rewind(depth);
        (0..=depth).for_each(|_| _ = self.chains[at].mine_logs([]));
        self.follow(at);
    }

    #[track_caller]
    fn assert_balances(&self, at: usize, schema: &str) {
        self.follow(at);
        let select = format!(
            "select account_id, value from {schema}.balance where chain = 'c{at}' order by 1"
        );
        assert_eq!(self.project.rows(&select), self.chains[at].balances());
    }

    #[track_caller]
    fn assert_equals_clean_run(&self) {
        let chains: Vec<_> = self.names.iter().map(String::as_str).zip(&self.chains).collect();
        self.project.assert_equals_clean_run(&chains);
    }
}

#[test]
fn chains_start_at_once_and_reorg_apart_at_every_isolation_level() {
    for level in ["SERIALIZABLE", "REPEATABLE READ", "READ COMMITTED"] {
        let raw = ["address", "data", "topics"].map(|field| {
            format!("logs: [{{}}]\nfields: {{log: [{field}]}}\nindexes: {{logs: [log_index]}}")
        });
        let all = Chains::new(
            &format!("database: {{isolationLevel: {level}}}"),
            &raw.each_ref().map(String::as_str),
        );
        all.chains.iter().for_each(|chain| _ = chain.mine(40));
        let mut running = all.start();
        for depth in [4, 9, 1] {
            (0..3).for_each(|at| all.follow(at));
            all.chains.iter().for_each(|chain| _ = chain.reorg(depth).mine(2));
        }
        (0..3).for_each(|at| all.assert_balances(at, "public"));
        assert!(running.iter_mut().all(Process::is_running));
    }
}

#[test]
fn an_account_goes_with_the_last_chain_that_inserted_it() {
    let all = Chains::new("", &["", ""]);
    let _running = all.start();
    all.pay(0, 1, 2);
    all.pay(1, 2, 3);
    all.orphan(0, 1);
    assert_eq!(all.project.rows(ACCOUNTS), ["2"]);
    all.assert_balances(1, "public");
    all.orphan(1, 1);
    assert_eq!(all.project.rows(ACCOUNTS), ["0"]);
}

#[test]
fn undo_is_decided_per_chain_so_a_backfill_keeps_an_account_that_the_tip_orphans() {
    let all = Chains::new("", &["", "finalizedOnly: true"]);
    let _running = all.start();
    all.pay(0, 1, 2);
    all.chains[1].mine_logs([transfer(TOKEN, holder(2), holder(3), U256::from(5))]).finalize();
    all.follow(1);
    assert_eq!(
        all.project.rows("select state_schema from squid_undo_steps where not is_final"),
        ["c0_processor"]
    );
    all.orphan(0, 1);
    assert_eq!(all.project.rows(ACCOUNTS), ["2"]);
    all.assert_equals_clean_run();
}

#[test]
fn a_backfill_does_not_pile_up_in_the_journal_behind_another_chains_tip() {
    let all = Chains::new("", &["", "finalizedOnly: true"]);
    // A mapping that may loop has the lowest limit.
    let looping = "do $$ begin update account set id = id where false; end $$; insert into account";
    all.project.edit("mappings/balances.sql", "insert into account", looping);
    let _running = all.start();
    all.pay(0, 1, 2);
    all.chains[1]
        .mine_logs((0..6000).map(|_| transfer(TOKEN, holder(2), holder(3), U256::from(5))));
    all.chains[1].finalize();
    all.follow(1);
    assert_eq!(all.project.rows("select state_schema from squid_undo_steps"), ["c0_processor"]);
    all.orphan(0, 1);
    all.assert_equals_clean_run();
}

#[test]
fn an_account_stays_while_another_chain_refers_to_it_or_may_again() {
    let all = Chains::new("", &["", ""]);
    let mapping = r#"insert into account select distinct "to" from batch_transfers where not exists (select from account where id = "to");
        insert into balance select chain, chain, address, "to", value from batch_transfers order by block_number desc limit 1
        on conflict (id) do update set account_id = excluded.account_id"#;
    all.project.write("mappings/balances.sql", mapping);
    let _running = all.start();
    all.pay(0, 0, 1);
    all.pay(1, 0, 1);
    all.pay(1, 0, 2);
    all.orphan(0, 1);
    all.orphan(1, 1);
    assert_eq!(all.project.rows("select id from account"), [format!("{:#x}", holder(1))]);
    all.orphan(1, 3);
    assert_eq!(all.project.rows(ACCOUNTS), ["0"]);
}

#[test]
fn chains_that_change_one_row_reorg_exactly() {
    let all = Chains::new("", &["", ""]);
    all.project.edit("mappings/balances.sql", "concat_ws('-', chain, address, holder)", "holder");
    let _running = all.start();
    let balance =
        || all.project.rows(&format!("select value from balance where id = '{:#x}'", holder(2)));
    all.pay(0, 1, 2);
    all.pay(1, 3, 2);
    all.pay(0, 1, 2);
    all.pay(1, 2, 3);
    assert_eq!(balance(), ["10"]);
    all.orphan(0, 2);
    assert_eq!(balance(), ["0"]);
    all.orphan(1, 1);
    assert_eq!(balance(), ["5"]);
}

#[test]
fn a_chain_that_is_down_or_has_no_events_holds_no_other_back() {
    let all = Chains::new("", &["", "", ""]);
    all.portals[0].fail(Fault::down());
    all.chains[..2].iter().for_each(|chain| _ = chain.mine(30));
    (0..500).for_each(|_| _ = all.chains[2].mine_logs([]));
    let _running = all.start();
    all.assert_balances(1, "public");
    all.pay(2, 1, 2);
    all.assert_balances(2, "public");
    let says_why = |line: &str| line.starts_with("c0: ") && line.contains("503");
    eventually(|| all.project.run("status").stdout.lines().any(says_why), true);
    all.portals[0].heal();
    all.assert_balances(0, "public");
}

#[test]
fn a_chain_with_its_own_schema_shares_nothing() {
    let all = Chains::new("", &["", "schema: Own Schema", "schema: c2_processor"]);
    all.project.set("DB_SCHEMA", "common").edit(
        "mappings/balances.sql",
        "concat_ws('-', chain, address, holder)",
        "holder",
    );
    all.chains.iter().for_each(|chain| _ = chain.mine(30));
    let _running = all.start();
    all.follow(1);
    all.project.run("rollback --chain c1 --to 10 --yes").succeeds();
    for (at, schema) in ["common", "\"Own Schema\"", "c2_processor"].into_iter().enumerate() {
        all.follow(at);
        all.chains[at].reorg(5);
        all.assert_balances(at, schema);
        assert_eq!(
            all.project.rows(&format!("select distinct chain from {schema}.transfers")),
            [format!("c{at}")]
        );
    }
}

#[test]
fn a_rebuild_covers_every_chain_that_shares_the_entities() {
    let all = Chains::new("", &["", ""]);
    all.chains.iter().for_each(|chain| _ = chain.mine(30));
    let running = all.start();
    (0..2).for_each(|at| all.follow(at));
    all.project.run("rollback --chain c0 --to 5 --yes").succeeds();
    all.chains[1].reorg(7);
    (0..2).for_each(|at| all.assert_balances(at, "public"));
    all.project.edit(
        "schema.graphql",
        "  account: Account!",
        "  account: Account!\n  note: String",
    );
    all.project.run("migrate --chain c0").succeeds();
    running
        .into_iter()
        .for_each(|old| drop(old.wait().fails(1, &["migrated to another manifest"])));
    all.chains.iter().for_each(|chain| _ = chain.reorg(7));
    let _running = all.start();
    all.assert_equals_clean_run();
}

#[test]
fn chains_cannot_share_a_position_or_disagree_on_a_routine() {
    let all = Chains::new("", &["stateSchema: one", "stateSchema: one"]);
    all.project.run("process --chain c1").fails(2, &["chain c0 keeps its position in `one` too"]);
    let all = Chains::new("", &["# c0", "# c1"]);
    for name in &all.names {
        all.project.write(
            &format!("{name}.sql"),
            format!("create function me() returns text language sql as $$ select '{name}' $$"),
        );
        all.project.edit(
            "squid.yaml",
            &format!("balances.sql]\n    # {name}"),
            &format!("balances.sql, {name}.sql]"),
        );
    }
    all.project.run("migrate").fails(1, &["chains c0 and c1 define `me` differently"]);
}
