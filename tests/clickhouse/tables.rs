//! Values and names on their way into ClickHouse's own types, for each kind of chain.

use alloy_dyn_abi::DynSolValue;
use alloy_primitives::{I256, U256};
use itertools::Itertools;
use serde_json::json;

use super::Setup;
use crate::{
    mocks::LinePortal,
    sim::{Chain, Log, TOKEN},
    support::{CLICKHOUSE, ClickHouse, Project, manifest},
};

const TYPES: &str =
    "select type from system.columns where database = currentDatabase() and table = ";

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn any_value_reads_back_from_the_tip_and_from_the_final_table() {
    let (chain, mut random) = (Chain::new(1), fastrand::Rng::with_seed(7));
    let (mut expected, name) = (vec![], "o`d'd (.*");
    for round in 0..300 {
        let mut word = || {
            let any =
                U256::from_limbs(std::array::from_fn(|_| random.u64(..))) >> random.usize(..=256);
            random.choice([any, any, !any, U256::MAX, U256::ONE << 255]).unwrap()
        };
        let (big, signed, small) = (word(), I256::from_raw(word()), word().as_limbs()[0]);
        let grid = (0..round % 4)
            .map(|row| (0..row).map(|_| I256::from_raw(word())).collect_vec())
            .collect_vec();
        let text: String = (0..random.usize(..200))
            .map(|_| random.choice("a'\\\t\n\"é🦑".chars().collect_vec()).unwrap())
            .collect();
        let list = |items: Vec<DynSolValue>| DynSolValue::Array(items);
        let values = vec![
            big.into(),
            signed.into(),
            U256::from(small).into(),
            text.clone().into(),
            list(
                grid.iter()
                    .map(|row| list(row.iter().map(|&cell| cell.into()).collect()))
                    .collect(),
            ),
            list(vec![text.clone().into(), String::new().into()]),
            list(vec![true.into(), false.into()]),
            DynSolValue::Tuple(vec![true.into()]),
        ];
        let topic = "Odd(uint256,int256,uint64,string,int256[][],string[],bool[],(bool))";
        chain.mine_logs([Log::new(TOKEN, topic, &[], values)]);
        let grid = grid.iter().map(|row| format!("[{}]", row.iter().join(","))).join(",");
        let (time, text) = (chain.head().timestamp(), const_hex::encode_upper(text));
        expected.push(format!(
            "eth|{time}|{big}|{signed}|{small}|{text}|[{grid}]|1|[true,false]|{{\"on\":true}}"
        ));
    }
    let signature = "Odd(uint256 a, int256 b, uint64 c, string d, int256[][] e, string[] f, bool[] g, (bool on) h)";
    let setup = Setup::new(
        &[&format!("events: [{}]", json!({"table": name, "signature": signature}))],
        &chain,
    );
    let select = r"select chain, toUnixTimestamp(block_timestamp), a, b, c, hex(d), e, f = [d, ''], g, h from `o\`d'd (.*` order by block_number";
    let squid = setup.project.start("process");
    setup.wait_for(select, &expected);
    squid.stop().succeeds();
    setup.project.index(&chain);
    assert_eq!(setup.rows(select), expected);
    assert_eq!(
        setup.rows(&format!(r"{TYPES}'o`d\'d (.*' and length(name) = 1")),
        [
            "UInt256",
            "Int256",
            "UInt64",
            "String",
            "Array(Array(Int256))",
            "Array(String)",
            "Array(Bool)",
            "String"
        ]
    );
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn raw_items_and_calls_keep_their_nulls_paths_and_large_indexes() {
    let chain = Chain::new(1).numbering_logs(|_, at| (1 << 31) + at);
    let call =
        |input: &[u8]| crate::sim::Call { to: TOKEN, input: input.to_vec().into(), failed: false };
    let poke = &alloy_primitives::keccak256("poke()")[..4];
    let logs = vec![Log::new(TOKEN, "Ping()", &[], vec![])];
    chain.mine_with([crate::sim::Transaction {
        from: TOKEN,
        call: call(poke),
        inner: vec![call(&[1])],
        logs,
    }]);
    let parts = [
        "logs: [{}]\ntraces: [{}]\nfields: {log: [topics], trace: [callInput]}",
        "calls: [{table: pokes, signature: poke()}]",
        "sources: [{type: rpc, url: '${RPC_URL}', rpc: {checkLogIndex: false}}]",
    ];
    let setup = Setup::on(ClickHouse::new(), &parts, &chain);
    setup.project.index(&chain);
    assert_eq!(setup.rows("select log_index, topic1 from logs"), ["2147483648|∅"]);
    assert_eq!(
        setup.rows("select trace_address, length(call_input) from traces order by 1"),
        ["[]|10", "[0]|4"]
    );
    assert_eq!(setup.rows("select block_number, call_value from pokes"), ["1|0"]);
}

fn project(parts: &[&str]) -> Project {
    Project::without_database(&manifest(&[&[CLICKHOUSE], parts].concat()))
}

fn index(project: &Project, blocks: Vec<serde_json::Value>, to: u64) -> ClickHouse {
    let (database, portal) = (ClickHouse::new(), LinePortal::new(blocks));
    database.serve(project);
    project.set("PORTAL_URL", &portal.url).set("TO", to).run("process").succeeds();
    database
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn solana_instructions_are_stored_up_to_a_slot_that_was_skipped() {
    let mut blocks = vec![];
    crate::solana::extend(&mut blocks, &[0, 2, 5, 9], u64::MAX);
    let parts = [
        "kind: solana",
        crate::solana::TRANSFERS,
        "instructions: [{}]\nfields: {instruction: [accounts]}",
    ];
    let database = index(&project(&parts), blocks, 7);
    let select = "select block_number, instruction_address, amount, toTypeName(amount), remaining_accounts from transfers order by 1";
    assert_eq!(
        database.rows(select),
        [0, 2, 5].map(|slot| format!("{slot}|[0]|{}|UInt64|[]", u64::MAX))
    );
    assert_eq!(database.rows("select distinct length(accounts) from solana_instructions"), ["3"]);
    assert_eq!(database.rows(super::HEIGHT), ["7"]);
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn a_solana_programs_lists_and_widest_numbers_read_back() {
    use crate::solana::{block, instruction, key};
    let args = json!([
        {"name": "ids", "type": {"vec": "u64"}},
        {"name": "keys", "type": {"array": ["pubkey", 1]}},
        {"name": "big", "type": {"option": "u256"}},
        {"name": "low", "type": "i128"},
        {"name": "odd", "type": {"array": ["f32", 1]}},
    ]);
    let mix = json!({"name": "mix", "discriminator": [7], "accounts": [], "args": args});
    let project =
        project(&["kind: solana", "calls: [{table: mixes, idl: idl.json, instruction: mix}]"]);
    project.write("idl.json", json!({"address": key(9), "instructions": [mix]}).to_string());
    let data =
        [&[7, 1, 0, 0, 0][..], &[255; 8], &[5; 32], &[1], &[255; 32 + 16], &1.5f32.to_le_bytes()]
            .concat();
    let blocks = vec![block(None, 0, vec![instruction(0, &[0], &key(9), &[], &data)])];
    assert_eq!(
        index(&project, blocks, 0).rows("select ids, keys, big, low, odd from mixes"),
        [format!("[{}]|['{}']|{}|-1|[1.5]", u64::MAX, key(5), U256::MAX)]
    );
}

#[test]
#[cfg_attr(not(clickhouse), ignore = "needs ClickHouse")]
fn fuel_items_are_stored() {
    let blocks = (0..3).map(crate::fuel::portal_block).collect();
    let database = index(&project(&["kind: fuel", crate::fuel::EVERYTHING]), blocks, 2);
    assert_eq!(
        database.rows("select count(), max(rb) from fuel_receipts"),
        [format!("6|{}", u64::MAX)]
    );
    assert_eq!(database.rows("select distinct time from fuel_blocks"), ["2023-11-14 22:13:20"]);
}
