//! A chain's `fields` and its lists of raw requests.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    error::Result,
    place::Place,
    root::Chain,
    spec::RequestSpec,
    values::{choose, conditions, names, one_of, selection, within},
};
use crate::{
    chain::{Condition, Fields, ItemKind, Place as FieldPlace, Raw, Request, Test},
    model::{BlockRange, table::Table},
};

pub fn read(
    chain: &Chain<'_>,
    start: u64,
    all_blocks: Option<BlockRange>,
    tables: &mut Vec<Table>,
) -> Result<Raw> {
    let (dialect, fields) = (chain.dialect, chain.place.key("fields"));
    let mut selected = vec![Fields::default(); dialect.kinds.len()];
    if !fields.is_map() && !fields.items().is_empty() {
        return Err(fields.error("this should name each kind of item, like `log: [address, data]`"));
    }
    for key in fields.keys() {
        let kind = choose(
            key,
            dialect.kinds.iter().map(|kind| kind.selector),
            "kind of item",
            &fields.key(key),
        )?;
        selected[kind] |= selection(&dialect.kinds[kind], &fields.key(key))?;
    }
    let mut requests = vec![];
    for (at, kind) in dialect.lists() {
        let list = chain.place.key(kind.list);
        for place in list.items() {
            let spec: RequestSpec = place.read_part(&["range"], &[])?;
            let relation = |(name, place): (String, Place<'_>)| {
                choose(&name, kind.relations.iter().map(|r| r.name), "relation", &place)
            };
            requests.push(Request {
                kind: at,
                filters: filters(kind, &place.key("where"))?,
                relations: names(&place.key("include"))?.into_iter().map(relation).try_collect()?,
                range: within(spec.range, start, &place.key("range"))?,
            });
        }
    }
    Ok(Raw::new(dialect, requests, all_blocks.into_iter().collect(), &selected, tables))
}

fn filters(kind: &ItemKind, place: &Place<'_>) -> Result<BTreeMap<usize, Condition>> {
    let mut filters = BTreeMap::new();
    for (key, place) in conditions(place)? {
        let at =
            choose(key, kind.filters.iter().map(|filter| filter.name.as_str()), "filter", &place)?;
        let condition = match kind.filters[at].test {
            Test::OneOf(format) | Test::Custom { format, .. } => {
                one_of(&place, |text| format.normalize(text))?
            }
            Test::AtLeast | Test::AtMost => Condition::Bound(place.read()?),
            Test::Is => Condition::Flag(place.read()?),
            Test::NonZero if place.read()? => Condition::Flag(true),
            Test::NonZero => continue,
        };
        if filters.insert(at, condition).is_some() {
            return Err(place.error("this filter is there twice: keep one"));
        }
    }
    if kind.exclusive_filters.iter().filter(|name| filters.contains_key(&kind.filter(name))).count()
        > 1
    {
        return Err(place.error(format!(
            "a request takes only one of {}: keep one, or make two requests",
            kind.exclusive_filters.join(", ")
        )));
    }
    match contradiction(kind, &filters) {
        Some(why) => Err(place.error(format!("these filters can match nothing: {why}"))),
        None => Ok(filters),
    }
}

fn contradiction(kind: &ItemKind, filters: &BTreeMap<usize, Condition>) -> Option<String> {
    let named = |name: &str| {
        filters
            .iter()
            .find(|(at, _)| kind.filters[**at].name == name)
            .map(|(_, condition)| condition)
    };
    let variants =
        filters.keys().filter_map(|&at| match kind.fields[kind.filters[at].reads[0]].place {
            FieldPlace::Variant { variant, .. } => Some((variant, &kind.filters[at].name)),
            _ => None,
        });
    let variants: Vec<_> = variants.unique_by(|(variant, _)| *variant).collect();
    let types = named("type").and_then(Condition::values);
    match variants[..] {
        [(_, one), (_, other), ..] => {
            return Some(format!(
                "no {} has both `{one}` and `{other}`, so make two requests",
                kind.selector
            ));
        }
        [(variant, name)]
            if types.is_some_and(|types| !types.iter().any(|known| known == variant)) =>
        {
            return Some(format!("`{name}` needs `type: {variant}`"));
        }
        _ => {}
    }
    match (named("firstNonce"), named("lastNonce")) {
        (Some(Condition::Bound(first)), Some(Condition::Bound(last))) if first > last => {
            Some("raise `lastNonce`".into())
        }
        _ => None,
    }
}
