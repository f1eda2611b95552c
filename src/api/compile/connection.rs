//! Relay connections.

use itertools::Itertools;

use super::{Compiler, Result, json::Json, list::Source, scope::At};
use crate::api::{
    dialect::openreader::BAD_CURSOR,
    model::Value,
    query::{EdgePart, Page, PageFact, PagePart, Part, Window},
};

const PLACE: &str = "row_number() over ()";

/// A page's rows, and one more to tell whether another page follows.
struct Read<'a> {
    source: Source,
    /// The row of each type.
    members: Vec<At<'a>>,
    size: String,
    cursor: String,
    /// Each selection of edges is a column.
    columns: Vec<String>,
}

impl<'a> Compiler<'a> {
    pub fn page(&mut self, page: &Page<'a>) -> Result<Json> {
        if page
            .parts
            .iter()
            .all(|(_, it)| matches!(it, Part::Name(_) | Part::Computed(PagePart::Count)))
        {
            return self.object(&page.parts, |this, _| this.total_count(page));
        }
        let mut read = self.read(page)?;
        let json = self.object(&page.parts, |this, part| match part {
            PagePart::Count => this.total_count(page),
            PagePart::Info(facts) => {
                this.object(facts, |this, fact| Ok(this.page_fact(page, &read, fact)))
            }
            PagePart::Edges(members) => {
                let mut edges = vec![];
                for (at, edge) in read.members.iter().zip(members) {
                    let edge = this.object(edge, |this, part| match part {
                        EdgePart::Node(selection) => this.row(at, selection),
                        EdgePart::Cursor => Ok(this.shown(
                            &format!("{} cursor", at.sql),
                            Json::value(&Value::Hex, &read.cursor, false),
                        )),
                    });
                    edges.push(edge?.into_sql());
                }
                let (column, size) = (format!("c{}", read.columns.len()), &read.size);
                read.columns.push(format!(
                    ", case when {PLACE} <= {size} then {} end as {column}",
                    read.source.pick(edges)
                ));
                Ok(Json::list(this.joined(&column, &format!(" filter (where n <= {size})"))))
            }
        })?;
        let Read { source, size, cursor, columns, .. } = read;
        let json = self.within_rows(&format!("least(count(*), {size})"), &json.into_sql());
        Ok(Json::sql(format!(
            "(select {json} from (select {PLACE} as n, {cursor} as place{} from {} offset 0) page)",
            columns.concat(),
            source.from
        )))
    }

    fn read(&mut self, page: &Page<'a>) -> Result<Read<'a>> {
        let (mut branches, mut members) = (vec![], vec![]);
        for member in &page.members {
            let mut branch = self.branch(member, &page.rows)?;
            self.order(&mut branch, &page.rows, page.members.len() > 1)?;
            if page.after.as_ref().is_some_and(|values| values.len() != branch.terms.len()) {
                return Err(BAD_CURSOR.into());
            }
            members.push(branch.scope.root.clone());
            branches.extend(self.seek(branch, page.after.as_deref()));
        }
        let Window { offset, limit } = page.rows.window;
        let with_terms = page.cursor_prefix.is_some();
        let source = self.source(&branches, Window { offset, limit: limit + 1 }, with_terms);
        let cursor = match &page.cursor_prefix {
            Some(prefix) => {
                let values = source.terms.iter().map(|term| format!("{term}::text")).join(", ");
                let json = format!("to_json(array[{values}])::text");
                format!("'{prefix}' || encode(convert_to({json}, 'UTF8'), 'hex')")
            }
            None => format!("({} + {PLACE})::text", self.count(offset)),
        };
        Ok(Read { source, members, size: self.count(limit), cursor, columns: vec![] })
    }

    fn page_fact(
        &mut self,
        page: &Page<'a>,
        Read { size, members, .. }: &Read<'a>,
        fact: &PageFact,
    ) -> Json {
        let flag = |sql: String| Json::value(&Value::Bool, &sql, false);
        let mut cursor = |place: &str| {
            let sql = format!("coalesce((array_agg(place))[{place}], '')");
            self.shown(
                &format!("{} {place}", members[0].sql),
                Json::value(&Value::Hex, &sql, false),
            )
        };
        match fact {
            PageFact::HasNext => flag(format!("count(*) > {size}")),
            PageFact::HasPrevious => flag(format!(
                "count(*) > 0 and {}",
                page.after.is_some() || page.rows.window.offset > 0
            )),
            PageFact::FirstCursor => cursor("1"),
            PageFact::LastCursor => cursor(&format!("least(count(*), {size})")),
        }
    }

    fn total_count(&mut self, page: &Page<'a>) -> Result<Json> {
        let mut sum = "0".to_owned();
        for member in &page.members {
            let branch = self.branch(member, &page.rows)?;
            sum += &format!(" + (select count(*) {})", self.unordered(&branch));
        }
        Ok(Json::value(&Value::Int, &sum, false))
    }
}
