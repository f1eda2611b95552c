//! Whatever schema file loads can be served.

use itertools::Itertools;
use proptest::{collection::vec, prelude::*, sample::select};

use super::{Dialect, Model, build};
use crate::{model::entities::Schema, support::testing::seeded};

const NAMES: &[&str] = &[
    "A",
    "As",
    "AEdge",
    "AsConnection",
    "AAggregate",
    "AAggregateGroupBy",
    "AAggregate_key",
    "AWhereInput",
    "AAggregateOrderByInput",
    "Subscription",
    "Mutation",
    "Upload",
    "SquidStatuses",
    "PageInfo",
];

fn any_type() -> impl Strategy<Value = String> {
    let kinds = &[
        "type # @entity",
        "type # implements I @entity",
        "type # @entity(listQueryName: \"as\")",
        "type #",
    ][..];
    let types = &["Int", "Int!", "[Int]", "A", "A!", "AEdge", "I", "[A!]", "[I]!", "Int8"][..];
    (select(kinds), select(NAMES), select(types), select(&["b", "aId", "a_eq"][..])).prop_map(
        |(kind, name, ty, other)| format!("{} {{ a: {ty} {other}: Int }}", kind.replace('#', name)),
    )
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn what_loads_is_served(types in vec(any_type(), 1..4)) {
        let start = ["interface I @query { a: Int }", "type A implements I @entity { a: Int! }"];
        let text = start.into_iter().chain(types.iter().map(String::as_str)).join("\n");
        match Schema::parse(&text) {
            Ok(schema) => {
                for dialect in [Dialect::OpenReader, Dialect::TheGraph] {
                    let built = build(&Model::new(dialect, "public", &schema, &[], None), &[]);
                    prop_assert_eq!(built.err().map(|error| error.to_string()), None);
                }
            }
            Err(faults) => prop_assert!(faults.iter().all(|fault| fault.line > 2), "{faults:?}"),
        }
    }
}
