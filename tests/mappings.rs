//! Entities and the SQL that fills them.

use alloy_primitives::U256;

use crate::{
    sim::{Chain, Server, TOKEN, holder, transfer},
    support::{BALANCES, Project, TRANSFERS, manifest},
};

pub fn project(schema: &str, mapping: &str, chain: &Chain) -> (Project, Server) {
    let project = Project::new(&format!(
        "entities: schema.graphql\n{}",
        manifest(&[TRANSFERS, "mappings: [m.sql]"])
    ));
    let portal = Server::portal(chain);
    project.write("schema.graphql", schema).write("m.sql", mapping).set("PORTAL_URL", &portal.url);
    (project, portal)
}

pub fn mine_values(chain: &Chain, values: &[u64]) {
    chain.mine_logs(
        values.iter().map(|&value| transfer(TOKEN, holder(1), holder(2), U256::from(value))),
    );
}

#[test]
fn additions_to_one_key_all_count_and_final_blocks_leave_no_journal() {
    let (project, chain) = (Project::new(""), Chain::new(1));
    mine_values(&chain, &[1, 2]);
    let portal = Server::portal(chain.mine(40));
    project
        .with_balances(&manifest(&[TRANSFERS, BALANCES]))
        .set("PORTAL_URL", &portal.url)
        .index(&chain);
    assert_eq!(project.rows(Project::BALANCE_ROWS), chain.balances());
    assert_eq!(
        project.rows("select pg_relation_size('squid_undo_steps'), count(*) from squid_undo"),
        ["0|0"]
    );
}

#[test]
fn a_fork_in_the_middle_of_a_fetched_batch_is_undone_exactly() {
    let (project, chain) = (Project::new(""), Chain::new(2).with_finality(30));
    let portal = Server::portal(chain.mine(60));
    project.with_balances(&manifest(&[TRANSFERS, BALANCES])).set("PORTAL_URL", &portal.url);
    let _squid = project.start("process");
    for depth in [2, 13, 1, 25] {
        project.wait_for_head("eth", &chain);
        project.wait_for_head("eth", chain.reorg(depth));
        assert_eq!(project.rows(Project::BALANCE_ROWS), chain.balances());
    }
    project.wait_for_head("eth", chain.mine(1).finalize().mine(1));
    let stale = "select count(*) from squid_undo_steps, eth_processor.squid_status where last <= finalized_height";
    assert_eq!(project.rows(stale), ["0"]);
}

const CLUBS: &str = "
    type Club @entity { name: String! @unique tags: [String!]! sums: [BigInt!]! logo: Bytes! meta: JSON seen: DateTime! }
    type Member @entity { club: Club! @cascade seat: Int! @unique visits: BigInt! }
    type Badge @entity { member: Member! @cascade }
    type Tag @entity { name: String! @unique }
    type Post @entity { tag: Tag! }";

/// A transfer's value chooses what happens.
const CLUB_LIFE: &str = r#"
    create function one_more(visitor member) returns numeric language sql as $$ select visitor.visits + 1 $$;
    create temp table todo as select *, block_number || '-' || log_index as name from batch_transfers;
    do $$
    declare
        t record;
    begin
        for t in select *, (value % 9)::int as choice from todo order by block_number, log_index loop
            case t.choice
            when 0 then delete from club where id = t."from";
            when 1 then delete from member where id = t."to";
            when 2 then update badge set id = id || t.name where member_id = t."to";
            when 3 then
                insert into post values ('only', t.name) on conflict (id) do update set tag_id = excluded.tag_id;
                delete from tag;
                insert into tag values (t.name, 'latest');
            else
                insert into club values (t."from", t.name, array['a"b', '{', ''], array[t.value ^ 2], '\x00ff00', to_jsonb(t.value), t.block_timestamp)
                on conflict (id) do update set meta = excluded.meta, seen = excluded.seen;
                delete from member where seat = t.choice and id <> t."to";
                insert into member values (t."to", t."from", t.choice, 1)
                on conflict (id) do update set club_id = excluded.club_id, seat = excluded.seat, visits = one_more(member);
                insert into badge values (t.name, t."to");
            end case;
        end loop;
    end $$;"#;

