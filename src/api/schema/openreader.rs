//! The root fields and arguments of OpenReader's dialect.

use async_graphql::dynamic::{Enum, TypeRef};
use itertools::Itertools;

use super::{Arg, Builder, Output, arg, object, output};
use crate::api::{
    dialect::openreader::DIRECTIONS,
    model::{AGGREGATES, Roots, Type},
};

pub(super) fn where_name(ty: &str) -> String {
    format!("{ty}WhereInput")
}

pub(super) fn list_args(name: &str, order: &str) -> Vec<Arg> {
    vec![
        arg("where", TypeRef::named(where_name(name))),
        arg("orderBy", TypeRef::named_nn_list(format!("{order}OrderByInput"))),
        arg("offset", TypeRef::named(TypeRef::INT)),
        arg("limit", TypeRef::named(TypeRef::INT)),
    ]
}

pub(super) fn add_fixed_types(builder: &mut Builder<'_>) {
    let page = [
        ("hasNextPage", "Boolean"),
        ("hasPreviousPage", "Boolean"),
        ("startCursor", "String"),
        ("endCursor", "String"),
    ];
    builder.add(object("PageInfo", page.map(|(name, ty)| output(name, TypeRef::named_nn(ty)))));
}

pub(super) fn order(ty: &Type) -> Enum {
    let by_type = ["_type_ASC", "_type_DESC"].into_iter().filter(|_| ty.stored().is_none());
    directed(&ty.name, ty.orderings.keys()).items(by_type)
}

fn directed<'t>(name: &str, terms: impl Iterator<Item = &'t String>) -> Enum {
    let items = terms.flat_map(|term| DIRECTIONS.map(|(ending, ..)| format!("{term}{ending}")));
    Enum::new(format!("{name}OrderByInput")).items(items)
}

pub(super) fn add_roots(builder: &mut Builder<'_>, ty: &Type, roots: &Roots) {
    let name = &ty.name;
    builder.roots.push(Output {
        args: list_args(name, name),
        ..output(&roots.list, TypeRef::named_nn_list_nn(name))
    });
    let (connection, edge) = (&roots.connection_type, &roots.edge_type);
    builder.add(object(
        edge,
        [output("node", TypeRef::named_nn(name)), output("cursor", TypeRef::named_nn("String"))],
    ));
    let parts = [
        ("edges", TypeRef::named_nn_list_nn(edge)),
        ("pageInfo", TypeRef::named_nn("PageInfo")),
        ("totalCount", TypeRef::named_nn("Int")),
    ];
    builder.add(object(connection, parts.map(|(name, ty)| output(name, ty))));
    let mut args = list_args(name, name);
    args.splice(2.., [arg("after", TypeRef::named("String")), arg("first", TypeRef::named("Int"))]);
    builder.roots.push(Output { args, ..output(&roots.connection, TypeRef::named_nn(connection)) });
    if ty.stored().is_some() {
        builder.roots.push(Output {
            args: vec![arg("id", TypeRef::named_nn("String"))],
            ..output(&roots.by_id, TypeRef::named(name))
        });
        add_aggregate(builder, ty, &roots.aggregate);
    }
}

fn add_aggregate(builder: &mut Builder<'_>, ty: &Type, root: &str) {
    let name = builder.model.aggregate_name(ty);
    builder.add(object(
        format!("{name}_key"),
        ty.group_keys().map(|(key, _, value)| output(key, TypeRef::named(value.graphql_name()))),
    ));
    builder.add(Enum::new(format!("{name}GroupBy")).items(ty.group_keys().map(|(key, ..)| key)));
    let mut parts = vec![
        output("key", TypeRef::named_nn(format!("{name}_key"))),
        output("count", TypeRef::named_nn("Int")),
    ];
    let mut terms =
        ty.group_keys().map(|(key, ..)| format!("key_{key}")).chain(["count".into()]).collect_vec();
    for function in AGGREGATES.into_iter().filter(|function| ty.measures(function).next().is_some())
    {
        builder.add(object(
            format!("{name}_{function}"),
            ty.measures(function)
                .map(|(field, value)| output(field, TypeRef::named(value.graphql_name()))),
        ));
        parts.push(output(function, TypeRef::named_nn(format!("{name}_{function}"))));
        terms.extend(ty.measures(function).map(|(field, _)| format!("{function}_{field}")));
    }
    builder.add(object(&name, parts));
    builder.add(directed(&name, terms.iter()));
    let args = [
        list_args(&ty.name, &name),
        vec![arg("groupBy", TypeRef::named_nn_list(format!("{name}GroupBy")))],
    ]
    .concat();
    builder.roots.push(Output { args, ..output(root, TypeRef::named_nn_list_nn(name)) });
}
