//! A project that changes: `squid migrate` and `squid rollback`.

use crate::{
    handlers::{ADD, BALANCE, Handled},
    sim::{Chain, Fault, Server},
    support::{BALANCES, Connection, Project, TRANSFERS, eventually, free_port, manifest, page},
};

const OTHER_TOKEN: &str = "0x7070707070707070707070707070707070707070";
const OTHERS: &str = "
  - table: others
    signature: Transfer(address indexed from, address indexed to, uint256 value)
    address: 0x7070707070707070707070707070707070707070";
const VERSIONS: &str =
    "select xmin::text, ctid from transfers where block_number between 20 and 40 order by ctid";
/// Holds a rebuild for as long as the test holds the lock.
const GATE: &str =
    "select pg_advisory_xact_lock_shared(7) from batch_transfers limit 1; insert into";

/// Balances from block 20, stored up to an unfinalized head.
struct Indexed {
    project: Project,
    chain: Chain,
    portal: Server,
}

impl Indexed {
    fn new() -> Self {
        let (project, chain) = (Project::new(""), Chain::new(1));
        let portal = Server::portal(chain.mine(60));
        project.set("PORTAL_URL", &portal.url);
        let indexed = Self { project, chain, portal };
        indexed.declare(&[TRANSFERS, BALANCES]);
        let squid = indexed.project.start("process");
        indexed.project.wait_for_head("eth", &indexed.chain);
        squid.stop().succeeds();
        indexed
    }

    fn declare(&self, parts: &[&str]) -> &Project {
        self.project.with_balances(&manifest(&[parts, &["range: {from: 20}"]].concat()))
    }

    #[track_caller]
    fn migrate(&self, flags: &str, plan: &[&str]) {
        let shown = self.project.run(format!("migrate {flags}").trim()).succeeds();
        assert!(
            plan.iter().all(|words| shown.stdout.contains(words)) && !shown.stderr.contains("WARN"),
            "{shown:?}"
        );
    }

    /// Goes on through a reorg of blocks that were stored before the change.
    #[track_caller]
    fn assert_resumes(&self) {
        let _squid = self.project.start("process");
        self.project.assert_equals_clean_run(&[("eth", self.chain.reorg(6))]);
    }

    fn waits_for(&self, lock: &str) {
        let waiting = format!(
            "select count(*) from pg_stat_activity where datname = current_database() and wait_event = '{lock}'"
        );
        let mut connection = Connection::open(self.project.database_url());
        eventually(|| connection.rows(&waiting), ["1"]);
    }
}

#[test]
fn a_restart_with_nothing_changed_migrates_and_builds_nothing() {
    let indexed = Indexed::new();
    indexed.declare(&[TRANSFERS, BALANCES, "indexes: {transfers: [to]}"]).run("migrate").succeeds();
    let project = indexed.project.edit("balances.sql", "group by", "-- a remark\n  group  by");
    let objects = "select oid, relfilenode from pg_class where relnamespace = 'public'::regnamespace union all select 0, xmin::text::oid from balance order by 1, 2";
    let before = project.rows(objects);
    indexed.migrate("", &["changes no stored row"]);
    indexed.migrate("", &["nothing to change"]);
    let squid = project.start("process");
    squid.wait_for_log("resuming chain eth after block 60");
    assert!(!squid.stop().succeeds().stderr.contains("building"));
    assert_eq!(project.rows(objects), before);
}

#[test]
fn a_new_event_is_fetched_alone_and_its_table_stays_when_it_leaves() {
    let indexed = Indexed::new();
    let history = indexed.project.rows(VERSIONS);
    let project = indexed.declare(&[TRANSFERS, OTHERS, BALANCES]);
    indexed.migrate(
        "--dry-run",
        &["create table \"public\".\"others\"", "fetch what others lacks from block 20 to 60"],
    );
    assert_eq!(project.rows("select to_regclass('others')"), ["∅"]);
    indexed.assert_resumes();
    assert_eq!(project.rows(VERSIONS), history);

    let early = "select * from others where block_number <= 50 order by block_number, log_index";
    let kept = project.rows(early);
    indexed.declare(&[TRANSFERS, BALANCES]).run("process").fails(1, &["Run `squid migrate`"]);
    indexed.migrate("", &["stop filling table others, which stays"]);
    indexed.chain.mine(20);
    indexed.assert_resumes();
    assert!(!kept.is_empty() && project.rows(early) == kept);

    indexed.declare(&[TRANSFERS, OTHERS, BALANCES]);
    indexed.migrate("", &["fetch what others lacks from block 52 to"]);
    indexed.assert_resumes();
}

