//! The kinds of value that several keys take: names, filters and ranges.

use std::{collections::BTreeSet, sync::Mutex};

use itertools::Itertools;
use tracing::warn;

use super::{
    error::{Result, loosely, suggest},
    place::{OrAt, Place},
    spec::RangeSpec,
};
use crate::{
    chain::{Condition, Fields, ItemKind},
    model::BlockRange,
};

/// Names given as a list, or as a map to `true`.
pub fn names<'a>(place: &Place<'a>) -> Result<Vec<(String, Place<'a>)>> {
    if !place.is_map() {
        return place.items().into_iter().map(|item| Ok((item.text()?, item))).collect();
    }
    let chosen = |key: &str| {
        place.key(key).read::<bool>().map(|on| on.then(|| (key.into(), place.key(key)))).transpose()
    };
    place.keys().filter_map(chosen).collect()
}

/// The index of a name among the known ones, whatever its letter case.
pub fn choose<'a>(
    name: &str,
    known: impl Iterator<Item = &'a str> + Clone,
    what: &str,
    place: &Place<'_>,
) -> Result<usize> {
    let found = known
        .clone()
        .position(|known| known == name)
        .or_else(|| known.clone().position(|known| loosely(known) == loosely(name)));
    found.ok_or_else(|| {
        place.error(format!(
            "there is no {what} `{}`: {}",
            crate::support::json::excerpt(name),
            suggest(name, known)
        ))
    })
}

pub fn selection(kind: &ItemKind, place: &Place<'_>) -> Result<Fields> {
    let mut selected = Fields::default();
    for (name, place) in names(place)? {
        let selectors = kind.fields.iter().map(|field| field.selector());
        let selector = kind.fields
            [choose(&name, selectors.clone(), &format!("{} field", kind.selector), &place)?]
        .selector();
        selected |= selectors.positions(|other| other == selector).collect();
    }
    Ok(selected)
}

/// The entries of a `where`.
pub fn conditions<'a>(place: &Place<'a>) -> Result<Vec<(&'a str, Place<'a>)>> {
    if !place.is_map() && !place.items().is_empty() {
        return Err(place.error("this should be a map of filters, like `{address: 0x…}`"));
    }
    Ok(place.keys().map(|key| (key, place.key(key))).collect())
}

pub fn one_of(
    place: &Place<'_>,
    normalize: impl Fn(&str) -> std::result::Result<String, String>,
) -> Result<Condition> {
    let values: Vec<_> =
        place.items().iter().map(|item| normalize(&item.text()?).or_at(item)).try_collect()?;
    if values.is_empty() {
        return Err(place.error(
            "with no value this can match nothing: give one, or remove the key to match everything",
        ));
    }
    Ok(Condition::one_of(values))
}

/// A range that begins at `start` unless it says otherwise. The chain's `to` is no part of it, so
/// that it can move freely.
pub fn within(spec: RangeSpec, start: u64, place: &Place<'_>) -> Result<BlockRange> {
    let range = BlockRange { from: spec.from.unwrap_or(start), to: spec.to };
    match range.to {
        Some(to) if to < range.from => Err(place
            .key("to")
            .error(format!("{to} is before the start, {}: raise it", range.from))),
        _ => Ok(range),
    }
}

/// A command may read the same part of a manifest several times.
pub fn warn_once(message: String) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SAID.lock().is_ok_and(|mut said| said.insert(message.clone())) {
        warn!("{message}");
    }
}
