//! Anchor IDLs, in the format before Anchor 0.30 and in the one since. A definition is read only
//! when it is needed, so that a faulty one does not spoil the rest.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    borsh::{Fields, Layout},
    resolver::resolve_fields,
    spellings,
};

pub struct Idl {
    json: Value,
    pub is_old: bool,
}

/// An instruction or an event.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    /// The likeliest first. There are several only where the IDL leaves it in doubt.
    pub discriminators: Vec<Vec<u8>>,
    /// Whether the program may accept it without its last arguments.
    pub may_end_early: bool,
    pub fields: Fields,
    pub accounts: Vec<String>,
    pub layout: Layout,
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn name_of(value: &Value) -> &str {
    value["name"].as_str().unwrap_or_default()
}

impl Idl {
    /// The common instructions of the SPL Token program, which has no IDL of its own.
    pub const SPL_TOKEN: &str = include_str!("spl_token.json");

    pub fn parse(text: &str) -> Result<Self, String> {
        let json: Value =
            serde_json::from_str(text).map_err(|error| format!("is not JSON: {error}"))?;
        if !json["instructions"].is_array() {
            return Err("is not an Anchor IDL: it has no list of `instructions`".into());
        }
        // An `address` proves nothing, because people add one to old IDLs.
        let has_discriminators =
            list(&json["instructions"]).iter().any(|entry| entry["discriminator"].is_array());
        Ok(Self { is_old: json.pointer("/metadata/spec").is_none() && !has_discriminators, json })
    }

    pub fn address(&self) -> Option<&str> {
        self.json["address"].as_str().or(self.json["metadata"]["address"].as_str())
    }

    /// `group` is `instructions` or `events`.
    pub fn names(&self, group: &str) -> Vec<&str> {
        list(&self.json[group]).iter().map(name_of).collect()
    }

    pub fn definition(&self, group: &str, at: usize) -> Result<Definition, String> {
        let entry = &list(&self.json[group])[at];
        let name = name_of(entry);
        let declared = match group {
            "instructions" => Ok(&entry["args"]),
            _ if entry["fields"].is_array() => Ok(&entry["fields"]),
            _ => self.declaration(name).map(|declared| &declared["type"]["fields"]),
        };
        let read = declared.and_then(|fields| {
            Ok((resolve_fields(self, fields)?, self.discriminators(group, entry)?))
        });
        let ((fields, layout), discriminators) =
            read.map_err(|why| format!("the IDL's `{name}` cannot be used: {why}"))?;
        let mut accounts = vec![];
        flatten(&entry["accounts"], "", &mut accounts);
        Ok(Definition {
            name: name.into(),
            discriminators,
            may_end_early: group == "instructions",
            fields,
            accounts,
            layout,
        })
    }

    fn discriminators(&self, group: &str, entry: &Value) -> Result<Vec<Vec<u8>>, String> {
        // Shank's IDLs look like old ones, but number their instructions.
        if let Some(number) = entry["discriminant"]["value"].as_u64() {
            let bits = entry["discriminant"]["type"]
                .as_str()
                .and_then(|ty| ty.strip_prefix('u')?.parse::<usize>().ok());
            return Ok(vec![number.to_le_bytes()[..(bits.unwrap_or(8) / 8).clamp(1, 8)].to_vec()]);
        }
        if entry["discriminator"].is_array() {
            return serde_json::from_value(entry["discriminator"].clone())
                .map(|only| vec![only])
                .map_err(|_| "its discriminator is not a list of bytes".into());
        }
        let seeds = match group {
            "events" => vec![format!("event:{}", name_of(entry))],
            _ => {
                spellings::of(name_of(entry)).iter().map(|name| format!("global:{name}")).collect()
            }
        };
        Ok(seeds.iter().map(|seed| Sha256::digest(seed)[..8].to_vec()).collect())
    }

    pub(super) fn declaration(&self, name: &str) -> Result<&Value, String> {
        let mut declared = list(&self.json["types"]).iter().chain(list(&self.json["accounts"]));
        declared
            .find(|declared| name_of(declared) == name && declared["type"].is_object())
            .ok_or_else(|| format!("it lacks the type `{name}`"))
    }
}

fn flatten(accounts: &Value, group: &str, names: &mut Vec<String>) {
    for account in list(accounts) {
        let name = format!("{group}{}", name_of(account));
        if account["accounts"].is_array() {
            flatten(&account["accounts"], &format!("{name}_"), names);
        } else {
            names.push(name);
        }
    }
}
