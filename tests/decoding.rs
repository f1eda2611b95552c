//! Events into typed tables: Solidity's types, ABI files and names.

use alloy_dyn_abi::{DynSolType, DynSolValue};
use alloy_primitives::{Address, B256, U256, keccak256};
use serde_json::json;

use crate::{
    sim::{Chain, Log, Server, TOKEN, distance, holder, transfer},
    support::{Project, TRANSFERS, eventually, free_port, manifest, metric},
};

fn value(ty: &str, text: &str) -> DynSolValue {
    DynSolType::parse(ty).unwrap().coerce_str(text).unwrap()
}

/// Indexes one block of logs.
fn indexed(parts: &[&str], files: &[(&str, serde_json::Value)], logs: Vec<Log>) -> Project {
    let (project, chain) = (Project::new(&manifest(parts)), Chain::new(1));
    for (name, content) in files {
        project.write(name, content.to_string());
    }
    let portal = Server::portal(chain.mine_logs(logs));
    project.set("PORTAL_URL", &portal.url).index(&chain);
    project
}

fn columns(project: &Project, table: &str) -> Vec<String> {
    project.rows(&format!(
        "select attname, format_type(atttypid, null) from pg_attribute where attrelid = '{table}'::regclass and attnum > 6 order by attnum"
    ))
}

#[test]
fn every_type_is_stored_exactly() {
    let max = U256::MAX.to_string();
    let cases = [
        ("int256", "-1", "numeric", "-1"),
        ("uint256", &max, "numeric", &max),
        ("int24", "-8388608", "integer", "-8388608"),
        ("uint32", "4294967295", "bigint", "4294967295"),
        ("uint40", "1099511627775", "bigint", "1099511627775"),
        ("uint64", "18446744073709551615", "numeric", "18446744073709551615"),
        ("bool", "true", "boolean", "t"),
        ("bytes2", "0x00ff", "text", "0x00ff"),
        ("bytes", "0x000100", "text", "0x000100"),
        ("bytes", "0x", "text", "0x"),
        ("string", "\"'; drop table all_types; --\"", "text", "'; drop table all_types; --"),
        ("string", "\"\"", "text", ""),
        ("uint256[]", &format!("[{max}]"), "jsonb", &format!("[\"{max}\"]")),
        ("uint8[2]", "[1,2]", "jsonb", "[1, 2]"),
    ];
    let signature = format!("All({})", cases.map(|(ty, ..)| ty).join(","));
    let log = Log::new(TOKEN, &signature, &[], cases.map(|(ty, text, ..)| value(ty, text)).into());
    let project = indexed(
        &[&format!("events: [{{table: all_types, signature: '{signature}'}}]")],
        &[],
        vec![log],
    );
    for (at, (ty, _, column, stored)) in cases.into_iter().enumerate() {
        let row = project.rows(&format!("select pg_typeof(arg{at}), arg{at} from all_types"));
        assert_eq!(row, [format!("{column}|{stored}")], "{ty}");
    }
}

#[test]
fn structs_keep_their_names_and_bad_text_is_mended() {
    let text = DynSolValue::Bytes(b"a\0b\xff".into());
    let order = DynSolValue::Tuple(vec![holder(1).into(), text.clone()]);
    let values = vec![text, DynSolValue::Array(vec![order])];
    let log =
        Log::new(TOKEN, "Noted(string,string,(address,string)[])", &[keccak256("topic")], values);
    let events = "events: [{table: notes, where: {tag: topic},
        signature: 'Noted(string text, string indexed tag, (address owner, string note)[] orders)'}]";
    let project = indexed(&[events], &[], vec![log]);
    assert_eq!(
        project
            .rows("select text, tag, orders -> 0 ->> 'note', orders -> 0 ->> 'owner' from notes"),
        [format!("a\u{fffd}b\u{fffd}|{}|a\u{fffd}b\u{fffd}|{:#x}", keccak256("topic"), holder(1))]
    );
}

#[test]
fn a_log_that_does_not_fit_is_counted_and_left_out() {
    let (port, good) = (free_port(), transfer(TOKEN, holder(1), holder(2), U256::ONE));
    let project = Project::new(&manifest(&[TRANSFERS, &format!("prometheus: {{port: {port}}}")]));
    let nft =
        Log { topics: [&good.topics[..], &[B256::ZERO]].concat(), data: [].into(), ..good.clone() };
    let bare = Log { topics: vec![good.topics[0]], ..good.clone() };
    let short = Log { data: [1].into(), ..good.clone() };
    let padded = Log { data: [&good.data[..], &[9; 5]].concat().into(), ..good.clone() };
    let chain = Chain::new(1);
    let portal = Server::portal(chain.mine_logs([nft, bare, good, short, padded]));
    let squid = project.set("PORTAL_URL", &portal.url).start("process");
    project.wait_for_head("eth", &chain);
    assert_eq!(project.rows("select log_index, value from transfers order by 1"), ["2|1", "4|1"]);
    eventually(|| metric(port, "sqd_processor_misfits_total{table=\"transfers\"}"), Some(3.0));
    assert_eq!(squid.log().matches("does not fit").count(), 1);
}

