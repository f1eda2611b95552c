//! One real Solana block of the optional corpus, served many times over.

use std::{
    convert::Infallible,
    fs::File,
    sync::{Arc, OnceLock},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    routing::{get, post},
};
use serde_json::{Value, json};

use crate::{
    backfill::timed,
    chains::scaled,
    sim::serve,
    support::{Project, manifest, shared},
};

const BLOCK: &str = "corpus/solana/mainnet-361774429/portal/all.jsonl.gz";

pub fn raw() -> String {
    replay(
        "instructions: [{}]\nfields: {instruction: [programId, accounts, data, isCommitted]}",
        |_| true,
    )
}

/// Every instruction of the token program, decoded.
pub fn decoded() -> String {
    let is_token =
        |item: &Value| item["programId"] == "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA";
    replay("calls: [{table: token, idl: spl-token}]", is_token)
}

fn replay(items: &str, is_sent: fn(&Value) -> bool) -> String {
    let Some(path) = shared(BLOCK) else { return "skipped".into() };
    let block: Value =
        serde_json::from_reader(flate2::read::GzDecoder::new(File::open(path).unwrap())).unwrap();
    let (last, rendered) = (scaled(400), Arc::new(OnceLock::new()));
    let head = json!({"number": last, "hash": last.to_string()});
    let block = Arc::new(block);
    let stream = async move |Json(query): Json<Value>| {
        let lists: Bytes =
            Bytes::clone(rendered.get_or_init(|| lists(&block, &query["fields"], is_sent)));
        let lines = (query["fromBlock"].as_u64().unwrap()..=last).flat_map(move |slot| {
            let header = json!({
                "number": slot, "hash": slot.to_string(), "parentNumber": slot - 1, "parentHash": (slot - 1).to_string(),
                "timestamp": 1_700_000_000,
            });
            [format!("{{\"header\":{header},").into(), lists.clone()].map(Ok::<Bytes, Infallible>)
        });
        let headers =
            ["x-sqd-head-number", "x-sqd-finalized-head-number", "x-sqd-finalized-head-hash"];
        (
            headers.map(|name| (name, last.to_string())),
            Body::from_stream(futures_util::stream::iter(lines)),
        )
    };
    let (url, _server) =
        serve(Router::new().route("/stream", post(stream)).fallback(get(Json(head))));
    timed(None, || {
        let project = Project::new(&manifest(&[
            "kind: solana",
            items,
            &format!("range: {{from: 1, to: {last}}}"),
        ]));
        project.set("PORTAL_URL", &url);
        project
    })
}

/// The rest of a line after its header.
fn lists(block: &Value, fields: &Value, is_sent: fn(&Value) -> bool) -> Bytes {
    let mut line = json!({});
    for (list, selector) in [("transactions", "transaction"), ("instructions", "instruction")] {
        let Some(wanted) = fields[selector].as_object() else { continue };
        let items = block[list]
            .as_array()
            .unwrap()
            .iter()
            .filter(|item| list == "transactions" || is_sent(item));
        line[list] = items
            .map(|item| wanted.keys().map(|key| (key, item[key].clone())).collect::<Value>())
            .collect();
    }
    format!("{}\n", &line.to_string()[1..]).into()
}
