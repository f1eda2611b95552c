//! Anchor IDLs, in the format before Anchor 0.30 and in the one since. A definition is read only when it is needed, so
//! that a faulty one does not spoil the rest.

use std::collections::HashMap;

use heck::{ToLowerCamelCase, ToSnakeCase};
use itertools::Itertools;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::borsh::{Fields, Layout, Type};
use crate::json::excerpt;

const MAX_TYPES: usize = 10_000;
const MAX_NESTING: usize = 64;

pub struct Idl {
    json: Value,
    pub is_old: bool,
}

/// An instruction or an event.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub discriminator: Vec<u8>,
    pub fields: Vec<(String, Type)>,
    pub accounts: Vec<String>,
    pub layout: Layout,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn name_of(value: &Value) -> &str {
    value["name"].as_str().unwrap_or_default()
}

impl Idl {
    /// The common instructions of the SPL Token program, which has no IDL of its own.
    pub const SPL_TOKEN: &str = include_str!("spl_token.json");

    pub fn parse(text: &str) -> Result<Self, String> {
        let json: Value = serde_json::from_str(text).map_err(|error| format!("is not JSON: {error}"))?;
        if !json["instructions"].is_array() {
            return Err("is not an Anchor IDL: it has no list of `instructions`".into());
        }
        Ok(Self { is_old: json.pointer("/metadata/spec").is_none() && json["address"].is_null(), json })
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
        let (name, mut resolver) =
            (name_of(entry), Resolver { idl: self, layout: Layout::default(), known: HashMap::new(), depth: 0 });
        let declared = match group {
            "instructions" => Ok(&entry["args"]),
            _ if self.is_old => Ok(&entry["fields"]),
            _ => self.declaration(name).map(|declared| &declared["type"]["fields"]),
        };
        let read = declared
            .and_then(|fields| Ok((resolver.fields(fields, &HashMap::new())?, self.discriminator(group, entry)?)));
        let (fields, discriminator) = read.map_err(|why| format!("the IDL's `{name}` cannot be used: {why}"))?;
        let mut accounts = vec![];
        flatten(&entry["accounts"], "", &mut accounts);
        Ok(Definition { name: name.into(), discriminator, fields: fields.named, accounts, layout: resolver.layout })
    }

    fn discriminator(&self, group: &str, entry: &Value) -> Result<Vec<u8>, String> {
        // Shank's IDLs look like old ones, but number their instructions.
        if let Some(number) = entry["discriminant"]["value"].as_u64() {
            let bits =
                entry["discriminant"]["type"].as_str().and_then(|ty| ty.strip_prefix('u')?.parse::<usize>().ok());
            return Ok(number.to_le_bytes()[..(bits.unwrap_or(8) / 8).clamp(1, 8)].to_vec());
        }
        if entry["discriminator"].is_array() {
            return serde_json::from_value(entry["discriminator"].clone())
                .map_err(|_| "its discriminator is not a list of bytes".into());
        }
        let seed = if group == "events" {
            format!("event:{}", name_of(entry))
        } else {
            format!("global:{}", name_of(entry).to_snake_case())
        };
        Ok(Sha256::digest(seed)[..8].to_vec())
    }

    fn declaration(&self, name: &str) -> Result<&Value, String> {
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

#[derive(Clone, Debug)]
enum Generic {
    Type(Type),
    Length(usize),
}

type Generics = HashMap<String, Generic>;

struct Resolver<'a> {
    idl: &'a Idl,
    layout: Layout,
    /// Types that have a place in the layout, by their name and generics. A type may hold itself.
    known: HashMap<String, usize>,
    depth: usize,
}

impl Resolver<'_> {
    fn resolve(&mut self, ty: &Value, generics: &Generics) -> Result<Type, String> {
        self.depth += 1;
        if self.depth > MAX_NESTING || self.known.len() > MAX_TYPES {
            return Err(format!("its types are nested more than {MAX_NESTING} deep, or are more than {MAX_TYPES}"));
        }
        let unknown = || format!("squid does not know the type {}", excerpt(&ty.to_string()));
        let resolved = match (ty.as_str(), ty.as_object().and_then(|object| object.iter().next())) {
            (Some(name), _) => primitive(name).ok_or_else(unknown)?,
            (_, Some((form, inner))) => match (form.as_str(), generics.get(inner.as_str().unwrap_or_default())) {
                ("option", _) => Type::Option { tag_bytes: 1, inner: self.resolve(inner, generics)?.into() },
                ("coption", _) => Type::Option { tag_bytes: 4, inner: self.resolve(inner, generics)?.into() },
                ("vec", _) => Type::List(self.resolve(inner, generics)?.into(), None),
                ("array", _) => Type::List(
                    self.resolve(&inner[0], generics)?.into(),
                    Some(length(&inner[1], generics).ok_or_else(unknown)?),
                ),
                ("defined", _) => self.defined(inner, generics)?,
                ("generic", Some(Generic::Type(given))) => given.clone(),
                _ => return Err(unknown()),
            },
            _ => return Err(unknown()),
        };
        self.depth -= 1;
        Ok(resolved)
    }

