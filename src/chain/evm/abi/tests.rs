//! Signatures and ABI files, in each spelling.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn abi(file: &Value) -> AbiFile {
    AbiFile::parse(&file.to_string()).unwrap()
}

/// The end of each table's name.
fn parts(file: &Value, kind: EntryKind) -> Vec<String> {
    abi(file).whole(kind, true).tables.into_iter().map(|(part, _)| part).collect()
}

#[test]
fn reads_the_signatures_of_other_tools() {
    for (text, declaration) in [
        (
            "Sent(indexed address,indexed (bool,uint),bytes)",
            "Sent(address indexed, (bool, uint256) indexed, bytes)",
        ),
        (
            "Set(String[64] s, DynArray[Bytes[8], 3] l, decimal d)",
            "Set(string s, bytes[] l, fixed168x10 d)",
        ),
        ("Set(ufixed a, /* wei */ uint b // last\n)", "Set(ufixed128x18 a, uint256 b)"),
        (
            "enum Side { A, B } struct Leg { Side side; } event Lib.Set(Lib.Leg[] legs) anonymous;",
            "Set((uint8 side)[] legs) anonymous",
        ),
    ] {
        assert_eq!(Entry::parse(EntryKind::Event, text).unwrap().declaration(), declaration);
    }
}

#[test]
fn reads_the_types_of_other_compilers() {
    let inputs = json!([
        {"name": null, "type": "(address,uint256)[]", "components": null},
        {"name": "rate", "type": "fixed168x10", "unit": "1/sec"},
        {"name": "side", "type": "Book.Side[2]", "internalType": "enum Book.Side[2]"},
        {"name": "coin", "type": "ICoin", "internalType": "contract ICoin"},
    ]);
    let file = abi(&json!([{"type": "Event", "name": "E", "inputs": inputs, "outputs": null}]));
    assert_eq!(
        file.find(EntryKind::Event, "E").unwrap().canonical(),
        "E((address,uint256)[],fixed168x10,uint8[2],address)"
    );
}

