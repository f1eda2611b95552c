//! Lists of rows, and single rows by id.

use async_graphql::Value as Given;
use itertools::Itertools;

use super::{
    Compiler, Result, TOO_MANY_ROWS, Wanted,
    filter::all,
    json::Json,
    order::{Term, order_by},
    scope::{At, Scope},
};
use crate::api::{
    custom::Custom,
    model::{Field, Type, Value},
};

/// The rows of one stored type that a list takes.
#[derive(Clone)]
pub struct Branch<'a> {
    pub scope: Scope<'a>,
    pub conditions: Vec<String>,
    pub terms: Vec<Term>,
    /// The chains that its rows must be of, unless its parent row settles that.
    pub chains: &'a [String],
}

#[derive(Clone, Copy)]
pub struct Window {
    pub offset: i64,
    pub limit: i64,
}

impl<'a> Compiler<'a> {
    pub fn list(
        &mut self,
        ty: &'a Type,
        wanted: &Wanted<'_>,
        parent: Option<(&At<'a>, &Field)>,
    ) -> Result<Json> {
        let mut branches = vec![];
        for member in self.model.members(ty) {
            let mut branch = self.branch(member, wanted, true)?;
            if let Some((at, field)) = parent {
                branch.conditions.push(at.link(field, &branch.scope.root));
                branch.chains = &[];
            }
            let json = self.row(&branch.scope.root, &wanted.children)?.into_sql();
            branches.push((branch, vec![json]));
        }
        let window = self.window(wanted, "limit")?;
        let rows = self.select(branches, window);
        Ok(self.counted(&rows))
    }

    pub fn by_id(&mut self, ty: &'a Type, wanted: &Wanted<'_>) -> Result<Json> {
        let (mut branch, id) =
            (self.branch(ty, wanted, false)?, wanted.arg("id").ok_or("`id` is required")?);
        branch.conditions.push(self.has_id(&branch.scope.root, std::slice::from_ref(id))?);
        let json = self.row(&branch.scope.root, &wanted.children)?.into_sql();
        Ok(Json::or_null(format!("(select {json} {} limit 1)", self.unordered(&branch))))
    }

    pub fn custom(
        &mut self,
        Custom { query, row }: &'a Custom,
        wanted: &Wanted<'_>,
    ) -> Result<Json> {
        let sql = query.sql(|name| {
            self.given(&query.args[name].value, wanted.arg(name).unwrap_or(&Given::Null))
                .map_err(|why| format!("{name}: {why}"))
        })?;
        let at = At::row(&self.model.types[row], self.alias());
        let json = self.row(&at, &wanted.children)?.into_sql();
        Ok(self.counted(&format!(
            "select {json} from ({sql}) {} limit {}",
            at.sql,
            u64::from(self.context.limits.rows) + 1
        )))
    }

    pub fn branch(
        &mut self,
        ty: &'a Type,
        wanted: &Wanted<'_>,
        ordered: bool,
    ) -> Result<Branch<'a>> {
        let mut scope = self.scope(ty);
        let root = scope.root.clone();
        let conditions = self.filter(&mut scope, &root, wanted.arg("where"))?.into_iter().collect();
        let terms = self.terms(&mut scope, wanted.arg("orderBy").filter(|_| ordered))?;
        Ok(Branch {
            scope,
            conditions,
            terms,
            chains: ty.stored().map_or(&[], |stored| &stored.chains),
        })
    }

    /// With no limit it takes one row too many, so that the list is refused rather than cut short.
    pub fn window(&self, wanted: &Wanted<'_>, limit_name: &str) -> Result<Window> {
        let most = i64::from(self.context.limits.rows);
        let number = |name: &str| match wanted
            .arg(name)
            .map(|given| Value::Int.parse(given).map(|text| text.parse::<i64>().unwrap_or(0)))
            .transpose()?
        {
            Some(..0) => Err(format!("`{name}` cannot be negative")),
            number => Ok(number),
        };
        Ok(Window {
            offset: number("offset")?.unwrap_or(0),
            limit: number(limit_name)?.unwrap_or(i64::MAX).min(most + 1),
        })
    }

