//! The `events` and `calls` of an EVM chain.

use std::{collections::BTreeMap, sync::Arc};

use alloy_primitives::Address;
use itertools::Itertools;

use super::{
    decoded::{Filler, Tables},
    error::Result,
    place::{OrAt, Place},
    spec::DecodedSpec,
    values::{choose, conditions, one_of, selection, warn_once},
};
use crate::chain::{
    Condition, Fields, HEADER, Request,
    evm::{
        ADDRESS, CallDecoder, EVM, EventDecoder, Included, LOGS, TRACES, TRANSACTIONS,
        abi::{AbiFile, Entry, EntryKind},
    },
};

pub fn read<'a>(chain: &Place<'a>, tables: &mut Tables<'a>) -> Result<()> {
    let has = |key: &str| !chain.key(key).items().is_empty();
    for place in chain.key("events").items() {
        place.forbid(&["function", "internal"], "only `calls` take this")?;
        let spec = DecodedSpec::read(&place)?;
        let mut shared = Shared::read(&place)?;
        if has("handlers") && ["calls", "transactions", "traces", "stateDiffs"].into_iter().any(has)
        {
            // It puts the events among those, in the order that handlers meet them.
            shared.included.transaction |= EVM.kinds[TRANSACTIONS].named("transactionIndex");
        }
        let Chosen { entries, events } = Chosen::read(&spec, EntryKind::Event, &place, tables)?;
        for (name, event) in entries {
            add_event(&name, event, &events, &shared, &place, tables)?;
        }
    }
    for place in chain.key("calls").items() {
        place.forbid(&["event", "where"], "only `events` take this")?;
        let spec = DecodedSpec::read(&place)?;
        let shared = Shared::read(&place)?;
        for (name, function) in Chosen::read(&spec, EntryKind::Function, &place, tables)?.entries {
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
        selector: Option<(&str, String)>,
        contract: &str,
        relations: &[&str],
    ) -> Request {
        let declared = &EVM.kinds[kind];
        let mut request = Request { kind, ..Request::default() };
        request.filters.extend(
            selector.map(|(name, value)| (declared.filter(name), Condition::one_of([value]))),
        );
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
    let (address, digits) = (ADDRESS.normalize(text)?, text.trim().get(2..).unwrap_or_default());
    let is_mixed = digits.contains(char::is_lowercase) && digits.contains(char::is_uppercase);
    let fails_checksum =
        is_mixed && Address::parse_checksummed(format!("0x{digits}"), None).is_err();
    if fails_checksum {
        warn_once(format!(
            "the address {text} fails its checksum: look for a typing error, or write it in lower \
             case"
        ));
    }
    Ok(address)
}

/// What an entry of the manifest names.
struct Chosen {
    /// The events or functions, each after its table's name.
    entries: Vec<(String, Entry)>,
    /// All events of its ABI.
    events: Vec<Entry>,
}

impl Chosen {
    fn read(
        spec: &DecodedSpec,
        kind: EntryKind,
        place: &Place<'_>,
        tables: &mut Tables<'_>,
    ) -> Result<Self> {
        let (word, wanted) = (kind.word(), spec.event.as_ref().or(spec.function.as_ref()));
        let names_contract = place.key("address").exists();
        let only = |entry: Entry, events: Vec<Entry>, key: &str| {
            // A filter is the user's way to tell one anonymous event from another.
            let rivals = if place.key("where").exists() { &[][..] } else { &events };
            entry.check_findable(names_contract, rivals).or_at(&place.key(key))?;
            Ok(Self { entries: vec![(spec.table_name(None, place)?, entry)], events })
        };
        if let Some(signature) = &spec.signature {
            place.forbid(&["abi", word], "the `signature` says it all")?;
            let entry = Entry::parse(kind, signature).or_at(&place.key("signature"))?;
            return only(entry, vec![], "signature");
        }
        if spec.abi.is_none() {
            return Err(place.error(format!(
                "this does not say which {word}: add a `signature`, or an `abi` file"
            )));
        }
        let (file, text) = place.key("abi").file()?;
        let abi = AbiFile::parse(&text)
            .map_err(|why| format!("{file} {why}"))
            .or_at(&place.key("abi"))?;
        if let Some(wanted) = wanted {
            return only(abi.find(kind, wanted).or_at(&place.key(word))?, abi.events(), word);
        }
        let mut whole = abi.whole(kind, names_contract);
        let unfit =
            |(_, entry): &mut (_, Entry)| entry.anonymous && topic_filters(entry, place).is_err();
        for (_, event) in whole.tables.extract_if(.., unfit) {
            whole.warnings.push(format!(
                "`where` does not apply to the anonymous event `{}`. It is left out",
                event.name
            ));
        }
        if whole.tables.is_empty() {
            return Err(place.key("abi").error(format!("{file} {}", whole.why_empty(kind))));
        }
        whole.warnings.iter().for_each(|warning| warn_once(format!("{file}: {warning}")));
        for part in &whole.optional {
            tables.optional.push(spec.table_name(Some(part), place)?);
        }
        let named = |(part, entry): (String, _)| Ok((spec.table_name(Some(&part), place)?, entry));
        Ok(Self {
            entries: whole.tables.into_iter().map(named).collect::<Result<_>>()?,
            events: abi.events(),
        })
    }
}

fn add_event<'a>(
    name: &str,
    event: Entry,
    siblings: &[Entry],
    shared: &Shared,
    place: &Place<'a>,
    tables: &mut Tables<'a>,
) -> Result<()> {
    let logs = &EVM.kinds[LOGS];
    let relations: &[&str] =
        if shared.included.transaction.is_empty() { &[] } else { &["transaction"] };
    let topic = (!event.anonymous).then(|| ("topic0", event.hash().to_string()));
    let mut request = shared.request(LOGS, topic, "address", relations);
    request.filters.extend(topic_filters(&event, place)?);
    let filler = Filler {
        place: place.clone(),
        selector: logs.filter(if event.anonymous { "address" } else { "topic0" }),
        contract: logs.field("address"),
        alias: None,
    };
    let decoder = EventDecoder::new(event, siblings, shared.included);
    tables.abi_types.insert(name.into(), decoder.types());
    tables.add(decoder.table(name), request, Arc::new(decoder), filler)
}

/// An entry's `where`.
fn topic_filters(event: &Entry, place: &Place<'_>) -> Result<BTreeMap<usize, Condition>> {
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
    let mut filters = BTreeMap::new();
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
        let topic = format!("topic{}", at + usize::from(!event.anonymous));
        if filters.insert(EVM.kinds[LOGS].filter(&topic), topics).is_some() {
            return Err(place.error("this filter is there twice: keep one"));
        }
    }
    Ok(filters)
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
    let request = shared.request(kind, Some((selector, function.sighash())), contract, relations);
    let decoder = CallDecoder::new(function, shared.included, internal);
    tables.abi_types.insert(name.into(), decoder.types());
    let filler = Filler {
        place: place.clone(),
        selector: EVM.kinds[kind].filter(selector),
        contract: EVM.kinds[kind].field(contract),
        alias: None,
    };
    tables.add(decoder.table(name), request, Arc::new(decoder), filler)
}