#[test]
fn an_orphaned_delete_brings_back_the_row_and_its_children() {
    let chain = Chain::new(1);
    mine_values(&chain, &[4]);
    let (project, _portal) = project(CLUBS, CLUB_LIFE, chain.finalize());
    let _squid = project.start("process");
    let family = || {
        project.wait_for_head("eth", &chain);
        project.rows("select club, member, badge from club, member, badge")
    };
    let before = family();
    mine_values(&chain, &[0]);
    assert_eq!((before.len(), family().len()), (1, 0));
    chain.rewind(1).mine_logs([]).mine_logs([]);
    assert_eq!(family(), before);
    assert_eq!(project.rows("select logo, tags from club"), [r#"\x00ff00|{"a\"b","{",""}"#]);
}

#[test]
fn a_unique_value_goes_back_from_a_row_that_is_still_referred_to() {
    let chain = Chain::new(1);
    mine_values(&chain, &[3]);
    let (project, _portal) = project(CLUBS, CLUB_LIFE, chain.finalize());
    let _squid = project.start("process");
    mine_values(&chain, &[3]);
    project.wait_for_head("eth", &chain);
    project.wait_for_head("eth", chain.rewind(1).mine_logs([]).mine_logs([]));
    assert_eq!(project.rows("select tag, post from tag, post"), ["(1-0,latest)|(only,1-0)"]);
    assert!(
        project
            .try_rows("insert into tag values ('other', 'latest')")
            .unwrap_err()
            .contains("unique")
    );
}

#[test]
fn updates_deletes_and_cascades_survive_reorgs_kills_and_a_rebuild() {
    let chain = Chain::new(3).with_finality(20);
    let (project, _portal) = project(CLUBS, CLUB_LIFE, chain.mine(40));
    for depth in [3, 17, 8] {
        let _killed = project.start("process");
        project.wait_for_head("eth", chain.mine(9));
        project.wait_for_head("eth", chain.reorg(depth));
        chain.reorg(depth / 2);
    }
    let _squid = project.start("process");
    project.assert_equals_clean_run(&[("eth", &chain)]);
    project.run("rollback --to 20 --yes").succeeds();
    project.assert_equals_clean_run(&[("eth", &chain)]);
}

const ACCOUNT: &str =
    "type Account @entity { id: ID! } type Note @entity { account: Account! text: String @index }";

#[test]
fn a_fault_that_postgres_can_find_stops_the_start_with_its_line() {
    let (project, portal) = project(ACCOUNT, "", Chain::new(1).mine(20));
    let undone = "a reorg could not undo what this does to";
    for (mapping, words) in [
        ("insert into account (id)\nselec 1", "m.sql:3: syntax error"),
        (
            "insert into account\nselect\n  sender from batch_transfers",
            "m.sql:4: column \"sender\" does not exist",
        ),
        (
            "create function f() returns int language plpgsql as $$\nbegin\n retur 1;\nend\n$$",
            "m.sql:4: syntax error",
        ),
        ("do $$ begin\ncommit; end $$", "m.sql:3: invalid transaction termination"),
        (
            "delete from public.account",
            "m.sql:2: a rebuild could not stand in for `public.account`",
        ),
        ("delete from transfers", &format!("m.sql:2: {undone} `transfers`")),
        ("drop table note", &format!("m.sql:2: {undone} `note`")),
        ("delete from squid_undo", &format!("m.sql:2: {undone} `squid_undo`")),
        ("create table mine (a int)", &format!("m.sql:2: {undone} `mine`")),
        ("create view mine as select 1", &format!("m.sql:2: {undone} `mine`")),
    ] {
        project.write("m.sql", format!("select from batch_transfers;\n{mapping};"));
        project.run("process").fails(1, &[words]);
    }
    project.write("m.sql", "insert into account select distinct \"to\" from transfers");
    project
        .run("migrate --dry-run")
        .fails(1, &["m.sql:1: no mapping reads a batch", "`batch_transfers`"]);
    project
        .write("m.sql", "select 1;\ncommit;")
        .run("process")
        .fails(2, &["m.sql:2", "cannot use `commit`"]);
    assert_eq!(
        (project.rows("select to_regclass('transfers')"), portal.requests()),
        (vec!["∅".into()], 0)
    );
}

#[test]
fn a_failed_batch_stores_nothing_and_names_its_own_error() {
    let (project, _portal) = project(ACCOUNT, "", Chain::new(1).mine(20));
    project.rows("create table mine (a int)");
    let each = |statement: &str| {
        format!(
            "do $$ declare t record; begin for t in select * from batch_transfers loop\n{statement};\nend loop; end $$"
        )
    };
    let checker = "create function f(v numeric) returns int language plpgsql as $$\nbegin\n raise 'odd value';\nend $$";
    for (mapping, words) in [
        ("insert into account select chain from batch_transfers", "m.sql:2: duplicate key"),
        (
            "insert into note select distinct chain, 'nobody' from batch_transfers",
            "m.sql:2: insert or update on table \"note\"",
        ),
        (&format!("{checker};\nselect f(value) from batch_transfers"), "m.sql:4: odd value"),
        (&each("perform 1 / (t.value * 0)"), "m.sql:3: division by zero"),
        (
            &each("insert into mine values (1)"),
            "m.sql:2: a reorg could not undo what this does to `mine`",
        ),
        (&each("truncate note"), "m.sql:2: a reorg could not undo what this does to `note`"),
    ] {
        project.write(
            "m.sql",
            format!("insert into account values ('first') on conflict do nothing;\n{mapping};"),
        );
        project.run("migrate").succeeds();
        assert!(!project.run("process").fails(1, &[words]).stderr.contains("aborted"));
        let stored = "select coalesce(height, 0), (select count(*) from transfers), (select count(*) from account), (select count(*) from mine)";
        assert_eq!(project.rows(&format!("{stored} from eth_processor.squid_status")), ["0|0|0|0"]);
    }
}

#[test]
fn a_23_kb_string_fits_an_indexed_field_and_days_are_in_utc() {
    let mapping = "insert into account select distinct block_timestamp::date from batch_transfers;
        insert into note select 'long', min(id), (select string_agg(md5(n::text), '') from generate_series(1, 720) n) from account having count(*) > 0";
    let chain = Chain::new(1);
    mine_values(&chain, &[1]);
    let (project, _portal) = project(ACCOUNT, mapping, &chain);
    project.rows(
        "do $$ begin execute format('alter database %I set timezone = %L', current_database(), 'Asia/Tokyo'); end $$",
    );
    project.index(&chain);
    assert_eq!(project.rows("select account_id, length(text) from note"), ["2023-11-14|23040"]);
}

#[test]
fn the_servers_statement_timeout_does_not_cut_a_mapping_short() {
    let chain = Chain::new(1);
    mine_values(&chain, &[1]);
    let (project, _portal) = project(
        ACCOUNT,
        "insert into account select chain from batch_transfers, pg_sleep(1.2) where value > 0",
        &chain,
    );
    project.rows(
        "do $$ begin execute format('alter database %I set statement_timeout = 1000', current_database()); end $$",
    );
    project.index(&chain);
    assert_eq!(project.rows("select id from account"), ["eth"]);
}

#[test]
fn entities_and_their_journal_can_be_published() {
    let (project, _portal) = project(CLUBS, CLUB_LIFE, &Chain::new(1));
    project.run("migrate").succeeds();
    let keyless = "select count(*), count(*) filter (where not exists (select from pg_index where indrelid = c.oid and indisprimary))
        from pg_class c where relkind = 'r' and relnamespace = 'public'::regnamespace";
    assert_eq!(project.rows(keyless), ["9|0"]);
}
