//! Fuel, from a Portal and from a node.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::{
    mocks::{LinePortal, Task, json_server},
    support::{Project, eventually, manifest},
};

/// Second 1,700,000,000 in TAI64.
const TIME: &str = "4611686020127387914";
pub const EVERYTHING: &str = "
fields:
  block: [hash, time, daHeight, transactionsCount]
  transaction: [hash, type, status, policiesMaxFee, inputContractContractId, upgradePurpose, witnesses]
  receipt: [receiptType, contract, rb, val, ptr, data]
  input: [type, coinOwner, coinAmount, messageAmount, contractContractId]
  output: [type, changeTo, changeAmount, contractInputIndex]
transactions: [{include: {receipts: true, inputs: true, outputs: true}}]
";
const NODE: &str = "sources: [{type: rpc, url: '${RPC_URL}'}]";
const TABLES: [&str; 5] =
    ["fuel_blocks", "fuel_transactions", "fuel_receipts", "fuel_inputs", "fuel_outputs"];

fn id(n: u64) -> String {
    format!("0x{n:064x}")
}

/// A script that reverts after a log, an upgrade and a mint, as fuel-core gives them.
fn node_block(height: u64) -> Value {
    let (max, success) = (
        u64::MAX.to_string(),
        json!({"__typename": "SuccessStatus", "programState": null, "receipts": []}),
    );
    json!({
        "header": {"id": id(height), "height": height.to_string(), "time": TIME, "daHeight": "7", "transactionsCount": "3"},
        "transactions": [
            {
                "id": id(100), "isScript": true, "policies": {"tip": null, "maxFee": "9"}, "witnesses": ["0x01"],
                "status": {"__typename": "FailureStatus", "reason": "Revert(42)", "receipts": [
                    {"receiptType": "LOG_DATA", "id": id(50), "rb": max, "ptr": "8", "val": null, "data": "0xbeef"},
                    {"receiptType": "RETURN", "id": null, "ptr": null, "val": "1"},
                ]},
                "inputs": [
                    {"__typename": "InputCoin", "owner": id(60), "amount": "10"},
                    {"__typename": "InputMessage", "amount": "20"},
                    {"__typename": "InputContract", "contractId": id(50)},
                ],
                "outputs": [
                    {"__typename": "ChangeOutput", "to": id(60), "amount": max},
                    {"__typename": "ContractOutput", "inputIndex": "2"},
                ],
            },
            {
                "id": id(101), "isUpgrade": true, "status": success, "inputs": [], "outputs": [],
                "upgradePurpose": {"__typename": "ConsensusParametersPurpose", "witnessIndex": "1", "checksum": id(3)},
            },
            {"id": id(102), "isMint": true, "status": success, "inputContract": {"contractId": id(77)}, "inputs": null, "outputs": []},
        ],
    })
}

/// The same block as a Portal gives it.
pub fn portal_block(height: u64) -> Value {
    let success = json!({"type": "SuccessStatus"});
    json!({
        "header": {"number": height, "hash": id(height), "time": TIME, "daHeight": "7", "transactionsCount": 3},
        "transactions": [
            {
                "index": 0, "hash": id(100), "type": "Script", "policiesMaxFee": "9", "witnesses": ["0x01"],
                "status": {"type": "FailureStatus", "reason": "Revert(42)"},
            },
            {
                "index": 1, "hash": id(101), "type": "Upgrade", "status": success,
                "upgradePurpose": {"type": "ConsensusParametersPurpose", "witnessIndex": 1, "checksum": id(3)},
            },
            {"index": 2, "hash": id(102), "type": "Mint", "status": success, "inputContractContractId": id(77)},
        ],
        "receipts": [
            {
                "transactionIndex": 0, "index": 0, "receiptType": "LOG_DATA", "contract": id(50),
                "rb": u64::MAX.to_string(), "val": "8", "data": "0xbeef",
            },
            {"transactionIndex": 0, "index": 1, "receiptType": "RETURN", "val": "1"},
        ],
        "inputs": [
            {"transactionIndex": 0, "index": 0, "type": "InputCoin", "owner": id(60), "amount": "10"},
            {"transactionIndex": 0, "index": 1, "type": "InputMessage", "amount": "20"},
            {"transactionIndex": 0, "index": 2, "type": "InputContract", "contractId": id(50)},
        ],
        "outputs": [
            {"transactionIndex": 0, "index": 0, "type": "ChangeOutput", "to": id(60), "amount": u64::MAX},
            {"transactionIndex": 0, "index": 1, "type": "ContractOutput", "inputIndex": 2},
        ],
    })
}

/// Answers squid's two queries as fuel-core would.
pub struct Node {
    pub url: String,
    blocks: Arc<Mutex<Vec<Value>>>,
    _task: Task,
}

impl Node {
    pub fn new(blocks: Vec<Value>) -> Self {
        let blocks = Arc::new(Mutex::new(blocks));
        let served = blocks.clone();
        let (url, _task) = json_server(move |request| {
            let (blocks, variables) = (served.lock().unwrap(), &request["variables"]);
            if variables.is_null() {
                return json!({"data": {"chain": {"latestBlock": {"header": blocks.last().unwrap()["header"]}}}});
            }
            let mut block =
                json!(blocks.iter().find(|block| block["header"]["height"] == variables["height"]));
            leave_out(&mut block, variables);
            json!({"data": {"block": block}})
        });
        Self { url, blocks, _task }
    }
}

