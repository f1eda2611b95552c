//! Schema files, and the tables or faults that they give.

use itertools::Itertools;

use super::*;

#[test]
fn names_and_types_are_the_sdks() {
    let text = "type ERC20Pool @entity { owner: Account! amount0USD: BigDecimal tags: [String!]! \
                grid: [[Int]] }
                    type Account @entity { id: ID! pools: [ERC20Pool!]! @derivedFrom(field: \
                \"owner\") }";
    let tables = Schema::parse(text).unwrap().tables();
    let columns = tables[0]
        .columns
        .iter()
        .map(|column| format!("{} {}", column.name, column.sql_type))
        .join(", ");
    assert_eq!((tables[0].name.as_str(), tables[1].columns.len()), ("erc20_pool", 1));
    assert_eq!(columns, "id text, owner_id text, amount0_usd numeric, tags text[], grid jsonb");
    assert_eq!(tables[0].indexes[0].columns, ["owner_id"]);
}

#[test]
fn faults_name_their_line_and_remedy() {
    for (text, line, words) in [
        ("type A @entity {\n b: [[A!]]!\n}", 2, "@derivedFrom"),
        ("type A @entity {\n b: [A!] @derivedFrom(field: \"c\") }", 2, "no field `c: A`"),
        ("interface I { b: Int }\ntype A @entity { i: I }", 2, "no entity implements I"),
        ("type A @entity {\n\n b: Bigint\n}", 3, "BigInt"),
        ("type A @entity { fooBar: Int foo_bar: Int }", 1, "`foo_bar`"),
        ("type A @entity {\n id: Int! }", 2, "id: ID!"),
        ("type A @entity {\n id ID! }", 2, "not GraphQL"),
        ("type A @entity { xmin: Int }", 1, "`xmin`"),
        ("type A @entity { __b: Int }", 1, "`__b`"),
        ("type SquidUndo @entity { b: Int }", 1, "squid's own"),
        ("type A @entity { b: Int }\ntype AWhereInput @entity { b: Int }", 2, "AWhereInput"),
        ("interface I { b: Int }\ntype A implements I @entity {\n b: [Int] }", 3, "is Int in I"),
    ] {
        let fault = Schema::parse(text).unwrap_err().remove(0);
        assert!(fault.line == line && fault.message.contains(words), "{fault:?}");
    }
}

#[test]
fn all_mistakes_are_reported_and_none_twice() {
    let text = "type Query @entity { a: [ Int\n ] }
        type B @entity @index(fields: [\"lost\"]) { lost: Nothing
          c: Int @foo }
        type C implements Absent @entity { id: ID }";
    let faults = Schema::parse(text).unwrap_err();
    assert_eq!(faults.iter().map(|fault| fault.line).collect_vec(), [1, 3, 4, 5, 5], "{faults:?}");
}

#[test]
fn an_id_beside_its_relation_is_one_column() {
    let text = "type Pet @entity { ownerId: Int! @index owner: Pet
        vetId: String vet: Pet @disableForeignKeyConstraint }";
    let table = Schema::parse(text).unwrap().tables().remove(0);
    let columns = table.columns[1..]
        .iter()
        .map(|it| (it.name.as_str(), it.sql_type.as_str(), it.nullable, it.references.as_deref()));
    assert_eq!(
        columns.collect_vec(),
        [("owner_id", "text", false, Some("pet")), ("vet_id", "text", true, None)]
    );
    assert_eq!(
        table.indexes.iter().map(|it| it.columns.join(",")).collect_vec(),
        ["owner_id", "vet_id"]
    );
}

#[test]
fn takes_all_of_graphql_and_ignores_what_no_entity_uses() {
    let text = format!(
        r#"extend type SquidGame {{ {}: Int }}
        directive @note(text: String) on FIELD_DEFINITION
        type SquidGame @entity {{ "[ a ]" kinds: [ Kind ! ] ! @note(text: "x !") @deprecated }}
        enum Kind {{ nullified trueish }}
        extend enum Kind {{ other }}
        input Filter {{ kind: Kind }}
        type Query {{ games: [SquidGame!]! }}"#,
        "x".repeat(70)
    );
    let schema = Schema::parse(&text).unwrap();
    let table = schema.tables().remove(0);
    let columns = table.columns.iter().map(|column| column.name.as_str()).collect_vec();
    assert_eq!(
        (table.name.as_str(), columns),
        ("squid_game", vec!["id", "kinds", &"x".repeat(63)])
    );
    assert!(
        matches!(&schema.types["Kind"].shape, Shape::Enum(all) if *all == ["nullified", "trueish", "other"])
    );
    assert_eq!(schema.unused, ["Filter", "Query"]);
}

#[test]
fn a_subgraphs_types_have_columns_and_give_way_to_the_users() {
    let columns = |text: &str| {
        let table = Schema::parse(text).unwrap().tables().remove(0);
        let column = |it: &EntityColumn| format!("{} {} {:?}", it.name, it.sql_type, it.references);
        table.columns.iter().map(column).join(", ")
    };
    assert_eq!(
        columns(
            "type A implements I @entity(immutable: true) { id: Bytes! n: Int8 at: Timestamp all: \
             [A!]! one: I }
            interface I { id: Bytes! }"
        ),
        "id text None, n bigint None, at timestamp with time zone None, all text[] None, one_id \
         text None"
    );
    assert_eq!(
        columns("type A @entity { at: Timestamp } type Timestamp @entity { id: ID! }"),
        "id text None, at_id text Some(\"timestamp\")"
    );
}
