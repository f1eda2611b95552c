//! Mappings that would be silently wrong, and what a failing one is told.

use crate::{
    mappings::{mine_values, project},
    sim::{Chain, TOKEN},
    support::eventually,
};

const TOTAL: &str = "type Total @entity { value: BigInt! }";
const FIRST: &str = "insert into total values ('all', 0) on conflict do nothing;\n";
/// Of several rows that match, Postgres takes one.
const JOINED: &str = "update total set value = total.value + t.value from batch_transfers t";
const SUMMED: &str =
    "update total set value = value + (select coalesce(sum(value), 0) from batch_transfers)";
const RULE: &str = "may not depend on where batches end";

fn chain_of(blocks: &[&[u64]]) -> Chain {
    let chain = Chain::new(1);
    blocks.iter().for_each(|values| mine_values(&chain, values));
    chain
}

#[test]
fn a_result_that_depends_on_the_batches_is_never_stored() {
    let chain = chain_of(&[&[1], &[20], &[300]]);
    let (project, _portal) = project(TOTAL, &format!("{FIRST}{JOINED}"), chain.finalize());
    project.run("process").fails(1, &["m.sql:", "row 'all' of entity total", "321", RULE]);
    assert_eq!(project.rows("select count(*) from total"), ["0"]);
    project.write("m.sql", format!("{FIRST}{SUMMED}")).run("migrate").succeeds();
    project.index(&chain);
    assert_eq!(project.rows("select value from total"), ["321"]);
    project.write("m.sql", format!("{FIRST}{JOINED}")).run("migrate").fails(1, &[RULE]);
    assert_eq!(project.rows("select value from total"), ["321"]);
}

#[test]
fn blocks_that_came_one_by_one_are_checked_as_one_batch() {
    let chain = Chain::new(1);
    let (project, _portal) = project(TOTAL, &format!("{FIRST}{JOINED}"), &chain);
    let squid = project.start("process");
    mine_values(&chain, &[1]);
    project.wait_for_head("eth", &chain);
    mine_values(&chain, &[20]);
    squid.wait().fails(1, &["entity total", RULE]);
}

#[test]
fn a_failure_is_narrowed_to_its_block_and_row_and_the_blocks_before_are_stored() {
    let chain = chain_of(&[&[1], &[2], &[3, 77, 4, 5], &[6]]);
    let mapping = format!(
        "create function share(v numeric) returns numeric language plpgsql as $$
        begin raise notice 'saw %', v; return 1 / (v - 77); end $$;
        select share(value) from batch_transfers;
        {FIRST}{SUMMED}"
    );
    let (project, _portal) = project(TOTAL, &mapping, chain.finalize());
    let words = ["m.sql:2: division by zero", "block 3", "function share", "2 of 4", "value=77"];
    project.set("RUST_LOG", "debug").run("process").fails(1, &words).fails(1, &["saw 77"]);
    let stored = "select height, value from eth_processor.squid_status, total";
    assert_eq!(project.rows(stored), ["2|3"]);
    assert!(project.run("status").stdout.contains("division by zero"));
}

#[test]
fn a_constant_is_a_chains_own_and_text_that_would_match_nothing_is_refused() {
    let chain = chain_of(&[&[5]]);
    let of = |token: &str| {
        format!(
            "{FIRST}{SUMMED} where exists (select from batch_transfers where address = {token})"
        )
    };
    let (project, _portal) = project(TOTAL, &of(&format!("'{TOKEN}'")), &chain);
    project.run("process").fails(2, &["m.sql:2", &format!("{TOKEN:#x}")]);
    project.write("m.sql", of("'${TOKEN}'")).run("process").fails(2, &["m.sql:2", "constants"]);
    project.edit("squid.yaml", "mappings:", "constants: {token: '${TOKEN}'}\n    mappings:");
    project.write("m.sql", of("current_setting('chain.token')")).set("TOKEN", TOKEN).index(&chain);
    assert_eq!(project.rows("select value from total"), ["5"]);
}

