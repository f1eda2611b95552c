//! One line of a Portal's answer.

use std::fmt;

use serde::{
    Deserializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
};

use super::{Block, BlockBuilder, HEADER, Query};
use crate::support::json::{Object, excerpt};

pub fn parse_line(query: &Query, line: &[u8]) -> Result<Block, String> {
    let text = str::from_utf8(line).map_err(|error| error.to_string())?;
    let mut block = BlockBuilder::tolerant(query.dialect, line.len());
    let mut reader = serde_json::Deserializer::from_str(text);
    let parsed =
        reader.deserialize_map(Line { query, block: &mut block }).and_then(|()| reader.end());
    parsed.map_err(|error| format!("{}, in `{}`", excerpt(&error.to_string()), excerpt(text)))?;
    block.finish_for(query)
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
        let mut add =
            |kind, item: Object<'_>| self.block.add(kind).fill(&item, self.query.fields[kind]);
        while let Some(key) = map.next_key::<&str>()? {
            if key == "header" {
                add(HEADER, map.next_value()?).map_err(A::Error::custom)?;
            } else if let Some(kind) =
                self.query.dialect.list(key).filter(|&kind| self.query.brings(kind))
            {
                let items: Option<Vec<Object<'_>>> = map.next_value()?;
                items
                    .into_iter()
                    .flatten()
                    .try_for_each(|item| add(kind, item))
                    .map_err(A::Error::custom)?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        chain::{DIALECTS, Dialect, Fields, Place, Request, Wire},
        model::table::{ColumnType, Rows, Table},
    };

    fn everything(dialect: &'static Dialect) -> Query {
        let mut query = Query::new(dialect);
        query.fields =
            dialect.kinds.iter().map(|kind| (0..kind.fields.len()).collect::<Fields>()).collect();
        dialect.lists().for_each(|(kind, _)| query.add(Request { kind, ..Request::default() }));
        query
    }

    /// A line with one item of each kind, and every field.
    fn whole_line(dialect: &Dialect) -> Value {
        let mut line = json!({});
        for (at, kind) in dialect.kinds.iter().enumerate() {
            let mut item = json!({});
            for field in
                kind.fields.iter().filter(|field| !matches!(field.place, Place::Variant { .. }))
            {
                let value = match field.wire {
                    Wire::Hex | Wire::Code | Wire::Label | Wire::Text | Wire::QuotedText => {
                        json!("0x01")
                    }
                    Wire::Tai64 => json!((1u64 << 62) + 100),
                    Wire::Bool => json!(true),
                    Wire::Json | Wire::List => json!([1]),
                    _ => json!(1),
                };
                item[field.member] =
                    if field.place == Place::Member { value } else { json!([value]) };
            }
            if at == HEADER { line["header"] = item } else { line[kind.list] = json!([item]) }
        }
        line
    }

    /// Whatever is accepted must be fit to store.
    fn parse_and_store(dialect: &'static Dialect, line: &str) -> Result<usize, String> {
        let (block, mut rows) =
            (parse_line(&everything(dialect), line.as_bytes())?, Rows::default());
        for (at, kind) in dialect.kinds.iter().enumerate() {
            for (item, (index, field)) in
                itertools::iproduct!(block.items(at), kind.fields.iter().enumerate())
            {
                let mut table = Table::for_test();
                table.push_key("value", field.wire.column());
                let row = rows.push::<()>(&table, "", 0, |row| {
                    field.wire.write(item.get(index), row);
                    Ok(())
                });
                let cell = row.unwrap().cells(&table).last().unwrap().to_string();
                let is_json = field.wire.column() == ColumnType::Json;
                let text = if is_json {
                    serde_json::from_str::<Value>(&cell).unwrap().to_string()
                } else {
                    cell
                };
                assert!(!text.contains(if is_json { "\\u0000" } else { "\0" }), "{text}");
            }
        }
        Ok(rows.len())
    }

    #[test]
    fn reads_every_field_of_every_dialect() {
        for dialect in *DIALECTS {
            let fields = dialect.kinds.iter().map(|kind| kind.fields.len()).sum();
            assert_eq!(parse_and_store(dialect, &whole_line(dialect).to_string()), Ok(fields));
        }
    }

    #[test]
    fn refuses_json_too_deep_to_store() {
        let deep = "[".repeat(100_000) + &"]".repeat(100_000);
        let line = whole_line(DIALECTS[0]).to_string().replacen("[1]", &deep, 1);
        assert!(parse_and_store(DIALECTS[0], &line).unwrap_err().contains("uncles"));
    }

    #[test]
    fn an_odd_item_spoils_a_block_only_if_it_may_be_selected() {
        use crate::chain::{
            Condition,
            evm::{EVM, LOGS},
        };
        let (logs, mut query) = (&EVM.kinds[LOGS], Query::new(&EVM));
        let filters = [(logs.filter("address"), Condition::one_of(["0xaa".into()]))].into();
        query.add(Request { kind: LOGS, filters, ..Request::default() });
        query.fields[LOGS] |= logs.named("data topic0");
        for (address, data, passes) in [
            ("0xaa", json!("0x"), true),
            ("0xbb", json!("junk"), true),
            ("0xbb", Value::Null, true),
            ("0xaa", json!("junk"), false),
            ("0xaa", Value::Null, false),
            ("junk", json!("0x"), false),
        ] {
            let line = json!({
                "header": {"number": 1, "hash": "0x01", "parentHash": "0x00"},
                "logs": [{"logIndex": 0, "transactionIndex": 0, "address": address, "data": data, "topics": null}],
                "transactions": [{}, {}],
            });
            assert_eq!(parse_line(&query, line.to_string().as_bytes()).is_ok(), passes, "{line}");
        }
    }

    #[test]
    fn a_time_in_any_unit_is_stored_in_seconds() {
        let (mut table, mut rows) = (Table::for_test(), Rows::default());
        table.push_key("time", ColumnType::Time);
        for fraction in ["", "999", "999999", "999999999"] {
            let row = rows.push::<()>(&table, "", 0, |row| {
                Wire::UnixTime.write(Some(&format!("1650000000{fraction}")), row);
                Ok(())
            });
            assert_eq!(row.unwrap().cells(&table).last().unwrap().to_string(), "1650000000");
        }
    }

    const ODD_VALUES: &str = r#"null|true|-1|1.5|1e300|""|"0x"|"0xg"|"0X1F"|"-0x1"|"é"|"\\u0000"|\["\\u0000"\]|"\\ud800"|\["\\ud800"\]|\[1e300\]|\{\}|\[\[\]\]|[0-9]{1,90}|"0x[0-9a-f]{1,70}"|.{0,4}"#;

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]
        #[test]
        fn a_damaged_line_is_refused_or_can_be_stored(dialect in 0..3usize, place: prop::sample::Index, odd in ODD_VALUES) {
            let line = whole_line(DIALECTS[dialect]).to_string();
            let values: Vec<_> = regex::Regex::new(r#":(\[1\]|"0x01"|\d+|true)"#).unwrap().find_iter(&line).collect();
            let value = place.get(&values);
            let _ = parse_and_store(DIALECTS[dialect], &format!("{}:{odd}{}", &line[..value.start()], &line[value.end()..]));
        }
    }
}
