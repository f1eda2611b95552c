//! Finds the ABI in what compilers, build tools and block explorers write.

use indexmap::IndexMap;
use serde_json::{Value, value::RawValue};

use crate::support::json::excerpt;

/// The keys that hold an ABI, or else the reason why there is none.
const HOLDERS: [&str; 7] =
    ["abi", "ABI", "abiDefinition", "jsonInterface", "interface", "entrys", "result"];
/// Hardhat's build info has an ABI five levels down.
const MAX_DEPTH: usize = 6;

/// The entries of the file's ABI or, where it has several contracts, of them all.
pub(super) fn entries(text: &str) -> Result<Vec<Value>, String> {
    // Raw, because the syntax tree in an artifact can be deeper than a `Value` may be.
    let file: &RawValue =
        serde_json::from_str(text).map_err(|error| format!("is not JSON: {error}"))?;
    let mut search = Search::default();
    search.visit(file.get(), true, 0);
    match search {
        Search { found: Some(entries), .. } => Ok(entries),
        Search { said: Some(text), .. } => {
            Err(format!("holds no ABI, but says `{}`", excerpt(&text)))
        }
        _ => Err("holds no ABI: it should be a JSON list, or an object with that list under `abi`"
            .into()),
    }
}

#[derive(Default)]
struct Search {
    found: Option<Vec<Value>>,
    /// The text that stood in an ABI's place.
    said: Option<String>,
}

impl Search {
    /// `is_holder` tells whether a list in this place is an ABI.
    fn visit(&mut self, json: &str, is_holder: bool, depth: usize) {
        match json.trim_start().bytes().next() {
            _ if depth > MAX_DEPTH => {}
            Some(b'"') => {
                let text: String = serde_json::from_str(json).unwrap_or_default();
                if text.trim_start().starts_with(['[', '{']) {
                    self.visit(&text, is_holder, depth + 1);
                }
                if is_holder {
                    self.said.get_or_insert(text);
                }
            }
            Some(b'[') if is_holder => {
                let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) else { return };
                if items.is_empty() {
                    self.found.get_or_insert_default();
                }
                for item in items.into_iter().map(RawValue::get) {
                    match item.starts_with('"') {
                        true => self.add(item),
                        false => self.visit(item, true, depth + 1),
                    }
                }
            }
            Some(b'{') => {
                let members: IndexMap<String, &RawValue> =
                    serde_json::from_str(json).unwrap_or_default();
                let holder = HOLDERS.iter().find_map(|key| members.get(*key));
                let is_entry =
                    ["type", "inputs", "constant"].iter().any(|key| members.contains_key(*key));
                match holder {
                    Some(holder) => self.visit(holder.get(), true, depth + 1),
                    None if is_holder && is_entry => self.add(json),
                    None => members.values().for_each(|it| self.visit(it.get(), false, depth + 1)),
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, entry: &str) {
        self.found.get_or_insert_default().extend(serde_json::from_str(entry));
    }
}
