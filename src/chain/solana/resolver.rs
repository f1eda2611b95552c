//! An IDL's type expressions as Borsh types.

use std::collections::HashMap;

use heck::ToLowerCamelCase;
use itertools::Itertools;
use serde_json::Value;

use super::{
    borsh::{Fields, Layout, Type},
    idl::{Idl, list, name_of},
};
use crate::support::json::excerpt;

/// A few aliases with generics can stand for billions of types.
const MAX_STEPS: usize = 50_000;
const MAX_NESTING: usize = 64;
const TOO_COMPLEX: &str = "its types are too many, or nested too deeply";

/// The types of an instruction's arguments or an event's fields, and the structs and enums that
/// those use.
pub fn resolve_fields(idl: &Idl, fields: &Value) -> Result<(Fields, Layout), String> {
    let mut resolver =
        Resolver { idl, layout: Layout::default(), known: HashMap::new(), depth: 0, steps: 0 };
    Ok((resolver.fields(fields, &Generics::new())?, resolver.layout))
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
    steps: usize,
}

impl Resolver<'_> {
    fn resolve(&mut self, ty: &Value, generics: &Generics) -> Result<Type, String> {
        self.depth += 1;
        self.steps += 1;
        if self.depth > MAX_NESTING || self.steps > MAX_STEPS {
            return Err(TOO_COMPLEX.into());
        }
        let unknown = || format!("squid does not know the type {}", excerpt(&ty.to_string()));
        let resolved = match (ty.as_str(), ty.as_object().and_then(|object| object.iter().next())) {
            (Some(name), _) => primitive(name).ok_or_else(unknown)?,
            (_, Some((form, inner))) => {
                match (form.as_str(), generics.get(inner.as_str().unwrap_or_default())) {
                    ("option", _) => {
                        Type::Option { tag_bytes: 1, inner: self.resolve(inner, generics)?.into() }
                    }
                    ("coption", _) => {
                        Type::Option { tag_bytes: 4, inner: self.resolve(inner, generics)?.into() }
                    }
                    ("vec" | "hashSet" | "bTreeSet", _) => {
                        Type::List(self.resolve(inner, generics)?.into(), None)
                    }
                    ("tuple", _) => self.tuple(inner, generics)?,
                    ("hashMap" | "bTreeMap", _) => {
                        Type::List(self.tuple(inner, generics)?.into(), None)
                    }
                    ("array", _) => Type::List(
                        self.resolve(&inner[0], generics)?.into(),
                        Some(length(&inner[1], generics).ok_or_else(unknown)?),
                    ),
                    ("defined", _) => self.defined(inner, generics)?,
                    ("generic", Some(Generic::Type(given))) => given.clone(),
                    _ => return Err(unknown()),
                }
            }
            _ => return Err(unknown()),
        };
        self.depth -= 1;
        // A generic brings its own nesting along.
        if resolved.nesting() > MAX_NESTING { Err(TOO_COMPLEX.into()) } else { Ok(resolved) }
    }

    fn tuple(&mut self, members: &Value, generics: &Generics) -> Result<Type, String> {
        let tuple = Type::Struct(self.fields(members, generics)?);
        self.layout.0.push(tuple);
        Ok(Type::Defined(self.layout.0.len() - 1))
    }

    fn defined(&mut self, reference: &Value, outer: &Generics) -> Result<Type, String> {
        let name = reference.as_str().unwrap_or(name_of(reference));
        let (declared, mut generics) = (self.idl.declaration(name)?, Generics::new());
        for (parameter, given) in
            list(&declared["generics"]).iter().zip(list(&reference["generics"]))
        {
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
        let (instance, place) = (
            format!("{name} {:?}", generics.iter().sorted_by_key(|(name, _)| *name).collect_vec()),
            self.layout.0.len(),
        );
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
                let spelt =
                    |name: &str| if is_old { name.to_lower_camel_case() } else { name.into() };
                let variant = |variant: &Value| {
                    Ok::<_, String>((
                        spelt(name_of(variant)),
                        self.fields(&variant["fields"], &generics)?,
                    ))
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
            Some(name) => {
                Ok::<_, String>((name.to_owned(), self.resolve(&field["type"], generics)?))
            }
            None => Ok((at.to_string(), self.resolve(field, generics)?)),
        };
        list(fields).iter().enumerate().map(field).try_collect()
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
            let bits = name
                .strip_prefix(['u', 'i'])?
                .parse()
                .ok()
                .filter(|bits| [8, 16, 32, 64, 128, 256].contains(bits))?;
            Type::Int { bits, signed: name.starts_with('i') }
        }
    })
}
