//! IDLs and the Borsh data that they describe, sound and hostile.

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use super::{
    Definition, Idl,
    borsh::{MAX_JSON_BYTES, Reader},
};
use crate::{
    chain::Misfit,
    model::table::{Rows, Table},
    support::testing::seeded,
};

/// An instruction with one argument of the type `ty`.
fn instruction(ty: Value, types: Value) -> Result<Definition, String> {
    let entry = json!({"name": "go", "discriminator": [1], "args": [{"name": "it", "type": ty}]});
    Idl::parse(&json!({"instructions": [entry], "types": types}).to_string())?
        .definition("instructions", 0)
}

/// The cells as text.
fn read(definition: &Definition, bytes: &[u8]) -> Result<Vec<String>, Misfit> {
    let (mut table, mut rows) = (Table::for_test(), Rows::default());
    table.columns.extend(definition.fields.iter().map(|(name, ty)| ty.column(name)));
    let mut reader = Reader::new(bytes, &definition.layout);
    let row = rows.push(&table, "", 0, |row| {
        definition.fields.iter().try_for_each(|(_, ty)| reader.write(ty, row))
    })?;
    Ok(row.cells(&table).skip(2).map(|cell| cell.to_string()).collect())
}

fn of(name: &str, generics: &[Value]) -> Value {
    let generics: Vec<_> = generics.iter().map(|ty| json!({"kind": "type", "type": ty})).collect();
    json!({"defined": {"name": name, "generics": generics}})
}