#[test]
fn each_contract_decodes_with_its_own_declaration() {
    let (nft, erc20) = (holder(5), transfer(TOKEN, holder(1), holder(2), U256::from(3)));
    let erc721 = Log::new(
        nft,
        "Transfer(address,address,uint256)",
        &[B256::ZERO, B256::ZERO, B256::with_last_byte(7)],
        vec![],
    );
    let late = Log::new(
        TOKEN,
        "Late(uint8,uint8,uint8)",
        &[B256::with_last_byte(2)],
        vec![value("uint8", "1"), value("uint8", "3")],
    );
    let more = format!(
        "  - {{table: moves, address: {nft}, signature: 'Transfer(address indexed a, address indexed b, uint256 indexed id)'}}
  - {{table: late, signature: 'Late(uint8 a, uint8 indexed b, uint8 c)', include: {{transaction: [from, gasUsed]}}}}
  - {{table: pauses, signature: Paused()}}"
    );
    let project = indexed(
        &[TRANSFERS, &more],
        &[],
        vec![erc20, erc721, late, Log::new(TOKEN, "Paused()", &[], vec![])],
    );
    assert_eq!(
        project.rows("select value from transfers union all select id from moves"),
        ["3", "7"]
    );
    let late = project.rows("select a, b, c, transaction_from, transaction_gas_used from late");
    assert_eq!(late, [format!("1|2|3|{:#x}|21000", Address::repeat_byte(0xee))]);
    assert_eq!(
        (project.rows("select log_index from pauses"), columns(&project, "pauses")),
        (vec!["3".into()], vec![])
    );
}

#[test]
fn a_whole_artifact_gives_a_table_for_each_event() {
    let event = |name, ty| json!({"type": "event", "name": name, "inputs": [{"name": "", "type": ty}, {"name": "", "type": ty}]});
    let abi = json!({"abi": [
        {"type": "function", "name": "broken", "inputs": 7}, null,
        event("PoolCreated", "bool"), event("Twin", "uint8"), event("Twin", "bool"),
    ]});
    let log = |signature, ty, text| Log::new(TOKEN, signature, &[], vec![value(ty, text); 2]);
    let logs = vec![
        log("PoolCreated(bool,bool)", "bool", "true"),
        log("Twin(uint8,uint8)", "uint8", "9"),
        log("Unknown(bool)", "bool", "true"),
    ];
    let events = "events: [{table: dex, abi: Dex.json}, {table: twins, abi: Dex.json, event: 'Twin(uint8,uint8)'}]";
    let project = indexed(&[events], &[("Dex.json", abi)], logs);
    assert_eq!(project.rows("select arg0, arg1 from dex_pool_created"), ["t|t"]);
    let twin = format!("dex_twin_{}", const_hex::encode(&keccak256("Twin(uint8,uint8)")[..4]));
    assert_eq!(
        project.rows(&format!("select arg1 from twins union all select arg1 from {twin}")),
        ["9", "9"]
    );
    assert_eq!(project.rows("select count(*) from pg_tables where tablename like 'dex%'"), ["3"]);
}

