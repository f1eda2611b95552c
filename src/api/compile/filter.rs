//! `where`.

use std::sync::LazyLock;

use async_graphql::Value as Given;
use itertools::Itertools;
use regex::{Captures, Regex};

use super::{
    Compiler, Parameter, Result, items,
    scope::{At, Scope, from_json},
    unknown,
};
use crate::api::model::{Field, Kind, Value};

static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("0x[0-9a-fA-F]{40,}").expect("a valid pattern"));

pub fn all(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " and ").unwrap_or_else(|| "true".into())
}

pub fn any(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " or ").unwrap_or_else(|| "false".into())
}

fn joined(conditions: impl IntoIterator<Item = String>, word: &str) -> Option<String> {
    Some(conditions.into_iter().join(word))
        .filter(|sql| !sql.is_empty())
        .map(|sql| format!("({sql})"))
}

/// A checksummed address also matches the lowercase one that chains and mappings store.
fn spellings(value: &Value, text: String) -> impl Iterator<Item = String> + use<> {
    let lowered = matches!(value, Value::Text | Value::Json).then(|| {
        ADDRESS.replace_all(&text, |found: &Captures<'_>| found[0].to_lowercase()).into_owned()
    });
    lowered.filter(|lowered| *lowered != text).into_iter().chain([text])
}

impl<'a> Compiler<'a> {
    /// `None` for a filter that asks nothing. As in OpenReader, `OR` offers alternatives to the
    /// keys beside it.
    pub fn filter(
        &mut self,
        scope: &mut Scope<'a>,
        at: &At<'a>,
        given: Option<&Given>,
    ) -> Result<Option<String>> {
        let entries = match given {
            Some(Given::Object(entries)) => entries,
            None | Some(Given::Null) => return Ok(None),
            Some(other) => {
                return Err(format!("a filter looks like {{field_eq: …}}, and not like {other}"));
            }
        };
        let (mut required, mut alternatives) = (vec![], vec![]);
        for (key, given) in entries {
            match key.as_str() {
                "AND" | "OR" => {
                    for item in items(given) {
                        if key == "AND" { &mut required } else { &mut alternatives }
                            .extend(self.filter(scope, at, Some(item))?);
                    }
                }
                name if at.ty.fields.get(name).is_some_and(|field| field.target().is_some()) => {
                    let target = self.step(scope, at, name)?;
                    required.extend(self.filter(scope, &target, Some(given))?);
                }
                key => {
                    let mut splits =
                        key.rmatch_indices('_').map(|(cut, _)| (&key[..cut], &key[cut + 1..]));
                    let (name, operator) = splits
                        .find(|(name, _)| at.ty.fields.contains_key(*name))
                        .ok_or_else(|| unknown(key))?;
                    required.extend(
                        self.condition(scope, at, name, operator, given)
                            .map_err(|why| format!("{key}: {why}"))?,
                    );
                }
            }
        }
        Ok(joined(joined(required, " and ").into_iter().chain(alternatives), " or "))
    }

    fn condition(
        &mut self,
        scope: &mut Scope<'a>,
        at: &At<'a>,
        name: &str,
        operator: &str,
        given: &Given,
    ) -> Result<Option<String>> {
        let field = at.field(name)?;
        let null_test = match (operator, given) {
            ("isNull", Given::Boolean(true)) | ("eq", Given::Null) => Some("is null"),
            ("isNull", Given::Boolean(false)) | ("not_eq", Given::Null) => Some("is not null"),
            ("isNull", _) => return Ok(None),
            _ => None,
        };
        Ok(Some(match (&field.kind, null_test) {
            (Kind::Related { .. }, Some(test)) => {
                let target = self.step(scope, at, name)?;
                all(target.key().take(1).map(|key| format!("{} {test}", target.stored(key))))
            }
            (Kind::Value(_) | Kind::RowId, Some(test)) => format!("{} {test}", at.native(field)),
            (_, Some(test)) => format!("{} {test}", at.stored(field)),
            (Kind::Value(value), _) => {
                self.comparison(value, &at.native(field), operator, given)?
            }
            (Kind::RowId, _) => {
                format!(
                    "{}{}",
                    if operator.starts_with("not_") { "not " } else { "" },
                    self.has_id(at, items(given))?
                )
            }
            (Kind::List(item), _) => self.list_comparison(at, field, item, operator, given)?,
            (Kind::Related { target, .. }, _) => {
                let mut inner = self.scope(&self.model.types[target]);
                let row = inner.root.clone();
                let (negation, test) = match (operator, self.filter(&mut inner, &row, Some(given))?)
                {
                    ("every", None) => return Ok(None),
                    ("every", Some(test)) => ("not", format!("{test} is not true")),
                    (_, test) => (if operator == "none" { "not" } else { "" }, all(test)),
                };
                format!(
                    "{negation} exists (select from {} where {} and {test})",
                    inner.from(&inner.table),
                    at.link(field, &row)
                )
            }
            _ => return Err(unknown(operator)),
        }))
    }

    /// That a row has one of these ids: an entity's own, or the parts of a table's key.
    pub fn has_id(&mut self, at: &At<'a>, ids: &[Given]) -> Result<String> {
        let key = at.key().map(|field| (at.stored(field), field.compared_as())).collect_vec();
        if let [(sql, value)] = key.as_slice() {
            return self.comparison(value, sql, "in", &Given::List(ids.into()));
        }
        let mut rows = vec![];
        for id in ids {
            let text = Value::Text.parse(id)?;
            // From the right, because only a chain's name can have a dash.
            let parts = text.rsplitn(key.len(), '-').collect_vec();
            let read = |((_, value), part): (&(String, Value), &&str)| match value {
                Value::Json => value.parse(&serde_json::from_str(part).ok()?).ok(),
                _ => value.parse(&Given::from(*part)).ok(),
            };
            rows.push(key.iter().zip(parts.iter().rev()).map_while(read).collect_vec());
        }
        rows.retain(|row| row.len() == key.len());
        let (ours, parts) = (
            key.iter().map(|(sql, _)| sql).join(", "),
            key.iter().map(|(_, value)| value).enumerate(),
        );
        Ok(match rows.as_slice() {
            [row] => {
                let theirs =
                    parts.map(|(at, value)| self.typed(value, Some(row[at].clone()))).join(", ");
                format!("(({ours}) = ({theirs}))")
            }
            _ => {
                let column = |at: usize| rows.iter().map(|row| Some(row[at].clone())).collect();
                let arrays = parts.map(|(at, value)| self.array(value, column(at))).join(", ");
                format!("(({ours}) in (select * from unnest({arrays})))")
            }
        })
    }

    fn comparison(
        &mut self,
        value: &Value,
        sql: &str,
        operator: &str,
        given: &Given,
    ) -> Result<String> {
        if let Some(plain) = operator.strip_prefix("not_") {
            return Ok(format!("not ({})", self.comparison(value, sql, plain, given)?));
        }
        if operator == "in" || operator == "eq" {
            let listed = if operator == "in" { items(given) } else { std::slice::from_ref(given) };
            let texts: Vec<_> = listed.iter().map(|item| value.parse(item)).try_collect()?;
            let mut texts = texts.into_iter().flat_map(|text| spellings(value, text)).collect_vec();
            return Ok(match texts.len() {
                1 => format!("{sql} = {}", self.typed(value, texts.pop())),
                _ => format!(
                    "{sql} = any ({})",
                    self.array(value, texts.into_iter().map(Some).collect())
                ),
            });
        }
        let value = if operator == "jsonHasKey" { &Value::Text } else { value };
        let parameters = match given {
            _ if *given == Given::Null || matches!(operator, "gt" | "gte" | "lt" | "lte") => {
                vec![self.given(value, given)?]
            }
            _ => spellings(value, value.parse(given)?)
                .map(|text| self.typed(value, Some(text)))
                .collect(),
        };
        parameters
            .iter()
            .map(|parameter| Self::operation(sql, operator, parameter))
            .process_results(|tests| any(tests))
    }

    fn operation(sql: &str, operator: &str, parameter: &str) -> Result<String> {
        Ok(match operator {
            "gt" => format!("{sql} > {parameter}"),
            "gte" => format!("{sql} >= {parameter}"),
            "lt" => format!("{sql} < {parameter}"),
            "lte" => format!("{sql} <= {parameter}"),
            "contains" => format!("strpos({sql}, {parameter}) > 0"),
            "containsInsensitive" => {
                format!("strpos(lower({sql} collate \"default\"), lower({parameter})) > 0")
            }
            "startsWith" => format!("starts_with({sql}, {parameter})"),
            "endsWith" => format!("right({sql}, length({parameter})) = {parameter}"),
            "jsonContains" => format!("{sql} @> {parameter}"),
            "jsonHasKey" => format!("{sql} ? {parameter}"),
            _ => return Err(unknown(operator)),
        })
    }

    fn list_comparison(
        &mut self,
        at: &At<'a>,
        field: &Field,
        item: &Field,
        operator: &str,
        given: &Given,
    ) -> Result<String> {
        let Kind::Value(value) = &item.kind else { return Err(unknown(operator)) };
        let texts = items(given)
            .iter()
            .map(|item| (*item != Given::Null).then(|| value.parse(item)).transpose())
            .try_collect()?;
        let (stored, listed) = (at.stored(field), self.array(value, texts));
        let array = match at.is_json {
            true => format!(
                "(case when {stored} is not null then array(select {} from \
                 jsonb_array_elements({stored}) item) end)",
                from_json(value, "item")
            ),
            false => stored,
        };
        Ok(match operator {
            "containsAll" => format!("{array} @> {listed}"),
            "containsAny" => format!("{array} && {listed}"),
            _ => format!("not ({array} && {listed})"),
        })
    }

    pub fn array(&mut self, value: &Value, texts: Vec<Option<String>>) -> String {
        format!("{}::text[]::{}[]", self.parameter(Parameter::Many(texts)), value.sql_type())
    }
}
