//! The scalars: their names in GraphQL and SQL, and what a client may give for each.

use std::sync::LazyLock;

use async_graphql::Value as Given;
use chrono::DateTime;
use regex::Regex;

use crate::{
    api::Refusal,
    model::{entities::Scalar, table::ColumnType},
    support::{graphql_text::NUMBER_MARK, json::excerpt},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Text,
    /// Text that is always lowercase, so that a filter on it ignores case.
    Hex,
    /// Text that GraphQL calls `ID`.
    Id,
    /// An id of type `Bytes`, stored as lowercase hex.
    HexId,
    Int,
    Int8,
    /// A `bigint` that is small enough to be a JSON number.
    BlockNumber,
    /// A `bigint` that may not be.
    Long,
    BigInt,
    /// Stored as `numeric`, as the Squid SDK does.
    Float,
    Double,
    Decimal,
    Bool,
    Time,
    /// A time that clients see as microseconds since 1970.
    Micros,
    Bytes,
    Json,
    Enum(String),
}

impl From<Scalar> for Value {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Id | Scalar::String => Self::Text,
            Scalar::Int => Self::Int,
            Scalar::Float => Self::Float,
            Scalar::Boolean => Self::Bool,
            Scalar::BigInt => Self::BigInt,
            Scalar::BigDecimal => Self::Decimal,
            Scalar::DateTime => Self::Time,
            Scalar::Bytes => Self::Bytes,
            Scalar::Json => Self::Json,
            Scalar::Int8 => Self::Int8,
            Scalar::Timestamp => Self::Micros,
        }
    }
}

impl From<ColumnType> for Value {
    fn from(ty: ColumnType) -> Self {
        match ty {
            ColumnType::Hex => Self::Hex,
            ColumnType::Code | ColumnType::Text => Self::Text,
            ColumnType::Integer => Self::Int,
            ColumnType::BigInt => Self::Long,
            ColumnType::Numeric => Self::BigInt,
            ColumnType::Float => Self::Double,
            ColumnType::Bool => Self::Bool,
            ColumnType::Time => Self::Time,
            ColumnType::Json => Self::Json,
        }
    }
}

static DECIMAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[+-]?[0-9]+\.?[0-9]*([eE][+-]?[0-9]{1,4})?$").expect("a valid pattern")
});

static MARKED_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""\\u0000([0-9.eE+-]+)""#).expect("a valid pattern"));

impl Value {
    pub fn graphql_name(&self) -> &str {
        match self {
            Self::Text | Self::Hex => "String",
            Self::Int | Self::BlockNumber => "Int",
            Self::Long | Self::BigInt => "BigInt",
            Self::Float | Self::Double => "Float",
            Self::Decimal => "BigDecimal",
            Self::Bool => "Boolean",
            Self::Time => "DateTime",
            Self::Bytes | Self::HexId => "Bytes",
            Self::Id => "ID",
            Self::Int8 => "Int8",
            Self::Micros => "Timestamp",
            Self::Json => "JSON",
            Self::Enum(name) => name,
        }
    }

    pub fn sql_type(&self) -> &'static str {
        match self {
            Self::Text | Self::Hex | Self::Id | Self::HexId | Self::Enum(_) => "text",
            Self::Int => "integer",
            Self::BlockNumber | Self::Long | Self::Int8 => "bigint",
            Self::BigInt | Self::Float | Self::Decimal => "numeric",
            Self::Double => "float8",
            Self::Bool => "boolean",
            Self::Time | Self::Micros => "timestamptz",
            Self::Bytes => "bytea",
            Self::Json => "jsonb",
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text | Self::Hex | Self::Id)
    }

    pub fn aggregated(&self, function: &str) -> Option<Self> {
        match (self, function) {
            _ if self.sql_type() == "text" => None,
            (Self::Bool | Self::Bytes | Self::Json, _)
            | (Self::Time | Self::Micros, "sum" | "avg") => None,
            (Self::Float | Self::Double, _) | (_, "min" | "max") => Some(self.clone()),
            (Self::Decimal, _) | (_, "avg") => Some(Self::Decimal),
            _ => Some(Self::BigInt),
        }
    }

    /// A client's value as the text of a parameter.
    pub fn parse(&self, given: &Given) -> Result<String, Refusal> {
        let text = match given {
            _ if *self == Self::Json => serde_json::to_string(given)
                .ok()
                .map(|json| MARKED_NUMBER.replace_all(&json, "$1").into_owned())
                .filter(|json| !json.replace("\\\\", "").contains("\\u0000")),
            Given::String(text)
                if text.starts_with(NUMBER_MARK)
                    && matches!(self.sql_type(), "numeric" | "float8") =>
            {
                Some(text[1..].into())
            }
            Given::String(text) if !text.contains('\0') => Some(text.clone()),
            Given::Enum(name) => Some(name.to_string()),
            Given::Boolean(flag) => Some(flag.to_string()),
            // A long number has lost its last digits by now.
            Given::Number(number)
                if number.is_f64()
                    && number.as_f64().is_some_and(|number| number.abs() > 9e15)
                    && self.graphql_name() != "Float" =>
            {
                return Err(format!("{number} is too long for a number: put it in quotes"));
            }
            Given::Number(number) => Some(number.to_string()),
            _ => None,
        };
        let is_whole = |text: &str| DECIMAL.is_match(text) && !text.contains(['.', 'e', 'E']);
        let parsed = text.and_then(|text| match self {
            Self::Hex => Some(text.to_ascii_lowercase()),
            Self::Int => text.parse::<i32>().is_ok().then_some(text),
            Self::BlockNumber | Self::Long | Self::Int8 => {
                text.parse::<i64>().ok().map(|number| number.to_string())
            }
            Self::BigInt => is_whole(&text).then_some(text),
            Self::Float | Self::Double | Self::Decimal => DECIMAL.is_match(&text).then_some(text),
            Self::Micros if is_whole(&text) => {
                DateTime::from_timestamp_micros(text.parse().ok()?).map(|time| time.to_rfc3339())
            }
            Self::Time | Self::Micros => {
                DateTime::parse_from_rfc3339(&text).ok().map(|time| time.to_rfc3339())
            }
            Self::Bytes => const_hex::decode(&text)
                .ok()
                .map(|bytes| format!("\\x{}", const_hex::encode(bytes))),
            Self::HexId => const_hex::decode(&text).ok().map(const_hex::encode_prefixed),
            Self::Text | Self::Id | Self::Enum(_) | Self::Bool | Self::Json => Some(text),
        });
        parsed.ok_or_else(|| {
            format!("{} is not a valid {} here", excerpt(&given.to_string()), self.graphql_name())
        })
    }
}
