//! The root fields and arguments of The Graph's dialect.

use async_graphql::{
    Name, Value,
    dynamic::{Enum, InputObject, InputValue, TypeRef},
};

use super::{Arg, Builder, Output, arg, object, output};
use crate::api::{
    dialect::thegraph::{CHANGE_BLOCK, DEFAULT_FIRST, DIRECTIONS},
    model::{Roots, Type},
};

pub(super) fn where_name(ty: &str) -> String {
    format!("{ty}_filter")
}

pub(super) fn list_args(name: &str) -> Vec<Arg> {
    let count = |name, default: i64| Arg {
        default: Some(default.into()),
        ..arg(name, TypeRef::named(TypeRef::INT))
    };
    vec![
        count("skip", 0),
        count("first", DEFAULT_FIRST),
        arg("orderBy", TypeRef::named(format!("{name}_orderBy"))),
        arg("orderDirection", TypeRef::named("OrderDirection")),
        arg("where", TypeRef::named(where_name(name))),
    ]
}

fn block() -> Arg {
    arg("block", TypeRef::named("Block_height"))
}

pub(super) fn change_block() -> InputValue {
    InputValue::new(CHANGE_BLOCK, TypeRef::named("BlockChangedFilter"))
        .description("squid refuses this filter")
}

pub(super) fn add_fixed_types(builder: &mut Builder<'_>) {
    let (optional, required) =
        (|name: &str| TypeRef::named(name), |name: &str| TypeRef::named_nn(name));
    builder.add(Enum::new("OrderDirection").items(DIRECTIONS.map(|(name, ..)| name)));
    builder.add(Enum::new("_SubgraphErrorPolicy_").items(["allow", "deny"]));
    builder.add(
        InputObject::new("BlockChangedFilter")
            .field(InputValue::new("number_gte", required("Int"))),
    );
    let height =
        InputObject::new("Block_height").description("Only the latest block can be queried");
    let keys = [("hash", "Bytes"), ("number", "Int"), ("number_gte", "Int")];
    builder.add(
        keys.into_iter()
            .fold(height, |input, (key, ty)| input.field(InputValue::new(key, optional(ty)))),
    );
    let parts = [
        ("hash", optional("Bytes")),
        ("number", required("Int")),
        ("timestamp", optional("Int")),
        ("parentHash", optional("Bytes")),
    ];
    builder.add(object("_Block_", parts.map(|(name, ty)| output(name, ty))));
    let parts = [("block", "_Block_"), ("deployment", "String"), ("hasIndexingErrors", "Boolean")];
    builder.add(object("_Meta_", parts.map(|(name, ty)| output(name, required(ty)))));
    builder.roots.push(Output { args: vec![block()], ..output("_meta", optional("_Meta_")) });
}

pub(super) fn order(ty: &Type) -> Enum {
    Enum::new(format!("{}_orderBy", ty.name)).items(ty.orderings.keys())
}

pub(super) fn add_roots(builder: &mut Builder<'_>, ty: &Type, roots: &Roots) {
    let policy = Arg {
        default: Some(Value::Enum(Name::new("deny"))),
        ..arg("subgraphError", TypeRef::named_nn("_SubgraphErrorPolicy_"))
    };
    let with = |args: Vec<Arg>| [args, vec![block(), policy.clone()]].concat();
    for name in roots.by_ids().filter(|_| ty.id().is_some()) {
        let args = with(vec![arg("id", TypeRef::named_nn(TypeRef::ID))]);
        builder.roots.push(Output { args, ..output(name, TypeRef::named(&ty.name)) });
    }
    for name in roots.lists() {
        let list = output(name, TypeRef::named_nn_list_nn(&ty.name));
        builder.roots.push(Output { args: with(list_args(&ty.name)), ..list });
    }
}
