//! A block as fuel-core's GraphQL API gives it, turned into what a Portal would have said. No I/O
//! happens here.

use heck::ToUpperCamelCase;
use serde_json::{Map, Value, json};

use super::FUEL;
use crate::{
    chain::{Block, Query, parse_line},
    model::BlockRef,
};

pub const HEAD_QUERY: &str = "{ chain { latestBlock { header { id height } } } }";
const LISTS: [&str; 4] = ["transactions", "receipts", "inputs", "outputs"];

type Object = Map<String, Value>;

/// Asks only for the lists that the query can use.
pub fn block_request(query: &Query, height: u64) -> Value {
    let [transactions, receipts, inputs, outputs] =
        LISTS.map(|list| FUEL.list(list).is_some_and(|kind| query.brings(kind)));
    let payload = FUEL
        .list("transactions")
        .is_some_and(|kind| query.fields[kind].contains(FUEL.kinds[kind].field("rawPayload")));
    let variables = json!({
        "height": height.to_string(), "transactions": transactions || receipts || inputs || outputs,
        "receipts": receipts, "inputs": inputs, "outputs": outputs, "payload": payload,
    });
    json!({"query": include_str!("block.graphql"), "variables": variables})
}

pub fn read_head(data: &Value) -> Option<BlockRef> {
    let header = &data["chain"]["latestBlock"]["header"];
    Some(BlockRef {
        number: header["height"].as_str()?.parse::<u32>().ok()?.into(),
        hash: header["id"].as_str()?.to_ascii_lowercase(),
    })
}

pub fn read_block(query: &Query, block: Value) -> Result<Block, String> {
    let mut block = object(block);
    let mut header = object(take(&mut block, "header"));
    rename(&mut header, "id", "hash");
    rename(&mut header, "height", "number");
    let mut lists: [Vec<Object>; 4] = Default::default();
    let sent = block.remove("transactions").map(objects);
    if sent.as_ref().is_some_and(|sent| {
        Some(sent.len().to_string().as_str())
            != header.get("transactionsCount").and_then(Value::as_str)
    }) {
        return Err("it has another number of transactions than its header says".into());
    }
    for (at, mut transaction) in sent.into_iter().flatten().enumerate() {
        let mut status = tagged(object(take(&mut transaction, "status")));
        if !matches!(
            status.get("type").and_then(Value::as_str),
            Some("SuccessStatus" | "FailureStatus")
        ) {
            return Err(format!("its transaction {at} has no final status"));
        }
        let parts = [
            take(&mut status, "receipts"),
            take(&mut transaction, "inputs"),
            take(&mut transaction, "outputs"),
        ];
        for (list, items) in lists[1..].iter_mut().zip(parts) {
            for (index, mut item) in objects(items).into_iter().map(tagged).enumerate() {
                item.extend([
                    ("transactionIndex".into(), at.into()),
                    ("index".into(), index.into()),
                ]);
                list.push(item);
            }
        }
        lists[0].push(flatten_transaction(transaction, status, at));
    }
    lists[1].iter_mut().for_each(normalize_receipt);
    let wanted = LISTS
        .into_iter()
        .zip(lists)
        .filter(|(list, _)| FUEL.list(list).is_some_and(|kind| query.brings(kind)));
    let line: Object = wanted
        .map(|(list, items)| (list.into(), items.into()))
        .chain([("header".into(), header.into())])
        .collect();
    parse_line(query, Value::from(line).to_string().as_bytes())
}

fn flatten_transaction(mut transaction: Object, mut status: Object, index: usize) -> Object {
    rename(&mut transaction, "id", "hash");
    let kind = ["Script", "Create", "Mint", "Upgrade", "Upload"]
        .into_iter()
        .find(|kind| transaction.get(&format!("is{kind}")) == Some(&true.into()));
    for group in ["policies", "inputContract", "outputContract"] {
        let members = object(take(&mut transaction, group));
        transaction.extend(
            members
                .into_iter()
                .map(|(name, value)| (format!("{group}{}", name.to_upper_camel_case()), value)),
        );
    }
    if let Some(Value::Object(purpose)) = transaction.get_mut("upgradePurpose") {
        rename(purpose, "__typename", "type");
        if let Some(index) = purpose.get_mut("witnessIndex") {
            *index = index.as_str().and_then(|text| text.parse::<u16>().ok()).into();
        }
    }
    status.retain(|_, value| !value.is_null());
    transaction.extend([
        ("index".into(), index.into()),
        ("type".into(), kind.unwrap_or("Blob").into()),
        ("status".into(), status.into()),
    ]);
    transaction
}

/// Portal datasets hold a receipt's `ptr` under `val`.
fn normalize_receipt(receipt: &mut Object) {
    rename(receipt, "id", "contract");
    if let Some(pointer) = receipt.remove("ptr").filter(|pointer| !pointer.is_null()) {
        receipt.insert("val".into(), pointer);
    }
}

fn take(from: &mut Object, key: &str) -> Value {
    from.remove(key).unwrap_or_default()
}

fn rename(object: &mut Object, old: &str, new: &str) {
    if let Some(value) = object.remove(old) {
        object.insert(new.into(), value);
    }
}

fn tagged(mut object: Object) -> Object {
    rename(&mut object, "__typename", "type");
    object
}

fn object(value: Value) -> Object {
    if let Value::Object(object) = value { object } else { Object::new() }
}

fn objects(list: Value) -> Vec<Object> {
    if let Value::Array(items) = list { items.into_iter().map(object).collect() } else { vec![] }
}
