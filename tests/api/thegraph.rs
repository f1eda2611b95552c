//! A subgraph's schema, in The Graph's dialect.

use itertools::Itertools;
use serde_json::json;

use super::{Api, ids, serve, with_api};
use crate::{
    mappings::mine_values,
    sim::{Chain, Server},
    support::{Project, TRANSFERS, manifest},
};

fn subgraph() -> (Project, Api) {
    serve("dialect: thegraph", include_str!("subgraph.graphql"), include_str!("subgraph.sql"))
}

/// Each case is a list's arguments, and the ids that it gives.
#[track_caller]
fn assert_lists(api: &Api, list: &str, cases: &[(impl AsRef<str>, &str)]) {
    for (arguments, expected) in cases {
        let query = format!("{list}({}) {{ id }}", arguments.as_ref());
        assert_eq!(ids(&api.field(&query)).join(" ").replace("0x", ""), *expected, "{query}");
    }
}

#[track_caller]
fn assert_filters(api: &Api, list: &str, cases: &[(&str, &str)]) {
    let cases = cases.iter().map(|(filter, ids)| (format!("where: {{{filter}}}"), *ids));
    assert_lists(api, list, &cases.collect_vec());
}

#[test]
fn every_kind_of_field_is_answered() {
    let (_project, api) = subgraph();
    assert_eq!(
        api.field(r#"token(id: "0xAA") { id supply price code stats { holders } home { id } pools { id } }"#),
        json!({
            "id": "0xaa", "supply": "1000000000000000000001", "price": "1", "code": "0xdead",
            "stats": {"holders": "9007199254740993"}, "home": {"id": "p"}, "pools": [{"id": "p"}],
        })
    );
    assert_eq!(
        api.field(r#"pool(id: "p") { tokens { id } last { __typename id } actions { at ... on Swap { amount } } }"#),
        json!({
            "tokens": [{"id": "0xaa"}, {"id": "0xab0b"}],
            "last": {"__typename": "Mint", "id": "10"},
            "actions": [{"at": "1704067200000001", "amount": "-9007199254740993"}, {"at": "1704153600000000"}],
        })
    );
    assert_eq!(api.field("action(id: 9) { __typename }"), json!({"__typename": "Swap"}));
    assert_eq!(api.field(r#"pool(id: "none") { id }"#), json!(null));
    assert_eq!(ids(&api.field("tokenStats_collection { id }")), ["0xaa", "0xcc"]);
    api.refuses(r#"{ token(id: "0xab0b") { home { id } } }"#, json!({}), "several rows fit");
}

#[test]
fn a_reference_may_dangle() {
    let (_project, api) = subgraph();
    assert_eq!(
        api.field(r#"pool(id: "q") { quote { id } tokens { id } }"#),
        json!({"quote": null, "tokens": [{"id": "0xab0b"}]})
    );
    assert_filters(&api, "pools", &[(r#"quote: "0x404a""#, "q"), ("quote_: {}", "p")]);
    api.refuses("{ mints { pool { id } } }", json!({}), "Mint.pool is required");
}

#[test]
fn filters_on_values_select_the_right_rows() {
    let (_project, api) = subgraph();
    let cases = [
        ("decimals: 18", "ab0b cc"),
        ("decimals: null", "dd"),
        ("decimals_not: 18", "aa"),
        ("decimals_not: null", "aa ab0b cc"),
        ("decimals_gt: 6, supply_lte: 5", "ab0b"),
        (r#"supply_gte: "1000000000000000000001""#, "aa"),
        (r#"price_lt: "1""#, "cc"),
        ("decimals_in: [6, 7]", "aa"),
        ("decimals_not_in: [6]", "ab0b cc"),
        ("decimals_in: []", ""),
        ("decimals_not_in: []", ""),
        ("isStable: false, kind_not: COIN", "cc"),
        ("isStable_in: [true], kind_in: [COIN]", "aa"),
        (r#"symbol_contains: "%""#, "cc"),
        (r#"symbol_contains_nocase: "Us""#, "aa cc"),
        (r#"symbol_not_contains: "US""#, "ab0b cc"),
        (r#"symbol_not_contains_nocase: "US""#, "ab0b"),
        (r#"symbol_starts_with: "us""#, "cc"),
        (r#"symbol_starts_with_nocase: "us""#, "aa cc"),
        (r#"symbol_not_starts_with: "us""#, "aa ab0b"),
        (r#"symbol_not_starts_with_nocase: "us""#, "ab0b"),
        (r#"symbol_ends_with: "eth""#, ""),
        (r#"symbol_ends_with_nocase: "eth""#, "ab0b"),
        (r#"symbol_not_ends_with: "eth""#, "aa ab0b cc"),
        (r#"symbol_not_ends_with_nocase: "eth""#, "aa cc"),
        (r#"id_gt: """#, "aa ab0b cc dd"),
        (r#"id_gt: "0xAB0B""#, "cc dd"),
        (r#"id_in: ["0xCC"]"#, "cc"),
        (r#"id_contains: "0x0b""#, "ab0b"),
        (r#"id_contains: "0xb0""#, ""),
        (r#"code_contains: "0xad""#, "aa"),
        (r#"code_not_contains: "0xad""#, "ab0b"),
        (r#"code_lt: "0xc0""#, "ab0b"),
        (r#"tags: ["Y"]"#, "ab0b"),
        (r#"tags_not: ["Y"]"#, "aa cc"),
        (r#"tags_contains: ["Y", "x"]"#, "aa"),
        (r#"tags_not_contains: ["x", "z"]"#, "ab0b cc"),
        (r#"tags_contains_nocase: ["y", "z"]"#, "aa ab0b"),
        (r#"tags_not_contains_nocase: ["X"]"#, "ab0b cc"),
        ("or: [{decimals: 6}, {decimals: 18, kind: SHARE}]", "aa cc"),
        ("and: [{decimals: 18}, {or: [{supply: 5}, {supply: 6}]}]", "ab0b"),
        ("or: [{decimals: 6}, {}]", "aa ab0b cc dd"),
        ("or: []", ""),
    ];
    assert_filters(&api, "tokens", &cases);
    let cases = [
        ("id_gt: 9", "10 11 100"),
        (r#"id_in: ["09", 100]"#, "9 100"),
        (r#"at: "1704067200000001""#, "9"),
        (r#"at_gte: "2024-01-03T00:00:00Z""#, "100"),
    ];
    assert_filters(&api, "actions", &cases);
    assert_filters(&api, "swaps", &[("amount: -9007199254740993", "9")]);
}

#[test]
fn filters_follow_relations() {
    let (_project, api) = subgraph();
    let cases = [
        (r#"base: "0xab0b""#, "q r"),
        (r#"base_not_in: ["0xab0b"]"#, "p"),
        ("quote: null", "r"),
        ("base_: {decimals: 6}", "p"),
        ("base_: {stats_: {holders_gt: 2}}", "p"),
        (r#"tokens: ["0xab0b", "0xaa"]"#, "p"),
        (r#"tokens_contains: ["0xab0b"]"#, "p q"),
        ("tokens_: {isStable: true}", "p"),
        ("last: 9", "q"),
        ("last_gt: 9", "p"),
        (r#"last_: {pool: "p"}"#, "p q"),
        ("recent_contains: [10]", "p"),
        ("recent_: {id_lt: 10}", "p q"),
        ("actions_: {id: 100}", "q"),
        (r#"or: [{actions_: {id: 100}}, {name: "third"}]"#, "q r"),
    ];
    assert_filters(&api, "pools", &cases);
    let cases = [(r#"pools_: {name: "first"}"#, "aa ab0b"), (r#"home_: {name: "third"}"#, "ab0b")];
    assert_filters(&api, "tokens", &cases);
    assert_filters(&api, "actions", &[(r#"pool_: {name_starts_with: "f"}"#, "9 10")]);
    api.refuses(r#"{ tokens(where: {pools: ["p"]}) { id } }"#, json!({}), "pools");
}

#[test]
fn the_id_settles_ties_and_a_list_has_a_hundred_rows_by_default() {
    let (project, api) = subgraph();
    let cases = [
        ("orderBy: decimals", "aa ab0b cc dd"),
        ("orderBy: decimals, orderDirection: desc", "dd cc ab0b aa"),
        ("orderBy: supply, skip: 1, first: 2", "cc aa"),
        ("orderBy: stats__holders", "cc aa ab0b dd"),
        ("orderDirection: desc, first: null, skip: null", "aa ab0b cc dd"),
        ("first: 0", ""),
    ];
    assert_lists(&api, "tokens", &cases);
    let cases = [
        ("orderBy: base__decimals, orderDirection: desc", "r q p"),
        ("orderBy: last", "q p r"),
        ("orderBy: last__at, orderDirection: desc", "r p q"),
    ];
    assert_lists(&api, "pools", &cases);
    let cases =
        [("skip: 1", "10 11 100"), ("orderBy: pool__name, orderDirection: desc", "11 100 10 9")];
    assert_lists(&api, "actions", &cases);
    let query = "query ($by: Pool_orderBy, $way: OrderDirection = desc, $where: Pool_filter) {
        pools(orderBy: $by, orderDirection: $way, where: $where) { id } }";
    let answer = api.answer(query, json!({"by": "name", "where": {"id_not": "q"}}));
    assert_eq!(ids(&answer["data"]["pools"]), ["r", "p"]);

    project.rows("insert into swap select n, 'r', now(), 0 from generate_series(1000, 1200) n");
    let pool = api.field(r#"pool(id: "r") { actions { id } all: actions(first: 1000) { id } }"#);
    assert_eq!([ids(&pool["actions"]).len(), ids(&pool["all"]).len()], [100, 201]);
    api.refuses("{ pools(skip: -1) { id } }", json!({}), "negative");
}

#[test]
fn what_squid_lacks_is_refused_by_name() {
    let (_project, api) = subgraph();
    for (field, words) in [
        (r#"poolSearch(text: "x")"#, "full-text search"),
        ("volumes(interval: day)", "@aggregation"),
        ("pools(where: {_change_block: {number_gte: 1}})", "does not record when"),
        ("pools(block: {number: 0})", "has not reached that block"),
    ] {
        api.refuses(&format!("{{ {field} {{ id }} }}"), json!({}), words);
    }
}

#[test]
fn only_the_latest_block_is_answered_and_tables_are_served_too() {
    let project = Project::new(&with_api("dialect: thegraph", &manifest(&[TRANSFERS])));
    let chain = Chain::new(1).with_finality(5);
    chain.mine(18);
    // squid knows the hashes of only those blocks that a source has delivered.
    [1, 2].into_iter().for_each(|value| mine_values(&chain, &[value]));
    let portal = Server::portal(&chain);
    let _indexer = project.set("PORTAL_URL", &portal.url).start("process");
    project.wait_for_head("eth", &chain);
    let api = Api::start(&project, "serve");
    let [parent, head] = [19, 20].map(|at| chain.blocks()[at].hash.to_string());
    assert_eq!(
        api.field("_meta { block { number hash parentHash } hasIndexingErrors }"),
        json!({"block": {"number": 20, "hash": head, "parentHash": parent}, "hasIndexingErrors": false})
    );
    let at = |block: &str| format!("{{ transfers(first: 1000, block: {{{block}}}) {{ id }} }}");
    for block in ["number: 20", "number_gte: 3", &format!(r#"hash: "{head}""#)] {
        assert_eq!(ids(&api.data(&at(block))["transfers"]).len(), chain.transfers().len());
    }
    for (block, words) in [
        ("number: 19", "no past states"),
        (&format!(r#"hash: "{parent}""#), "no past states"),
        ("number: 21", "has not reached"),
        ("number_gte: 21", "has not reached"),
    ] {
        api.refuses(&at(block), json!({}), words);
    }
    let (mut rows, mut last) = (0, String::new());
    let page = |last: &str| {
        api.field(&format!(r#"transfers(first: 7, where: {{id_gt: "{last}"}}) {{ id }}"#))
    };
    while let page @ [.., end] = ids(&page(&last)).as_slice() {
        (rows, last) = (rows + page.len(), (*end).into());
    }
    assert_eq!(rows, chain.transfers().len());
}

#[test]
fn relations_and_numbered_ids_are_read_by_their_indexes() {
    let settings = format!("dialect: thegraph, {}", super::READS);
    let (_project, api) = serve(
        &settings,
        include_str!("subgraph.graphql"),
        "insert into token (id) select '0x' || lpad(n::text, 4, '0') from generate_series(1, 5000) n;
        insert into pool (id, name, base_id, tokens) select substr(id, 3), '', id, array[id] from token;
        insert into swap select id::int, id, now(), 0 from pool;
        select gin_clean_pending_list(oid) from pg_class where relam = (select oid from pg_am where amname = 'gin');
        analyze",
    );
    for field in [
        r#"token(id: "0x0007") { home { id } pools { id } }"#,
        r#"pool(id: "0007") { base { id } tokens { id } actions { id } }"#,
        r#"swaps(where: {pool_: {base: "0x0007"}}) { id }"#,
        "swaps(where: {id_gt: 4000}, first: 5) { id }",
    ] {
        let read = api.rows_read(field);
        assert!(read < 50, "{field} read {read} rows");
    }
}

#[test]
fn a_type_has_the_names_of_graph_node_and_of_openreader() {
    let schema = "type NFTClass1 @entity { id: ID! }";
    let (_project, api) = serve("dialect: thegraph", schema, "insert into nft_class1 values ('a')");
    for (one, list) in [("nftclass1", "nftclass1S"), ("nftClass1", "nftClass1s")] {
        assert_eq!(api.field(&format!(r#"{one}(id: "a") {{ id }}"#)), json!({"id": "a"}));
        assert_eq!(ids(&api.field(&format!("{list} {{ id }}"))), ["a"]);
    }
}
