//! The `events` and `calls` of an EVM chain.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use alloy_primitives::Address;
use itertools::Itertools;
use tracing::warn;

use super::{
    decoded::{Filler, Tables},
    error::Result,
    place::{OrAt, Place},
    spec::DecodedSpec,
    values::{choose, conditions, one_of, selection},
};
use crate::{
    chain::{
        Condition, Fields, HEADER, Request,
        evm::{
            ADDRESS, CallDecoder, EVM, EventDecoder, Included, LOGS, TRACES, TRANSACTIONS,
            abi::{AbiFile, Entry, EntryKind},
        },
    },
    model::table::snake_case,
};

pub fn read<'a>(chain: &Place<'a>, tables: &mut Tables<'a>) -> Result<()> {
    for place in chain.key("events").items() {
        place.forbid(&["function", "internal"], "only `calls` take this")?;
        let spec = DecodedSpec::read(&place)?;
        let shared = Shared::read(&place)?;
        for (name, event) in entries(&spec, EntryKind::Event, &place)? {
            add_event(&name, event, &shared, &place, tables)?;
        }
    }
    for place in chain.key("calls").items() {
        place.forbid(&["event", "where"], "only `events` take this")?;
        let spec = DecodedSpec::read(&place)?;
        let shared = Shared::read(&place)?;
        for (name, function) in entries(&spec, EntryKind::Function, &place)? {
            add_call(&name, function, spec.internal, &shared, &place, tables)?;
        }
    }
    Ok(())
}

/// What applies to every table of an entry.
struct Shared {
    addresses: Option<Condition>,
    included: Included,
}

impl Shared {
    fn read(place: &Place<'_>) -> Result<Self> {
        place.forbid(&["idl", "instruction", "includeFailed"], "only Solana chains take this")?;
        let (address, include) = (place.key("address"), place.key("include"));
        if !include.is_map() && !include.items().is_empty() {
            return Err(
                include.error("this should name fields, like `{transaction: [from, gasUsed]}`")
            );
        }
        let mut fields = [Fields::default(); 2];
        for key in include.keys() {
            let at = choose(
                key,
                ["block", "transaction"].into_iter(),
                "owner of fields",
                &include.key(key),
            )?;
            fields[at] |= selection(&EVM.kinds[[HEADER, TRANSACTIONS][at]], &include.key(key))?;
        }
        let addresses = address.exists().then(|| one_of(&address, contract)).transpose()?;
        Ok(Self { addresses, included: Included::new(fields[0], fields[1]) })
    }

    /// `selector` and `contract` name filters.
    fn request(
        &self,
        kind: usize,
        (selector, value): (&str, String),
        contract: &str,
        relations: &[&str],
    ) -> Request {
        let declared = &EVM.kinds[kind];
        let mut request = Request { kind, ..Request::default() };
        request.filters.insert(declared.filter(selector), Condition::one_of([value]));
        request
            .filters
            .extend(self.addresses.clone().map(|addresses| (declared.filter(contract), addresses)));
        request.relations.extend(
            declared.relations.iter().positions(|relation| relations.contains(&relation.name)),
        );
        request
    }
}

/// Any letter case works, but a mixed one that fails its checksum is most likely a typing error.
fn contract(text: &str) -> std::result::Result<String, String> {
    static DOUBTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let (address, digits) = (ADDRESS.normalize(text)?, text.trim().get(2..).unwrap_or_default());
    let is_mixed = digits.contains(char::is_lowercase) && digits.contains(char::is_uppercase);
    let fails_checksum =
        is_mixed && Address::parse_checksummed(format!("0x{digits}"), None).is_err();
    if fails_checksum && DOUBTED.lock().is_ok_and(|mut doubted| doubted.insert(address.clone())) {
        warn!(
            "the address {text} fails its checksum: look for a typing error, or write it in lower \
             case"
        );
    }
    Ok(address)
}

