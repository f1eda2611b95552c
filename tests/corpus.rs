//! Real blocks, against the answers of the Portal's own engine and of Anchor's own coder. They are
//! not in the repository, so these tests are ignored unless `../shared/corpus` is there.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
};

use heck::ToSnakeCase;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    fuel,
    mocks::{LinePortal, Task, json_server, number},
    sim::list,
    support::{Project, manifest, shared},
};

/// The JSON values of a file, which may be gzipped.
fn read(path: impl AsRef<Path>) -> Vec<Value> {
    let text = fs::read_to_string(&path).or_else(|_| {
        io::read_to_string(flate2::read::GzDecoder::new(fs::File::open(
            path.as_ref().with_added_extension("gz"),
        )?))
    });
    serde_json::Deserializer::from_str(&text.unwrap()).into_iter().try_collect().unwrap()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).sorted()
}

/// A chain that stores every item and every field that the case has.
fn everything(case: &Path, sources: Value) -> Project {
    let mut chain = read(case.join("portal/all.query.json")).remove(0);
    let [kind, from, to] =
        ["type", "fromBlock", "toBlock"].map(|key| chain.as_object_mut().unwrap().remove(key));
    (chain["kind"], chain["range"], chain["sources"]) =
        (json!(kind), json!({"from": from, "to": to}), sources);
    Project::without_database(&json!({"chains": {"real": chain}}).to_string())
}

/// Has `squid probe` compare every cell that a node gives with the Portal's.
#[track_caller]
fn assert_parity(case: &Path, blocks: Vec<Value>, node: Value) {
    let range = format!("{}..{}", number(&blocks[0]), number(blocks.last().unwrap()));
    let items = |block: &Value| {
        block.as_object().unwrap().values().map(|items| list(items).len()).sum::<usize>()
    };
    let rows = blocks.len() + blocks.iter().map(items).sum::<usize>();
    let portal = LinePortal::new(blocks);
    let project = everything(case, json!([{"type": "portal", "url": portal.url}, node]));
    let report = project.run(&format!("probe --blocks {range}"));
    let agrees = report.code == 0 && report.stdout.contains(&format!("agree on {rows} rows"));
    assert!(agrees, "{}, {rows} rows: {}{}", case.display(), report.stdout, report.stderr);
}

/// Answers from the case's recordings, each of which is a method's result for a block.
fn recorded_node(case: &Path, about: Value) -> (String, Task) {
    let mut recorded: HashMap<String, Vec<(u64, Value)>> = HashMap::new();
    for path in entries(&case.join("rpc")).flat_map(|block| entries(&block)) {
        let name = path.file_name().unwrap().to_str().unwrap().split(".json").next().unwrap();
        let block = path.parent().unwrap().file_name().unwrap().to_str().unwrap().parse().unwrap();
        let result = read(path.with_file_name(format!("{name}.json"))).remove(0);
        recorded.entry(name.into()).or_default().push((block, result));
    }
    json_server(move |call| {
        let (method, params) = (call["method"].as_str().unwrap(), &call["params"]);
        let name = [Some(method), params[1]["tracer"].as_str()].into_iter().flatten().join(".");
        let subject = params[0].as_str().unwrap_or_default();
        // The last block is the head, and finalized.
        let block = |tag: &str| {
            tag.strip_prefix("0x")
                .map_or(about["to"].as_u64(), |hex| u64::from_str_radix(hex, 16).ok())
        };
        let mut result = match recorded.get(&name) {
            None if method == "eth_chainId" => {
                json!(format!("{:#x}", about["chainId"].as_u64().unwrap()))
            }
            None if method == "eth_getTransactionReceipt" => Value::Null,
            None => {
                return json!({"id": call["id"], "error": {"code": -32601, "message": "method not found"}});
            }
            // Asked for by a hash or an address.
            Some(results) if subject.len() > 40 => {
                let mut meant = results
                    .iter()
                    .filter(|(at, _)| params[1].as_str().is_none_or(|tag| block(tag) == Some(*at)));
                json!(meant.find_map(|(_, all)| all.get(subject)))
            }
            Some(results) => {
                json!(
                    results
                        .iter()
                        .find(|(at, _)| Some(*at) == block(subject))
                        .map(|(_, result)| result)
                )
            }
        };
        if params[1] == false && result.is_object() {
            result["transactions"] =
                list(&result["transactions"]).iter().map(|sent| sent["hash"].clone()).collect();
        }
        json!({"id": call["id"], "result": result})
    })
}