#[test]
fn a_new_address_and_an_earlier_start_reach_the_entities() {
    let indexed = Indexed::new();
    let (project, history) = (&indexed.project, indexed.project.rows(VERSIONS));
    project.edit("squid.yaml", "from: 20", "from: 0");
    indexed.migrate("", &["fetch what transfers lacks from block 0 to 19", "rebuild the entities"]);
    assert!(project.run("status").stdout.contains("there is a gap, missing blocks 0 to 19"));
    indexed.assert_resumes();
    assert_eq!(
        (project.rows(Project::BALANCE_ROWS), project.rows(VERSIONS)),
        (indexed.chain.balances(), history)
    );
    project.edit(
        "squid.yaml",
        "address: 0x",
        &format!("address:\n          - {OTHER_TOKEN}\n          - 0x"),
    );
    indexed.assert_resumes();
}

#[test]
fn a_new_field_is_filled_in_stored_rows() {
    let indexed = Indexed::new();
    let (raw, include) =
        ("logs: [{}]\nfields: {log: [address]}", "    include: {transaction: [from]}");
    indexed.declare(&[TRANSFERS, include, BALANCES, raw]);
    indexed.migrate("", &["add transaction_from to table transfers", "create table logs"]);
    indexed.assert_resumes();
    indexed.declare(&[TRANSFERS, BALANCES, &raw.replace("address", "address, data")]);
    indexed.migrate(
        "",
        &["stop filling transaction_from in table transfers", "add data to table logs"],
    );
    indexed.assert_resumes();
}

#[test]
fn a_changed_mapping_or_entity_is_rebuilt_with_no_source() {
    let indexed = Indexed::new();
    let project = &indexed.project;
    project.rows("create view rich as select id from balance where value > 0");
    indexed.portal.fail(Fault::down());
    let doubled = project.rows("select id, 2 * value from balance order by 1");
    project
        .edit("balances.sql", "sum(delta)", "2 * sum(delta)")
        .run("process")
        .fails(1, &["Run `squid migrate`"]);
    indexed.migrate("", &["use the changed mappings"]);
    assert_eq!(project.rows(Project::BALANCE_ROWS), doubled);

    project.edit("schema.graphql", "}", "user: User } type User @entity { seen: Int! }");
    let users = r#"create function seen(one "user") returns int language sql as $$ select one.seen $$;
        insert into "user" select 'all', count(*) from transfers on conflict (id) do update set seen = excluded.seen;
        select seen("user") from "user";
        insert into"#;
    project.edit("balances.sql", "insert into", users);
    indexed.migrate("--dry-run", &["reshape balance; create user", "add column \"user_id\""]);
    indexed.migrate("", &[]);
    assert_eq!(project.rows(Project::BALANCE_ROWS), doubled);
    assert_ne!(project.rows("select count(*) from rich"), ["0"]);
    indexed.portal.heal();
    indexed.assert_resumes();
}

#[test]
fn a_view_in_the_way_of_a_new_shape_refuses_the_migration_and_freezes_nothing() {
    let indexed = Indexed::new();
    let project = &indexed.project;
    project.rows("create view rich as select id from balance where value > 0");
    project.edit("schema.graphql", "value", "total").edit("balances.sql", "id, value", "id, total");
    project.edit(
        "balances.sql",
        "value = balance.value + excluded.value",
        "total = balance.total + excluded.total",
    );
    project.run("migrate").fails(1, &["view rich uses balance.value", "drop the view"]);
    assert_eq!(project.rows("select frozen from eth_processor.squid_status"), ["f"]);
    project.rows("drop view rich");
    indexed.migrate("", &["reshape balance"]);
}

