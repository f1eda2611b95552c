//! The tables that a whole ABI gives.

use itertools::Itertools;
use serde_json::Value;

use super::{AbiFile, Entry, EntryKind};
use crate::model::table::snake_case;

#[derive(Default)]
pub struct Whole {
    /// Each entry, after the end of its table's name.
    pub tables: Vec<(String, Entry)>,
    /// The ends of the names of those tables that a store of format 1 may hold or lack.
    pub optional: Vec<String>,
    /// Each names an entry that is left out, or that cannot be told from another.
    pub warnings: Vec<String>,
}

impl Whole {
    /// Goes after the file's name.
    pub fn why_empty(&self, kind: EntryKind) -> String {
        let word = kind.word();
        match self.warnings.as_slice() {
            [] => {
                format!("has no {word}: if the contract is a proxy, use its implementation's ABI")
            }
            reasons => format!("has no {word} that can be stored: {}", reasons.join("; ")),
        }
    }
}

impl AbiFile {
    /// Every entry of a kind that can be found on chain.
    pub fn whole(&self, kind: EntryKind, names_contract: bool) -> Whole {
        let (mut whole, mut read) = (Whole::default(), vec![]);
        // Views that are marked in other ways still count as namesakes, since stored tables are
        // named so.
        let counts =
            |entry: &Value| !matches!(entry["stateMutability"].as_str(), Some("view" | "pure"));
        for (name, json) in self.of_kind(kind).filter(|(_, json)| counts(json)) {
            match self.read(kind, name, json) {
                Ok(entry) => read.push((entry, json.is_string() || json["type"] == kind.word())),
                Err(why) => whole.warnings.push(format!("{why}. It is left out")),
            }
        }
        let distinct = read.iter().map(|(entry, _)| entry);
        let distinct = distinct.unique_by(|it| (it.identity(), super::declare(&it.outputs)));
        let namesakes = distinct.into_group_map_by(|entry| snake_case(&entry.name));
        let events = if kind == EntryKind::Event { self.events() } else { vec![] };
        for (entry, has_plain_type) in read.iter().unique_by(|(entry, _)| entry.identity()) {
            let part = table_part(entry, &namesakes[&snake_case(&entry.name)]);
            if entry.is_view || entry.anonymous || !has_plain_type {
                whole.optional.push(part.clone());
            }
            if let Err(why) = entry.check_findable(names_contract, &events) {
                whole.warnings.push(format!("{why}. It is left out"));
            } else if !entry.is_view {
                whole.tables.push((part, entry.clone()));
            }
        }
        let twins = events
            .iter()
            .filter(|it| !it.anonymous && events.iter().any(|other| other.is_twin_of(it)));
        for twin in twins.unique_by(|twin| &twin.name) {
            whole.warnings.push(format!(
                "two layouts of the event `{}` have equally many topics, so a log that fits both \
                 fills both tables: pick one with `event`",
                twin.name
            ));
        }
        whole
    }
}

/// Namesakes are told apart by what they are, so that the order of the file does not decide which
/// table is which.
fn table_part(entry: &Entry, namesakes: &[&Entry]) -> String {
    let (alike, unlike): (Vec<&Entry>, Vec<&Entry>) =
        namesakes.iter().partition(|other| other.anonymous == entry.anonymous);
    let mut part = snake_case(&entry.name);
    if entry.anonymous && !unlike.is_empty() {
        part += "_anonymous";
    }
    if alike.len() > 1 {
        part = format!("{part}_{}", &entry.sighash()[2..]);
    }
    if alike.iter().any(|it| it.canonical() == entry.canonical() && it.layout() != entry.layout()) {
        part = format!("{part}_{}", entry.layout());
    }
    part
}

impl Entry {
    /// An anonymous event is known only by its contract and by the shape of its logs, which none
    /// of the contract's other anonymous `events` may share.
    pub fn check_findable(&self, names_contract: bool, events: &[Self]) -> Result<(), String> {
        if !self.anonymous {
            return Ok(());
        }
        let start = format!("the event `{}` is anonymous, and", self.name);
        if !names_contract {
            return Err(format!("{start} can be found only by its contract: add its `address`"));
        }
        let looks_alike = |other: &&Self| {
            other.anonymous
                && other.identity() != self.identity()
                && other.topic_count() == self.topic_count()
                && other.data_words().zip(self.data_words()).is_none_or(|(a, b)| a == b)
        };
        events.iter().find(looks_alike).map_or(Ok(()), |other| {
            Err(format!(
                "{start} its logs look like those of `{}`: give it an entry of its own with a \
                 `where`, or store the contract's raw `logs`",
                other.name
            ))
        })
    }
}
