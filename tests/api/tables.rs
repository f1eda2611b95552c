//! The tables that squid fills, over one chain or several.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Api, ids, with_api};
use crate::{
    sim::{Chain, Server, TOKEN, TRANSFER},
    support::{Project, TRANSFERS, manifest},
};

fn indexed(manifest: &str, commands: &[&str]) -> (Project, Chain) {
    let (project, chain) = (Project::new(&with_api("", manifest)), Chain::new(1));
    let portal = Server::portal(chain.mine(20).finalize());
    project
        .set("PORTAL_URL", &portal.url)
        .set("TO", 20)
        .write("schema.graphql", "type Transfer @entity { id: ID! }");
    commands.iter().for_each(|command| drop(project.run(command).succeeds()));
    (project, chain)
}

/// `eth` to block 20 and `base` to block 10, with the same transfers.
fn two_chains(eth: &str, base: &str) -> (Project, Chain) {
    let first = manifest(&[TRANSFERS, eth]).replace("eth:\n", "eth: &eth\n");
    let manifest = format!("{first}  base: {{<<: *eth, range: {{to: 10}}, {base}}}\n");
    indexed(&manifest, &["process --chain eth", "process --chain base"])
}

#[test]
fn an_index_above_31_bits_is_served_filtered_and_paged() {
    let (project, _) = indexed(&manifest(&[TRANSFERS]), &["process"]);
    project.rows("alter table transfers alter log_index type bigint using log_index + 3000000000");
    let api = Api::start(&project, "serve");
    let rows = api.field("transfers(where: {logIndex_eq: 3000000001}, limit: 1) { id logIndex }");
    assert_eq!(rows[0]["logIndex"], 3_000_000_001u64);
    assert_eq!(
        api.field(&format!("transferById(id: {}) {{ id logIndex }}", rows[0]["id"])),
        rows[0]
    );
    let page = |after: &Value| {
        api.field(&format!("transfersConnection(orderBy: logIndex_DESC, first: 1, after: {after}) {{ edges {{ cursor }} }}"))["edges"][0]["cursor"].take()
    };
    let first = page(&Value::Null);
    assert!(page(&first).as_str().is_some_and(|second| first != second));
    api.refuses("{ squidMisfits { id } }", Value::Null, "squidMisfits");
}