#[test]
fn a_rebuild_writes_only_the_rows_that_differ_and_what_their_deletion_takes_along() {
    let indexed = Indexed::new();
    let types = "} type Owner @entity { share: BigDecimal } type Pet @entity { owner: Owner! @cascade } type Car @entity { owner: Owner! }";
    let rows = "insert into owner values ('same', null), ('other', 1.0) on conflict do nothing;
        insert into pet select id, id from owner on conflict do nothing;
        insert into car select id, id from owner on conflict do nothing;
        insert into";
    let project = indexed.project.edit("schema.graphql", "}", types);
    project.edit("balances.sql", "insert into", rows);
    indexed.migrate("", &[]);
    let versions =
        "select xmin::text from owner where id = 'same' union all select xmin::text from car";
    let before = project.rows(versions);
    project.edit("balances.sql", "1.0", "1.00");
    indexed.migrate("", &["use the changed mappings"]);
    assert_eq!(project.rows(versions), before);
    assert_eq!(project.rows("select share::text from owner where id = 'other'"), ["1.00"]);
    assert_eq!(project.rows("select id from pet order by 1"), ["other", "same"]);
}

#[test]
fn a_routine_may_change_its_arguments_and_its_result() {
    let indexed = Indexed::new();
    let project =
        indexed.project.edit("squid.yaml", "[balances.sql]", "[weight.sql, balances.sql]");
    project.edit("balances.sql", "sum(delta)", "sum(weight(delta))");
    for (argument, result, body) in
        [("numeric", "numeric", "v"), ("numeric", "int", "1"), ("anyelement", "int", "2")]
    {
        project.write(
            "weight.sql",
            format!("create function weight(v {argument}) returns {result} language sql as 'select {body}'"),
        );
        indexed.migrate("", &["use the changed mappings"]);
    }
    indexed.assert_resumes();
}

#[test]
fn a_mapping_that_fails_in_a_rebuild_leaves_the_old_result() {
    let indexed = Indexed::new();
    let (project, before) = (&indexed.project, indexed.project.rows(Project::BALANCE_ROWS));
    project.edit("balances.sql", "sum(delta)", "sum(delta / 0)");
    project
        .run("migrate")
        .fails(1, &["stay as they were", "chain eth", "balances.sql:1: division by zero"]);
    assert_eq!(project.rows(Project::BALANCE_ROWS), before);
    project.edit("balances.sql", " / 0", "");
    indexed.migrate("", &["rebuild the entities"]);
    indexed.assert_resumes();
}

#[test]
fn readers_keep_the_old_result_through_a_killed_rebuild_and_a_second_migration_ends_it() {
    let indexed = Indexed::new();
    let (project, before) = (&indexed.project, indexed.project.rows(Project::BALANCE_ROWS));
    project.edit("balances.sql", "insert into", GATE).edit(
        "balances.sql",
        "sum(delta)",
        "count(*)",
    );
    project.rows("select pg_advisory_lock(7)");
    let first = project.start("migrate");
    indexed.waits_for("advisory");
    let second = project.start("migrate");
    second.wait_for_log("waiting for a migration to end");
    drop(first);
    second.wait_for_log("rebuilding");
    assert_eq!(project.rows(Project::BALANCE_ROWS), before);
    project.rows("select pg_advisory_unlock(7)");
    assert!(second.wait().succeeds().stdout.contains("rebuild the entities"));
    assert_eq!(
        project.rows("select count(*) from pg_namespace where nspname like 'squid%'"),
        ["0"]
    );
    indexed.assert_resumes();
}

#[test]
fn a_deadlock_with_a_reader_does_not_end_a_migration() {
    let indexed = Indexed::new();
    let project = indexed.project.edit("schema.graphql", "}", "note: String }");
    project.edit("balances.sql", "insert into", GATE).rows("select pg_advisory_lock(7)");
    let migration = project.start("migrate");
    indexed.waits_for("advisory");
    project.rows("begin; set local deadlock_timeout = '20s'; select from balance; select pg_advisory_unlock(7)");
    indexed.waits_for("relation");
    // On a very busy machine, the migration's one look for a deadlock comes too early, and this
    // side loses.
    drop(project.try_rows("lock table squid_undo_turn"));
    project.rows("rollback");
    migration.wait().succeeds();
    assert_eq!(project.rows("select distinct note from balance"), ["∅"]);
}

