//! The tables of entities, named and typed as the Squid SDK does it.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{Field, Kind, Object, Scalar, Schema};
use crate::model::table::{Index, IndexKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntityTable {
    pub name: String,
    /// The first is `id`.
    pub columns: Vec<EntityColumn>,
    pub indexes: Vec<Index>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntityColumn {
    pub name: String,
    /// As Postgres prints it.
    pub sql_type: String,
    pub nullable: bool,
    /// The table whose id it holds.
    pub references: Option<String>,
    /// Whether the row is deleted with the one it refers to.
    pub cascade: bool,
}

/// The SDK's snake case, which differs from the usual one around digits and leading underscores.
pub fn sql_name(name: &str) -> String {
    static EDGES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"([A-Z\d]+)([A-Z][a-z])", r"([a-z\d])([A-Z])"]
            .map(|edge| Regex::new(edge).expect("a valid pattern"))
    });
    EDGES
        .iter()
        .fold(name.to_owned(), |name, edge| edge.replace_all(&name, "${1}_${2}").into_owned())
        .to_lowercase()
}

impl Field {
    /// The name of its column, if it is stored.
    pub fn column(&self, name: &str) -> Option<String> {
        match self.kind {
            Kind::Derived { .. } => None,
            Kind::Reference { .. } => Some(format!("{}_id", sql_name(name))),
            _ => Some(sql_name(name)),
        }
    }

    pub fn sql_type(&self) -> String {
        match &self.kind {
            Kind::Scalar(scalar) => scalar.sql_type().into(),
            Kind::Enum(_) | Kind::Reference { .. } => "text".into(),
            Kind::List(item) if matches!(item.kind, Kind::Scalar(_) | Kind::Enum(_)) => {
                format!("{}[]", item.sql_type())
            }
            _ => "jsonb".into(),
        }
    }
}

impl Schema {
    pub fn tables(&self) -> Vec<EntityTable> {
        self.entities().map(|(name, object)| table(sql_name(name), object)).collect()
    }
}

fn table(name: String, object: &Object) -> EntityTable {
    let column = |(name, field): (&String, &Field)| {
        let (references, cascade) = match &field.kind {
            Kind::Reference { entity, cascade } => (Some(sql_name(entity)), *cascade),
            _ => (None, false),
        };
        Some(EntityColumn {
            name: field.column(name)?,
            sql_type: field.sql_type(),
            nullable: field.nullable,
            references,
            cascade,
        })
    };
    let references =
        object.fields.iter().filter(|(_, field)| matches!(field.kind, Kind::Reference { .. }));
    let unindexed =
        references.filter(|(name, _)| object.indexes.iter().all(|(fields, _)| fields[0] != **name));
    let index = |(fields, unique): (Vec<String>, bool)| {
        let kind = match (&object.fields[&fields[0]].kind, fields.len()) {
            _ if unique => IndexKind::Unique,
            (Kind::Scalar(Scalar::String), 1) => IndexKind::LongText,
            (Kind::Scalar(Scalar::Json) | Kind::Object(_) | Kind::Union(_), 1) => IndexKind::Json,
            _ => IndexKind::Ordered,
        };
        Index {
            table: name.clone(),
            columns: fields.iter().filter_map(|field| object.fields[field].column(field)).collect(),
            kind,
        }
    };
    let declared = object.indexes.iter().filter(|(fields, _)| fields != &["id"]).cloned();
    let indexes = declared
        .chain(unindexed.map(|(name, _)| (vec![name.clone()], false)))
        .map(index)
        .unique()
        .collect();
    EntityTable { columns: object.fields.iter().filter_map(column).collect(), indexes, name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_types_are_the_sdks() {
        let text = "type ERC20Pool @entity { owner: Account! amount0USD: BigDecimal tags: \
                    [String!]! grid: [[Int]] }
                    type Account @entity { id: ID! pools: [ERC20Pool!]! @derivedFrom(field: \
                    \"owner\") }";
        let tables = Schema::parse(text).unwrap().tables();
        let columns = tables[0]
            .columns
            .iter()
            .map(|column| format!("{} {}", column.name, column.sql_type))
            .join(", ");
        assert_eq!((tables[0].name.as_str(), tables[1].columns.len()), ("erc20_pool", 1));
        assert_eq!(columns, "id text, owner_id text, amount0_usd numeric, tags text[], grid jsonb");
        assert_eq!(tables[0].indexes[0].columns, ["owner_id"]);
    }

    #[test]
    fn faults_name_their_line_and_remedy() {
        for (text, line, words) in [
            ("type A @entity {\n b: [A!]!\n}", 2, "@derivedFrom"),
            ("type A @entity {\n\n b: Bigint\n}", 3, "BigInt"),
            ("type A @entity { fooBar: Int foo_bar: Int }", 1, "`foo_bar`"),
            ("type A @entity {\n id: Int! }", 2, "id: ID!"),
            ("type A @entity {\n id ID! }", 2, "not GraphQL"),
        ] {
            let fault = Schema::parse(text).unwrap_err();
            assert!(fault.line == line && fault.message.contains(words), "{fault:?}");
        }
    }
}
