//! Counts, sums, extremes and averages, over all rows or by group.

use itertools::Itertools;

use super::{
    Compiler, Result, Wanted, items,
    json::Json,
    order::{Term, order_by, orderings},
    scope::At,
    unknown, word,
};
use crate::api::model::{AGGREGATES, Type, Value};

struct Groups<'a> {
    at: At<'a>,
    /// Each key's name, expression and type.
    keys: Vec<(String, String, Value)>,
}

impl Groups<'_> {
    /// The expression and type of `key { name }`, `sum { name }` and their like. `None` for a key
    /// that is not grouped by.
    fn measure(&self, function: &str, name: &str) -> Result<Option<(String, Value)>> {
        if function == "key" {
            return Ok(self
                .keys
                .iter()
                .find(|(key, ..)| key == name)
                .map(|(_, sql, value)| (sql.clone(), value.clone())));
        }
        let found = AGGREGATES
            .contains(&function)
            .then(|| self.at.ty.measures(function).find(|(known, _)| *known == name))
            .flatten();
        let (_, value) = found.ok_or_else(|| unknown(name))?;
        Ok(Some((format!("{function}({})", self.at.native(self.at.field(name)?)), value)))
    }
}

impl<'a> Compiler<'a> {
    pub fn aggregate(&mut self, ty: &'a Type, wanted: &Wanted<'_>) -> Result<Json> {
        let branch = self.branch(ty, wanted, false)?;
        let at = branch.scope.root.clone();
        let key = |name: &str| {
            let (key, field, value) =
                ty.group_keys().find(|(key, ..)| key == name).ok_or_else(|| unknown(name))?;
            Ok::<_, String>((key, at.native(at.field(field)?), value))
        };
        let keys = wanted
            .arg("groupBy")
            .map(items)
            .unwrap_or_default()
            .iter()
            .map(word)
            .unique()
            .map(key)
            .try_collect()?;
        let (groups, name) = (Groups { at, keys }, self.model.aggregate_name(ty));
        let json = self.object(&name, &wanted.children, |this, part| match part.name {
            "count" => Ok(Json::value(&Value::Int, "count(*)", false)),
            function => this.object(&format!("{name}_{function}"), &part.children, |_, field| {
                Ok(groups
                    .measure(function, field.name)?
                    .map_or(Json::text("null"), |(sql, value)| Json::value(&value, &sql, true)))
            }),
        })?;
        let term = |(sql, value), descending, nulls_first| Term {
            sql,
            value,
            nullable: true,
            descending,
            nulls_first,
        };
        let mut terms = vec![];
        for ordering in orderings(wanted.arg("orderBy")) {
            let (name, descending, nulls_first) = ordering?;
            let measure = match name.split_once('_') {
                Some((function, field)) => groups
                    .measure(function, field)?
                    .ok_or_else(|| format!("to order by {field}, add it to groupBy"))?,
                None => ("count(*)".into(), Value::Int),
            };
            terms.push(term(measure, descending, nulls_first));
        }
        terms.extend(
            groups
                .keys
                .iter()
                .map(|(_, sql, value)| term((sql.clone(), value.clone()), false, false)),
        );
        let (rows, window) = (self.unordered(&branch), self.window(wanted, "limit")?);
        let (grouping, window) =
            (groups.keys.iter().map(|(_, sql, _)| sql).join(", "), self.window_clause(window));
        Ok(self.counted(&format!(
            "select {} {rows} group by ({grouping}) {} {window}",
            json.into_sql(),
            order_by(&terms)
        )))
    }
}