#[test]
fn a_process_with_the_old_manifest_commits_nothing_more_and_cannot_come_back() {
    let indexed = Indexed::new();
    let old = indexed.project.start("process");
    old.wait_for_log("resuming");
    let project = indexed.declare(&[TRANSFERS, OTHERS, BALANCES]);
    let twins = [project.start("migrate"), project.start("migrate")];
    twins.into_iter().for_each(|migration| drop(migration.wait().succeeds()));
    indexed.chain.mine(5);
    old.wait().fails(1, &["migrated to another manifest"]);
    assert_eq!(project.rows("select height <= 60 from eth_processor.squid_status"), ["t"]);
    indexed
        .declare(&[TRANSFERS, BALANCES])
        .run("process")
        .fails(1, &["migrated away from this manifest"]);
    indexed.declare(&[TRANSFERS, OTHERS, BALANCES]);
    indexed.assert_resumes();
}

#[test]
fn indexes_come_and_go_without_a_rebuild() {
    let indexed = Indexed::new();
    let project = &indexed.project;
    project.rows("create index mine on transfers (value); update eth_processor.squid_status set synced = true");
    let indexes = r"select substring(indexdef from '\(.*') from pg_indexes where tablename in ('transfers', 'balance') and indexname !~ 'pkey' order by tablename, indexname";
    indexed.declare(&[TRANSFERS, BALANCES, "indexes: {transfers: [[to, block_number]]}"]);
    assert!(
        !project
            .edit("schema.graphql", "BigInt!", "BigInt! @index")
            .run("migrate")
            .succeeds()
            .stdout
            .contains("rebuild")
    );
    assert_eq!(project.rows(indexes), ["(value)", "(value)", "(\"to\", block_number)"]);
    indexed.declare(&[TRANSFERS, BALANCES]);
    indexed.migrate(
        "",
        &["drop the index on transfers (to, block_number)", "drop the index on balance (value)"],
    );
    assert_eq!(project.rows(indexes), ["(value)"]);
}

#[test]
fn what_loses_rows_needs_a_flag() {
    let indexed = Indexed::new();
    let project = &indexed.project;
    for (old, new) in [
        ("from: 20", "from: 30"),
        ("0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48", OTHER_TOKEN),
        ("uint256 value", "int256 value"),
    ] {
        let stored = project.transfers();
        project
            .edit("squid.yaml", old, new)
            .run("process")
            .fails(1, &["squid migrate --allow-data-loss"]);
        assert!(
            project
                .run("migrate")
                .fails(1, &["nothing was changed"])
                .stdout
                .contains("(LOSES DATA)")
        );
        assert_eq!(project.transfers(), stored);
        indexed.migrate("--allow-data-loss", &[]);
        if !new.starts_with("int") {
            indexed.assert_resumes();
        }
    }
    assert!(project.transfers().is_empty());
}

#[test]
fn a_rollback_asks_first_and_rebuilds_the_entities() {
    let indexed = Indexed::new();
    let (project, stored) = (&indexed.project, indexed.project.transfers());
    project.run("rollback --to 30").fails(1, &["from block 31 to 60?", "nothing was changed"]);
    assert_eq!(project.transfers(), stored);
    let sums = r#"select holder, sum(delta) from transfers, lateral (values ("from", -value), ("to", value)) as change (holder, delta) group by 1 order by 1"#;
    for block in [55, 30] {
        project.run(&format!("rollback --to {block} --yes")).succeeds();
        let is_kept =
            |row: &&String| row.split('|').next().unwrap().parse::<u64>().unwrap() <= block;
        assert_eq!(project.transfers(), stored.iter().filter(is_kept).cloned().collect::<Vec<_>>());
        assert_eq!(project.rows(Project::BALANCE_ROWS), project.rows(sums));
    }
    indexed.chain.reorg(30).mine(10);
    indexed.assert_resumes();
}

