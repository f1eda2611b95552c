//! Counts, sums, extremes and averages, over all rows or by group.

use itertools::Itertools;

use super::{
    Compiler, Result,
    json::Json,
    order::{Term, order_by},
};
use crate::api::{
    model::Value,
    query::{GroupPart, Groups, Measure},
};

impl<'a> Compiler<'a> {
    pub fn groups(&mut self, groups: &Groups<'a>) -> Result<Json> {
        let branch = self.branch(groups.ty, &groups.rows)?;
        let at = &branch.scope.root;
        let measured = |measure: &Measure<'_>| match measure {
            Measure::Count => ("count(*)".into(), Value::Int),
            Measure::Key(field) => (at.native(field), field.compared_as()),
            Measure::Of(function, field, value) => {
                (format!("{function}({})", at.native(field)), value.clone())
            }
        };
        let json = self.object(&groups.parts, |this, part| match part {
            GroupPart::Count => Ok(Json::value(&Value::Int, "count(*)", false)),
            GroupPart::Measures(measures) => this.object(measures, |this, measure| {
                Ok(match measure.as_ref().map(measured) {
                    Some((sql, value)) => this.shown(&sql, Json::value(&value, &sql, true)),
                    None => Json::text("null"),
                })
            }),
        })?;
        let term = |measure: &Measure<'_>, descending, nulls_first| {
            let (sql, value) = measured(measure);
            Term { sql, value, nullable: true, descending, nulls_first }
        };
        let keys = groups.keys.iter().map(|field| term(&Measure::Key(field), false, false));
        let terms = groups.order.iter().map(|it| term(&it.by, it.descending, it.nulls_first));
        let order = order_by(&terms.chain(keys).collect_vec());
        let grouping = groups.keys.iter().map(|field| at.native(field)).join(", ");
        let (rows, window) = (self.unordered(&branch), self.window_clause(groups.rows.window));
        // Sorting would make every group's JSON, but for a function that Postgres must put off.
        let json = format!("concat({}, left(timeofday(), 0))", json.into_sql());
        Ok(self.listed(&format!(
            "select {json} as item {rows} group by ({grouping}) {order} {window}"
        )))
    }
}