/// The events or functions that an entry names, each with its table's name.
fn entries(spec: &DecodedSpec, kind: EntryKind, place: &Place<'_>) -> Result<Vec<(String, Entry)>> {
    let (word, wanted) = (kind.word(), spec.event.as_ref().or(spec.function.as_ref()));
    if let Some(signature) = &spec.signature {
        place.forbid(&["abi", word], "the `signature` says it all")?;
        return Ok(vec![(
            spec.table_name(None, place)?,
            Entry::parse(kind, signature).or_at(&place.key("signature"))?,
        )]);
    }
    if spec.abi.is_none() {
        return Err(place.error(format!(
            "this does not say which {word}: add a `signature`, or an `abi` file"
        )));
    }
    let (file, text) = place.key("abi").file()?;
    let abi =
        AbiFile::parse(&text).map_err(|why| format!("{file} {why}")).or_at(&place.key("abi"))?;
    if let Some(wanted) = wanted {
        return Ok(vec![(
            spec.table_name(None, place)?,
            abi.find(kind, wanted).or_at(&place.key(word))?,
        )]);
    }
    let all = abi.all(kind).or_at(&place.key("abi"))?;
    if all.is_empty() {
        return Err(place.key("abi").error(format!(
            "{file} has no {word}: if the contract is a proxy, use its implementation's ABI"
        )));
    }
    let namesakes = all.iter().counts_by(|entry| snake_case(&entry.name));
    let named = |entry: Entry| {
        let mut part = snake_case(&entry.name);
        // By the hash, so that the order of the file does not decide which table is which.
        if namesakes[&part] > 1 {
            part = format!("{part}_{}", &entry.sighash()[2..]);
        }
        Ok((spec.table_name(Some(&part), place)?, entry))
    };
    all.into_iter().map(named).collect()
}

fn add_event<'a>(
    name: &str,
    event: Entry,
    shared: &Shared,
    place: &Place<'a>,
    tables: &mut Tables<'a>,
) -> Result<()> {
    let logs = &EVM.kinds[LOGS];
    let relations: &[&str] =
        if shared.included.transaction.is_empty() { &[] } else { &["transaction"] };
    let mut request =
        shared.request(LOGS, ("topic0", event.hash().to_string()), "address", relations);
    let indexed: Vec<_> =
        event.inputs.iter().enumerate().filter(|(_, param)| param.indexed).collect();
    let names: Vec<_> = indexed
        .iter()
        .map(
            |(at, param)| {
                if param.name.is_empty() { format!("arg{at}") } else { param.name.clone() }
            },
        )
        .collect();
    for (key, place) in conditions(&place.key("where"))? {
        if event.inputs.iter().any(|param| !param.indexed && param.name == key) {
            return Err(place.error(format!(
                "`{key}` is not indexed in {}, so no source can filter by it: filter in SQL",
                event.name
            )));
        }
        let at = choose(
            key,
            names.iter().map(String::as_str),
            &format!("indexed parameter of {} named", event.name),
            &place,
        )?;
        let topics = one_of(&place, |text| indexed[at].1.topic(text))?;
        if request.filters.insert(logs.filter(&format!("topic{}", at + 1)), topics).is_some() {
            return Err(place.error("this filter is there twice: keep one"));
        }
    }
    let decoder = EventDecoder::new(event, shared.included);
    let filler = Filler {
        place: place.clone(),
        selector: logs.filter("topic0"),
        contract: logs.field("address"),
    };
    tables.add(
        decoder.table(name).or_at(&place.key("include"))?,
        request,
        Arc::new(decoder),
        filler,
    )
}

fn add_call<'a>(
    name: &str,
    function: Entry,
    internal: bool,
    shared: &Shared,
    place: &Place<'a>,
    tables: &mut Tables<'a>,
) -> Result<()> {
    let (kind, selector, contract, relations): (_, _, _, &[&str]) = match internal {
        true => (TRACES, "callSighash", "callTo", &["transaction", "parents"]),
        false => (TRANSACTIONS, "sighash", "to", &[]),
    };
    let request = shared.request(kind, (selector, function.sighash()), contract, relations);
    let decoder = CallDecoder::new(function, shared.included, internal);
    let filler = Filler {
        place: place.clone(),
        selector: EVM.kinds[kind].filter(selector),
        contract: EVM.kinds[kind].field(contract),
    };
    tables.add(
        decoder.table(name).or_at(&place.key("include"))?,
        request,
        Arc::new(decoder),
        filler,
    )
}
