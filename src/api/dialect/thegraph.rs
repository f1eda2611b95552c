//! The dialect of graph-node, with the filters that OpenReader adds to it.

use async_graphql::Value as Given;
use cruet::Inflector;

use super::{
    Operator::{self, Is, IsNot},
    Result,
    filter::{COMPARISONS, Endings, MEMBERSHIP, QUANTIFIERS},
    resolve::{Resolver, Wanted},
    unknown, word,
};
use crate::api::{
    model::{Field, Kind, Type, Value},
    names,
    query::{
        Block,
        Case::{Exact, Ignored},
        Fact, Ordering, Root, Rows, Status, Test,
    },
};

pub const DEFAULT_FIRST: i64 = 100;
pub const CHANGE_BLOCK: &str = "_change_block";

/// A direction's name, whether it descends, and whether nulls come first.
pub const DIRECTIONS: [(&str, bool, bool); 6] = [
    ("asc", false, false),
    ("desc", true, true),
    ("asc_nulls_first", false, true),
    ("asc_nulls_last", false, false),
    ("desc_nulls_first", true, true),
    ("desc_nulls_last", true, false),
];

const IS_NULL: [(&str, Operator); 1] = [("_is_null", Operator::IsNull)];
const EQUALITY: [(&str, Operator); 2] = [("", Is(Test::Equals)), ("_not", IsNot(Test::Equals))];
const CONTAINS: [(&str, Operator); 2] =
    [("_contains", Is(Test::Contains(Exact))), ("_not_contains", IsNot(Test::Contains(Exact)))];
const TEXT: [(&str, Operator); 10] = [
    ("_contains_nocase", Is(Test::Contains(Ignored))),
    ("_not_contains_nocase", IsNot(Test::Contains(Ignored))),
    ("_starts_with", Is(Test::StartsWith(Exact))),
    ("_starts_with_nocase", Is(Test::StartsWith(Ignored))),
    ("_not_starts_with", IsNot(Test::StartsWith(Exact))),
    ("_not_starts_with_nocase", IsNot(Test::StartsWith(Ignored))),
    ("_ends_with", Is(Test::EndsWith(Exact))),
    ("_ends_with_nocase", Is(Test::EndsWith(Ignored))),
    ("_not_ends_with", IsNot(Test::EndsWith(Exact))),
    ("_not_ends_with_nocase", IsNot(Test::EndsWith(Ignored))),
];
const JSON: [(&str, Operator); 2] =
    [("_json_contains", Is(Test::JsonContains)), ("_json_has_key", Is(Test::HasKey))];
const LIST: [(&str, Operator); 7] = [
    ("", Is(Test::ListEquals)),
    ("_not", IsNot(Test::ListEquals)),
    ("_contains", Is(Test::HasAll)),
    ("_not_contains", IsNot(Test::HasAny(Exact))),
    ("_contains_all", Is(Test::HasAll)),
    ("_contains_any", Is(Test::HasAny(Exact))),
    ("_contains_none", IsNot(Test::HasAny(Exact))),
];
const TEXT_LIST: [(&str, Operator); 2] = [
    ("_contains_nocase", Is(Test::HasAny(Ignored))),
    ("_not_contains_nocase", IsNot(Test::HasAny(Ignored))),
];
const CHILD: [(&str, Operator); 1] = [("_", Operator::Some)];

/// By a fork of the library that graph-node names them with.
pub fn root_names(ty: &str) -> (String, String) {
    let [one, list] = [ty, &ty.to_plural()].map(|name| names::valid(&name.to_camel_case()));
    distinct(one, list)
}

/// OpenReader has `nftOwners` and `erc20s` where graph-node has `nftowners` and `erc20S`.
pub fn openreader_root_names(ty: &str) -> (String, String) {
    let one = names::query_of_type(ty);
    let list = one.to_plural();
    distinct(one, list)
}

fn distinct(one: String, list: String) -> (String, String) {
    let list = if list == one { format!("{list}_collection") } else { list };
    (one, list)
}

pub(super) fn endings(field: &Field) -> Endings {
    let is_text = field.compared_as().is_text();
    let groups: &[&[_]] = match &field.kind {
        Kind::Value(_) if is_text => {
            &[&EQUALITY, &COMPARISONS, &MEMBERSHIP, &CONTAINS, &TEXT, &IS_NULL]
        }
        Kind::Value(Value::Bytes | Value::HexId) => {
            &[&EQUALITY, &COMPARISONS, &MEMBERSHIP, &CONTAINS, &IS_NULL]
        }
        Kind::Value(Value::Bool | Value::Enum(_)) => &[&EQUALITY, &MEMBERSHIP, &IS_NULL],
        Kind::Value(Value::Json) => &[&EQUALITY, &JSON, &IS_NULL],
        Kind::Value(_) => &[&EQUALITY, &COMPARISONS, &MEMBERSHIP, &IS_NULL],
        Kind::RowId => &[&EQUALITY, &COMPARISONS, &MEMBERSHIP],
        Kind::List(item) if !matches!(item.kind, Kind::Value(_)) => &[&IS_NULL],
        Kind::List(_) if is_text => &[&LIST, &TEXT_LIST, &IS_NULL],
        Kind::List(_) => &[&LIST, &IS_NULL],
        Kind::Nested(_) => &[&[("_", Operator::Within)], &IS_NULL],
        Kind::Reference(_) if is_text => {
            &[&EQUALITY, &COMPARISONS, &MEMBERSHIP, &CONTAINS, &TEXT, &CHILD, &IS_NULL]
        }
        Kind::Reference(_) => &[&EQUALITY, &COMPARISONS, &MEMBERSHIP, &CHILD, &IS_NULL],
        Kind::References(_) if is_text => &[&LIST, &TEXT_LIST, &CHILD, &QUANTIFIERS],
        Kind::References(_) => &[&LIST, &CHILD, &QUANTIFIERS],
        Kind::Related { many: true, .. } => &[&CHILD, &QUANTIFIERS],
        Kind::Related { .. } => &[&CHILD, &IS_NULL],
    };
    groups.concat()
}

