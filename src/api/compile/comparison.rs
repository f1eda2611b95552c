//! The test of one field against a client's values.

use std::sync::LazyLock;

use async_graphql::Value as Given;
use itertools::Itertools;
use regex::{Captures, Regex};

use super::{
    Compiler, Result,
    filter::any,
    scope::{At, from_json},
};
use crate::api::{
    model::{Field, Holding, Kind, Value},
    query::{Case, Test},
};

static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("0x[0-9a-fA-F]{40,}").expect("a valid pattern"));

/// A checksummed address also matches the lowercase one that chains and mappings store.
fn spellings(value: &Value, texts: &[Option<String>]) -> Vec<Option<String>> {
    let others =
        lowered(value, texts).into_iter().zip(texts).filter(|(other, text)| other != *text);
    texts.iter().cloned().chain(others.map(|(other, _)| other)).collect()
}

/// With their addresses in lower case.
fn lowered(value: &Value, texts: &[Option<String>]) -> Vec<Option<String>> {
    let has_case = matches!(value, Value::Text | Value::Id | Value::Json);
    let lower = |text: &String| match has_case {
        true => ADDRESS.replace_all(text, |found: &Captures<'_>| found[0].to_lowercase()).into(),
        false => text.clone(),
    };
    texts.iter().map(|text| text.as_ref().map(lower)).collect()
}

fn cased(case: Case, sql: &str) -> String {
    match case {
        Case::Exact => sql.into(),
        Case::Ignored => format!("lower({sql} collate \"default\")"),
    }
}

impl<'a> Compiler<'a> {
    pub fn test(
        &mut self,
        at: &At<'a>,
        name: &str,
        test: Test,
        texts: &[Option<String>],
    ) -> Result<String> {
        let field = at.field(name)?;
        let (sql, value) = match (&field.kind, test) {
            (Kind::RowId, _) => return self.test_key(at, test, texts),
            (Kind::Related { .. }, _) => {
                return Err(format!(
                    "{}.{name} is derived, so it holds no id: filter by the fields of its row",
                    at.ty.name
                ));
            }
            (Kind::List(_) | Kind::References(_), _) => {
                return Ok(self.test_list(at, field, test, texts));
            }
            (_, Test::HasKey) => (at.native(field), Value::Text),
            // The column's index has the text.
            (Kind::Value(Value::Int8), Test::Equals | Test::In)
                if field.holding == Holding::IdText =>
            {
                (at.column(field), Value::Text)
            }
            (Kind::Reference(_), Test::Equals | Test::In) if !at.is_json => {
                (at.column(field), Value::Text)
            }
            _ => (at.native(field), field.compared_as()),
        };
        let texts =
            if let Test::Compares(_) = test { texts.into() } else { spellings(&value, texts) };
        if matches!(test, Test::Equals | Test::In) && texts.len() != 1 {
            return Ok(format!("{sql} = any ({})", self.array(&value, texts)));
        }
        let bytes = |hex: &str| format!("decode(substr({hex}, 3), 'hex')");
        Ok(any(texts.into_iter().map(|text| {
            let given = self.typed(&value, text);
            let both = |case| (cased(case, &sql), cased(case, &given));
            match test {
                Test::Compares(sign) => format!("{sql} {sign} {given}"),
                Test::Contains(_) if value == Value::HexId => {
                    format!("position({} in {}) > 0", bytes(&given), bytes(&sql))
                }
                Test::Contains(case) => {
                    let (ours, theirs) = both(case);
                    format!("position(({theirs}) in ({ours})) > 0")
                }
                Test::StartsWith(case) => {
                    let (ours, theirs) = both(case);
                    format!("starts_with({ours}, {theirs})")
                }
                Test::EndsWith(case) => {
                    let (ours, theirs) = both(case);
                    format!("right({ours}, length({theirs})) = {theirs}")
                }
                Test::JsonContains => format!("{sql} @> {given}"),
                Test::HasKey => format!("{sql} ? {given}"),
                _ => format!("{sql} = {given}"),
            }
        })))
    }

    fn test_list(
        &mut self,
        at: &At<'a>,
        field: &Field,
        test: Test,
        texts: &[Option<String>],
    ) -> String {
        let value = if field.listed().is_some() { Value::Text } else { field.compared_as() };
        let stored = at.stored(field);
        let mapped = |array: &str, elements: &str, item: String| {
            format!(
                "(case when {array} is not null then array(select {item} from {elements}({array}) \
                 item) end)"
            )
        };
        let ours = match at.is_json {
            true => mapped(&stored, "jsonb_array_elements", from_json(&value, "item")),
            false => stored,
        };
        let spelt = [texts.into(), lowered(&value, texts)].into_iter().dedup();
        any(spelt.map(|texts| {
            let given = self.array(&value, texts);
            match test {
                Test::HasAll => format!("{ours} @> {given}"),
                Test::HasAny(Case::Exact) => format!("{ours} && {given}"),
                Test::HasAny(case) => [&ours, &given]
                    .iter()
                    .map(|it| mapped(it, "unnest", cased(case, "item")))
                    .join(" && "),
                _ => format!("{ours} = {given}"),
            }
        }))
    }

    /// A table's id is the parts of its key.
    fn test_key(&mut self, at: &At<'a>, test: Test, ids: &[Option<String>]) -> Result<String> {
        let (columns, values): (Vec<_>, Vec<_>) =
            at.key().map(|field| (at.stored(field), field.compared_as())).unzip();
        let parts = |id: &String| {
            // From the right, because only a chain's name can have a dash.
            let parts = id.rsplitn(values.len(), '-').collect_vec();
            let read = |(value, part): (&Value, &&str)| match value {
                Value::Json => value.parse(&serde_json::from_str(part).ok()?).ok(),
                _ => value.parse(&Given::from(*part)).ok(),
            };
            let row = values.iter().zip(parts.iter().rev()).map_while(read).collect_vec();
            (row.len() == values.len()).then_some(row)
        };
        let (ours, rows) =
            (columns.join(", "), ids.iter().flatten().filter_map(parts).collect_vec());
        Ok(match (test, rows.as_slice()) {
            (_, [row]) => {
                let sign = if let Test::Compares(sign) = test { sign } else { "=" };
                let theirs =
                    values.iter().zip(row).map(|(value, it)| self.typed(value, Some(it.clone())));
                format!("(({ours}) {sign} ({}))", theirs.format(", "))
            }
            // Paging starts with `id_gt: ""`.
            (Test::Compares(sign), _) if ids == [Some(String::new())] => {
                sign.starts_with('>').to_string()
            }
            (Test::Compares(_), _) => {
                return Err(format!(
                    "an id of {} can be compared only with another, or with \"\"",
                    at.ty.name
                ));
            }
            _ => {
                let column = |at: usize| rows.iter().map(|row| Some(row[at].clone())).collect();
                let arrays =
                    values.iter().enumerate().map(|(at, value)| self.array(value, column(at)));
                format!("(({ours}) in (select * from unnest({})))", arrays.format(", "))
            }
        })
    }
}