#[test]
#[cfg_attr(not(shared), ignore = "needs ../shared")]
fn evm_nodes_give_every_field_as_the_portal_does() {
    let cases = shared("corpus/evm").unwrap();
    for case in entries(&cases) {
        let about = read(case.join("case.json")).remove(0);
        let debug_diffs = about["derivedFrom"]["all"].to_string().contains("prestateTracer");
        let (url, _node) = recorded_node(&case, about);
        let method =
            json!({"useDebugTraceBlockByNumber": true, "useDebugApiForStateDiffs": debug_diffs});
        let node = json!({"type": "rpc", "url": url, "rpc": {"finalityConfirmation": 0}, "method": method});
        assert_parity(&case, read(case.join("portal/all.jsonl")), node);
    }
}

#[test]
#[cfg_attr(not(shared), ignore = "needs ../shared")]
fn a_fuel_node_gives_every_field_as_the_portal_does() {
    let case = shared("corpus/fuel/mainnet-62724775").unwrap();
    let (mut sent, mut line) =
        (read(case.join("graphql/62724775/block.json")), read(case.join("portal/all.jsonl")));
    // The excerpt keeps the first and the last of 97 transactions.
    (sent[0]["header"]["transactionsCount"], line[0]["header"]["transactionsCount"]) =
        (json!("2"), json!(2));
    line[0]["transactions"][1]["index"] = json!(1);
    let node = fuel::Node::new(sent);
    assert_parity(&case, line, json!({"type": "rpc", "url": node.url}));
}

#[test]
#[cfg_attr(not(shared), ignore = "needs ../shared")]
fn anchor_programs_decode_as_the_official_coder_decodes_them() {
    let case = shared("corpus/solana/mainnet-361774429").unwrap();
    let portal = LinePortal::new(read(case.join("portal/all.jsonl")));
    for name in ["jupiter", "raydium-clmm"] {
        let (idl, about) =
            (case.join(format!("anchor/{name}.idl.json")), read(case.join("case.json")).remove(0));
        let entry = json!({"table": "it", "idl": idl, "address": about["anchor"][name]["programId"], "includeFailed": true});
        let project = Project::new(&manifest(&[
            "kind: solana",
            &format!("calls: [{entry}]\nevents: [{entry}]"),
        ]));
        project.set("PORTAL_URL", &portal.url).set("TO", &about["to"]).run("process").succeeds();
        let (decoded, undecodable): (Vec<_>, Vec<_>) =
            read(case.join(format!("anchor/{name}.decoded.jsonl")))
                .into_iter()
                .partition(|it| it["name"].is_string());
        for item in &decoded {
            assert_stored(&project, item);
        }
        let report: Value = serde_json::from_str(
            &project.run(&format!("probe --json --blocks {}", about["to"])).stdout,
        )
        .unwrap();
        let parity = &report["chains"][0]["parity"];
        let misfits: u64 =
            parity["misfits"].as_object().unwrap().values().flat_map(Value::as_u64).sum();
        assert_eq!(
            (&parity["rows"], misfits),
            (&json!(decoded.len()), undecodable.len() as u64),
            "{name}"
        );
    }
}

fn assert_stored(project: &Project, item: &Value) {
    let mut expected = vec![("is_committed".to_owned(), &item["isCommitted"])];
    let groups =
        ["args", "fields", "accounts"].into_iter().filter_map(|group| item[group].as_object());
    expected.extend(groups.flatten().map(|(name, value)| (name.to_snake_case(), value)));
    let is_equal = |(column, value): &(String, &Value)| match value {
        Value::Null => format!("\"{column}\" is null"),
        Value::String(text) => format!("\"{column}\" = '{text}'"),
        other => format!("\"{column}\" = '{other}'"),
    };
    let sql = format!(
        "select {} from it_{} where transaction_index = {} and instruction_address = '{}' {}",
        expected.iter().map(is_equal).join(" and "),
        item["name"].as_str().unwrap().to_snake_case(),
        item["transactionIndex"],
        item["instructionAddress"],
        item.get("logIndex").map_or(String::new(), |index| format!("and log_index = {index}")),
    );
    assert_eq!(project.rows(&sql), ["t"], "{sql}");
}
