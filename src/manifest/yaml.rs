//! YAML as a tree whose scalars are the text that was typed, so that `0x0001` is not the number 1.

use std::{cell::Cell, fmt};

use indexmap::IndexMap;
use regex::Regex;
use serde::{
    Deserializer,
    de::{DeserializeSeed, EnumAccess, Error, MapAccess, SeqAccess, Visitor},
};

use crate::support::nesting;

/// Aliases can make a short file stand for a huge tree.
const MAX_NODES: usize = 1_000_000;

#[derive(Clone, Debug)]
pub struct Node {
    /// Its place in reading order, from which [`line_of`] finds its line.
    pub serial: usize,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(IndexMap<String, Node>),
}

/// The scanner's time grows with the square of the depth.
pub fn check_nesting(text: &str) -> Result<(), String> {
    let token =
        Regex::new(r#"\s#.*|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|[\[\]{}]"#).expect("a valid pattern");
    nesting::check(token.find_iter(text).map(|token| token.as_str()))
}

/// The parser gives a scalar's text only when asked for a string, so a first pass learns where the
/// scalars are.
pub fn parse(text: &str) -> Result<Node, yaml_serde::Error> {
    let shape = read(text, None, None)?;
    read(text, Some(&shape), None).map(merged)
}

/// The parser tells a position only in an error, so this reads the text again and fails at the
/// node.
pub fn line_of(text: &str, serial: usize) -> Option<usize> {
    Some(read(text, None, Some(serial)).err()?.location()?.line())
}

fn read(
    text: &str,
    shape: Option<&Node>,
    stop_at: Option<usize>,
) -> Result<Node, yaml_serde::Error> {
    Reader { shape, stop_at, count: &Cell::new(0) }
        .deserialize(yaml_serde::Deserializer::from_str(text))
}

/// Resolves `<<`. A map's own keys win, then those of the earlier merged map.
fn merged(Node { serial, value }: Node) -> Node {
    let value = match value {
        Value::List(items) => Value::List(items.into_iter().map(merged).collect()),
        Value::Map(entries) => {
            let mut entries: IndexMap<_, _> =
                entries.into_iter().map(|(key, node)| (key, merged(node))).collect();
            let bases = match entries.shift_remove("<<") {
                Some(Node { value: Value::List(bases), .. }) => bases,
                base => base.into_iter().collect(),
            };
            for base in bases {
                let inherited = match base.value {
                    Value::Map(inherited) => inherited,
                    _ => IndexMap::from([("<<".into(), base)]),
                };
                for (key, node) in inherited {
                    entries.entry(key).or_insert(node);
                }
            }
            Value::Map(entries)
        }
        scalar => scalar,
    };
    Node { serial, value }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    shape: Option<&'a Node>,
    stop_at: Option<usize>,
    count: &'a Cell<usize>,
}

impl Reader<'_> {
    fn child(self, at: usize) -> Self {
        let shape = self.shape.and_then(|shape| match &shape.value {
            Value::List(items) => items.get(at),
            Value::Map(entries) => entries.get_index(at).map(|(_, node)| node),
            _ => None,
        });
        Self { shape, ..self }
    }

    fn next_serial(self) -> usize {
        self.count.replace(self.count.get() + 1)
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        let serial = self.next_serial();
        let value = match self.shape {
            _ if serial > MAX_NODES => {
                Err(D::Error::custom(format!("it has more than the limit of {MAX_NODES} values")))
            }
            _ if self.stop_at == Some(serial) => deserializer.deserialize_any(Stop),
            Some(Node { value: Value::Text(_), .. }) => deserializer.deserialize_str(self),
            _ => deserializer.deserialize_any(self),
        };
        value.map(|value| Node { serial, value })
    }
}

macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E>(self, scalar: $type) -> Result<Value, E> {
            Ok(Value::Text(scalar.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list or a map")
    }

    scalars!(visit_str(&str), visit_bool(bool), visit_f64(f64));
    scalars!(visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Value, A::Error> {
        Err(A::Error::custom("a value that starts with `!` is a YAML tag: put it in quotes"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = vec![];
        while let Some(item) = list.next_element_seed(self.child(items.len()))? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = IndexMap::new();
        while let Some((key, serial)) = map.next_key_seed(Key { reader: self, taken: &entries })? {
            let value = map.next_value_seed(self.child(entries.len()))?.value;
            entries.insert(key, Node { serial, value });
        }
        Ok(Value::Map(entries))
    }
}

struct Key<'a> {
    reader: Reader<'a>,
    taken: &'a IndexMap<String, Node>,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = (String, usize);

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = (String, usize);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a plain key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<Self::Value, E> {
        let serial = self.reader.next_serial();
        if self.taken.contains_key(key) || self.reader.stop_at == Some(serial) {
            return Err(E::custom(format!(
                "the key `{key}` is there twice: keep one, or join them"
            )));
        }
        Ok((key.into(), serial))
    }
}

/// Accepts nothing.
struct Stop;

impl Visitor<'_> for Stop {
    type Value = Value;

    fn expecting(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}
