//! The arguments of a call, from stored values and from what a user has typed.

use alloy_dyn_abi::{DynSolType, DynSolValue};
use itertools::Itertools;
use serde_json::Value;

use super::{Type, types::member_key};
use crate::{chain::evm::ADDRESS, support::json::excerpt};

impl Type {
    /// The value of this type that JSON stands for. A tuple is a list, or an object as rows have
    /// it.
    pub fn value(&self, json: &Value) -> Result<DynSolValue, String> {
        let misfit = || {
            let written = json.as_str().map_or_else(|| json.to_string(), String::from);
            format!("`{}` is not a value of type {}", excerpt(&written), self.describe(false))
        };
        match (self, json) {
            (Self::Array(inner, size), Value::Array(items))
                if size.is_none_or(|size| size == items.len()) =>
            {
                let values = items.iter().map(|item| inner.value(item)).try_collect()?;
                Ok(size.map_or(DynSolValue::Array as fn(_) -> _, |_| DynSolValue::FixedArray)(
                    values,
                ))
            }
            (Self::Tuple(members), Value::Array(items)) if members.len() == items.len() => {
                let values = members.iter().zip(items).map(|(member, item)| member.ty.value(item));
                values.try_collect().map(DynSolValue::Tuple)
            }
            (Self::Tuple(members), Value::Object(items)) if members.len() == items.len() => {
                let value = |at: usize| {
                    members[at].ty.value(items.get(&*member_key(members, at)).ok_or_else(misfit)?)
                };
                (0..members.len()).map(value).try_collect().map(DynSolValue::Tuple)
            }
            (Self::String, Value::String(text)) => Ok(DynSolValue::String(text.clone())),
            (Self::Address, Value::String(text)) => {
                self.plain_value(&ADDRESS.normalize(text)?).ok_or_else(misfit)
            }
            (_, Value::String(text)) => self.plain_value(text).ok_or_else(misfit),
            (_, Value::Number(_) | Value::Bool(_)) => {
                self.plain_value(&json.to_string()).ok_or_else(misfit)
            }
            _ => Err(misfit()),
        }
    }

    fn plain_value(&self, text: &str) -> Option<DynSolValue> {
        let ty = match *self {
            Self::Address => DynSolType::Address,
            Self::Bool => DynSolType::Bool,
            Self::Int { bits, signed } | Self::Decimal { bits, signed, .. } => {
                if signed {
                    DynSolType::Int(bits)
                } else {
                    DynSolType::Uint(bits)
                }
            }
            Self::FixedBytes(bytes) => DynSolType::FixedBytes(bytes),
            Self::Function => DynSolType::Function,
            Self::Bytes => DynSolType::Bytes,
            Self::String | Self::Array(..) | Self::Tuple(_) => return None,
        };
        ty.coerce_str(&text.trim().replace('_', "").to_ascii_lowercase()).ok()
    }

    /// Whether a column of type `other` can be passed as this. An integer may still be too large.
    pub fn takes(&self, other: &Self) -> bool {
        matches!(
            (self, other),
            (Self::Int { .. }, Self::Int { .. }) | (Self::Bytes, Self::FixedBytes(_))
        ) || self.describe(false) == other.describe(false)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::chain::evm::abi::{Entry, EntryKind};

    fn encoded(ty: &str, json: &serde_json::Value) -> Option<String> {
        let function = Entry::parse(EntryKind::Function, &format!("f({ty})")).unwrap();
        function.inputs[0].ty.value(json).ok().map(|value| const_hex::encode(value.abi_encode()))
    }

    #[test]
    fn values_are_taken_as_typed_and_as_stored_and_never_cut() {
        let word = |last: &str| Some(format!("{last:0>64}"));
        for (ty, json, expected) in [
            ("uint256", json!("10_000"), word("2710")),
            ("uint256", json!("0xFF"), word("ff")),
            ("int8", json!(-1), Some("f".repeat(64))),
            ("bool", json!("True"), word("1")),
            (
                "(uint8 a, bool b)",
                json!({"b": true, "a": 2}),
                Some(format!("{:064x}{:064x}", 2, 1)),
            ),
            ("uint8[1]", json!(["7"]), word("7")),
            ("uint8", json!("256"), None),
            ("uint8", json!("-1"), None),
            ("uint256", json!("1.5"), None),
            ("bytes2", json!("0x010203"), None),
            ("address", json!("0x12"), None),
            ("uint8[2]", json!([1]), None),
            ("(uint8 a, bool b)", json!({"a": 1, "c": true}), None),
        ] {
            assert_eq!(encoded(ty, &json), expected, "{ty} {json}");
        }
    }
}
