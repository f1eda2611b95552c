//! A chain's `reads`.

use std::collections::HashMap;

use itertools::Itertools;

use super::{
    decoded::Tables,
    error::Result,
    operands::operands,
    place::{OrAt, Place},
    spec::{IntervalSpec, ReadSpec},
    values::within,
};
use crate::{
    chain::{
        Decoded,
        evm::{
            abi::{AbiFile, Entry, EntryKind},
            read::{Interval, Occasion, Read, Trigger},
        },
        upstream,
    },
    model::BlockRange,
};

/// Each read with the place of its first entry. `start` is the chain's.
pub fn read<'a>(
    list: &Place<'a>,
    tables: &mut Tables<'_>,
    start: u64,
) -> Result<Vec<(Read, Place<'a>)>> {
    let (mut reads, mut entries) = (Vec::<(Read, Place<'a>)>::new(), vec![]);
    for place in list.items() {
        let read = declare(&place, tables)?;
        let known = reads.iter().position(|(other, _)| other.table == read.table);
        if known.is_some() && read.is_once {
            return Err(place
                .key("table")
                .error("another read fills this table: list all its columns under one `for`"));
        }
        entries.push((known.unwrap_or(reads.len()), place.clone()));
        reads.extend(known.is_none().then_some((read, place)));
    }
    // Only now, because a read may follow one that is declared after it.
    for (at, place) in entries {
        let occasions = occasions(&place, &reads[at].0, tables, start)?;
        reads[at].0.occasions.extend(occasions);
    }
    Ok(reads)
}

/// Puts each read after all that it depends on.
pub fn in_order(
    mut reads: Vec<Read>,
    places: &[Place<'_>],
    decoded: &[Decoded],
) -> Result<Vec<Read>> {
    let mut depths = HashMap::new();
    for (read, place) in reads.iter().zip(places) {
        let inputs = upstream(decoded, &reads, read.sources());
        if inputs.contains(&read.table) {
            return Err(place.error(
                "this read depends on its own results, through `on`, `for` or a `factory`: break \
                 the cycle",
            ));
        }
        depths.insert(read.table, inputs.len());
    }
    reads.sort_by_key(|read| depths[&read.table]);
    Ok(reads)
}

/// Whether any read calls a contract.
pub fn need_a_node(list: &Place<'_>) -> bool {
    let calls =
        |place: &Place<'_>| place.key("function").exists() || place.key("functions").exists();
    list.items().iter().any(calls)
}

/// Adds an entry's table.
fn declare(place: &Place<'_>, tables: &mut Tables<'_>) -> Result<Read> {
    let spec: ReadSpec = place.read_part(&["table"], &[])?;
    let name = spec.table.ok_or("a read needs a `table`: add its name").or_at(place)?;
    let triggers =
        ["for", "on", "every"].into_iter().filter(|key| !place.key(key).items().is_empty());
    let Ok(trigger) = triggers.exactly_one() else {
        return Err(place.error(
            "a read needs one of `on: TABLE`, `every: {blocks: …}` and `for: {table: …, column: \
             …}`",
        ));
    };
    let is_once = trigger == "for";
    let key = if is_once { "functions" } else { "function" };
    let functions = functions(place, key)?;
    if is_once {
        place.forbid(
            &["function", "address", "args", "range"],
            "with `for`, list `functions` that take no arguments; otherwise use `on`",
        )?;
    } else {
        place.forbid(&["functions"], "only `for` takes several: give each read one `function`")?;
    }
    match functions.len() {
        0 if trigger == "every" => {
            place.forbid(&["address", "args", "abi"], "this is of no use without a `function`")?;
        }
        0 => return Err(place.error(format!("a read with `{trigger}` needs its `{key}`"))),
        2.. if !is_once => return Err(place.key(key).error("give each read one function")),
        _ => {}
    }
    let (table, types) = Read::table(name.trim(), is_once, &functions);
    tables.abi_types.insert(table.name.clone(), types);
    let table = tables.add_table(table, &place.key("table"))?;
    Ok(Read { table, is_once, functions, occasions: vec![] })
}

fn functions(entry: &Place<'_>, key: &str) -> Result<Vec<Entry>> {
    let abi = entry.key("abi").items().first().map(Place::file).transpose()?;
    let abi = abi
        .map(|(file, text)| AbiFile::parse(&text).map_err(|why| format!("{file} {why}")))
        .transpose()
        .or_at(&entry.key("abi"))?;
    let function = |place: Place<'_>| {
        let text = place.text()?;
        let found = abi.as_ref().map_or_else(
            || Entry::parse(EntryKind::Function, &text),
            |abi| abi.find(EntryKind::Function, &text),
        );
        match found.or_at(&place)? {
            function if key == "functions" && !function.inputs.is_empty() => Err(place.error(
                "`for` passes no arguments: use a function that takes none, or `on` and `args`",
            )),
            function if function.outputs.is_empty() => {
                Err(place.error("say what it returns, like `symbol() returns (string)`"))
            }
            function => Ok(function),
        }
    };
    entry.key(key).items().into_iter().map(function).collect()
}

fn occasions(
    place: &Place<'_>,
    read: &Read,
    tables: &mut Tables<'_>,
    start: u64,
) -> Result<Vec<Occasion>> {
    if read.is_once {
        let mention = |place: &Place<'_>| {
            let trigger = Trigger::Mention(tables.announcer(place)?);
            Ok(Occasion { trigger, operands: vec![], range: BlockRange::default() })
        };
        return place.key("for").items().iter().map(mention).collect();
    }
    let (trigger, start) = match place.key("every") {
        every if every.exists() => (Trigger::Every(interval(&every)?), start),
        _ => (Trigger::Row(tables.source(&place.key("on").text()?, &place.key("on"))?), 0),
    };
    let operands = match read.functions.first() {
        Some(function) => operands(place, function, trigger.source(), tables)?,
        None => vec![],
    };
    let range = within(place.key("range").read()?, start, &place.key("range"))?;
    Ok(vec![Occasion { trigger, operands, range }])
}

fn interval(place: &Place<'_>) -> Result<Interval> {
    match place.is_map().then(|| place.read()).transpose()? {
        Some(IntervalSpec { blocks: Some(blocks @ 1..), seconds: None }) => {
            Ok(Interval::Blocks(blocks))
        }
        Some(IntervalSpec { blocks: None, seconds: Some(seconds @ 1..) }) => {
            Ok(Interval::Seconds(seconds))
        }
        _ => Err(place.error("write `{blocks: 300}` or `{seconds: 3600}`, with a number above 0")),
    }
}