/// As `@include` does, where each variable has its field's name.
fn leave_out(value: &mut Value, variables: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| leave_out(item, variables)),
        Value::Object(members) => {
            members.retain(|key, _| variables[key.replace("rawPayload", "payload")] != false);
            members.values_mut().for_each(|member| leave_out(member, variables));
        }
        _ => {}
    }
}

fn project(parts: &[&str]) -> (Project, LinePortal, Node) {
    let project = Project::new(&manifest(
        &[&["kind: fuel", "range: {from: 1, to: '${TO:-}'}"], parts].concat(),
    ));
    let (portal, node) = (
        LinePortal::new((1..=3).map(portal_block).collect()),
        Node::new((1..=3).map(node_block).collect()),
    );
    project.set("PORTAL_URL", &portal.url).set("RPC_URL", &node.url);
    (project, portal, node)
}

#[test]
fn a_node_gives_the_rows_that_a_portal_gives() {
    let [from_portal, from_node] = [&[EVERYTHING][..], &[EVERYTHING, NODE]].map(|parts| {
        let (project, portal, _node) = project(parts);
        for to in [2, 3] {
            project.set("TO", to).run("process").succeeds();
        }
        // A Fuel dataset fails on it.
        assert!(portal.ledger().queries.iter().all(|query| query["parentBlockHash"].is_null()));
        assert_eq!(project.rows("select distinct extract(epoch from time)::bigint from fuel_blocks"), ["1700000000"]);
        assert_eq!(project.rows("select max(change_amount) from fuel_outputs"), [u64::MAX.to_string()]);
        let amounts = "select coin_amount, message_amount from fuel_inputs where block_number = 1 order by index";
        assert_eq!(project.rows(amounts), ["10|∅", "∅|20", "∅|∅"]);
        TABLES.map(|table| project.rows(&format!("select t::text from {table} t order by 1")))
    });
    assert_eq!(from_portal.each_ref().map(Vec::len), [3, 9, 6, 9, 6]);
    assert_eq!(from_node, from_portal);
}

#[test]
fn a_node_is_followed_and_filtered_by_what_is_not_stored() {
    let receipts = format!("receipts: [{{where: {{type: LOG_DATA, contract: '{}'}}}}]", id(50));
    let (project, _portal, node) = project(&[NODE, &receipts, "fields: {receipt: [data]}"]);
    let _squid = project.start("process");
    let stored = || {
        project
            .try_rows("select block_number, data from fuel_receipts order by 1")
            .unwrap_or_default()
    };
    eventually(stored, ["1|0xbeef", "2|0xbeef", "3|0xbeef"]);
    node.blocks.lock().unwrap().push(node_block(4));
    eventually(stored, ["1|0xbeef", "2|0xbeef", "3|0xbeef", "4|0xbeef"]);
}

#[test]
fn a_node_of_another_chain_is_refused_although_blocks_name_no_parent() {
    let (project, _portal, node) = project(&[EVERYTHING, NODE]);
    project.set("TO", 2).run("process").succeeds();
    node.blocks.lock().unwrap().iter_mut().for_each(|block| block["header"]["id"] = id(999).into());
    project.set("TO", 3).run("process").fails(1, &["finalized"]);
    assert_eq!(project.rows("select max(block_number) from fuel_blocks"), ["2"]);
}

#[test]
fn the_probe_finds_a_node_that_drops_a_transaction_or_changes_a_value() {
    let sources = "sources: [{type: portal, url: '${PORTAL_URL}'}, {type: rpc, url: '${RPC_URL}'}]";
    let (project, _portal, node) = project(&[EVERYTHING, sources]);
    let says = |code, words: &str| {
        let report = project.run("probe").fails(code, &[]).stdout;
        assert!(report.contains(words), "{report}");
    };
    says(0, "portal-0 and rpc-1 agree on 33 rows");
    assert!(
        project
            .run("probe --blocks 2..9")
            .fails(1, &[])
            .stdout
            .contains("it does not have block 9")
    );
    node.blocks.lock().unwrap()[1]["transactions"][0]["inputs"][0]["amount"] = "11".into();
    says(
        1,
        "fuel_inputs.coin_amount (block_number 2, transaction_index 0, index 0): portal-0 has 10, and rpc-1 has 11",
    );
    node.blocks.lock().unwrap()[1]["transactions"].as_array_mut().unwrap().pop();
    says(1, "another number of transactions");
}

#[test]
fn handlers_meet_the_rows_of_all_tables_in_order() {
    let (project, _portal, _node) = project(&[EVERYTHING, "handlers: handlers.ts"]);
    let manifest = std::fs::read_to_string(project.path("squid.yaml")).unwrap();
    let handlers = "import { on } from 'squid';
        const note = (db: any, id: number, text: unknown) =>
            db.Note.set({ id: `${id}`, text: `${db.Note.get(`${id}`)?.text ?? ''}${text} ` });
        on('fuel_inputs', ({ event, db }) => note(db, event.blockNumber, typeof event.coinAmount));
        on('fuel_blocks', ({ event, db }) => note(db, event.blockNumber, 'block'));";
    project.write("squid.yaml", format!("entities: schema.graphql\n{manifest}"));
    project
        .write("schema.graphql", "type Note @entity { text: String! }")
        .write("handlers.ts", handlers);
    project.set("TO", 2).run("process").succeeds();
    assert_eq!(project.rows("select text from note"), ["block bigint object object "; 2]);
}
