//! `orderBy`.

use async_graphql::Value as Given;
use itertools::Itertools;

use super::{
    Compiler, Result, items,
    scope::{At, Scope},
    unknown, word,
};
use crate::{
    api::model::{Field, Kind, Value},
    sink::postgres::sql::literal,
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
        format!(
            "{sql}{}{}",
            if self.descending { " desc" } else { "" },
            if self.nullable { nulls } else { "" }
        )
    }

    fn on(at: &At<'_>, field: &Field, descending: bool, nulls_first: bool) -> Self {
        let value = field.compared_as();
        Self {
            sql: at.native(field),
            value,
            nullable: field.nullable || at.optional,
            descending,
            nulls_first,
        }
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
            .find_map(|&(ending, descending, first)| {
                Some((word.strip_suffix(ending)?, descending, first))
            })
            .ok_or_else(|| unknown(word))
    })
}

impl<'a> Compiler<'a> {
    pub fn terms(&mut self, scope: &mut Scope<'a>, given: Option<&Given>) -> Result<Vec<Term>> {
        let (root, mut terms) = (scope.root.clone(), vec![]);
        for ordering in
            orderings(given).unique_by(|ordering| ordering.clone().map(|(name, ..)| name))
        {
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
            let fields =
                if let Kind::RowId = field.kind { at.key().collect() } else { vec![field] };
            terms.extend(
                fields.into_iter().map(|field| Term::on(&at, field, descending, nulls_first)),
            );
        }
        Ok(terms)
    }

    /// Adds the key, so that no two rows tie. The chain comes last: the key's index then serves an
    /// order by block.
    pub fn make_total(terms: &mut Vec<Term>, at: &At<'a>, among_types: bool) {
        let descending = terms.last().is_some_and(|term| term.descending);
        let mut key =
            at.key().map(|field| Term::on(at, field, descending, descending)).collect_vec();
        key.rotate_left(1);
        key.retain(|part| terms.iter().all(|term| term.sql != part.sql));
        terms.extend(key.into_iter().chain(among_types.then(|| Term::type_name(at, descending))));
    }
}
