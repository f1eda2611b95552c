//! The dialect of the Squid SDK's server, with squid's aggregates.

use itertools::Itertools;

use super::{
    Operator::{self, Is, IsNot},
    Result,
    filter::{COMPARISONS, Endings, MEMBERSHIP, QUANTIFIERS},
    items,
    resolve::{Resolver, Wanted},
    unknown, word,
};
use crate::api::{
    Cursors,
    model::{AGGREGATES, Field, Kind, Roots, Type, Value},
    names,
    query::{
        Case::{Exact, Ignored},
        EdgePart, GroupPart, Groups, Measure, Ordering, Page, PageFact, PagePart, Root, Rows, Test,
    },
};

const DEFAULT_PAGE: i64 = 100;
pub const BAD_CURSOR: &str = "`after` is no cursor of this list and order: start again without it";

/// An ordering's ending, whether it descends, and whether nulls come first.
pub const DIRECTIONS: [(&str, bool, bool); 6] = [
    ("_ASC", false, false),
    ("_DESC", true, true),
    ("_ASC_NULLS_FIRST", false, true),
    ("_ASC_NULLS_LAST", false, false),
    ("_DESC_NULLS_FIRST", true, true),
    ("_DESC_NULLS_LAST", true, false),
];

const IS_NULL: [(&str, Operator); 1] = [("_isNull", Operator::IsNull)];
const EQUALITY: [(&str, Operator); 2] =
    [("_eq", Is(Test::Equals)), ("_not_eq", IsNot(Test::Equals))];
const TEXT: [(&str, Operator); 8] = [
    ("_contains", Is(Test::Contains(Exact))),
    ("_not_contains", IsNot(Test::Contains(Exact))),
    ("_containsInsensitive", Is(Test::Contains(Ignored))),
    ("_not_containsInsensitive", IsNot(Test::Contains(Ignored))),
    ("_startsWith", Is(Test::StartsWith(Exact))),
    ("_not_startsWith", IsNot(Test::StartsWith(Exact))),
    ("_endsWith", Is(Test::EndsWith(Exact))),
    ("_not_endsWith", IsNot(Test::EndsWith(Exact))),
];
const JSON: [(&str, Operator); 2] =
    [("_jsonContains", Is(Test::JsonContains)), ("_jsonHasKey", Is(Test::HasKey))];
const LIST: [(&str, Operator); 3] = [
    ("_containsAll", Is(Test::HasAll)),
    ("_containsAny", Is(Test::HasAny(Exact))),
    ("_containsNone", IsNot(Test::HasAny(Exact))),
];

pub fn root_names(ty: &str) -> (String, String) {
    let singular = names::query_of_type(ty);
    (format!("{singular}ById"), names::plural(&singular))
}

pub(super) fn endings(field: &Field) -> Endings {
    let groups: &[&[_]] = match &field.kind {
        Kind::Value(value) if value.is_text() => {
            &[&IS_NULL, &EQUALITY, &COMPARISONS, &MEMBERSHIP, &TEXT]
        }
        Kind::Value(Value::Enum(_)) => &[&IS_NULL, &EQUALITY, &MEMBERSHIP],
        Kind::Value(Value::Json) => &[&IS_NULL, &EQUALITY, &JSON],
        Kind::Value(Value::Bool | Value::Bytes) => &[&IS_NULL, &EQUALITY],
        Kind::Value(_) => &[&IS_NULL, &EQUALITY, &COMPARISONS, &MEMBERSHIP],
        Kind::RowId => &[&EQUALITY, &MEMBERSHIP],
        Kind::List(item) if matches!(item.kind, Kind::Value(_)) => &[&LIST, &IS_NULL],
        Kind::List(_) => &[&IS_NULL],
        Kind::References(_) | Kind::Related { many: true, .. } => &[&QUANTIFIERS],
        _ => &[&IS_NULL, &[("", Operator::Within)]],
    };
    groups.concat()
}

pub(super) fn root<'a>(resolver: &mut Resolver<'a>, wanted: &Wanted<'a>) -> Result<Root<'a>> {
    for (ty, roots) in resolver.model.types.values().filter_map(|ty| Some((ty, ty.roots.as_ref()?)))
    {
        return match wanted.name {
            name if name == roots.list => resolver.list(ty, wanted).map(Root::List),
            name if name == roots.by_id => resolver.by_id(ty, wanted).map(Root::One),
            name if name == roots.connection => page(resolver, ty, roots, wanted).map(Root::Page),
            name if name == roots.aggregate => groups(resolver, ty, wanted).map(Root::Groups),
            _ => continue,
        };
    }
    Err(unknown(wanted.name))
}

fn words<'a>(wanted: &Wanted<'a>, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    wanted.arg(name).map(items).unwrap_or_default().iter().map(word)
}

/// `by` reads a term without its direction.
fn order<T>(wanted: &Wanted<'_>, by: impl Fn(&str) -> Result<T>) -> Result<Vec<Ordering<T>>> {
    let split = words(wanted, "orderBy").map(|word| {
        let found = DIRECTIONS.iter().find_map(|&(ending, descending, first)| {
            Some((word.strip_suffix(ending)?, descending, first))
        });
        found.unwrap_or((word, false, false))
    });
    split
        .unique_by(|(name, ..)| *name)
        .map(|(name, descending, nulls_first)| {
            Ok(Ordering { by: by(name)?, descending, nulls_first })
        })
        .collect()
}