#[test]
fn an_event_table_equals_the_chain_and_takes_checksummed_addresses() {
    let (project, chain) = indexed(&manifest(&[TRANSFERS]), &["process"]);
    let api = Api::start(&project, "serve");
    let rows = api.field(&format!(
        r#"transfers(where: {{address_eq: "{TOKEN}"}}, orderBy: [blockNumber_ASC, logIndex_ASC]) {{
            blockNumber logIndex transactionHash from to value }}"#
    ));
    let line = |row: &Value| row.as_object().unwrap().values().join("|").replace('"', "");
    assert_eq!(rows.as_array().unwrap().iter().map(line).collect_vec(), chain.transfers());
    assert!(rows[0]["blockNumber"].is_number() && rows[0]["value"].is_string());
    let id = |row: &Value| format!("eth-{}-{}", row["blockNumber"], row["logIndex"]);
    let (first, second) = (id(&rows[0]), id(&rows[1]));
    assert_eq!(
        api.field(&format!(r#"transferById(id: "{second}") {{ value }}"#))["value"],
        rows[1]["value"]
    );
    let listed = format!(
        r#"transfers(where: {{id_in: ["{second}", "odd", "{first}"]}}, orderBy: id_ASC) {{ id }}"#
    );
    assert_eq!(ids(&api.field(&listed)), [&first, &second]);
    assert_eq!(api.field(r#"transferById(id: "odd") { id }"#), Value::Null);
}

#[test]
fn raw_tables_link_to_each_other_and_a_missing_target_is_null() {
    let raw =
        "fields: {log: [address], transaction: [hash]}\nlogs: [{include: {transaction: true}}]";
    let (project, _) = indexed(&manifest(&[raw]), &["process"]);
    let api = Api::start(&project, "serve");
    let query = "logs(orderBy: id_DESC, limit: 1) { id blockNumber block { blockNumber } transaction { logs { id } } }";
    let log = &api.field(query)[0];
    assert_eq!(log["block"]["blockNumber"], log["blockNumber"]);
    assert!(ids(&log["transaction"]["logs"]).contains(&log["id"].as_str().unwrap()));
    project.rows("delete from transactions");
    assert_eq!(api.field(query)[0]["transaction"], Value::Null);
}

#[test]
fn one_event_in_two_tables_and_an_entity_of_its_name_are_three_types() {
    let events = format!("{TRANSFERS}  - {{table: any_transfers, signature: '{TRANSFER}'}}");
    let (project, chain) =
        indexed(&format!("entities: schema.graphql\n{}", manifest(&[&events])), &["process"]);
    let api = Api::start(&project, "serve");
    let data =
        api.data("{ transfers { id } transferEvents { __typename } anyTransfers { __typename } }");
    assert_eq!(
        (&data["transfers"], &data["anyTransfers"][0]["__typename"]),
        (&json!([]), &json!("AnyTransfer"))
    );
    assert_eq!(
        data["transferEvents"],
        json!(vec![json!({"__typename": "TransferEvent"}); chain.transfers().len()])
    );
}

#[test]
fn chains_that_share_a_schema_are_served_together_or_alone() {
    let (project, _) = two_chains("", "");
    let api = Api::start(&project, "serve");
    let status = json!({"height": 20, "chains": [{"chain": "eth", "height": 20}, {"chain": "base", "height": 10}]});
    assert_eq!(api.field("squidStatus { height chains { chain height } }"), status);
    let stored = |filter: &str| {
        project.rows(&format!(
            "select concat_ws('-', chain, block_number, log_index) from transfers {filter} order by block_number, log_index, chain"
        ))
    };
    let (mut paged, mut info) = (vec![], json!({"hasNextPage": true, "endCursor": null}));
    while info["hasNextPage"] == true {
        let parts = "edges { node { id } } pageInfo { hasNextPage endCursor }";
        let mut page = api.field(&format!(
            "transfersConnection(first: 7, after: {}) {{ {parts} }}",
            info["endCursor"]
        ));
        paged.extend(
            page["edges"].as_array().unwrap().iter().map(|edge| edge["node"]["id"].clone()),
        );
        info = page["pageInfo"].take();
    }
    assert_eq!(paged, stored(""));
    let alone = Api::start(&project, "serve --chain base");
    assert_eq!(
        ids(&alone.field("transfers(orderBy: id_ASC) { id }")),
        stored("where chain = 'base'")
    );
}

#[test]
fn isolated_chains_are_served_one_at_a_time() {
    let (project, _) = two_chains("schema: Eth", "schema: base");
    project.run("serve").fails(2, &["--chain"]);
    for (name, schema, height) in [("eth", "Eth", 20), ("base", "base", 10)] {
        let api = Api::start(&project, &format!("serve --chain {name}"));
        let data =
            api.data("{ squidStatus { chains { height } } transfersConnection { totalCount } }");
        assert_eq!(data["squidStatus"]["chains"], json!([{"height": height}]));
        let count = project.rows(&format!("select count(*) from \"{schema}\".transfers"));
        assert_eq!([data["transfersConnection"]["totalCount"].to_string()], *count);
    }
}

#[test]
fn the_manifest_chooses_the_tables() {
    let (project, _) = indexed(&manifest(&[TRANSFERS, "logs: [{}]"]), &["process"]);
    project.edit("squid.yaml", "port: 0,", "port: 0, tables: [logs]");
    let api = Api::start(&project, "serve");
    assert_eq!(ids(&api.field("logs(limit: 1) { id }")).len(), 1);
    for query in ["{ transfers { id } }", "{ logs { block { id } } }"] {
        api.refuses(query, Value::Null, "Unknown field");
    }
    project.edit("squid.yaml", "tables: [logs]", "tables: [transfer]");
    project.run("serve").fails(2, &["api.tables", "`transfers`"]);
}
