//! JSON read in place: objects whose members stay borrowed text until someone asks for them.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// Numbers up to this width are exact in JavaScript.
pub const JSON_NUMBER_BITS: usize = 48;

#[derive(Clone, Debug, Default)]
pub struct Object<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> Result<Self, String> {
        parse(json)
    }

    /// A member's JSON text. A null member counts as absent.
    #[inline]
    pub fn raw(&self, key: &str) -> Option<&'a str> {
        self.0
            .iter()
            .find(|(name, _)| *name == key)
            .map(|(_, json)| *json)
            .filter(|json| *json != "null")
    }

    /// A member that holds no escapes, such as hex or a number, without its quotes.
    #[inline]
    pub fn plain(&self, key: &str) -> Option<&'a str> {
        self.raw(key).map(unquote)
    }

    pub fn need(&self, key: &str) -> Result<&'a str, String> {
        self.plain(key).ok_or_else(|| format!("`{key}` is missing"))
    }

    /// A member read as `T`, or the default of `T` where it is absent.
    pub fn get<T: Deserialize<'a> + Default>(&self, key: &str) -> Result<T, String> {
        self.raw(key).map_or_else(
            || Ok(T::default()),
            |json| parse(json).map_err(|why| format!("`{key}`: {why}")),
        )
    }

    pub fn members(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().copied()
    }

    pub fn push(&mut self, key: &'a str, json: &'a str) {
        self.0.push((key, json));
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(12);
                while let Some((key, value)) = map.next_entry::<&str, &RawValue>()? {
                    members.push((key, value.get()));
                }
                Ok(Object(members))
            }
        }
        deserializer.deserialize_map(Members)
    }
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| excerpt(&error.to_string()))
}

#[inline]
pub fn unquote(json: &str) -> &str {
    json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(json)
}

/// The text of a JSON string, with U+FFFD for what is not Unicode. Any other value comes as its
/// JSON.
pub fn text_of(json: &str) -> Cow<'_, str> {
    if !json.starts_with('"') || !json.contains('\\') {
        return unquote(json).into();
    }
    struct Lossy;
    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(storable_text(bytes).into_owned())
        }
    }
    // As bytes, because a lone surrogate is an error in a `String`.
    serde_json::Deserializer::from_str(json)
        .deserialize_bytes(Lossy)
        .map_or(unquote(json).into(), Cow::Owned)
}

/// A chain's bytes as text that Postgres takes: NUL and invalid UTF-8 become U+FFFD.
pub fn storable_text(bytes: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(bytes);
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text }
}

/// The start of a text from outside, on one line, to quote in a message.
pub fn excerpt(text: &str) -> String {
    // First, because a key that is cut in two would no longer be recognised.
    let text = crate::support::secrets::scrub(text);
    let start = &text[..text.floor_char_boundary(300)];
    let mut line = start.replace(char::is_control, " ").trim_end().to_owned();
    if start.len() < text.len() {
        line.push('…');
    }
    line
}
