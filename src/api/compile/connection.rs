//! Relay connections. A cursor holds its row's place in the order, so every page costs the same.

use itertools::Itertools;

use super::{
    Compiler, Result, Wanted, items,
    json::Json,
    list::{Branch, Window},
    unknown, word,
};
use crate::api::{
    document::Selected,
    model::{Roots, Type, Value},
};

const DEFAULT_PAGE: i64 = 100;

enum Start {
    /// OpenReader's cursors are row numbers, and front ends compute them.
    Offset(i64),
    After(Vec<Option<String>>),
}

impl Start {
    fn parse(cursor: &str, prefix: &str) -> Option<Self> {
        match cursor.strip_prefix(prefix) {
            Some(hex) => {
                serde_json::from_slice(&const_hex::decode(hex).ok()?).ok().map(Self::After)
            }
            None if cursor.is_empty() => Some(Self::Offset(0)),
            None => cursor.parse::<u32>().ok().map(|offset| Self::Offset(offset.into())),
        }
    }
}

/// How the cursors of one list and order start. In another order their values would mean something
/// else.
fn prefix(ty: &Type, wanted: &Wanted<'_>) -> String {
    let order = wanted.arg("orderBy").map(items).unwrap_or_default().iter().map(word).join(" ");
    format!(
        "k{}",
        const_hex::encode(&alloy_primitives::keccak256(format!("{} {order}", ty.name))[..3])
    )
}

fn cursor(branch: &Branch<'_>, prefix: &str) -> String {
    let values = branch.terms.iter().map(|term| format!("({})::text", term.sql)).join(", ");
    format!("'{prefix}' || encode(convert_to(to_json(array[{values}])::text, 'UTF8'), 'hex')")
}

/// What is selected of one page, whose rows have their cursor in `c0` and their edges after it.
struct Page<'s> {
    size: i64,
    size_parameter: String,
    has_previous: bool,
    edges: Vec<Vec<&'s Selected>>,
    needs_cursor: bool,
    is_read: bool,
}

impl<'a> Compiler<'a> {
    pub fn connection(&mut self, ty: &'a Type, roots: &Roots, wanted: &Wanted<'_>) -> Result<Json> {
        let invalid =
            || "`after` is no cursor of this list and order: start again without it".to_owned();
        let prefix = prefix(ty, wanted);
        let start =
            Start::parse(wanted.arg("after").map_or("", word), &prefix).ok_or_else(invalid)?;
        let size = if wanted.arg("first").is_some() {
            self.window(wanted, "first")?.limit
        } else {
            DEFAULT_PAGE.min(self.context.limits.rows.into())
        };
        let has_previous = !matches!(start, Start::Offset(0));
        let mut page = Page {
            size,
            size_parameter: String::new(),
            has_previous,
            edges: vec![],
            needs_cursor: false,
            is_read: false,
        };
        let json =
            self.object(&roots.connection_type, &wanted.children, |this, part| match part.name {
                "totalCount" => this.total_count(ty, wanted),
                _ => this.page_part(&mut page, part),
            })?;
        if !page.is_read {
            return Ok(json);
        }
        let mut branches = vec![];
        for member in self.model.members(ty) {
            let mut branch = self.branch(member, wanted, true)?;
            Self::make_total(&mut branch.terms, &branch.scope.root, ty.stored().is_none());
            let mut columns =
                vec![if page.needs_cursor { cursor(&branch, &prefix) } else { "''::text".into() }];
            for selections in &page.edges {
                let edge =
                    self.object(&roots.edge_type, selections, |this, part| match part.name {
                        "cursor" => Ok(Json::value(&Value::Hex, &cursor(&branch, &prefix), false)),
                        _ => this.row(&branch.scope.root, &part.children),
                    });
                columns.push(edge?.into_sql());
            }
            let values =
                if let Start::After(values) = &start { Some(values.as_slice()) } else { None };
            if values.is_some_and(|values| values.len() != branch.terms.len()) {
                return Err(invalid());
            }
            branches.extend(
                self.seek(branch, values).into_iter().map(|branch| (branch, columns.clone())),
            );
        }
        let offset = if let Start::Offset(offset) = start { offset } else { 0 };
        let rows = self.select(branches, Window { offset, limit: page.size + 1 });
        let json = self
            .within_budget(&format!("least(count(*), {})", page.size_parameter), &json.into_sql());
        Ok(Json::sql(format!(
            "(select {json} from (select *, row_number() over () as n from ({rows}) rows) page)"
        )))
    }

    fn page_part<'s>(&mut self, page: &mut Page<'s>, part: &Wanted<'s>) -> Result<Json> {
        if page.size_parameter.is_empty() {
            page.size_parameter = self.count(page.size);
        }
        let size = page.size_parameter.clone();
        if part.name == "edges" {
            page.edges.push(part.children.clone());
            page.is_read = true;
            let items = format!(
                "array_to_string((array_agg(c{} order by n))[1:{size}], ',')",
                page.edges.len()
            );
            return Ok(Json::list(format!("coalesce({items}, '')")));
        }
        self.object("PageInfo", &part.children, |_, info| {
            page.is_read = true;
            page.needs_cursor |= info.name.ends_with("Cursor");
            let cursor_at = |place: &str| {
                Json::value(
                    &Value::Hex,
                    &format!("coalesce((array_agg(c0 order by n))[{place}], '')"),
                    false,
                )
            };
            match info.name {
                "hasNextPage" => {
                    Ok(Json::value(&Value::Bool, &format!("count(*) > {size}"), false))
                }
                "hasPreviousPage" => Ok(Json::value(
                    &Value::Bool,
                    &format!("count(*) > 0 and {}", page.has_previous),
                    false,
                )),
                "startCursor" => Ok(cursor_at("1")),
                "endCursor" => Ok(cursor_at(&format!("least(count(*), {size})"))),
                name => Err(unknown(name)),
            }
        })
    }

    fn total_count(&mut self, ty: &'a Type, wanted: &Wanted<'_>) -> Result<Json> {
        let mut sum = "0".to_owned();
        for member in self.model.members(ty) {
            let branch = self.branch(member, wanted, false)?;
            sum += &format!(" + (select count(*) {})", self.unordered(&branch));
        }
        Ok(Json::value(&Value::Int, &sum, false))
    }
}