pub(super) fn rows<'a>(
    resolver: &Resolver<'a>,
    ty: &'a Type,
    wanted: &Wanted<'a>,
) -> Result<Rows<'a>> {
    let path = |name: &str| match ty.orderings.get(name) {
        Some(path) => Ok(path.as_slice()),
        None if name == "_type" => Ok(&[][..]),
        None => Err(unknown(name)),
    };
    Ok(Rows {
        filter: resolver.filter(ty, wanted)?,
        order: order(wanted, path)?,
        is_total: false,
        window: resolver.window(wanted, "offset", "limit", None)?,
    })
}

fn page<'a>(
    resolver: &mut Resolver<'a>,
    ty: &'a Type,
    roots: &Roots,
    wanted: &Wanted<'a>,
) -> Result<Page<'a>> {
    let size = DEFAULT_PAGE.min(resolver.context.limits.rows.into());
    let window = resolver.window(wanted, "offset", "first", Some(size))?;
    let mut rows = Rows { window, is_total: true, ..rows(resolver, ty, wanted)? };
    // In another order a cursor's values would mean something else.
    let order = format!("{} {}", ty.name, words(wanted, "orderBy").join(" "));
    let prefix = format!("k{}", const_hex::encode(&alloy_primitives::keccak256(order)[..3]));
    let (cursor, mut after) = (wanted.arg("after").map_or("", word), None);
    match cursor.strip_prefix(&prefix) {
        Some(hex) => {
            let values =
                const_hex::decode(hex).ok().and_then(|it| serde_json::from_slice(&it).ok());
            after = Some(values.ok_or(BAD_CURSOR)?);
        }
        None if cursor.is_empty() => {}
        None => rows.window.offset = cursor.parse::<u32>().map_err(|_| BAD_CURSOR)?.into(),
    }
    // No front end of OpenReader's counts the rows of squid's own tables.
    let is_table = ty.stored().is_some_and(|stored| !stored.chains.is_empty());
    let has_keys = after.is_some() || is_table || resolver.context.cursors == Cursors::Keys;
    let members = resolver.model.members(ty);
    let parts =
        resolver.object(&roots.connection_type, &wanted.children, |this, part| {
            match part.name {
                "totalCount" => Ok(PagePart::Count),
                "edges" => {
                    let edges = members.iter().map(|member| {
                        this.object(&roots.edge_type, &part.children, |this, part| {
                            match part.name {
                                "cursor" => Ok(EdgePart::Cursor),
                                _ => this.selection(member, part).map(EdgePart::Node),
                            }
                        })
                    });
                    edges.try_collect().map(PagePart::Edges)
                }
                _ => this
                    .object("PageInfo", &part.children, |_, it| page_fact(it.name))
                    .map(PagePart::Info),
            }
        })?;
    Ok(Page { members, rows, after, cursor_prefix: has_keys.then_some(prefix), parts })
}

fn page_fact(name: &str) -> Result<PageFact> {
    match name {
        "hasNextPage" => Ok(PageFact::HasNext),
        "hasPreviousPage" => Ok(PageFact::HasPrevious),
        "startCursor" => Ok(PageFact::FirstCursor),
        "endCursor" => Ok(PageFact::LastCursor),
        name => Err(unknown(name)),
    }
}

fn groups<'a>(
    resolver: &mut Resolver<'a>,
    ty: &'a Type,
    wanted: &Wanted<'a>,
) -> Result<Groups<'a>> {
    let key = |name: &'a str| {
        let found = ty.group_keys().find(|(key, ..)| key == name);
        found.map(|(_, field, _)| (name, &ty.fields[field])).ok_or_else(|| unknown(name))
    };
    let keys: Vec<_> = words(wanted, "groupBy").unique().map(key).try_collect()?;
    let measure = |function: &str, name: &str| {
        let Some(function) = AGGREGATES.into_iter().find(|known| *known == function) else {
            return Ok(keys.iter().find(|(key, _)| *key == name).map(|(_, it)| Measure::Key(it)));
        };
        let (field, value) =
            ty.measures(function).find(|(known, _)| *known == name).ok_or_else(|| unknown(name))?;
        Ok::<_, String>(Some(Measure::Of(function, &ty.fields[field], value)))
    };
    let name = resolver.model.aggregate_name(ty);
    let parts = resolver.object(&name, &wanted.children, |this, part| match part.name {
        "count" => Ok(GroupPart::Count),
        function => this
            .object(&format!("{name}_{function}"), &part.children, |_, it| {
                measure(function, it.name)
            })
            .map(GroupPart::Measures),
    })?;
    let order = order(wanted, |term| match term.split_once('_') {
        Some((function, field)) => measure(function, field)?
            .ok_or_else(|| format!("to order by {field}, add it to groupBy")),
        None => Ok(Measure::Count),
    })?;
    let (filter, window) =
        (resolver.filter(ty, wanted)?, resolver.window(wanted, "offset", "limit", None)?);
    let rows = Rows { filter, window, ..Rows::default() };
    Ok(Groups { ty, rows, keys: keys.iter().map(|(_, field)| *field).collect(), order, parts })
}
