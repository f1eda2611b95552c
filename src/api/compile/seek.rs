//! Where a page starts, in conditions that an index can start from.

use itertools::Itertools;

use super::{
    Compiler,
    filter::{all, any},
    list::Branch,
    order::Term,
};

impl<'a> Compiler<'a> {
    /// A branch's rows: all of them, or those after the one whose terms have these values. Rows
    /// whose first term is null may get a branch of their own: an index cannot start from
    /// "greater, or null", and keeps nulls at one end.
    pub fn seek(
        &mut self,
        branch: Branch<'a>,
        cursor: Option<&[Option<String>]>,
    ) -> Vec<Branch<'a>> {
        let with = |branch: &Branch<'a>, condition: String| Branch {
            conditions: [branch.conditions.as_slice(), &[condition]].concat(),
            ..branch.clone()
        };
        let Some((first, rest)) = branch.terms.split_first().filter(|(first, _)| first.nullable)
        else {
            return vec![with(
                &branch,
                all(cursor.map(|values| self.after(&branch.terms, values))),
            )];
        };
        let nulls = with(&branch, format!("{} is null", first.sql));
        let mut others = with(&branch, format!("{} is not null", first.sql));
        others.terms[0].nullable = false;
        let (own, next) = match cursor {
            None if first.nulls_first == first.descending => (branch.clone(), None),
            None => (others, Some(nulls)),
            Some([None, values @ ..]) => {
                (with(&nulls, self.after(rest, values)), first.nulls_first.then_some(others))
            }
            Some(values) => (
                with(&others, self.after(&others.terms, values)),
                (!first.nulls_first).then_some(nulls),
            ),
        };
        [own].into_iter().chain(next).collect()
    }

    /// The condition that a row comes after the one with these values.
    fn after(&mut self, terms: &[Term], values: &[Option<String>]) -> String {
        let parameters = terms
            .iter()
            .zip(values)
            .map(|(term, value)| value.clone().map(|text| self.typed(&term.value, Some(text))))
            .collect_vec();
        let sign = |term: &Term| if term.descending { "<" } else { ">" };
        // An index can start from a comparison of rows, which takes terms that go one way and are
        // never null.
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
            equal.push(parameter.as_ref().map_or_else(
                || format!("{sql} is null"),
                |parameter| format!("{sql} = {parameter}"),
            ));
        }
        all((uniform > 0).then(|| compare_rows("=")).into_iter().chain([any(cases)]))
    }
}