    fn defined(&mut self, reference: &Value, outer: &Generics) -> Result<Type, String> {
        let name = reference.as_str().unwrap_or(name_of(reference));
        let (declared, mut generics) = (self.idl.declaration(name)?, Generics::new());
        for (parameter, given) in list(&declared["generics"]).iter().zip(list(&reference["generics"])) {
            let generic = match length(&given["value"], outer).or(length(&given["type"], outer)) {
                Some(length) => Generic::Length(length),
                None => Generic::Type(self.resolve(&given["type"], outer)?),
            };
            generics.insert(name_of(parameter).into(), generic);
        }
        let body = &declared["type"];
        if let Some(alias) = body.get("alias").or(body.get("value")) {
            return self.resolve(alias, &generics);
        }
        let (instance, place) =
            (format!("{name} {:?}", generics.iter().sorted_by_key(|(name, _)| *name).collect_vec()), self.known.len());
        if let Some(&known) = self.known.get(&instance) {
            return Ok(Type::Defined(known));
        }
        self.known.insert(instance, place);
        self.layout.0.push(Type::Struct(Fields::default()));
        self.layout.0[place] = match body["kind"].as_str() {
            Some("struct") => Type::Struct(self.fields(&body["fields"], &generics)?),
            Some("enum") => {
                // As the official coder of each format spells them.
                let is_old = self.idl.is_old;
                let spelt = |name: &str| if is_old { name.to_lower_camel_case() } else { name.into() };
                let variant = |variant: &Value| {
                    Ok::<_, String>((spelt(name_of(variant)), self.fields(&variant["fields"], &generics)?))
                };
                Type::Enum(list(&body["variants"]).iter().map(variant).try_collect()?)
            }
            _ => return Err(format!("`{name}` is neither a struct nor an enum")),
        };
        Ok(Type::Defined(place))
    }

    /// Fields without names go by their positions.
    fn fields(&mut self, fields: &Value, generics: &Generics) -> Result<Fields, String> {
        let field = |(at, field): (usize, &Value)| match field["name"].as_str() {
            Some(name) => Ok::<_, String>((name.to_owned(), self.resolve(&field["type"], generics)?)),
            None => Ok((at.to_string(), self.resolve(field, generics)?)),
        };
        Ok(Fields { named: list(fields).iter().enumerate().map(field).try_collect()? })
    }
}

fn length(given: &Value, generics: &Generics) -> Option<usize> {
    match generics.get(given["generic"].as_str().unwrap_or_default()) {
        Some(Generic::Length(length)) => Some(*length),
        _ => given.as_u64().map(|length| length as usize).or_else(|| given.as_str()?.parse().ok()),
    }
}

fn primitive(name: &str) -> Option<Type> {
    Some(match name {
        "bool" => Type::Bool,
        "f32" => Type::Float { bytes: 4 },
        "f64" => Type::Float { bytes: 8 },
        "bytes" => Type::Bytes,
        "string" => Type::String,
        "pubkey" | "publicKey" => Type::PublicKey,
        _ => {
            let bits =
                name.strip_prefix(['u', 'i'])?.parse().ok().filter(|bits| [8, 16, 32, 64, 128, 256].contains(bits))?;
            Type::Int { bits, signed: name.starts_with('i') }
        }
    })
}
