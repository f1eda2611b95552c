//! `orderBy`, and the rows that come after a cursor in it.

use async_graphql::Value as Given;
use itertools::Itertools;

use super::{
    Compiler, Result,
    filter::{all, any},
    items,
    scope::{At, Scope},
    unknown, word,
};
use crate::{
    api::model::{Field, Kind, Value},
    store::postgres::sql::literal,
};

/// An ordering's ending, whether it descends, and whether nulls come first.
pub const DIRECTIONS: [(&str, bool, bool); 6] = [
    ("_ASC", false, false),
    ("_DESC", true, true),
    ("_ASC_NULLS_FIRST", false, true),
    ("_ASC_NULLS_LAST", false, false),
    ("_DESC_NULLS_FIRST", true, true),
    ("_DESC_NULLS_LAST", true, false),
];

#[derive(Clone)]
pub struct Term {
    pub sql: String,
    pub value: Value,
    pub nullable: bool,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Term {
    /// Where nothing is null the placing is left out, so that an index can give the order.
    pub fn clause(&self, sql: &str) -> String {
        let nulls = if self.nulls_first { " nulls first" } else { " nulls last" };
        format!("{sql}{}{}", if self.descending { " desc" } else { "" }, if self.nullable { nulls } else { "" })
    }

    fn on(at: &At<'_>, field: &Field, descending: bool, nulls_first: bool) -> Self {
        let value = field.compared_as();
        Self { sql: at.native(field), value, nullable: field.nullable || at.optional, descending, nulls_first }
    }

    fn type_name(at: &At<'_>, descending: bool) -> Self {
        Self {
            sql: format!("{}::text", literal(&at.ty.name)),
            value: Value::Text,
            nullable: false,
            descending,
            nulls_first: descending,
        }
    }
}

pub fn order_by(terms: &[Term]) -> String {
    if terms.is_empty() {
        String::new()
    } else {
        format!("order by {}", terms.iter().map(|term| term.clause(&term.sql)).format(", "))
    }
}

/// Each ordering's name, whether it descends, and whether nulls come first.
pub fn orderings(given: Option<&Given>) -> impl Iterator<Item = Result<(&str, bool, bool)>> {
    given.map(items).unwrap_or_default().iter().map(word).map(|word| {
        let mut directions = DIRECTIONS.iter();
        directions
            .find_map(|&(ending, descending, first)| Some((word.strip_suffix(ending)?, descending, first)))
            .ok_or_else(|| unknown(word))
    })
}

impl<'a> Compiler<'a> {
    pub fn terms(&mut self, scope: &mut Scope<'a>, given: Option<&Given>) -> Result<Vec<Term>> {
        let (root, mut terms) = (scope.root.clone(), vec![]);
        for ordering in orderings(given).unique_by(|ordering| ordering.clone().map(|(name, ..)| name)) {
            let (name, descending, nulls_first) = ordering?;
            let (at, field) = match root.ty.fields.get(name) {
                Some(field) => (root.clone(), field),
                None if name == "_type" => {
                    terms.push(Term::type_name(&root, descending));
                    continue;
                }
                None => {
                    let (_, path) = self
                        .model
                        .orderings(root.ty)
                        .into_iter()
                        .find(|(known, _)| known == name)
                        .ok_or_else(|| unknown(name))?;
                    let at = self.step(scope, &root, path[0])?;
                    let field = at.field(path[1])?;
                    (at, field)
                }
            };
            let fields = if let Kind::RowId = field.kind { at.key().collect() } else { vec![field] };
            terms.extend(fields.into_iter().map(|field| Term::on(&at, field, descending, nulls_first)));
        }
        Ok(terms)
    }

    /// Adds the key, so that no two rows tie. The chain comes last: the key's index then serves an order by block.
    pub fn make_total(terms: &mut Vec<Term>, at: &At<'a>, among_types: bool) {
        let descending = terms.last().is_some_and(|term| term.descending);
        let mut key = at.key().map(|field| Term::on(at, field, descending, descending)).collect_vec();
        key.rotate_left(1);
        key.retain(|part| terms.iter().all(|term| term.sql != part.sql));
        terms.extend(key.into_iter().chain(among_types.then(|| Term::type_name(at, descending))));
    }

    /// The rows after the one with these values, as one or two conditions. Nulls get their own, because an index
    /// cannot start from "greater, or null".
    pub fn stretches_after(&mut self, terms: &[Term], values: &[Option<String>]) -> Vec<String> {
        let (first, rest) = match terms.split_first() {
            Some((first, rest)) if first.nullable => (first, rest),
            _ => return vec![self.after(terms, values)],
        };
        let (is_null, not_null) = (format!("{} is null", first.sql), format!("{} is not null", first.sql));
        let (own, next) = match values[0] {
            Some(_) => {
                let terms = [&[Term { nullable: false, ..first.clone() }], rest].concat();
                (self.after(&terms, values), (!first.nulls_first).then_some(is_null))
            }
            None => (all([is_null, self.after(rest, &values[1..])]), first.nulls_first.then_some(not_null)),
        };
        [own].into_iter().chain(next).collect()
    }

    fn after(&mut self, terms: &[Term], values: &[Option<String>]) -> String {
        let parameters = terms
            .iter()
            .zip(values)
            .map(|(term, value)| value.clone().map(|text| self.typed(&term.value, Some(text))))
            .collect_vec();
        let sign = |term: &Term| if term.descending { "<" } else { ">" };
        // An index can start from a comparison of rows, which takes terms that go one way and are never null.
        let uniform = terms
            .iter()
            .zip(&parameters)
            .take_while(|(term, parameter)| {
                !term.nullable && parameter.is_some() && term.descending == terms[0].descending
            })
            .count();
        let compare_rows = |or_equal: &str| {
            let (ours, theirs) = (
                terms[..uniform].iter().map(|term| &term.sql).join(", "),
                parameters[..uniform].iter().flatten().join(", "),
            );
            format!("({ours}) {}{or_equal} ({theirs})", sign(&terms[0]))
        };
        if uniform == terms.len() {
            return compare_rows("");
        }
        let (mut equal, mut cases) = (vec![], vec![]);
        for (term @ Term { sql, .. }, parameter) in terms.iter().zip(&parameters) {
            let later = match parameter {
                Some(parameter) if term.nullable && !term.nulls_first => {
                    format!("({sql} {} {parameter} or {sql} is null)", sign(term))
                }
                Some(parameter) => format!("{sql} {} {parameter}", sign(term)),
                None if term.nulls_first => format!("{sql} is not null"),
                None => "false".into(),
            };
            cases.push(all(equal.iter().cloned().chain([later])));
            equal.push(
                parameter.as_ref().map_or_else(|| format!("{sql} is null"), |parameter| format!("{sql} = {parameter}")),
            );
        }
        all((uniform > 0).then(|| compare_rows("=")).into_iter().chain([any(cases)]))
    }
}
