//! The encodings of a field's value: how each is checked on its way in, and which column it
//! becomes.

use alloy_primitives::U256;
use serde_json::Value;

use crate::{
    model::table::{ColumnType, RowWriter},
    support::json,
};

/// The last second of the year 9999.
const LAST_SECOND: i64 = 253_402_300_799;
const TAI64_EPOCH: i64 = (1 << 62) + 10;
/// JSON with fewer brackets than this cannot be nested too deeply for Postgres.
const FEW_BRACKETS: usize = 64;

/// Whole numbers may come as JSON numbers, decimal strings or hex strings, so that a Portal's items
/// and a node's read alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    Hex,
    /// ASCII that is kept as it came.
    Code,
    /// Code that is empty where the source has none, so that it can be part of a key.
    Label,
    Text,
    /// Text that may come quoted twice.
    QuotedText,
    Int,
    /// An item's index in its block: an `Int`, unless a node's numbering needs more.
    Index,
    Long,
    Number,
    Float,
    Bool,
    /// Seconds, or thousandths, millionths or billionths of one, as its size shows.
    UnixTime,
    /// Seconds, counted as TAI64 does.
    Tai64,
    Json,
    /// A JSON list, empty where the source has none.
    List,
}

impl Wire {
    pub fn column(self) -> ColumnType {
        match self {
            Self::Hex => ColumnType::Hex,
            Self::Code | Self::Label => ColumnType::Code,
            Self::Text | Self::QuotedText => ColumnType::Text,
            Self::Int | Self::Index => ColumnType::Integer,
            Self::Long => ColumnType::BigInt,
            Self::Number => ColumnType::Numeric,
            Self::Float => ColumnType::Float,
            Self::Bool => ColumnType::Bool,
            Self::UnixTime | Self::Tai64 => ColumnType::Time,
            Self::Json | Self::List => ColumnType::Json,
        }
    }

    /// Appends a value to a block's text, or returns false if it is not of this encoding. Strings
    /// come without their quotes and escapes. Whatever passes here can be stored.
    pub(super) fn append(self, value: &str, text: &mut String) -> bool {
        let start = text.len();
        let valid = match self {
            Self::Hex => {
                let Some(digits) = value.strip_prefix("0x") else { return false };
                text.push_str(value);
                // No early exit, so that the loop is vectorised.
                let is_lower = |b: u8| (b.wrapping_sub(b'0') < 10) | (b.wrapping_sub(b'a') < 6);
                if digits.bytes().fold(true, |all, b| all & is_lower(b)) {
                    return true;
                }
                text[start..].make_ascii_lowercase();
                return digits.bytes().all(|b| b.is_ascii_hexdigit());
            }
            Self::Code | Self::Label => {
                value.bytes().fold(true, |all, b| all & (b.wrapping_sub(b' ') < 95))
            }
            Self::Text | Self::QuotedText => !value.contains('\0'),
            Self::Int => parse_int(value).is_some_and(|number| i32::try_from(number).is_ok()),
            Self::Index | Self::UnixTime => parse_int(value).is_some_and(|number| number >= 0),
            Self::Long => parse_int(value).is_some(),
            Self::Number => parse_number(value).is_some(),
            Self::Float => value.parse::<f64>().is_ok_and(f64::is_finite),
            Self::Bool => matches!(value, "true" | "false"),
            Self::Tai64 => parse_int(value)
                .is_some_and(|time| (TAI64_EPOCH..=TAI64_EPOCH + LAST_SECOND).contains(&time)),
            Self::List if !value.starts_with('[') => false,
            Self::Json | Self::List => return append_json(value, text),
        };
        text.push_str(value);
        valid
    }

    /// Writes a value that [`Self::append`] has passed.
    pub fn write(self, value: Option<&str>, row: &mut RowWriter<'_>) {
        let value = match (value, self) {
            (Some(value), _) => value,
            (None, Self::List) => "[]",
            (None, Self::Label) => "",
            (None, _) => return row.null(),
        };
        let int = || parse_int(value).unwrap_or_default();
        match self {
            Self::Hex | Self::Code | Self::Label | Self::Text | Self::QuotedText => row.text(value),
            Self::Int => row.integer(int() as i32),
            Self::Index => row.position(int()),
            Self::Long => row.big_int(int()),
            Self::Number => {
                let (magnitude, negative) = parse_number(value).unwrap_or_default();
                row.numeric(magnitude, negative);
            }
            Self::Float => row.float(value.parse().unwrap_or_default()),
            Self::Bool => row.boolean(value == "true"),
            Self::UnixTime => row.time(in_seconds(int())),
            Self::Tai64 => row.time(int() - TAI64_EPOCH),
            Self::Json | Self::List => row.json(value),
        }
    }
}

pub(super) fn in_seconds(mut time: i64) -> i64 {
    while time > LAST_SECOND {
        time /= 1000;
    }
    time
}

#[inline]
pub(super) fn parse_int(text: &str) -> Option<i64> {
    match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// A whole number in hex or decimal, as its magnitude and whether it is negative.
pub fn parse_number(text: &str) -> Option<(U256, bool)> {
    let (digits, radix, negative) = match (text.strip_prefix("0x"), text.strip_prefix('-')) {
        (Some(""), _) => return Some((U256::ZERO, false)),
        (Some(digits), _) => (digits, 16, false),
        (_, Some(digits)) => (digits, 10, true),
        _ => (text, 10, false),
    };
    let magnitude = match u64::from_str_radix(digits, radix) {
        Ok(small) => U256::from(small),
        Err(_) if digits.is_empty() => return None,
        Err(_) => U256::from_str_radix(digits, radix.into()).ok()?,
    };
    Some((magnitude, negative))
}

/// Appends JSON without white space, and without what `jsonb` refuses.
fn append_json(json: &str, text: &mut String) -> bool {
    let count = |wanted: fn(u8) -> bool| json.bytes().filter(|&b| wanted(b)).count();
    if count(|b| (b <= b' ') | (b == b'\\')) == 0
        && count(|b| (b == b'[') | (b == b'{')) < FEW_BRACKETS
    {
        text.push_str(json);
        return true;
    }
    let Ok(mut value) = serde_json::from_str::<Value>(json) else { return false };
    replace_nul(&mut value);
    text.push_str(&value.to_string());
    true
}

fn replace_nul(value: &mut Value) {
    match value {
        Value::String(text) if text.contains('\0') => {
            *text = json::storable_text(text.as_bytes()).into_owned();
        }
        Value::Array(values) => values.iter_mut().for_each(replace_nul),
        Value::Object(members) => {
            members.retain(|key, _| !key.contains('\0'));
            members.values_mut().for_each(replace_nul);
        }
        _ => {}
    }
}
