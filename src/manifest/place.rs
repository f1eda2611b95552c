//! A place in the manifest: it reads the value there as a Rust type, and words errors about it.

use std::{
    collections::BTreeSet,
    fmt::Display,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, IntoDeserializer, Visitor,
        value::{MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};

use super::{
    error::{ManifestError, Result, loosely, suggest},
    variables::Variables,
    yaml::{self, Node, Value},
};
use crate::support::{json::excerpt, text_file};

pub struct Document {
    pub file: PathBuf,
    pub folder: PathBuf,
    pub text: String,
    pub root: Node,
    pub variables: Variables,
    /// The files that it has named so far, whether or not they could be read.
    pub named: Mutex<BTreeSet<PathBuf>>,
}

impl Document {
    pub fn note(&self, file: PathBuf) {
        self.named.lock().unwrap_or_else(PoisonError::into_inner).insert(file);
    }
}

#[derive(Clone)]
pub struct Place<'a> {
    pub document: &'a Document,
    value: Option<&'a Value>,
    /// Of the value, or of the nearest one above it that exists.
    serial: usize,
    path: String,
    part: Option<Part<'a>>,
}

/// Lets a command read some keys of a map, so that variables in the others need not be set.
#[derive(Clone, Copy)]
struct Part<'a> {
    wanted: &'a [&'a str],
    also_known: &'a [&'a str],
}

impl<'a> Place<'a> {
    pub fn root(document: &'a Document) -> Self {
        Self {
            document,
            value: Some(&document.root.value),
            serial: 0,
            path: String::new(),
            part: None,
        }
    }

    fn child(&self, node: Option<&'a Node>, path: String) -> Self {
        let serial = node.map_or(self.serial, |node| node.serial);
        Self {
            document: self.document,
            value: node.map(|node| &node.value),
            serial,
            path,
            part: None,
        }
    }

    pub fn key(&self, key: &str) -> Self {
        let node = if let Some(Value::Map(entries)) = self.value { entries.get(key) } else { None };
        self.child(
            node,
            if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) },
        )
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let entries = if let Some(Value::Map(entries)) = self.value { Some(entries) } else { None };
        entries.into_iter().flat_map(|entries| entries.keys().map(String::as_str))
    }

    /// The items of a list. One value counts as a list of one.
    pub fn items(&self) -> Vec<Self> {
        match self.value {
            Some(Value::List(items)) => items
                .iter()
                .enumerate()
                .map(|(at, item)| self.child(Some(item), format!("{}[{at}]", self.path)))
                .collect(),
            _ if self.is_blank() => vec![],
            _ => vec![self.clone()],
        }
    }

    pub fn exists(&self) -> bool {
        self.value.is_some()
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Some(Value::Map(_)))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.value, Some(Value::List(_)))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, None | Some(Value::Null))
    }

    /// As JSON whose scalars are text.
    pub fn tree(&self) -> Result<serde_json::Value> {
        match self.value {
            None | Some(Value::Null) => Ok(serde_json::Value::Null),
            Some(Value::Text(_)) => self.text().map(Into::into),
            Some(Value::List(_)) => self.items().iter().map(Self::tree).collect(),
            Some(Value::Map(_)) => {
                let name = |key| self.document.variables.expand(key).or_at(self);
                self.keys().map(|key| Ok((name(key)?, self.key(key).tree()?))).collect()
            }
        }
    }

    fn is_blank(&self) -> bool {
        match self.value {
            None | Some(Value::Null) => true,
            Some(Value::Text(_)) => self.text().is_ok_and(|text| text.trim().is_empty()),
            _ => false,
        }
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(self.clone()).map_err(|error| self.placed(error))
    }

    /// Reads the `wanted` keys into a struct whose others take their defaults. Keys that are
    /// neither the struct's nor `also_known` are errors.
    pub fn read_part<T: DeserializeOwned>(
        &self,
        wanted: &[&str],
        also_known: &[&str],
    ) -> Result<T> {
        Place { part: Some(Part { wanted, also_known }), ..self.clone() }.read()
    }

    pub fn text(&self) -> Result<String> {
        match self.value {
            Some(Value::Text(text)) => self.document.variables.expand(text).or_at(self),
            Some(Value::List(_) | Value::Map(_)) => {
                Err(self.error("this should be one plain value: put it in quotes if it is"))
            }
            _ => Err(self.error("this needs a value")),
        }
    }

    /// The name and text of the file that the value names.
    pub fn file(&self) -> Result<(String, String)> {
        let name = self.text()?;
        let path = self.document.folder.join(&name);
        self.document.note(path.clone());
        let text = text_file::read(&path)
            .map_err(|why| self.error(format!("{} {why}", path.display())))?;
        Ok((name, text))
    }

    /// Refuses keys that the map's type has, but that mean nothing here.
    pub fn forbid(&self, keys: &[&str], why: &str) -> Result<()> {
        let found = self.keys().find(|key| keys.contains(key));
        found.map_or(Ok(()), |key| Err(self.key(key).error(format!("{why}: remove it"))))
    }

    pub fn error(&self, message: impl Display) -> ManifestError {
        let line = yaml::line_of(&self.document.text, self.serial);
        let separator = if self.path.is_empty() { "" } else { ": " };
        ManifestError::at(
            &self.document.file,
            line,
            format!("{}{separator}{message}", excerpt(&self.path)),
        )
    }

    fn placed(&self, error: ManifestError) -> ManifestError {
        if error.placed { error } else { self.error(error) }
    }

    fn visit_entries<V: Visitor<'a>>(
        &self,
        keep: impl Fn(&str) -> bool,
        visitor: V,
    ) -> Result<V::Value> {
        if !self.is_map() && !self.is_blank() {
            return Err(
                self.error("this should be a map of `key: value`, with a space after each colon")
            );
        }
        let entries = self.keys().filter(|key| keep(key)).map(|key| (key, self.key(key)));
        visitor.visit_map(MapDeserializer::new(entries)).map_err(|error| self.placed(error))
    }
}