#[test]
fn reads_each_kind_of_type() {
    let types = json!([
        {"name": "Side", "type": {"kind": "enum", "variants": [{"name": "Bid"}, {"name": "Ask", "fields": ["u8", "i64"]}]}},
        {"name": "Chain", "type": {"kind": "struct", "fields": [{"name": "next", "type": {"option": of("Chain", &[])}}]}},
        {"name": "Price", "type": {"kind": "type", "alias": "u16"}},
        {
            "name": "Many",
            "generics": [{"kind": "type", "name": "T"}, {"kind": "const", "name": "N", "type": "usize"}],
            "type": {"kind": "struct", "fields": [{"name": "all", "type": {"array": [{"generic": "T"}, {"generic": "N"}]}}]},
        },
    ]);
    let many = json!([{"kind": "type", "type": "bool"}, {"kind": "const", "value": "2"}]);
    for (ty, hex, expected) in [
        (json!("i8"), "80", "-128"),
        (json!("u64"), "ffffffffffffffff", "18446744073709551615"),
        (json!("i128"), "feffffffffffffffffffffffffffffff", "-2"),
        (json!("f32"), "0000c03f", "1.5"),
        (json!("string"), "02000000c3a9", "é"),
        (json!("bytes"), "02000000abcd", "0xabcd"),
        (json!("pubkey"), &"00".repeat(32), &"1".repeat(32)),
        (json!({"coption": "u8"}), "0100000007", "7"),
        (json!({"vec": {"option": "u32"}}), "02000000000105000000", "[null,5]"),
        (json!({"tuple": ["u8", of("Side", &[])]}), "0700", r#"{"0":7,"1":{"Bid":{}}}"#),
        (json!({"hashMap": ["u8", "bool"]}), "010000000701", r#"[{"0":7,"1":true}]"#),
        (of("Side", &[]), "0102ffffffffffffffff", r#"{"Ask":{"0":2,"1":"-1"}}"#),
        (of("Chain", &[]), "0100", r#"{"next":{"next":null}}"#),
        (of("Price", &[]), "0001", "256"),
        (json!({"defined": {"name": "Many", "generics": many}}), "0100", r#"{"all":[true,false]}"#),
    ] {
        let definition = instruction(ty.clone(), types.clone()).unwrap();
        let bytes = const_hex::decode(hex).unwrap();
        assert_eq!(read(&definition, &bytes), Ok(vec![expected.to_owned()]), "{ty}");
        assert!(read(&definition, &bytes[..bytes.len() - 1]).is_err(), "{ty} cut short");
    }
}

#[test]
fn a_struct_argument_may_end_between_its_members() {
    let members = |fields| json!({"kind": "struct", "fields": fields});
    let types = json!([
        {"name": "Pair", "type": members(json!(["u8", "u16"]))},
        {"name": "Args", "type": members(json!([{"vec": of("Pair", &[])}, of("Pair", &[]), "bool"]))},
    ]);
    let definition = instruction(of("Args", &[]), types).unwrap();
    let (ty, mut table) = (&definition.fields[0].1, Table::for_test());
    table.columns.push(ty.column("it"));
    for (bytes, expected) in [
        (&[][..], Some("null")),
        (&[0, 0, 0, 0, 7], Some(r#"{"0":[],"1":{"0":7,"1":null},"2":null}"#)),
        (&[0, 0, 0, 0, 7, 1], None),
        // A list's length promises whole items.
        (&[1, 0, 0, 0, 7], None),
    ] {
        let (mut reader, mut rows) = (Reader::new(bytes, &definition.layout), Rows::default());
        let row = rows.push(&table, "", 0, |row| reader.write_if_any(ty, row)).ok();
        assert_eq!(
            row.map(|row| row.cells(&table).last().unwrap().to_string()).as_deref(),
            expected
        );
    }
}

#[test]
fn an_old_idl_stays_old_when_it_is_given_an_address() {
    let idl = json!({
        "address": "11111111111111111111111111111111",
        "instructions": [{"name": "swapV2", "args": []}],
        "events": [{"name": "Done", "fields": [{"name": "side", "type": {"defined": "Side"}}]}],
        "types": [{"name": "Side", "type": {"kind": "enum", "variants": [{"name": "GoLong"}]}}],
    });
    let idl = Idl::parse(&idl.to_string()).unwrap();
    assert_eq!(
        const_hex::encode(&idl.definition("instructions", 0).unwrap().discriminators[0]),
        "2b04ed0b1ac91e62"
    );
    assert_eq!(read(&idl.definition("events", 0).unwrap(), &[0]).unwrap(), [r#"{"goLong":{}}"#]);
}

#[test]
fn aliases_that_double_at_each_step_are_refused() {
    let t = || json!({"generic": "T"});
    let alias = |n: usize, body| json!({"name": format!("A{n}"), "generics": [{"name": "T"}], "type": {"alias": body}});
    let doubled =
        |n: usize| alias(n, of(&format!("A{}", n - 1), &[of(&format!("A{}", n - 1), &[t()])]));
    // One grows in depth, the other only in the time that it takes.
    for innermost in [json!({"option": t()}), t()] {
        let types = (1..=28).map(doubled).chain([alias(0, innermost)]).collect();
        assert!(instruction(of("A28", &[json!("u8")]), types).unwrap_err().contains("too many"));
    }
}

#[test]
fn billions_of_empty_values_are_a_misfit() {
    let definition = instruction(json!({"vec": {"array": ["u8", 0]}}), json!([])).unwrap();
    assert!(read(&definition, &[0xff; 4]).unwrap_err().0.contains("too many"));
}

const NAMES: &[&str] = &["A", "B", "C"];

fn any_type() -> impl Strategy<Value = Value> {
    let primitives = &[
        "bool", "u8", "i16", "u64", "i128", "i256", "f32", "f64", "bytes", "string", "pubkey",
    ][..];
    let leaf = prop_oneof![
        8 => select(primitives).prop_map(Value::from),
        2 => select(NAMES).prop_map(|name| json!({"defined": name})),
        1 => Just(json!({"generic": "T"})),
    ];
    leaf.prop_recursive(4, 16, 3, |inner| {
        prop_oneof![
            (select(&["option", "coption", "vec"][..]), inner.clone())
                .prop_map(|(form, ty)| json!({form: ty})),
            (inner.clone(), select(&[0, 1, 3, u64::MAX][..]))
                .prop_map(|(ty, length)| json!({"array": [ty, length]})),
            (select(&["tuple", "hashMap"][..]), vec(inner.clone(), 0..3))
                .prop_map(|(form, all)| json!({form: all})),
            (select(NAMES), inner).prop_map(|(name, ty)| of(name, &[ty])),
        ]
    })
}

fn any_idl() -> impl Strategy<Value = Value> {
    let body = prop_oneof![
        vec(any_type(), 0..3).prop_map(|fields| json!({"kind": "struct", "fields": fields})),
        vec(any_type(), 0..3).prop_map(
            |fields| json!({"kind": "enum", "variants": [{"name": "\0"}, {"fields": fields}]})
        ),
        any_type().prop_map(|alias| json!({"kind": "type", "alias": alias})),
    ];
    (vec(any_type(), 1..3), vec(body, NAMES.len())).prop_map(|(args, bodies)| {
        let declare = |(name, body)| json!({"name": name, "generics": [{"name": "T"}], "type": body});
        let types: Value = NAMES.iter().zip(bodies).map(declare).collect();
        let accounts = json!([{"name": "group", "accounts": [{"name": "member"}]}]);
        let go = json!({"name": "go", "discriminant": {"type": "u8", "value": 1}, "args": args, "accounts": accounts});
        json!({"instructions": [go], "events": [{"name": "A", "discriminator": [1]}], "types": types})
    })
}

/// Puts `junk` in the place that `path` leads to.
fn spoil(value: &mut Value, path: &[usize], junk: Value) {
    let mut children: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        _ => vec![],
    };
    match path.split_first() {
        Some((step, rest)) if !children.is_empty() => {
            spoil(children.swap_remove(step % children.len()), rest, junk);
        }
        _ => *value = junk,
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_idl_and_any_data_give_a_bounded_row_or_an_error(
        mut idl in any_idl(),
        spoilt in vec((vec(0..12usize, 2..9), select(vec![json!(null), json!(-1), json!("u0"), json!([]), json!({})])), 0..2),
        bytes in vec(prop_oneof![6 => Just(0u8), 2 => Just(1), 1 => any::<u8>()], 0..200),
    ) {
        spoilt.into_iter().for_each(|(path, junk)| spoil(&mut idl, &path, junk));
        let Ok(idl) = Idl::parse(&idl.to_string()) else { return Ok(()) };
        let all = ["instructions", "events"].map(|group| (0..idl.names(group).len()).map(move |at| (group, at)));
        for definition in all.into_iter().flatten().flat_map(|(group, at)| idl.definition(group, at)) {
            for (cell, (_, ty)) in read(&definition, &bytes).into_iter().flatten().zip(&definition.fields) {
                prop_assert!(cell.len() < 2 * MAX_JSON_BYTES && !cell.contains('\0'));
                if ty.column("").ty == crate::model::table::ColumnType::Json {
                    // `jsonb` refuses this escape.
                    prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(&cell).is_ok() && !cell.contains("\\u0000"), "{cell}");
                }
            }
        }
    }
}