#[test]
fn what_fails_from_the_second_batch_on_fails_the_dry_run() {
    let mapping = format!("create type side as enum ('buy');\n{FIRST}{SUMMED}");
    let (project, _portal) = project(TOTAL, &mapping, &Chain::new(1));
    project.run("migrate --dry-run").fails(1, &["m.sql:1", "squid sql"]);
}

#[test]
fn a_routine_may_take_a_tables_row_through_a_rebuild_with_unfinalized_blocks() {
    let chain = chain_of(&[&[1], &[2]]);
    let mapping = |factor: u32| {
        format!(
            "create function worth(t transfers) returns numeric language sql as $$ select t.value * {factor} $$;
            {FIRST}update total set value = value + (select coalesce(sum(worth(t)), 0)
                from transfers t join batch_transfers using (chain, block_number, log_index))"
        )
    };
    let (project, _portal) = project(TOTAL, &mapping(1), &chain);
    let squid = project.start("process");
    project.wait_for_head("eth", &chain);
    squid.stop();
    project.write("m.sql", mapping(10)).run("migrate").succeeds();
    assert_eq!(project.rows("select value from total"), ["30"]);
    let _squid = project.start("process");
    project.wait_for_head("eth", chain.rewind(1).mine_logs([]).mine_logs([]));
    assert_eq!(project.rows("select value from total"), ["10"]);
}

#[test]
fn text_of_any_length_fits_under_index_and_unique_but_not_in_an_id() {
    let schema = "type Name @entity { text: String! @unique copy: String! @index raw: Bytes! @index seen: Int! }";
    let mapping = "create function noise(size numeric) returns text language sql as $$
            select string_agg(md5(n::text), '') from generate_series(1, size) n $$;
        insert into name select distinct on (value) case value when 999 then noise(value) else value::text end,
            noise(value), noise(value), decode(noise(value), 'hex'), count(*) over (partition by value)
        from batch_transfers on conflict (text) do update set seen = name.seen + excluded.seen";
    let chain = chain_of(&[&[1], &[30_000]]);
    let (project, _portal) = project(schema, mapping, &chain);
    project.index(&chain);
    mine_values(&chain, &[30_000, 1, 1]);
    project.index(&chain);
    assert_eq!(
        project.rows("select length(text), seen from name order by 1"),
        ["32|3", "960000|2"]
    );
    let twin = "insert into name select 'twin', text, '', '', 0 from name where id = '30000'";
    assert!(project.try_rows(twin).is_err());
    mine_values(&chain, &[999]);
    project.set("TO", 4).run("process").fails(1, &["block 4", "value=999"]);
}

#[test]
fn a_migration_says_which_reader_it_waits_for_and_holds_no_other_back() {
    let chain = chain_of(&[&[1]]);
    let (project, _portal) = project(TOTAL, &format!("{FIRST}{SUMMED}"), &chain);
    project.index(&chain);
    let reader = project.rows("begin; select pg_backend_pid() from total").remove(0);
    let migration = project.edit("schema.graphql", "}", "note: String @unique }").start("migrate");
    migration.wait_for_log(&format!("session {reader}"));
    assert!(project.run("sql table/**/total").succeeds().stdout.contains("all"));
    eventually(|| project.run("status").stdout.contains("rebuil"), true);
    project.rows("commit");
    migration.wait().succeeds();
}

const NOISE: &str = "create function noise(size numeric) returns text language sql as $$
    select string_agg(md5(n::text), '') from generate_series(1, size) n $$;\n";