#[test]
fn finds_the_list_in_each_kind_of_file() {
    let list = json!([{"type": "event", "name": "Paused"}]);
    let text = list.to_string();
    for file in [
        list.clone(),
        list[0].clone(),
        json!(text),
        json!([list, list]),
        json!({"abi": list, "metadata": {"output": {"abi": ["event Other()"]}}}),
        json!({"result": text}),
        json!({"result": [{"ABI": text}]}),
        json!({"compilerOutput": {"abi": list}}),
        json!({"interface": text}),
        json!({"metadata": json!({"output": {"abi": list}}).to_string()}),
        json!({"contracts": {"a.sol:A": {"abi": text}, "a.sol:IA": {"abi": text}}}),
        json!({"output": {"contracts": {"a.sol": {"Lib": {"abi": []}, "A": {"abi": list}}}}}),
        json!({"a.vy": {"abi": list}, "version": "0.3.10"}),
        json!({"abi": {"entrys": list}}),
    ] {
        assert_eq!(parts(&file, EntryKind::Event), ["paused"], "{file}");
    }
    let deep = format!(r#"{{"ast": {}{}, "abi": {list}}}"#, "[".repeat(900), "]".repeat(900));
    assert!(AbiFile::parse(&deep).unwrap().find(EntryKind::Event, "Paused").is_ok());
    assert!(
        AbiFile::parse(r#"{"result": "not verified"}"#)
            .is_err_and(|why| why.contains("says `not verified`"))
    );
}

#[test]
fn an_event_is_one_table_for_each_layout_and_is_picked_by_it() {
    let file = json!([
        "event Transfer(address indexed from, address indexed to, uint256 value)",
        "event Transfer(address indexed src, address indexed dst, uint256 wad)",
        "event Transfer(address indexed from, address indexed to, uint256 indexed id)",
        "event Owned(address a)",
        "event Owned(address b)",
    ]);
    assert_eq!(
        parts(&file, EntryKind::Event),
        ["transfer_ddf252ad_110", "transfer_ddf252ad_111", "owned"]
    );
    let last = |wanted| {
        abi(&file).find(EntryKind::Event, wanted).map(|mut it| it.inputs.pop().unwrap().name)
    };
    assert_eq!(last("Transfer(indexed address,indexed address,uint256)").unwrap(), "value");
    assert_eq!(last("Transfer(address indexed, address indexed, uint indexed)").unwrap(), "id");
    assert_eq!(last("Owned").unwrap(), "a");
    assert!(last("Transfer(address,address,uint256)").unwrap_err().contains("uint256 indexed id"));
}

#[test]
fn views_get_no_table_and_rename_none() {
    let file = json!([
        {"name": "pay", "constant": false},
        {"type": "function", "name": "owner", "constant": true},
        {"type": "function", "name": "owner", "inputs": [{"type": "address"}]},
        {"type": "function", "name": "pay", "inputs": [{"type": "bool"}], "stateMutability": "view"},
        "function total() view returns (uint) @2100",
    ]);
    assert_eq!(parts(&file, EntryKind::Function), ["pay", "owner_666e1b39"]);
    assert_eq!(
        abi(&file).whole(EntryKind::Function, true).optional,
        ["pay", "owner_8da5cb5b", "total"]
    );
}

#[test]
fn what_cannot_be_decoded_is_left_out_by_name() {
    let file = abi(&json!([
        "event Fine()",
        "event Odd(Missing m)",
        "event Note(bytes4 indexed a, uint b) anonymous",
        "event Memo(bytes32 indexed a, bytes b) anonymous",
        "event Bare(uint a) anonymous",
    ]));
    for (names_contract, kept, named) in [
        (true, &["fine", "bare"][..], &["Odd", "Note", "Memo"][..]),
        (false, &["fine"], &["Odd", "Note", "Memo", "Bare"]),
    ] {
        let whole = file.whole(EntryKind::Event, names_contract);
        assert_eq!(whole.tables.iter().map(|(part, _)| part).collect_vec(), kept);
        assert_eq!(whole.warnings.len(), named.len());
        assert!(whole.warnings.iter().zip(named).all(|(warning, name)| warning.contains(name)));
    }
}

#[test]
fn reads_solidity_source() {
    let text = "event Note(\n address payable indexed author, uint[] numbers,\n tuple(address \
                owner, (bool) b)[2] detail);";
    let entry = Entry::parse(EntryKind::Event, text).unwrap();
    assert_eq!(entry.canonical(), "Note(address,uint256[],(address,(bool))[2])");
    assert_eq!(
        entry.declaration(),
        "Note(address indexed author, uint256[] numbers, (address owner, (bool) b)[2] detail)"
    );
    let function = Entry::parse(
        EntryKind::Function,
        "function symbol() external view returns (string memory)",
    )
    .unwrap();
    assert_eq!(
        (function.sighash().as_str(), &function.outputs[0].ty),
        ("0x95d89b41", &Type::String)
    );
}

#[test]
fn says_what_is_wrong() {
    let deep = format!("E({}bool{})", "(".repeat(5000), ")".repeat(5000));
    let doubled = (0..30).map(|n| format!("struct S{n} {{ S{0} a; S{0} b; }}", n + 1));
    let doubling = doubled.collect::<String>() + "struct S30 { bool a; } E(S0 s)";
    for (text, cause) in [
        ("E(Order order)", "`Order` is not"),
        ("E(bool a b)", "found `b`"),
        ("struct A { A next; } E(A a)", "nested"),
        (&doubling, "10000 parameters"),
        (&deep, "nested"),
    ] {
        assert!(Entry::parse(EntryKind::Event, text).unwrap_err().contains(cause), "{cause}");
    }
}

proptest! {
    #![proptest_config(crate::support::testing::seeded())]
    #[test]
    fn what_parses_prints_and_parses_again(text in r"E\(((\(|\)|,|\[\]|\[2\]|uint8|bytes| a| indexed|é))*\)") {
        if let Ok(entry) = Entry::parse(EntryKind::Event, &text) {
            prop_assert_eq!(Entry::parse(EntryKind::Event, &entry.declaration()), Ok(entry));
        }
    }
}
