//! ABI files. An entry is read only when it is needed, so that a faulty one does not spoil the
//! rest.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::{Entry, EntryKind, Param, Type, artifact, signature::Declared};

pub struct AbiFile {
    entries: Vec<Value>,
    declared: Declared,
}

impl AbiFile {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut entries, mut declared) = (artifact::entries(text)?, Declared::default());
        for entry in &mut entries {
            if let Value::String(text) = entry {
                *text = declared.learn(text);
            }
        }
        Ok(Self { entries, declared })
    }

    /// The entry with a name or, where the name is overloaded, a signature.
    pub fn find(&self, kind: EntryKind, wanted: &str) -> Result<Entry, String> {
        let signature = wanted
            .contains('(')
            .then(|| Entry::parse_with(kind, wanted, &self.declared))
            .transpose()?;
        let name = signature.as_ref().map_or(wanted.trim(), |signature| &signature.name);
        let exact = self.of_kind(kind).any(|(found, _)| found == name);
        let named = self.of_kind(kind).filter(|(found, _)| {
            if exact { *found == name } else { found.eq_ignore_ascii_case(name) }
        });
        let (mut found, faults): (Vec<_>, Vec<_>) =
            named.map(|(name, entry)| self.read(kind, name, entry)).partition_result();
        if let Some(signature) = &signature {
            found.retain(|entry| signature.canonical() == entry.canonical());
            if found.iter().any(|entry| entry.identity() == signature.identity()) {
                found.retain(|entry| entry.identity() == signature.identity());
            }
        }
        let found = found.into_iter().unique_by(Entry::identity).collect_vec();
        match (found.as_slice(), faults.into_iter().next()) {
            ([entry], _) => Ok(entry.clone()),
            ([], Some(fault)) => Err(fault),
            ([], None) => {
                let names = self.of_kind(kind).map(|(name, _)| name).unique();
                let names = names.map(str::escape_debug).join(", ");
                Err(format!(
                    "the ABI has no {} `{wanted}`: it has {}",
                    kind.word(),
                    if names.is_empty() { "none" } else { &names }
                ))
            }
            (several, _) => {
                let differ = several.iter().map(Entry::canonical).all_unique();
                let spell = if differ { Entry::canonical } else { Entry::declaration };
                Err(format!(
                    "`{wanted}` is ambiguous: write {}",
                    several.iter().map(spell).join(" or ")
                ))
            }
        }
    }

    /// The events that can be read, each once.
    pub fn events(&self) -> Vec<Entry> {
        let events = self.of_kind(EntryKind::Event);
        let read = events.flat_map(|(name, entry)| self.read(EntryKind::Event, name, entry));
        read.unique_by(Entry::identity).collect()
    }

    /// Each entry of a kind, with its name.
    pub(super) fn of_kind(&self, kind: EntryKind) -> impl Iterator<Item = (&str, &Value)> {
        self.entries.iter().filter_map(move |entry| {
            let name = match entry {
                Value::String(text) => text.trim().strip_prefix(kind.word())?.split('(').next()?,
                _ => {
                    let word = entry["type"].as_str().unwrap_or(EntryKind::Function.word());
                    entry["name"].as_str().filter(|_| word.eq_ignore_ascii_case(kind.word()))?
                }
            };
            Some((name.trim(), entry))
        })
    }

    pub(super) fn read(&self, kind: EntryKind, name: &str, entry: &Value) -> Result<Entry, String> {
        let read = match entry {
            Value::String(signature) => Entry::parse_with(kind, signature, &self.declared),
            _ => JsonEntry::deserialize(entry)
                .map_err(|error| error.to_string())
                .and_then(|json| json.into_entry(kind)),
        };
        read.map_err(|why| format!("the ABI's {} {name:?} cannot be used: {why}", kind.word()))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonEntry {
    name: String,
    inputs: Option<Vec<JsonParam>>,
    outputs: Option<Vec<JsonParam>>,
    anonymous: Option<bool>,
    #[serde(default)]
    constant: Value,
    #[serde(default)]
    state_mutability: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonParam {
    name: Option<String>,
    #[serde(rename = "type")]
    ty: String,
    #[serde(default)]
    internal_type: Value,
    indexed: Option<bool>,
    components: Option<Vec<JsonParam>>,
}

impl JsonEntry {
    fn into_entry(self, kind: EntryKind) -> Result<Entry, String> {
        let is_view = self.state_mutability.as_str().map_or(self.constant == true, |word| {
            ["view", "pure"].iter().any(|view| word.eq_ignore_ascii_case(view))
        });
        Entry {
            name: self.name,
            inputs: params(self.inputs, kind)?,
            outputs: params(self.outputs, kind)?,
            anonymous: kind == EntryKind::Event && self.anonymous == Some(true),
            is_view,
        }
        .check(kind)
    }
}

fn params(list: Option<Vec<JsonParam>>, kind: EntryKind) -> Result<Vec<Param>, String> {
    let one = |param: JsonParam| {
        let ty = Type::parse(&param.ty, params(param.components, kind)?).or_else(|why| {
            // A library's ABI names its enums and contracts. Its functions' selectors hash those
            // names, but its events' topics do not.
            let root = match param.internal_type.as_str().and_then(|ty| ty.split_once(' ')) {
                Some(("enum", _)) if kind == EntryKind::Event => "uint8",
                Some(("contract", _)) if kind == EntryKind::Event => "address",
                _ => return Err(why),
            };
            Type::parse(&format!("{root}{}", param.ty.trim_start_matches(|c| c != '[')), vec![])
        })?;
        Ok(Param { ty, name: param.name.unwrap_or_default(), indexed: param.indexed == Some(true) })
    };
    list.into_iter().flatten().map(one).collect()
}
