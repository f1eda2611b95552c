//! Connections, and windows of lists.

use serde_json::{Value, json};

use super::{Api, READS, entities, ids};

fn page(api: &Api, list: &str, arguments: &str, after: &Value) -> Value {
    let parts = "edges { node { __typename id } } pageInfo { hasNextPage endCursor }";
    api.field(&format!("{list}Connection({arguments}, after: {after}) {{ {parts} }}"))
}

#[test]
fn paging_by_a_nullable_field_gives_each_row_once_and_in_order() {
    let (_project, api) = entities("cursors: keys");
    let endings = ["ASC", "DESC", "ASC_NULLS_FIRST", "DESC_NULLS_LAST"];
    let terms = [
        ("accounts", "age"),
        ("accounts", "parent_name"),
        ("accounts", "meta_big"),
        ("activities", "amount"),
    ];
    for ((list, term), ending) in itertools::iproduct!(terms, endings) {
        let order = format!(
            "orderBy: [{term}_{ending}, id_ASC{}]",
            if list == "accounts" { "" } else { ", _type_ASC" }
        );
        let (mut rows, mut after) = (vec![], Value::Null);
        for left in (0..4).rev() {
            let page = page(&api, list, &format!("{order}, first: 1"), &after);
            assert_eq!(page["pageInfo"]["hasNextPage"], left > 0, "{order}");
            rows.push(page["edges"][0]["node"].clone());
            after = page["pageInfo"]["endCursor"].clone();
        }
        assert_eq!(
            json!(rows),
            api.field(&format!("{list}({order}) {{ __typename id }}")),
            "{order}"
        );
    }
}

#[test]
fn a_cursor_is_a_row_number_or_a_place_in_its_own_order() {
    let (_project, api) = entities("cursors: keys");
    let third = page(&api, "accounts", "orderBy: name_ASC, first: 1", &json!("1"));
    assert_eq!(third["edges"][0]["node"]["id"], "b");
    let cursor = &third["pageInfo"]["endCursor"];
    let other = format!(
        "{{ accountsConnection(orderBy: name_DESC, after: {cursor}) {{ edges {{ cursor }} }} }}"
    );
    api.refuses(&other, json!({}), "no cursor of this list and order");
    assert_eq!(
        api.field("accountsConnection(first: 1, where: {age_eq: 30}) { totalCount }")["totalCount"],
        2
    );
}

#[test]
fn by_default_the_cursors_of_entities_are_row_numbers() {
    let (_project, api) = entities("");
    for list in ["accounts", "activities"] {
        let info = |after| page(&api, list, "first: 2", &after)["pageInfo"].take();
        assert_eq!(info(Value::Null), json!({"hasNextPage": true, "endCursor": "2"}));
        assert_eq!(info(json!("2")), json!({"hasNextPage": false, "endCursor": "4"}));
    }
}

#[test]
fn a_deep_page_reads_as_few_rows_as_the_first() {
    let (project, api) = entities(&format!("cursors: keys, {READS}"));
    project.rows(
        "insert into account (id, age, balance) select 'n' || n, n, 0 from generate_series(1, 10000) n;
        insert into transfers select 'eth', n / 10, now(), '', n % 10, '', '', '', 0 from generate_series(1, 10000) n;
        analyze",
    );
    let orders = [
        ("transfers", "[blockNumber_DESC, logIndex_DESC]"),
        ("transfers", "[]"),
        ("accounts", "id_ASC"),
        ("accounts", "age_ASC"),
        ("accounts", "age_DESC_NULLS_LAST"),
    ];
    for (list, order) in orders {
        let arguments = format!("orderBy: {order}, first: 10");
        let cursor = &page(&api, list, &arguments, &json!("5000"))["pageInfo"]["endCursor"];
        let deep =
            format!("{list}Connection({arguments}, after: {cursor}) {{ edges {{ cursor }} }}");
        let read = api.rows_read(&deep);
        assert!((10..50).contains(&read), "{list} by {order} read {read} rows");
    }
}

#[test]
fn nested_lists_have_no_hidden_limit() {
    let (project, api) = entities("");
    project.rows("insert into account (id, balance, parent_id) select n, n, 'd' from generate_series(1, 150) n");
    let account = api.field(
        r#"accountById(id: "d") { children { id } late: children(orderBy: balance_ASC, offset: 120, limit: 2) { id } }"#,
    );
    assert_eq!((ids(&account["children"]).len(), ids(&account["late"])), (150, vec!["121", "122"]));
}