#[test]
fn awkward_names_work_in_tables_schemas_and_indexes() {
    let mut random = fastrand::Rng::with_seed(1);
    let long: String = (0..23_000).map(|_| random.alphanumeric()).collect();
    let log = Log::new(
        TOKEN,
        "E(string,bool,bool,bool)",
        &[],
        vec![long.clone().into(), true.into(), true.into(), true.into()],
    );
    let events = r#"events: [{table: 'My "Events"', signature: 'E(string order, bool id, bool blockNumber, bool ctid)', indexes: [order, [id, blockNumber_arg]]}]"#;
    let project = indexed(&[events, "schema: MixedCase", "stateSchema: MixedCase"], &[], vec![log]);
    let table = r#""MixedCase"."My ""Events""""#;
    assert_eq!(
        columns(&project, table),
        ["order|text", "id|boolean", "block_number_arg|boolean", "ctid_arg|boolean"]
    );
    assert_eq!(project.rows(&format!(r#"select "order" from {table}"#)), [long]);
    assert_eq!(
        project
            .rows(&format!("select count(*) from pg_index where indrelid = '{table}'::regclass")),
        ["3"]
    );
}

#[test]
fn every_table_has_a_key_for_logical_replication() {
    let project = indexed(&[TRANSFERS, "logs: [{include: [transaction]}]"], &[], vec![]);
    let keyless = "select relname from pg_class c where relkind = 'r' and relnamespace::regnamespace::text in ('public', 'eth_processor')
        and not exists (select from pg_index where indrelid = c.oid and indisprimary)";
    assert_eq!(project.rows(keyless), [""; 0]);
}

#[test]
fn junk_in_padding_is_masked_and_a_decimal_keeps_its_scale() {
    let junk = B256::repeat_byte(0xab);
    let word = DynSolValue::FixedBytes(junk, 32);
    let values = vec![word.clone(), DynSolValue::Array(vec![word]), value("int256", "-25")];
    let log = Log::new(TOKEN, "Set(address,bytes2,address[],fixed168x10)", &[junk], values);
    let events = "events: [{table: sets, signature: 'Set(address indexed a, bytes2 b, address[] c, decimal d)'}]";
    let address = format!("0x{}", "ab".repeat(20));
    assert_eq!(
        indexed(&[events], &[], vec![log]).rows("select a, b, c ->> 0, d from sets"),
        [format!("{address}|0xabab|{address}|-25")]
    );
}

#[test]
fn a_parameter_keeps_its_name_beside_an_included_column() {
    let log = Log::new(TOKEN, "Relayed(uint8)", &[], vec![value("uint8", "7")]);
    let events = "events: [{table: relays, signature: Relayed(uint8 transactionGasUsed), include: {transaction: [gasUsed]}}]";
    let select = "select transaction_gas_used, transaction_gas_used_included from relays";
    assert_eq!(indexed(&[events], &[], vec![log]).rows(select), ["7|21000"]);
}

#[test]
fn an_anonymous_event_is_known_by_its_contract_and_its_shape() {
    let abi = json!([
        "event Noted(uint256 indexed who, uint8 n) anonymous",
        "event Bare(uint8 n) anonymous",
        "event Paid(uint8 n)"
    ]);
    let number = |n: &str| vec![value("uint8", n)];
    let anonymous = |address, topics: &[u8], values| Log {
        topics: topics.iter().map(|&topic| B256::with_last_byte(topic)).collect(),
        ..Log::new(address, "", &[], values)
    };
    let logs = vec![
        anonymous(TOKEN, &[5], number("1")),
        anonymous(TOKEN, &[6], number("2")),
        anonymous(TOKEN, &[], number("3")),
        Log::new(TOKEN, "Paid(uint8)", &[], number("4")),
        anonymous(holder(1), &[5], number("5")),
        anonymous(TOKEN, &[5], [number("6"), number("6")].concat()),
    ];
    let events = format!(
        "events: [{{table: t, abi: abi.json, address: {TOKEN}}},
  {{table: sixes, abi: abi.json, event: Noted, address: {TOKEN}, where: {{who: 6}}}}]"
    );
    let project = indexed(&[&events], &[("abi.json", abi)], logs);
    let stored = |table| project.rows(&format!("select n from {table} order by 1")).join(" ");
    assert_eq!(["t_noted", "t_bare", "t_paid", "sixes"].map(stored), ["1 2", "3", "4", "2"]);
}

#[test]
fn padding_tells_two_layouts_with_equally_many_topics_apart() {
    let abi = json!([
        "event Won(address indexed who, uint256 n)",
        "event Won(address who, uint256 indexed n)"
    ]);
    let log =
        Log::new(TOKEN, "Won(address,uint256)", &[B256::repeat_byte(1)], vec![holder(1).into()]);
    let project =
        indexed(&["events: [{table: t, abi: abi.json}]"], &[("abi.json", abi)], vec![log]);
    let hash = const_hex::encode(&keccak256("Won(address,uint256)")[..4]);
    let count =
        |layout| project.rows(&format!("select count(*) from t_won_{hash}_{layout}")).remove(0);
    assert_eq!(["10", "01"].map(count), ["0", "1"]);
}

#[test]
fn text_is_stored_the_same_in_a_near_and_in_a_distant_postgres() {
    let texts = ["", "NULL", " a, {b} ", r#"\"'\\"#, "é\n\t$$"];
    let note = |text: &str| Log::new(TOKEN, "Note(string)", &[], vec![text.to_owned().into()]);
    let chain = Chain::new(1).unproven();
    chain.mine_logs(texts.repeat(100).into_iter().map(note));
    chain.mine_logs(vec![Log::new(TOKEN, "Ping()", &[], vec![]); 5000]);
    let portal = Server::portal(&chain);
    let events =
        "events: [{table: notes, signature: Note(string text)}, {table: pings, signature: Ping()}]";
    for is_distant in [false, true] {
        let project = Project::new(&manifest(&[events]));
        if is_distant {
            project.set("DB_URL", distance::relayed(&project.database_url().parse().unwrap()));
        }
        project.set("PORTAL_URL", &portal.url).index(&chain);
        assert_eq!(project.rows("select text from notes order by log_index"), texts.repeat(100));
        assert_eq!(project.rows("select count(*) from pings"), ["5000"]);
    }
}