pub fn whole_number(text: &str) -> std::result::Result<u64, String> {
    let digits = text.trim().replace('_', "").to_ascii_lowercase();
    let parsed = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |digits| u64::from_str_radix(digits, 16));
    let storable = parsed.ok().filter(|&number| number < i64::MAX as u64);
    storable.ok_or_else(|| {
        format!("`{}` is not a whole number: write one like 10_000_000", excerpt(text))
    })
}

pub trait OrAt<T> {
    /// Turns a reason into an error about a place.
    fn or_at(self, place: &Place<'_>) -> Result<T>;
}

impl<T, E: Display> OrAt<T> for std::result::Result<T, E> {
    fn or_at(self, place: &Place<'_>) -> Result<T> {
        self.map_err(|why| place.error(why))
    }
}

impl<'a> IntoDeserializer<'a, ManifestError> for Place<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! whole_numbers {
    ($($deserialize:ident),*) => {$(
        fn $deserialize<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            visitor.visit_u64(whole_number(&self.text()?).or_at(&self)?).map_err(|error| self.placed(error))
        }
    )*};
}

impl<'a> Deserializer<'a> for Place<'a> {
    type Error = ManifestError;

    forward_to_deserialize_any!(<W: Visitor<'a>> i8 i16 i32 i64 f32 char bytes byte_buf unit unit_struct tuple tuple_struct);
    forward_to_deserialize_any!(<W: Visitor<'a>> str string identifier newtype_struct);
    whole_numbers!(deserialize_u8, deserialize_u16, deserialize_u32, deserialize_u64);

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_string(self.text()?).map_err(|error| self.placed(error))
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match loosely(&self.text()?).as_str() {
            "true" | "yes" | "on" | "1" => visitor.visit_bool(true),
            "false" | "no" | "off" | "0" => visitor.visit_bool(false),
            other => {
                Err(self
                    .error(format!("`{other}` is neither true nor false: write one of the two")))
            }
        }
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let text = self.text()?;
        let number =
            text.trim().replace('_', "").parse().ok().filter(|number: &f64| number.is_finite());
        visitor.visit_f64(number.ok_or_else(|| {
            self.error(format!("`{}` is not a number: write one like 2.5", excerpt(&text)))
        })?)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        if self.is_blank() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(SeqDeserializer::new(self.items().into_iter()))
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.visit_entries(|_| true, visitor)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let known =
            || known.iter().chain(self.part.map_or(&[][..], |part| part.also_known)).copied();
        // Keys that start with `x-` hold YAML anchors.
        let counts = |key: &str| !key.starts_with("x-");
        if let Some(key) =
            self.keys().find(|&key| counts(key) && !known().any(|known| known == key))
        {
            let remedy = match key.contains([' ', '(', ')']) {
                true => "inside {…}, put a value that has commas in quotes".into(),
                false => suggest(key, known()),
            };
            return Err(self.key(key).error(format!("unknown key `{}`: {remedy}", excerpt(key))));
        }
        self.visit_entries(
            |key| counts(key) && self.part.is_none_or(|part| part.wanted.contains(&key)),
            visitor,
        )
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let text = self.text()?;
        match choices.iter().find(|choice| loosely(choice) == loosely(&text)) {
            Some(&choice) => visitor.visit_enum(choice.into_deserializer()),
            None => Err(self.error(format!(
                "`{}` is not a choice here: use one of {}",
                excerpt(&text),
                choices.join(", ")
            ))),
        }
    }
}
