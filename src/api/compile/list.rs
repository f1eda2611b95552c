//! Lists of rows, and single rows.

use itertools::Itertools;

use super::{
    Compiler, Result,
    filter::all,
    json::Json,
    order::{Term, order_by},
    scope::{At, Scope},
};
use crate::api::{
    custom::Custom,
    model::{Field, Type, Value},
    query::{List, Rows, Selection, Window},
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

/// A row, and its field that leads to others.
pub type Parent<'p, 'a> = Option<(&'p At<'a>, &'p Field)>;

/// The chosen rows in their order. JSON is made of these alone, and not of those sorted or skipped.
pub struct Source {
    /// It gives each type's row the alias that its branch has.
    pub from: String,
    /// The values that they are ordered by, if those were asked for.
    pub terms: Vec<String>,
    /// Which type a row has, if there are several.
    member: Option<String>,
}

impl Source {
    /// Of one expression for each type, that for the row's.
    pub fn pick(&self, mut choices: Vec<String>) -> String {
        let Some(member) = &self.member else { return choices.pop().unwrap_or_default() };
        let cases = choices.iter().enumerate().map(|(at, sql)| format!("when {at} then {sql}"));
        format!("case {member} {} end", cases.format(" "))
    }
}

/// No column of a table has such a name.
fn term_column(at: usize) -> String {
    format!("\"#{at}\"")
}

impl<'a> Compiler<'a> {
    pub fn list(&mut self, list: &List<'a>, parent: Parent<'_, 'a>) -> Result<Json> {
        let (branches, jsons): (Vec<_>, _) = self.members(list, parent)?.into_iter().unzip();
        let source = self.source(&branches, list.rows.window, false);
        Ok(self.listed(&format!(
            "select {} as item from {} offset 0",
            source.pick(jsons),
            source.from
        )))
    }

    /// The JSON of one row, or SQL's null. With a `limit` of 2 it fails if there are several.
    pub fn one(&mut self, list: &List<'a>, parent: Parent<'_, 'a>, limit: u8) -> Result<String> {
        let members = self.members(list, parent)?;
        let selects = members
            .iter()
            .map(|(branch, json)| format!("select {json} as item {}", self.unordered(branch)))
            .join(" union all ");
        Ok(format!("(select {} from ({selects} limit {limit}) one)", self.within_bytes("item")))
    }

    fn members(
        &mut self,
        list: &List<'a>,
        parent: Parent<'_, 'a>,
    ) -> Result<Vec<(Branch<'a>, String)>> {
        let member = |selection: &Selection<'a>| {
            let mut branch = self.branch(selection.ty, &list.rows)?;
            self.order(&mut branch, &list.rows, list.members.len() > 1)?;
            if let Some((at, field)) = parent {
                branch.conditions.push(at.link(field, &branch.scope.root));
                branch.chains = &[];
            }
            let json = self.row(&branch.scope.root, selection)?.into_sql();
            Ok((branch, json))
        };
        list.members.iter().map(member).collect()
    }

    pub fn custom(
        &mut self,
        Custom { query, .. }: &Custom,
        args: &[(&str, Option<String>)],
        row: &Selection<'a>,
    ) -> Result<Json> {
        let sql = query.sql(|name| {
            let text = args.iter().find(|(own, _)| *own == name).and_then(|(_, it)| it.clone());
            self.typed(&query.args[name].value, text)
        });
        let at = At::row(row.ty, self.alias());
        let (json, limit) = (self.row(&at, row)?.into_sql(), u64::from(self.limits.rows) + 1);
        Ok(self.listed(&format!("select {json} as item from ({sql}) {} limit {limit}", at.sql)))
    }

    /// In no order yet.
    pub fn branch(&mut self, ty: &'a Type, rows: &Rows<'a>) -> Result<Branch<'a>> {
        self.joins = 0;
        let mut scope = self.scope(ty);
        let root = scope.root.clone();
        let conditions =
            rows.filter.iter().map(|it| self.filter(&mut scope, &root, it)).try_collect()?;
        let chains = ty.stored().map_or(&[][..], |stored| &stored.chains);
        Ok(Branch { scope, conditions, terms: vec![], chains })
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

    /// There is a branch, and a type may have several.
    pub fn source(&mut self, branches: &[Branch<'a>], window: Window, with_terms: bool) -> Source {
        let terms_of = |branch: &Branch<'_>| {
            branch
                .terms
                .iter()
                .enumerate()
                .map(|(at, term)| format!(", {} as {}", term.sql, term_column(at)))
                .join("")
        };
        let columns_in = |alias: &str| {
            (0..branches[0].terms.len())
                .map(|at| format!("{alias}.{}", term_column(at)))
                .collect_vec()
        };
        if let [branch] = branches {
            let (row, terms) =
                (&branch.scope.root.sql, if with_terms { terms_of(branch) } else { String::new() });
            let rows = self.select(branch, &format!("{row}.*{terms}"), window);
            return Source {
                from: format!("({rows}) {row}"),
                terms: columns_in(row),
                member: None,
            };
        }
        // The types' columns differ, so a row goes through the union as one value.
        let scopes = branches.iter().map(|it| &it.scope).unique_by(|it| &it.root.sql).collect_vec();
        let up_to = Window { offset: 0, limit: window.offset + window.limit };
        let select = |branch: &Branch<'a>| {
            let is_own = |scope: &&Scope<'_>| scope.root.sql == branch.scope.root.sql;
            let rows = scopes.iter().map(|scope| {
                let (row, table) = (&scope.root.sql, &scope.table);
                if is_own(scope) {
                    format!("row({row}.*)::{table} as {row}")
                } else {
                    format!("null::{table} as {row}")
                }
            });
            let member = scopes.iter().position(is_own).unwrap_or_default();
            let columns = format!("{member} as member, {}{}", rows.format(", "), terms_of(branch));
            format!("({})", self.select(branch, &columns, up_to))
        };
        let union = branches.iter().map(select).join(" union all ");
        let terms = branches[0].terms.iter().enumerate();
        let terms = terms
            .map(|(at, term)| Term { sql: term_column(at), nullable: true, ..term.clone() })
            .collect_vec();
        let (all, window) = (self.alias(), self.window_clause(window));
        let rows =
            scopes.iter().map(|it| format!("lateral (select ({all}.{0}).*) {0}", it.root.sql));
        Source {
            from: format!("({union} {} {window}) {all}, {}", order_by(&terms), rows.format(", ")),
            terms: columns_in(&all),
            member: Some(format!("{all}.member")),
        }
    }

    fn select(&mut self, branch: &Branch<'a>, columns: &str, window: Window) -> String {
        let Branch { scope, conditions, terms, chains } = branch;
        let order = order_by(terms);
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
}
