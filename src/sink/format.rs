//! Format 1, as types of its own. The names in this file are in users' databases and folders, so
//! none may change. `tests/formats` holds what each release wrote.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    chain, handlers,
    model::{self, entities, mapping, table},
    sink,
};

/// The stored form of a value that the program works with.
pub trait Stored: Serialize + DeserializeOwned {
    type Live;

    fn of(live: &Self::Live) -> Self;

    fn live(self) -> Self::Live;
}

/// Declares a stored struct as `key: stored type = live field`, or a stored enum as `key = live
/// variant`.
macro_rules! stored {
    ($(struct $name:ident for $live:path { $($(#[$note:meta])* $key:ident: $ty:ty = $field:ident,)* })*) => {$(
        #[derive(Clone, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name { $($(#[$note])* $key: $ty),* }

        impl Stored for $name {
            type Live = $live;

            fn of(live: &$live) -> Self {
                Self { $($key: Stored::of(&live.$field)),* }
            }

            fn live(self) -> $live {
                Self::Live { $($field: self.$key.live()),* }
            }
        }
    )*};
    ($(enum $name:ident for $live:path { $($key:ident = $variant:ident,)* })*) => {$(
        #[derive(Clone, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub enum $name { $($key),* }

        impl Stored for $name {
            type Live = $live;

            fn of(live: &$live) -> Self {
                match live { $(Self::Live::$variant => Self::$key),* }
            }

            fn live(self) -> $live {
                match self { $(Self::$key => Self::Live::$variant),* }
            }
        }
    )*};
    ($(same $ty:ty;)*) => {$(
        impl Stored for $ty {
            type Live = Self;

            fn of(live: &Self) -> Self {
                live.clone()
            }

            fn live(self) -> Self {
                self
            }
        }
    )*};
}

stored! {
    struct Holdings for sink::holdings::Holdings {
        definition: Definition = definition,
        retired_tables: Vec<Table> = retired_tables,
        retired_coverage: Vec<Coverage> = retired_coverage,
        gaps: Vec<Coverage> = gaps,
        superseded: Option<Definition> = superseded,
    }
    struct Definition for sink::definition::Definition {
        kind: String = kind,
        schema: String = schema,
        tables: Vec<Table> = tables,
        #[serde(default, skip_serializing_if = "Vec::is_empty")] column_types: Vec<Vec<String>> = column_types,
        #[serde(default)] optional_tables: Vec<String> = optional_tables,
        coverage: Vec<Coverage> = coverage,
        indexes: Vec<Index> = indexes,
        mappings: Vec<Mapping> = mappings,
        #[serde(default, skip_serializing_if = "Option::is_none")] handlers: Option<Shared<Program>> = handlers,
        entities: Option<Vec<EntityTable>> = entities,
    }
    struct Table for table::Table {
        name: String = name,
        columns: Vec<Column> = columns,
        key: Vec<String> = key,
        meaning: Meaning = meaning,
    }
    struct Column for table::Column {
        name: String = name,
        r#type: ColumnType = ty,
        nullable: bool = nullable,
        unbounded: bool = unbounded,
    }
    struct Coverage for chain::Coverage {
        table: Option<String> = table,
        tables: Vec<String> = tables,
        list: String = list,
        filters: BTreeMap<String, Condition> = filters,
        relations: BTreeSet<String> = relations,
        factory: Option<(String, String)> = factory,
        range: BlockRange = range,
    }
    struct Index for table::Index {
        table: String = table,
        columns: Vec<String> = columns,
        kind: IndexKind = kind,
    }
    struct Mapping for mapping::Mapping {
        file: String = file,
        statements: Vec<Statement> = statements,
    }
    struct Program for handlers::Program {
        entry: String = entry,
        modules: Vec<Module> = modules,
        tables: Vec<String> = tables,
        layout: String = layout,
    }
    struct Module for handlers::Module {
        name: String = name,
        code: String = code,
        imports: BTreeMap<String, String> = imports,
        lines: Vec<usize> = lines,
    }
    struct Statement for mapping::Statement {
        line: usize = line,
        text: String = text,
    }
    struct EntityTable for entities::EntityTable {
        name: String = name,
        columns: Vec<EntityColumn> = columns,
        indexes: Vec<Index> = indexes,
    }
    struct EntityColumn for entities::EntityColumn {
        name: String = name,
        r#type: String = sql_type,
        nullable: bool = nullable,
        references: Option<String> = references,
        cascade: bool = cascade,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")] may_dangle: bool = may_dangle,
        #[serde(default, skip_serializing_if = "Option::is_none")] id_type: Option<IdType> = id_type,
    }
    struct Identity for model::Identity {
        chain_id: Option<u64> = chain_id,
        block: Option<BlockRef> = block,
        origin: Option<BlockRef> = origin,
        #[serde(default)] checks: Vec<String> = checks,
    }
    struct BlockRef for model::BlockRef {
        number: u64 = number,
        hash: String = hash,
    }
    struct BlockRange for model::BlockRange {
        from: u64 = from,
        to: Option<u64> = to,
    }
}

stored! {
    enum ColumnType for table::ColumnType {
        Hex = Hex, Code = Code, Text = Text, Integer = Integer, BigInt = BigInt,
        Numeric = Numeric, Float = Float, Bool = Bool, Time = Time, Json = Json,
    }
    enum IndexKind for table::IndexKind {
        Ordered = Ordered, Unique = Unique, LongText = LongText, Json = Json,
        Items = Items, Digits = Digits,
    }
    enum IdType for entities::IdType {
        Bytes = Bytes, Int8 = Int8,
    }
}

stored! { same String; same bool; same u64; same usize; same (String, String); same BTreeSet<String>; }

impl<S: Stored> Stored for Vec<S> {
    type Live = Vec<S::Live>;

    fn of(live: &Self::Live) -> Self {
        live.iter().map(S::of).collect()
    }

    fn live(self) -> Self::Live {
        self.into_iter().map(S::live).collect()
    }
}

impl<S: Stored> Stored for Option<S> {
    type Live = Option<S::Live>;

    fn of(live: &Self::Live) -> Self {
        live.as_ref().map(S::of)
    }

    fn live(self) -> Self::Live {
        self.map(S::live)
    }
}

impl<S: Stored> Stored for BTreeMap<String, S> {
    type Live = BTreeMap<String, S::Live>;

    fn of(live: &Self::Live) -> Self {
        live.iter().map(|(key, value)| (key.clone(), S::of(value))).collect()
    }

    fn live(self) -> Self::Live {
        self.into_iter().map(|(key, value)| (key, value.live())).collect()
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Condition {
    OneOf(Vec<String>),
    Bound(u64),
    Flag(bool),
}

impl Stored for Condition {
    type Live = chain::Condition;

    fn of(live: &Self::Live) -> Self {
        match live {
            Self::Live::OneOf(values) => Self::OneOf(values.to_vec()),
            Self::Live::Bound(bound) => Self::Bound(*bound),
            Self::Live::Flag(flag) => Self::Flag(*flag),
        }
    }

    fn live(self) -> Self::Live {
        match self {
            Self::OneOf(values) => Self::Live::OneOf(values.into()),
            Self::Bound(bound) => Self::Live::Bound(bound),
            Self::Flag(flag) => Self::Live::Flag(flag),
        }
    }
}

/// One text: the start that names the kind, then the detail.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Meaning(String);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Shared<T>(T);

impl<T: Stored> Stored for Shared<T> {
    type Live = Arc<T::Live>;

    fn of(live: &Self::Live) -> Self {
        Self(T::of(live))
    }

    fn live(self) -> Self::Live {
        self.0.live().into()
    }
}

const ROW_KINDS: [(&str, table::RowKind); 7] = [
    ("raw ", table::RowKind::Raw),
    ("event ", table::RowKind::Event),
    ("call ", table::RowKind::Call),
    ("internal call ", table::RowKind::InternalCall),
    ("instruction ", table::RowKind::Instruction),
    ("contract reads ", table::RowKind::Read),
    ("misfits", table::RowKind::Misfit),
];

impl Stored for Meaning {
    type Live = table::Meaning;

    fn of(live: &Self::Live) -> Self {
        let (start, _) =
            ROW_KINDS.iter().find(|(_, kind)| *kind == live.kind).expect("every kind is listed");
        Self(format!("{start}{}", live.detail).trim_end().into())
    }

    /// A text of no known kind equals no manifest's, so its table counts as holding something else.
    fn live(self) -> Self::Live {
        let detail =
            |start: &str| self.0.strip_prefix(start).or((self.0 == start.trim_end()).then_some(""));
        let known = ROW_KINDS.iter().find_map(|&(start, kind)| Some((kind, detail(start)?)));
        let (kind, detail) = known.unwrap_or((table::RowKind::Event, &self.0));
        Self::Live { kind, detail: detail.into() }
    }
}
