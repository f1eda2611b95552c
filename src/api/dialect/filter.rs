//! `where`.

use async_graphql::Value as Given;
use itertools::Itertools;

use super::{Dialect, Result, items, thegraph, unknown};
use crate::api::{
    model::{Field, Model, Type, Value},
    query::{Filter, Test},
};

/// What the ending of a filter's key asks of its field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    IsNull,
    Is(Test),
    IsNot(Test),
    Within,
    Some,
    Every,
    None,
}

pub type Endings = Vec<(&'static str, Operator)>;

pub const COMPARISONS: [(&str, Operator); 4] = [
    ("_gt", Operator::Is(Test::Compares(">"))),
    ("_gte", Operator::Is(Test::Compares(">="))),
    ("_lt", Operator::Is(Test::Compares("<"))),
    ("_lte", Operator::Is(Test::Compares("<="))),
];
pub const MEMBERSHIP: [(&str, Operator); 2] =
    [("_in", Operator::Is(Test::In)), ("_not_in", Operator::IsNot(Test::In))];
pub const QUANTIFIERS: [(&str, Operator); 3] =
    [("_every", Operator::Every), ("_some", Operator::Some), ("_none", Operator::None)];

impl Test {
    pub fn takes_list(self) -> bool {
        matches!(self, Self::In | Self::ListEquals | Self::HasAll | Self::HasAny(_))
    }
}

/// `None` for a filter that asks nothing.
pub fn read<'a>(model: &'a Model, ty: &'a Type, given: &Given) -> Result<Option<Filter<'a>>> {
    let entries = match given {
        Given::Object(entries) => entries,
        Given::Null => return Ok(None),
        other => return Err(format!("a filter looks like {{key: …}}, and not like {other}")),
    };
    let ([and, or], is_graph) = (model.dialect.conjunctions(), model.dialect == Dialect::TheGraph);
    let (mut required, mut alternatives) = (vec![], None);
    for (key, given) in entries {
        let each =
            || items(given).iter().map(|item| read(model, ty, item)).collect::<Result<Vec<_>>>();
        match ty.filters.get(key.as_str()) {
            _ if key == and => required.extend(each()?.into_iter().flatten()),
            _ if key == or && *given == Given::Null => {}
            _ if key == or => alternatives = Some(each()?),
            Some((name, operator)) => required.extend(
                condition(model, name, &ty.fields[name], *operator, given)
                    .map_err(|why| format!("{key}: {why}"))?,
            ),
            None if key == thegraph::CHANGE_BLOCK && *given == Given::Null => {}
            None if key == thegraph::CHANGE_BLOCK => {
                return Err(format!(
                    "{key}: squid does not record when an entity changed: filter by a field of \
                     your own"
                ));
            }
            None => return Err(unknown(key)),
        }
    }
    let required = (!required.is_empty()).then_some(Filter::All(required));
    Ok(match (required, alternatives) {
        (required, None) => required,
        // In graph-node an empty filter is true, and no alternative at all is false.
        (None, Some(alternatives)) if is_graph => {
            alternatives.into_iter().collect::<Option<_>>().map(Filter::Any)
        }
        // OpenReader offers alternatives to the keys beside them, which graph-node refuses.
        (required, Some(alternatives)) => {
            let alternatives =
                required.into_iter().chain(alternatives.into_iter().flatten()).collect_vec();
            (!alternatives.is_empty()).then_some(Filter::Any(alternatives))
        }
    })
}

fn condition<'a>(
    model: &'a Model,
    name: &'a str,
    field: &'a Field,
    operator: Operator,
    given: &Given,
) -> Result<Option<Filter<'a>>> {
    let not = |filter: Filter<'a>| Filter::Not(filter.into());
    let inner = || {
        let target = field.target().or(field.listed()).ok_or_else(|| unknown(name))?;
        Ok::<_, String>(read(model, &model.types[target], given)?.map(Box::new))
    };
    let is_graph = model.dialect == Dialect::TheGraph;
    Ok(match (operator, given) {
        (Operator::IsNull, Given::Boolean(true))
        | (Operator::Is(Test::Equals | Test::ListEquals), Given::Null) => {
            Some(Filter::IsNull(name))
        }
        (Operator::IsNull, Given::Boolean(false))
        | (Operator::IsNot(Test::Equals | Test::ListEquals), Given::Null) => {
            Some(not(Filter::IsNull(name)))
        }
        (Operator::IsNull, _) => None,
        (Operator::Some, Given::Null) if is_graph => None,
        // graph-node's answer, though logic says every row.
        (Operator::IsNot(Test::In), _) if is_graph && items(given).is_empty() => {
            Some(Filter::Any(vec![]))
        }
        (Operator::Is(test), _) => Some(tested(name, field, test, given)?),
        (Operator::IsNot(test), _) => Some(not(tested(name, field, test, given)?)),
        (Operator::Within, _) => inner()?.map(|inner| Filter::Within(name, inner)),
        (Operator::Some, _) => Some(Filter::Exists(name, inner()?)),
        (Operator::None, _) => Some(not(Filter::Exists(name, inner()?))),
        (Operator::Every, _) => {
            inner()?.map(|inner| not(Filter::Exists(name, Some(Filter::Fails(inner).into()))))
        }
    })
}

pub fn tested<'a>(name: &'a str, field: &Field, test: Test, given: &Given) -> Result<Filter<'a>> {
    let value = match (test, given) {
        (Test::HasKey, Given::String(_)) => Value::Text,
        _ => field.compared_as(),
    };
    let listed = if test.takes_list() { items(given) } else { std::slice::from_ref(given) };
    let texts =
        listed.iter().map(|item| (*item != Given::Null).then(|| value.parse(item)).transpose());
    Ok(Filter::Test(name, test, texts.try_collect()?))
}
