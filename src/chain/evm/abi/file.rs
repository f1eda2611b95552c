//! ABI files. An entry is read only when it is needed, so that a faulty one does not spoil the
//! rest.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::{Entry, EntryKind, Param, Type};
use crate::support::json::excerpt;

pub struct AbiFile(Vec<Value>);

impl AbiFile {
    /// Takes a bare list, a build artifact, or a block explorer's reply, which holds the list as a
    /// string.
    pub fn parse(text: &str) -> Result<Self, String> {
        let parse = |text: &str| {
            serde_json::from_str::<Value>(text).map_err(|error| format!("is not JSON: {error}"))
        };
        let mut file = parse(text)?;
        let holder = ["/abi", "/output/abi", "/result/0/ABI", "/result"]
            .into_iter()
            .find(|path| file.pointer(path).is_some());
        let list = match file.pointer_mut(holder.unwrap_or_default()).map(Value::take) {
            Some(Value::String(text)) => Some(
                parse(&text).map_err(|_| format!("holds no ABI, but says `{}`", excerpt(&text)))?,
            ),
            other => other,
        };
        match list {
            Some(Value::Array(entries)) => Ok(Self(entries)),
            _ => Err("holds no ABI: it should be a JSON list, or an object with that list under \
                      `abi`"
                .into()),
        }
    }

    /// Every entry of a kind that can be found on chain.
    pub fn all(&self, kind: EntryKind) -> Result<Vec<Entry>, String> {
        let findable = |entry: &&Value| {
            entry["anonymous"] != true
                && !matches!(entry["stateMutability"].as_str(), Some("view" | "pure"))
        };
        let entries = self
            .of_kind(kind)
            .filter(|(_, entry)| findable(entry))
            .map(|(_, entry)| read(kind, entry));
        Ok(entries
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .unique_by(Entry::declaration)
            .collect())
    }

    /// The entry with a name or, where the name is overloaded, a signature.
    pub fn find(&self, kind: EntryKind, wanted: &str) -> Result<Entry, String> {
        let signature = wanted.contains('(').then(|| Entry::parse(kind, wanted)).transpose()?;
        let name = signature.as_ref().map_or(wanted.trim(), |signature| &signature.name);
        let exact = self.of_kind(kind).any(|(found, _)| found == name);
        let named = self.of_kind(kind).filter(|(found, _)| {
            if exact { found == name } else { found.eq_ignore_ascii_case(name) }
        });
        let mut found: Vec<_> = named.map(|(_, entry)| read(kind, entry)).try_collect()?;
        found.retain(|entry| {
            signature.as_ref().is_none_or(|signature| signature.canonical() == entry.canonical())
        });
        match found.into_iter().unique_by(Entry::declaration).collect::<Vec<_>>().as_slice() {
            [entry] => Ok(entry.clone()),
            [] => {
                let names = self
                    .of_kind(kind)
                    .map(|(name, _)| name.escape_debug().to_string())
                    .unique()
                    .join(", ");
                Err(format!(
                    "the ABI has no {} `{wanted}`: it has {}",
                    kind.word(),
                    if names.is_empty() { "none" } else { &names }
                ))
            }
            several => Err(format!(
                "`{wanted}` is ambiguous: write {}",
                several.iter().map(Entry::canonical).join(" or ")
            )),
        }
    }

    fn of_kind(&self, kind: EntryKind) -> impl Iterator<Item = (String, &Value)> {
        self.0.iter().filter_map(move |entry| match entry {
            Value::String(text) => Some((
                text.trim().strip_prefix(kind.word())?.split('(').next()?.trim().into(),
                entry,
            )),
            _ => Some((
                entry["name"].as_str().filter(|_| entry["type"] == kind.word())?.into(),
                entry,
            )),
        })
    }
}

#[derive(Deserialize)]
struct JsonEntry {
    name: String,
    #[serde(default)]
    inputs: Vec<JsonParam>,
    #[serde(default)]
    outputs: Vec<JsonParam>,
    #[serde(default)]
    anonymous: bool,
}

#[derive(Deserialize)]
struct JsonParam {
    #[serde(default)]
    name: String,
    #[serde(rename = "type")]
    ty: String,
    #[serde(default)]
    indexed: bool,
    #[serde(default)]
    components: Vec<JsonParam>,
}

fn read(kind: EntryKind, entry: &Value) -> Result<Entry, String> {
    fn params(list: Vec<JsonParam>) -> Result<Vec<Param>, String> {
        let one = |param: JsonParam| {
            Ok(Param {
                ty: Type::parse(&param.ty, params(param.components)?)?,
                name: param.name,
                indexed: param.indexed,
            })
        };
        list.into_iter().map(one).collect()
    }
    if let Value::String(signature) = entry {
        return Entry::parse(kind, signature);
    }
    let checked =
        JsonEntry::deserialize(entry).map_err(|error| error.to_string()).and_then(|json| {
            if json.anonymous {
                return Err("it is anonymous, and so has no topic to find it by".into());
            }
            Entry { name: json.name, inputs: params(json.inputs)?, outputs: params(json.outputs)? }
                .check(kind)
        });
    checked
        .map_err(|why| format!("the ABI's {} {} cannot be used: {why}", kind.word(), entry["name"]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn finds_the_list_in_each_kind_of_file() {
        let list = json!([{"type": "event", "name": "Paused"}]);
        let text = list.to_string();
        for file in [
            &list,
            &json!({"abi": list}),
            &json!({"result": text}),
            &json!({"result": [{"ABI": text}]}),
        ] {
            assert_eq!(
                AbiFile::parse(&file.to_string()).unwrap().all(EntryKind::Event).unwrap()[0].name,
                "Paused"
            );
        }
        assert!(
            AbiFile::parse(r#"{"result": "not verified"}"#)
                .is_err_and(|why| why.contains("says `not verified`"))
        );
    }
}