pub(super) fn root<'a>(resolver: &mut Resolver<'a>, wanted: &Wanted<'a>) -> Result<Root<'a>> {
    let mut types = resolver.model.types.values().filter_map(|ty| Some((ty, ty.roots.as_ref()?)));
    let is_wanted = |name: &String| name == wanted.name;
    let root = match types.find(|(_, it)| it.lists().chain(it.by_ids()).any(is_wanted)) {
        Some((ty, roots)) if roots.lists().any(is_wanted) => Root::List(resolver.list(ty, wanted)?),
        Some((ty, _)) => Root::One(resolver.by_id(ty, wanted)?),
        None if wanted.name == "_meta" => Root::Status(meta(resolver, "_Meta_", wanted)?),
        None => return Err(unknown(wanted.name)),
    };
    let blocks = wanted.arg("block").map_or(Ok(vec![]), blocks)?;
    if !blocks.is_empty() && resolver.context.chains.len() > 1 {
        return Err("`block` names a block of one chain, and this API serves several: leave it \
                    out, or serve with --chain"
            .into());
    }
    Ok(blocks.into_iter().fold(root, |root, block| Root::At(block, root.into())))
}

fn blocks(given: &Given) -> Result<Vec<Block>> {
    let Given::Object(entries) = given else {
        return Err(format!("`block` looks like {{number_gte: 1}}, and not like {given}"));
    };
    let block = |(key, given): (&async_graphql::Name, &Given)| {
        let number = || Value::BlockNumber.parse(given)?.parse().map_err(|_| unknown(key));
        match key.as_str() {
            "hash" => Value::HexId.parse(given).map(Block::Hash),
            "number" => number().map(Block::Number),
            _ => number().map(Block::AtLeast),
        }
    };
    entries.iter().filter(|(_, given)| **given != Given::Null).map(block).collect()
}

fn meta<'a>(resolver: &mut Resolver<'a>, ty: &str, wanted: &Wanted<'a>) -> Result<Status<'a>> {
    let object = resolver.object(ty, &wanted.children, |this, part| {
        Ok(match part.name {
            "block" => meta(this, "_Block_", part)?,
            "deployment" => Status::Text(Some(this.model.schema.clone())),
            "hasIndexingErrors" => Status::Fact(0, Fact::HasTrouble),
            "number" => Status::Fact(0, Fact::Height),
            "hash" => Status::Fact(0, Fact::Hash),
            "parentHash" => Status::Fact(0, Fact::ParentHash),
            // A chain's position has none.
            "timestamp" => Status::Text(None),
            name => return Err(unknown(name)),
        })
    });
    object.map(Status::Object)
}

pub(super) fn rows<'a>(
    resolver: &Resolver<'a>,
    ty: &'a Type,
    wanted: &Wanted<'a>,
) -> Result<Rows<'a>> {
    let ordering = match wanted.arg("orderBy").map(word) {
        Some(name) => {
            let direction = wanted.arg("orderDirection").map_or("asc", word);
            let known = DIRECTIONS.iter().find(|(known, ..)| *known == direction);
            let &(_, descending, nulls_first) = known.ok_or_else(|| unknown(direction))?;
            let by = ty.orderings.get(name).ok_or_else(|| unknown(name))?.as_slice();
            Some(Ordering { by, descending, nulls_first })
        }
        None => {
            let by = ty.id().map(|(name, _)| std::slice::from_ref(name));
            by.map(|by| Ordering { by, descending: false, nulls_first: false })
        }
    };
    Ok(Rows {
        filter: resolver.filter(ty, wanted)?,
        order: ordering.into_iter().collect(),
        is_total: true,
        window: resolver.window(wanted, "skip", "first", Some(DEFAULT_FIRST))?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_fields_are_named_as_graph_node_names_them() {
        for (ty, one, list) in [
            ("PoolDayData", "poolDayData", "poolDayDatas"),
            ("Factory", "factory", "factories"),
            ("Flash", "flash", "flashes"),
            ("ERC20Transfer", "erc20Transfer", "erc20Transfers"),
            ("NFTOwner", "nftowner", "nftowners"),
            ("AToken", "atoken", "atokens"),
            ("ERC20", "erc20", "erc20S"),
            ("Stats", "stats", "stats_collection"),
        ] {
            assert_eq!(root_names(ty), (one.into(), list.into()));
        }
    }
}