#[test]
fn a_table_that_a_mapping_reads_through_a_view_counts_as_read() {
    let indexed = Indexed::new();
    let (project, both) = (&indexed.project, format!("{TRANSFERS}{OTHERS}"));
    indexed.declare(&[&both, BALANCES]);
    indexed.assert_resumes();
    project.rows("create view inner_view as select * from others; create view senders as select \"from\" from inner_view");
    project.edit("balances.sql", "insert into", "select from senders; insert into");
    indexed.migrate("", &["rebuild the entities"]);
    project.edit("squid.yaml", OTHER_TOKEN, &format!("[{OTHER_TOKEN}, 0x{}]", "12".repeat(20)));
    indexed.migrate(
        "--dry-run",
        &["what others lacks", "rebuild the entities from the stored rows, once those are fetched"],
    );
}

#[test]
fn a_gap_that_the_source_refuses_leaves_the_tip_running_and_the_entities_openly_frozen() {
    let Indexed { project, chain, portal: _portal } = Indexed::new();
    let (node, [metrics, api]) = (Server::node(&chain), [free_port(), free_port()]);
    node.fail(Fault::Refuse(r#"["0x0","#));
    let own =
        format!("sources: [{{type: rpc, url: '{}'}}]\nprometheus: {{port: {metrics}}}", node.url);
    let chains = manifest(&[TRANSFERS, BALANCES, &own]);
    project.with_balances(&format!("api: {{port: {api}}}\n{chains}"));
    let (squid, _api) = (project.start("process"), project.start("serve"));
    squid.wait_for_log("the gap stays open");
    project.wait_for_head("eth", chain.mine(3));

    let told = || page(api, "graphql?query=%7BsquidStatus%7Bfrozen,trouble%7D%7D").1;
    eventually(|| told().replace(' ', "").contains(r#""frozen":true,"trouble":"the"#), true);
    let (status, ready) = (project.run("status").stdout, page(metrics, "ready"));
    assert!(status.contains("gap stays open") && status.contains("old rows"), "{status}");
    assert!(ready.0 == 503 && ready.1.contains("gap stays open"), "{ready:?}");

    squid.stop().succeeds();
    node.heal();
    project.edit("balances.sql", "insert into", GATE).run("migrate").succeeds();
    project.rows("select pg_advisory_lock(7)");
    let _squid = project.start("process");
    eventually(|| page(metrics, "ready").1.contains("frozen"), true);
    eventually(|| project.run("status").stdout.contains("rebuilding"), true);
    project.rows("select pg_advisory_unlock(7)");
    eventually(|| page(metrics, "ready").0, 200);
    eventually(|| told().replace(' ', "").contains(r#""frozen":false,"trouble":null"#), true);
    assert_eq!(project.rows(Project::BALANCE_ROWS), chain.balances());
}

#[test]
fn what_nothing_fills_is_added_with_no_rebuild_and_a_reorg_still_undoes_all() {
    let chain = Chain::new(1).with_finality(20);
    let handled = Handled::new(chain.mine(40), BALANCE, ADD, "");
    let project = &handled.project;
    let follow = |chain: &Chain| {
        let _squid = project.start("process");
        project.wait_for_head("eth", chain);
        assert_eq!(project.rows(Project::BALANCE_ROWS), chain.balances());
    };
    follow(&chain);
    project.edit("schema.graphql", "{", "{ note: String, tag: Tag,").edit(
        "schema.graphql",
        "}",
        "} type Tag @entity { label: String! }",
    );
    let plan = project.run("migrate").succeeds().stdout;
    assert!(plan.contains("note, tag_id to balance") && !plan.contains("rebuild"), "{plan}");
    follow(chain.reorg(12));
    project.assert_equals_clean_run(&[("eth", &chain)]);
    // The handler has this word.
    project.edit("schema.graphql", "note: String", "note: String, delta: Int");
    assert!(project.run("migrate").succeeds().stdout.contains("rebuild"));
}
