//! JSON text as SQL builds it: fixed text and expressions, concatenated once.

use itertools::Itertools;

use crate::{api::model::Value, sink::postgres::sql::literal};

/// A function takes 100 arguments at most.
const MAX_ARGUMENTS: usize = 100;

#[derive(Clone, Default)]
pub struct Json(Vec<Piece>);

#[derive(Clone)]
enum Piece {
    Text(String),
    /// Never null.
    Sql(String),
}

impl Json {
    pub fn text(text: impl Into<String>) -> Self {
        Self(vec![Piece::Text(text.into())])
    }

    pub fn sql(sql: impl Into<String>) -> Self {
        Self(vec![Piece::Sql(sql.into())])
    }

    /// From an expression that is JSON text or null.
    pub fn or_null(sql: impl std::fmt::Display) -> Self {
        Self::sql(format!("coalesce({sql}, 'null')"))
    }

    /// From an expression that is the items, separated by commas.
    pub fn list(items: impl Into<String>) -> Self {
        Self::text("[") + Self::sql(items) + Self::text("]")
    }

    /// JSON null where a condition holds.
    pub fn unless(self, is_null: &str) -> Self {
        Self::sql(format!("case when {is_null} then 'null' else {} end", self.into_sql()))
    }

    /// From an expression of the value's SQL type.
    pub fn value(value: &Value, sql: &str, nullable: bool) -> Self {
        let (text, quoted) = match value {
            // The casts keep the JSON whole where a migration has just changed a column's type.
            Value::Int | Value::BlockNumber => (format!("({sql})::bigint::text"), false),
            Value::Bool => (format!("({sql})::boolean::text"), false),
            Value::Micros => (format!("(extract(epoch from {sql}) * 1000000)::bigint::text"), true),
            Value::Hex | Value::Long | Value::Int8 => {
                (format!("({sql})::{}::text", value.sql_type()), true)
            }
            // A mapping's `/` leaves decimals, which no client's BigInt takes.
            Value::BigInt => (format!("trunc(({sql})::numeric)::text"), true),
            Value::Decimal => (format!("trim_scale({sql})::text"), true),
            Value::Time => (
                format!("to_char({sql} at time zone 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\"')"),
                true,
            ),
            Value::Bytes => (format!("'0x' || encode({sql}, 'hex')"), true),
            Value::Float => (format!("to_json(({sql})::float8)::text"), false),
            Value::Text
            | Value::Id
            | Value::HexId
            | Value::Enum(_)
            | Value::Double
            | Value::Json => (format!("to_json({sql})::text"), false),
        };
        match (nullable, quoted) {
            (true, true) => Self::or_null(format!("'\"' || {text} || '\"'")),
            (true, false) => Self::or_null(text),
            (false, true) => Self::text("\"") + Self::sql(text) + Self::text("\""),
            (false, false) => Self::sql(text),
        }
    }

    pub fn into_sql(self) -> String {
        let arguments = self.0.into_iter().map(|piece| match piece {
            Piece::Text(text) => literal(&text),
            Piece::Sql(sql) => sql,
        });
        let calls = arguments.chunks(MAX_ARGUMENTS);
        format!(
            "({})",
            calls
                .into_iter()
                .map(|mut arguments| format!("concat({})", arguments.join(", ")))
                .join(" || ")
        )
    }
}

impl std::ops::Add for Json {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        for piece in other.0 {
            match (self.0.last_mut(), piece) {
                (Some(Piece::Text(last)), Piece::Text(text)) => last.push_str(&text),
                (_, piece) => self.0.push(piece),
            }
        }
        self
    }
}
