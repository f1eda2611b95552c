//! The order of rows.

use itertools::Itertools;

use super::{Compiler, Result, list::Branch, scope::At};
use crate::{
    api::{
        model::{Field, Kind, Value},
        query::{Ordering, Rows},
    },
    sink::postgres::sql::literal,
};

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

impl<'a> Compiler<'a> {
    pub fn order(
        &mut self,
        branch: &mut Branch<'a>,
        rows: &Rows<'a>,
        among_types: bool,
    ) -> Result<()> {
        let (root, terms) = (branch.scope.root.clone(), &mut branch.terms);
        for &Ordering { by, descending, nulls_first } in &rows.order {
            let (at, name) = match by {
                [] => {
                    terms.push(Term::type_name(&root, descending));
                    continue;
                }
                [name] => (root.clone(), name),
                [step, name, ..] if self.can_step(root.field(step)?) => {
                    (self.step(&mut branch.scope, &root, step)?, name)
                }
                [step, name, ..] => {
                    let (sql, value) = self.looked_up(&root, root.field(step)?, name)?;
                    terms.push(Term { sql, value, nullable: true, descending, nulls_first });
                    continue;
                }
            };
            let field = at.field(name)?;
            let fields =
                if let Kind::RowId = field.kind { at.key().collect() } else { vec![field] };
            terms.extend(
                fields.into_iter().map(|field| Term::on(&at, field, descending, nulls_first)),
            );
        }
        if rows.is_total {
            Self::make_total(terms, &root, among_types);
        }
        Ok(())
    }

    /// A field of the row that a relation leads to, where no join can give it.
    fn looked_up(&mut self, at: &At<'a>, relation: &Field, name: &str) -> Result<(String, Value)> {
        let (mut selects, mut value) = (vec![], Value::Text);
        for member in self.targets(relation) {
            let scope = self.scope(member);
            let (row, field) = (&scope.root, scope.root.field(name)?);
            value = field.compared_as();
            selects.push(format!(
                "select {} from {} where {}",
                row.native(field),
                scope.from(&scope.table),
                at.link(relation, row)
            ));
        }
        Ok((format!("({} limit 1)", selects.join(" union all ")), value))
    }

    /// Adds the key, so that no two rows tie. The chain comes last: the key's index then serves an
    /// order by block.
    fn make_total(terms: &mut Vec<Term>, at: &At<'a>, among_types: bool) {
        let descending = terms.last().is_some_and(|term| term.descending);
        let mut key =
            at.key().map(|field| Term::on(at, field, descending, descending)).collect_vec();
        key.rotate_left(1);
        key.retain(|part| terms.iter().all(|term| term.sql != part.sql));
        terms.extend(key.into_iter().chain(among_types.then(|| Term::type_name(at, descending))));
    }
}
