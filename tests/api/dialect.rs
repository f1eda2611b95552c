//! Entities, in OpenReader's dialect.

use itertools::Itertools;
use serde_json::json;

use super::{entities, ids};

#[test]
fn every_kind_of_field_is_answered() {
    let (_project, api) = entities("");
    let fields = "name age score active balance price createdAt code extra kind tags";
    let expected = json!({
        "name": "Ann \"A\" 100%", "age": 30, "score": 1.5, "active": true, "balance": "9", "price": "1.5",
        "createdAt": "2024-02-29T12:00:00.123000Z", "code": "0xdead", "extra": {"a": [1, 2]}, "kind": "PLAIN",
        "tags": ["x", "y"],
    });
    assert_eq!(api.field(&format!(r#"accountById(id: "0") {{ {fields} }}"#)), expected);
    let nested = "accounts(orderBy: id_ASC, limit: 3) {
        parent { id } profile { bio } meta { friend { name } } owner { __typename ... on Org { size } } }";
    let expected = json!([
        {"parent": null, "profile": null, "meta": {"friend": {"name": "bob"}}, "owner": {"__typename": "User"}},
        {"parent": {"id": "0"}, "profile": {"bio": "hi"}, "meta": {"friend": null}, "owner": {"__typename": "Org", "size": 3}},
        {"parent": {"id": "0"}, "profile": null, "meta": null, "owner": null},
    ]);
    assert_eq!(api.field(nested), expected);
    let mixed = "activities(orderBy: [amount_DESC_NULLS_LAST, _type_ASC], limit: 3) { amount ... on Burn { reason } }";
    let expected = json!([{"amount": "20", "reason": null}, {"amount": "5", "reason": "fee"}, {"amount": "5"}]);
    assert_eq!(api.field(mixed), expected);
}

#[test]
fn filters_select_the_right_rows() {
    let (_project, api) = entities("");
    for (filter, expected) in [
        ("age_eq: null", "bd"),
        ("age_not_eq: null", "0c"),
        ("parent_isNull: true", "0"),
        ("profile_isNull: false", "b"),
        ("balance_gt: 0, balance_lte: \"10\"", "0b"),
        ("balance_eq: 1000000000000000000001", "c"),
        ("balance_eq: 1000000000000000000000", ""),
        ("price_eq: 0.123456789012345678901", "b"),
        ("score_lt: 1000000000000000000000", "0"),
        ("balance_not_in: [9, 10]", "cd"),
        ("name_contains: \"%\"", "0"),
        ("name_containsInsensitive: \"BO\"", "b"),
        ("name_not_startsWith: \"b\", name_endsWith: \"0%\"", "0"),
        ("createdAt_gt: \"2024-02-29T13:00:00+02:00\"", "0"),
        ("code_eq: \"0xDEAD\"", "0"),
        ("kind_in: [SAFE]", "b"),
        ("extra_jsonContains: {a: [2]}", "0"),
        ("extra_jsonContains: {b: 100000000000000000001}", "b"),
        ("extra_jsonHasKey: \"b\"", "b"),
        ("tags_containsAll: [\"x\", \"y\"]", "0"),
        ("tags_containsAny: \"y\"", "0d"),
        ("tags_containsNone: [\"x\"]", "bd"),
        ("meta: {big_gt: 9}", "0"),
        ("meta: {big_isNull: true}", "cd"),
        ("meta: {friend: {name_eq: \"bob\"}}", "0"),
        ("owner: {isTypeOf_eq: \"Org\", size_gte: 3}", "b"),
        ("parent: {parent: {id_eq: \"0\"}}", "d"),
        ("children_some: {age_eq: 30}", "0"),
        ("children_every: {age_eq: 30}", "cd"),
        ("children_none: {}", "cd"),
        ("age_eq: 30, AND: [{balance_gt: 9}], OR: [{id_eq: \"d\"}]", "cd"),
    ] {
        let rows = api.field(&format!("accounts(where: {{{filter}}}, orderBy: id_ASC) {{ id }}"));
        assert_eq!(ids(&rows).concat(), expected, "{filter}");
    }
}

#[test]
fn big_numbers_are_strings_that_sort_as_numbers() {
    let (_project, api) = entities("");
    let expected = json!([{"balance": "-1"}, {"balance": "9"}, {"balance": "10"}, {"balance": "1000000000000000000001"}]);
    assert_eq!(api.field("accounts(orderBy: balance_ASC) { balance }"), expected);
    assert_eq!(ids(&api.field("accounts(orderBy: meta_big_ASC, limit: 2) { id }")), ["b", "0"]);
}

#[test]
fn a_checksummed_address_finds_an_entity() {
    let (project, api) = entities("");
    let address = "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48";
    let id = format!("eth-{}", address.to_lowercase());
    project.rows(&format!("insert into mint (id) values ('{id}')"));
    assert_eq!(api.field(&format!(r#"mintById(id: "eth-{address}") {{ id }}"#))["id"], id);
    assert_eq!(
        ids(&api.field(&format!(r#"mints(where: {{id_endsWith: "{address}"}}) {{ id }}"#))),
        [&id]
    );
    project.rows(&format!("update account set tags = '{{x, {id}}}' where id = 'b'"));
    for (filter, expected) in [("All", "b"), ("Any", "0b"), ("None", "d")] {
        let filter = format!(r#"tags_contains{filter}: ["x", "eth-{address}"]"#);
        let rows = api.field(&format!("accounts(where: {{{filter}}}, orderBy: id_ASC) {{ id }}"));
        assert_eq!(ids(&rows).concat(), expected, "{filter}");
    }
}

#[test]
fn a_big_int_that_a_mapping_has_divided_is_still_a_whole_number() {
    let (project, api) = entities("");
    project.rows("update account set balance = balance / 2");
    let expected = json!([{"balance": "4"}, {"balance": "5"}]);
    assert_eq!(api.field("accounts(orderBy: id_ASC, limit: 2) { balance }"), expected);
}

#[test]
fn every_ordering_in_the_schema_works() {
    let (_project, api) = entities("");
    for (ty, list, selection) in [
        ("Account", "accounts", "id"),
        ("Profile", "profiles", "id"),
        ("Activity", "activities", "id"),
        ("Transfer", "transfers", "id"),
        ("AccountAggregate", "accountsAggregate", "count"),
    ] {
        let known =
            api.field(&format!(r#"__type(name: "{ty}OrderByInput") {{ enumValues {{ name }} }}"#));
        let orderings = known["enumValues"]
            .as_array()
            .unwrap()
            .iter()
            .map(|value| value["name"].as_str().unwrap());
        let fields = orderings.map(|name| {
            let key = name.strip_prefix("key_").and_then(|key| key.split('_').next());
            let grouping = key.map(|key| format!("groupBy: {key}")).unwrap_or_default();
            format!("{name}: {list}(orderBy: {name} {grouping}) {{ {selection} }}")
        });
        let answers = api.data(&format!("{{ {} }}", fields.format(" ")));
        assert_eq!(
            answers.as_object().unwrap().len(),
            known["enumValues"].as_array().unwrap().len()
        );
    }
}

#[test]
fn aggregates_group_and_give_way_to_an_entity_of_their_name() {
    let (_project, api) = entities("");
    let groups = "accountsAggregate(groupBy: parentId, orderBy: count_DESC, limit: 1) {
        key { parentId } count sum { balance } min { balance } max { age } avg { age } }";
    let expected = json!([{
        "key": {"parentId": "0"}, "count": 2, "sum": {"balance": "1000000000000000000011"}, "min": {"balance": "10"},
        "max": {"age": 30}, "avg": {"age": "30"},
    }]);
    assert_eq!(api.field(groups), expected);
    let both = json!({"mintsAggregate": [{"count": 2}], "mintAggregates": []});
    assert_eq!(api.data("{ mintsAggregate { count } mintAggregates { total } }"), both);
}

#[test]
fn a_mistake_is_refused_and_never_taken_for_no_filter() {
    let (_project, api) = entities("");
    let optional = "query($id: String) { accounts(where: {id_eq: $id}) { id } }";
    assert_eq!(ids(&api.answer(optional, json!({}))["data"]["accounts"]).len(), 4);
    for (query, words) in [
        ("query($id: String!) { accounts(where: {id_eq: $id}) { id } }", "$id is a String!"),
        ("query($id: String) { accounts(where: {id_eq: $id, kind_eq: ODD}) { id } }", "ODD"),
        ("{ accounts(where: \"b\") { id } }", "a filter looks like"),
        ("{ accounts(where: {balance_eq: \"1.5\"}) { id } }", "not a valid BigInt"),
        ("{ accounts(limit: -1) { id } }", "negative"),
        ("{ accounts { id ... on Account { id: name } } }", "use an alias"),
        ("{ accounts { ", "not GraphQL"),
    ] {
        api.refuses(query, json!({}), words);
    }
}
