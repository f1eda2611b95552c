//! Schema files that use the corners of OpenReader's dialect.

use serde_json::json;

use super::{ids, serve, with_schema};

#[test]
fn a_relation_may_have_an_id_field_and_lack_a_foreign_key() {
    let (_project, api) = serve(
        "",
        "type Pet @entity { ownerId: Int owner: Pet @disableForeignKeyConstraint }",
        "insert into pet values ('9', '10'), ('10', '404'), ('11', '9')",
    );
    assert_eq!(
        api.field("pets(where: {ownerId_gt: 9}, orderBy: ownerId_ASC) { ownerId owner { id } }"),
        json!([{"ownerId": 10, "owner": {"id": "10"}}, {"ownerId": 404, "owner": null}])
    );
}

#[test]
fn an_interface_may_be_narrowed_and_may_list_entities() {
    let (_project, api) = serve(
        "",
        r#"interface Deal @query { id: ID! note: String tags: [Int] legs: [Leg!] }
        type Sale implements Deal @entity { note: String! tags: [Int!]! legs: [Leg!]! @derivedFrom(field: "sale") }
        type Gift implements Deal @entity { note: String tags: [Int] legs: [Leg!]! @derivedFrom(field: "gift") }
        type Leg @entity { sale: Sale gift: Gift }"#,
        "insert into sale values ('s', 'x', '{}'); insert into gift values ('g'); insert into leg values ('l', 's')",
    );
    assert_eq!(
        api.field("deals(orderBy: note_ASC) { note legs { id } }"),
        json!([{"note": "x", "legs": [{"id": "l"}]}, {"note": null, "legs": []}])
    );
    assert_eq!(ids(&api.field("deals(where: {legs_none: {}}) { id }")), ["g"]);
    let kinds = |name: &str| {
        let ty = api.field(&format!(r#"__type(name: "{name}") {{ name fields {{ name type {{ kind ofType {{ kind ofType {{ kind }} }} }} }} }}"#));
        [1, 2].map(|at| ty["fields"][at]["type"]["kind"].clone())
    };
    assert_eq!(kinds("Deal"), ["SCALAR", "LIST"]);
    assert_eq!(kinds("Sale"), ["NON_NULL", "NON_NULL"]);
}

#[test]
fn the_apis_names_give_way_to_the_entities() {
    let names = ["Subscription", "SquidGame", "Stat", "Stats", "StatEdge", "StatAggregateGroupBy"];
    let (_project, api) = serve(
        "",
        &names.map(|name| format!("type {name} @entity {{ id: ID! }}")).join("\n"),
        "insert into subscription values ('a'); insert into squid_game values ('b');
        insert into stat values ('c'); insert into stats values ('d')",
    );
    for (list, id) in [("subscriptions", "a"), ("squidGames", "b"), ("stats_", "c"), ("stats", "d")]
    {
        assert_eq!(ids(&api.field(&format!("{list} {{ id }}"))), [id]);
    }
    assert_eq!(
        api.field("statsConnection_ { edges { ... on StatEdge_ { node { id } } } }"),
        json!({"edges": [{"node": {"id": "c"}}]})
    );
}

#[test]
fn migrate_refuses_what_serve_would_with_every_mistake() {
    let project =
        with_schema("", "type PageInfo @entity { id: ID! }\ntype Pool @entity { fee: Bigint }");
    project
        .run("migrate")
        .fails(2, &["2 mistakes", "schema.graphql:1", "PageInfo", "schema.graphql:2", "Bigint"]);
}

#[test]
fn a_text_that_becomes_a_relation_gets_the_collation_of_ids() {
    let project = with_schema("", "type Pet @entity { ownerId: String }");
    project.run("migrate").succeeds();
    project.edit("schema.graphql", "ownerId: String", "owner: Pet @disableForeignKeyConstraint");
    project.run("migrate").succeeds();
    let collation =
        "select collation_name from information_schema.columns where column_name = 'owner_id'";
    assert_eq!(project.rows(collation), ["C"]);
}