#[test]
fn a_routine_still_finds_a_unique_key_that_has_met_a_long_value() {
    let mapping = format!(
        "{NOISE}create function see(size numeric) returns void language sql as $$
            insert into label values (size, noise(size), 1) on conflict (text) do update set seen = label.seen + 1 $$;
        select see(value) from batch_transfers"
    );
    let chain = chain_of(&[&[1], &[500], &[500]]);
    let schema = "type Label @entity { text: String! @unique seen: Int! }";
    let (project, _portal) = project(schema, &mapping, &chain);
    project.index(&chain);
    assert_eq!(project.rows("select id, seen from label order by 1"), ["1|1", "500|2"]);
    project.edit("m.sql", "seen + 1", "seen + 10").run("migrate").succeeds();
    mine_values(&chain, &[500]);
    project.index(&chain);
    assert_eq!(project.rows("select id, seen from label order by 1"), ["1|1", "500|21"]);
}

#[test]
fn a_long_value_that_only_smaller_batches_write_is_no_difference() {
    let mapping = format!(
        "{NOISE}insert into label select 'last', noise(value) from batch_transfers order by block_number desc limit 1
        on conflict (id) do update set text = excluded.text"
    );
    let chain = chain_of(&[&[500], &[1]]);
    let (project, _portal) =
        project("type Label @entity { text: String @index }", &mapping, &chain);
    project.index(&chain);
    assert_eq!(project.rows("select length(text) from label"), ["32"]);
}

#[test]
fn a_rebuild_treats_unfinalized_blocks_as_it_does_final_ones() {
    let chain = chain_of(&[&[1], &[500], &[2]]);
    let mapping =
        |text| format!("{NOISE}insert into label select value, {text} from batch_transfers");
    let schema = "type Label @entity { text: String @index }";
    let (project, _portal) = project(schema, &mapping("''"), &chain);
    let squid = project.start("process");
    project.wait_for_head("eth", &chain);
    squid.stop();
    project.write("m.sql", mapping("1 / (value - 500)"));
    project.run("migrate").fails(1, &["in block 2", "value=500"]);
    project.write("m.sql", mapping("noise(value)")).run("migrate").succeeds();
    assert_eq!(project.rows("select max(length(text)) from label"), ["16000"]);
}

#[test]
fn entities_may_have_the_names_that_squids_own_sql_uses() {
    let names =
        ["Excluded", "Text", "Oid", "Name", "Old", "Images", "E", "Later", "Record", "Jsonb"];
    let fields =
        "key: String image: String entity: String was: Int name: String step: Int old: Int e: Int";
    let schema = names.map(|name| format!("type {name} @entity {{ n: BigInt @unique {fields} }}"));
    let mapping = names.map(|name| {
        format!(
            r#"insert into "{}" as own (id, n) select chain, sum(value) from batch_transfers group by 1
            on conflict (id) do update set n = own.n + excluded.n;"#,
            name.to_lowercase()
        )
    });
    let chain = chain_of(&[&[1], &[20]]);
    let (project, _portal) = project(&schema.join("\n"), &mapping.join("\n"), chain.finalize());
    project.run("migrate").succeeds();
    project.index(&chain);
    project.edit("m.sql", "group by 1", "group by chain").run("migrate").succeeds();
    let _squid = project.start("process");
    mine_values(&chain, &[300]);
    project.wait_for_head("eth", &chain);
    project.wait_for_head("eth", chain.rewind(1).mine_logs([]).mine_logs([]));
    for name in names.map(str::to_lowercase) {
        assert_eq!(project.rows(&format!(r#"select n from "{name}""#)), ["21"]);
    }
}

#[test]
fn a_schema_with_hundreds_of_entities_is_created_in_parts_and_rebuilt() {
    let others = (0..210).map(|n| format!("type Thing{n} @entity {{ note: String @index }}\n"));
    let chain = chain_of(&[&[1], &[20]]);
    let schema = others.collect::<String>() + TOTAL;
    let (project, _portal) = project(&schema, &format!("{FIRST}{SUMMED}"), &chain);
    project.index(&chain);
    project.edit("m.sql", "'all', 0", "'all', 300").run("migrate").succeeds();
    assert_eq!(project.rows("select value from total"), ["321"]);
}