    pub fn window_clause(&mut self, Window { offset, limit }: Window) -> String {
        let offset =
            if offset > 0 { format!(" offset {}", self.count(offset)) } else { String::new() };
        format!("limit {}{offset}", self.count(limit))
    }

    /// The `from` and `where` of a branch.
    pub fn unordered(&mut self, Branch { scope, conditions, chains, .. }: &Branch<'a>) -> String {
        let of_chains = match chains {
            [] => None,
            [chain] => {
                Some(format!("{}.chain = {}", scope.root.sql, self.text(Some(chain.clone()))))
            }
            _ => Some(format!("{}.chain = any ({})", scope.root.sql, self.chain_array(chains))),
        };
        format!(
            "from {} where {}",
            scope.from(&scope.table),
            all(conditions.iter().cloned().chain(of_chains))
        )
    }

    fn chain_array(&mut self, chains: &[String]) -> String {
        self.array(&Value::Text, chains.iter().cloned().map(Some).collect())
    }

    /// A `select` of each branch's columns (every listed type has a branch), as `c0`, `c1` and so
    /// on.
    pub fn select(
        &mut self,
        mut branches: Vec<(Branch<'a>, Vec<String>)>,
        window: Window,
    ) -> String {
        let (first, columns) = &branches[0];
        let (terms, width) = (first.terms.clone(), columns.len());
        if branches.len() == 1 {
            return self.select_one(&branches[0].0, &branches[0].1, window);
        }
        let up_to = Window { offset: 0, limit: window.offset + window.limit };
        branches.iter_mut().for_each(|(branch, columns)| {
            columns.extend(branch.terms.iter().map(|term| term.sql.clone()));
        });
        let union = branches
            .iter()
            .map(|(branch, columns)| format!("({})", self.select_one(branch, columns, up_to)))
            .join(" union all ");
        let terms = terms
            .into_iter()
            .enumerate()
            .map(|(at, term)| Term { sql: format!("c{}", width + at), nullable: true, ..term })
            .collect_vec();
        format!(
            "select {} from ({union}) united {} {}",
            (0..width).map(|at| format!("c{at}")).format(", "),
            order_by(&terms),
            self.window_clause(window)
        )
    }

    fn select_one(&mut self, branch: &Branch<'a>, columns: &[String], window: Window) -> String {
        let Branch { scope, conditions, terms, chains } = branch;
        let (columns, order) = (
            columns.iter().enumerate().map(|(at, sql)| format!("{sql} as c{at}")).join(", "),
            order_by(terms),
        );
        if chains.len() < 2 || terms.is_empty() {
            return format!(
                "select {columns} {} {order} {}",
                self.unordered(branch),
                self.window_clause(window)
            );
        }
        // The key starts with the chain, so its index gives each chain's first rows, and those are
        // merged.
        let (row, names, most) =
            (&scope.root.sql, self.chain_array(chains), self.count(window.offset + window.limit));
        let of_one = format!(
            "select {row}.* from {} where {row}.chain = chains.name and {} {order} limit {most}",
            scope.from(&scope.table),
            all(conditions.clone())
        );
        let of_all = format!(
            "(select firsts.* from unnest({names}) chains (name), lateral ({of_one}) firsts)"
        );
        format!(
            "select {columns} from {} {order} {}",
            scope.from(&of_all),
            self.window_clause(window)
        )
    }

    /// A JSON list of a `select`'s one column.
    pub fn counted(&mut self, rows: &str) -> Json {
        let items = self.within_budget("cardinality(items)", "array_to_string(items, ',')");
        Json::list(format!("(select {items} from (select array({rows}) as items offset 0) list)"))
    }

    /// `text`, after adding `rows` to the statement's running count, which fails it at the limit.
    pub fn within_budget(&self, rows: &str, text: &str) -> String {
        let total = format!(
            "set_config('squid.rows', (coalesce(nullif(current_setting('squid.rows', true), \
             '')::bigint, 0) + {rows})::text, true)::bigint"
        );
        format!(
            "case when {total} > {} then ('{TOO_MANY_ROWS}' || {rows})::int::text else {text} end",
            self.context.limits.rows
        )
    }
}
