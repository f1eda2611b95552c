//! One line of a Portal's answer.

use std::fmt;

use serde::{
    Deserializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
};

use super::{Block, BlockBuilder, HEADER, Query};
use crate::json::{Object, excerpt};

pub fn parse_line(query: &Query, line: &[u8]) -> Result<Block, String> {
    let text = str::from_utf8(line).map_err(|error| error.to_string())?;
    let mut block = BlockBuilder::new(query.dialect, line.len());
    let mut reader = serde_json::Deserializer::from_str(text);
    let parsed = reader.deserialize_map(Line { query, block: &mut block }).and_then(|()| reader.end());
    parsed.map_err(|error| format!("{}, in `{}`", excerpt(&error.to_string()), excerpt(text)))?;
    block.finish(&query.fields)
}

struct Line<'a> {
    query: &'a Query,
    block: &'a mut BlockBuilder,
}

impl<'de> Visitor<'de> for Line<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a block")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut add = |kind, item: Object<'_>| self.block.add(kind).fill(&item, self.query.fields[kind]);
        while let Some(key) = map.next_key::<&str>()? {
            if key == "header" {
                add(HEADER, map.next_value()?).map_err(A::Error::custom)?;
            } else if let Some(kind) = self.query.dialect.list(key) {
                let items: Vec<Object<'_>> = map.next_value()?;
                items.into_iter().try_for_each(|item| add(kind, item)).map_err(A::Error::custom)?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
