//! Decodes ABI words straight from their hex digits. Unlike alloy's decoder it refuses a number
//! that is outside its type, and builds no tree of values.

use std::{cell::Cell, fmt::Write};

use alloy_primitives::U256;

use super::{Param, Type, types::member_key};
use crate::{
    chain::Misfit,
    model::table::{ColumnType, RowWriter},
    support::json::{JSON_NUMBER_BITS, storable_text},
};

/// Hex digits in a word.
const WORD: usize = 64;
/// Offsets may point at the same bytes again and again. Honest data reads each word once.
const REREADS: usize = 16;

const TOO_SHORT: Misfit = Misfit("its data is too short");
const OUT_OF_RANGE: Misfit = Misfit("a value does not fit its type");

/// Reads values one after the other from lowercase hex digits.
pub struct Reader<'a> {
    /// What offsets count from.
    digits: &'a str,
    at: usize,
    padding: Padding,
}

/// What to make of the unused bytes in the word of an address or of `bytesN`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// As contracts built with Solidity's first ABI coder do.
    Ignored,
    /// Where nothing else tells what a word is.
    MustBeZero,
}

/// How many more digits may be read.
struct Budget(Cell<usize>);

enum Scalar<'a> {
    Hex(&'a str),
    Bool(bool),
    Int { magnitude: U256, negative: bool, bits: usize, signed: bool },
    Text(String),
}

impl<'a> Reader<'a> {
    pub fn new(digits: &'a str, padding: Padding) -> Self {
        Self { digits, at: 0, padding }
    }

    /// Writes the next value as a column.
    pub fn write(&mut self, ty: &Type, row: &mut RowWriter<'_>) -> Result<(), Misfit> {
        if matches!(ty, Type::Array(..) | Type::Tuple(_)) {
            let mut json = String::new();
            self.json(ty, &Budget(Cell::new(self.digits.len() * REREADS)), &mut json)?;
            row.json(&json);
            return Ok(());
        }
        match self.scalar(ty)? {
            Scalar::Hex(digits) => row.hex(digits),
            Scalar::Bool(flag) => row.boolean(flag),
            Scalar::Int { magnitude, negative, bits, signed } => {
                row.number(ColumnType::for_integer(bits, signed), magnitude, negative);
            }
            Scalar::Text(text) => row.text(&text),
        }
        Ok(())
    }

    fn take(&mut self, digits: usize) -> Result<&'a str, Misfit> {
        let taken = self.digits.get(self.at..self.at.saturating_add(digits)).ok_or(TOO_SHORT)?;
        self.at += digits;
        Ok(taken)
    }

    /// An offset or a length, which cannot exceed the data.
    fn size(&mut self) -> Result<usize, Misfit> {
        let (high, low) = self.take(WORD)?.split_at(WORD - 8);
        usize::from_str_radix(low, 16).ok().filter(|_| is_all(high, b'0')).ok_or(TOO_SHORT)
    }

    fn behind_offset(&mut self) -> Result<Self, Misfit> {
        Ok(Self::new(self.digits.get(2 * self.size()?..).ok_or(TOO_SHORT)?, self.padding))
    }

    fn scalar(&mut self, ty: &Type) -> Result<Scalar<'a>, Misfit> {
        if matches!(ty, Type::Bytes | Type::String) {
            let mut tail = self.behind_offset()?;
            let length = tail.size()?;
            let digits = tail.take(2 * length)?;
            return Ok(match ty {
                Type::Bytes => Scalar::Hex(digits),
                _ => Scalar::Text(
                    storable_text(&const_hex::decode(digits).map_err(|_| OUT_OF_RANGE)?)
                        .into_owned(),
                ),
            });
        }
        let word = self.take(WORD)?;
        let padded = |value, padding| {
            (self.padding == Padding::Ignored || is_all(padding, b'0'))
                .then_some(Scalar::Hex(value))
        };
        let left = |bytes: usize| padded(&word[..2 * bytes], &word[2 * bytes..]);
        let value = match *ty {
            Type::Address => padded(&word[24..], &word[..24]),
            Type::Bool => (is_all(&word[..WORD - 1], b'0') && word.ends_with(['0', '1']))
                .then(|| Scalar::Bool(word.ends_with('1'))),
            Type::FixedBytes(bytes) => left(bytes),
            Type::Function => left(24),
            Type::Int { bits, signed } | Type::Decimal { bits, signed, .. } => {
                let value = U256::from_be_bytes::<32>(
                    const_hex::decode_to_array(word).map_err(|_| OUT_OF_RANGE)?,
                );
                let negative = signed && value.bit(bits - 1);
                let magnitude = if negative { value.wrapping_neg() } else { value };
                is_all(&word[..WORD - bits / 4], if negative { b'f' } else { b'0' })
                    .then_some(Scalar::Int { magnitude, negative, bits, signed })
            }
            _ => None,
        };
        value.ok_or(OUT_OF_RANGE)
    }

    fn json(&mut self, ty: &Type, budget: &Budget, out: &mut String) -> Result<(), Misfit> {
        let start = out.len();
        let mut own;
        let composite = matches!(ty, Type::Array(..) | Type::Tuple(_));
        let reader = if composite && ty.static_words().is_none() {
            own = self.behind_offset()?;
            &mut own
        } else {
            self
        };
        match ty {
            Type::Array(inner, size) => {
                let count = match size {
                    Some(size) => *size,
                    None => {
                        let count = reader.size()?;
                        *reader = Self::new(&reader.digits[WORD..], reader.padding);
                        count
                    }
                };
                out.push('[');
                for at in 0..count {
                    out.push_str(if at == 0 { "" } else { "," });
                    reader.json(inner, budget, out)?;
                }
                out.push(']');
                budget.spend(WORD)
            }
            Type::Tuple(params) => {
                out.push('{');
                for (at, param) in params.iter().enumerate() {
                    let key = quote(&member_key(params, at));
                    let _ = write!(out, "{}{key}:", if at == 0 { "" } else { "," });
                    reader.json(&param.ty, budget, out)?;
                }
                out.push('}');
                Ok(())
            }
            _ => {
                let _ = match reader.scalar(ty)? {
                    Scalar::Hex(digits) => write!(out, "\"0x{digits}\""),
                    Scalar::Bool(flag) => write!(out, "{flag}"),
                    Scalar::Text(text) => write!(out, "{}", quote(&text)),
                    Scalar::Int { magnitude, negative, bits, .. } => {
                        let (sign, quote) = (
                            if negative { "-" } else { "" },
                            if bits > JSON_NUMBER_BITS { "\"" } else { "" },
                        );
                        write!(out, "{quote}{sign}{magnitude}{quote}")
                    }
                };
                budget.spend(WORD.max(out.len() - start))
            }
        }
    }
}

impl Budget {
    fn spend(&self, digits: usize) -> Result<(), Misfit> {
        self.0.set(
            self.0
                .get()
                .checked_sub(digits)
                .ok_or(Misfit("its offsets repeat the same data too often"))?,
        );
        Ok(())
    }
}

/// Writes an indexed parameter from its topic, `0x` included.
pub fn write_topic(
    param: &Param,
    topic: &str,
    padding: Padding,
    row: &mut RowWriter<'_>,
) -> Result<(), Misfit> {
    let ty = if param.ty.is_word() { &param.ty } else { &Type::FixedBytes(32) };
    Reader::new(&topic[2..], padding).write(ty, row)
}

fn is_all(digits: &str, wanted: u8) -> bool {
    digits.bytes().fold(true, |all, digit| all & (digit == wanted))
}

fn quote(text: &str) -> String {
    serde_json::Value::from(storable_text(text.as_bytes())).to_string()
}

#[cfg(test)]
mod tests {
    use alloy_dyn_abi::DynSolType;
    use proptest::prelude::*;

    use super::*;
    use crate::{
        chain::evm::abi::{Entry, EntryKind},
        model::table::{Rows, Table},
    };

    fn decode(declaration: &str, digits: &str) -> Result<String, Misfit> {
        let param =
            Entry::parse(EntryKind::Event, &format!("E({declaration})")).unwrap().inputs.remove(0);
        let (mut table, mut rows) = (Table::for_test(), Rows::default());
        table.push_parameter(0, param.column());
        let row = rows.push(&table, "", 0, |row| {
            Reader::new(digits, Padding::MustBeZero).write(&param.ty, row)
        })?;
        Ok(row.cells(&table).last().unwrap().to_string())
    }

    fn encoded_by_alloy(ty: &str, value: &str) -> String {
        const_hex::encode(DynSolType::parse(ty).unwrap().coerce_str(value).unwrap().abi_encode())
    }

    #[test]
    fn reads_what_alloy_encodes() {
        let max = U256::MAX.to_string();
        for (ty, value, expected) in [
            ("int256", "-1", "-1"),
            ("uint256", &max, &max),
            ("int24", "-8388608", "-8388608"),
            ("int64", "-9223372036854775808", "-9223372036854775808"),
            ("uint40", "1099511627775", "1099511627775"),
            ("bytes3", "0x00ff00", "0x00ff00"),
            ("bytes", "0x", "0x"),
            ("string", "\"\"", ""),
            ("uint48[2][]", "[[1,2],[3,4]]", "[[1,2],[3,4]]"),
            ("string[2]", "[a,b]", r#"["a","b"]"#),
            (
                "(int56,bytes,bool)[]",
                "[(-5,0x01,true)]",
                r#"[{"arg0":"-5","arg1":"0x01","arg2":true}]"#,
            ),
        ] {
            assert_eq!(decode(ty, &encoded_by_alloy(ty, value)).unwrap(), expected, "{ty}");
        }
    }

    #[test]
    fn refuses_a_word_outside_its_type() {
        for (ty, wide, value) in [
            ("uint8", "uint16", "256"),
            ("int8", "int16", "128"),
            ("int8", "int16", "-129"),
            ("bool", "uint8", "2"),
            ("address", "int8", "-1"),
            ("bytes1", "bytes2", "0x0101"),
        ] {
            assert_eq!(
                decode(ty, &encoded_by_alloy(wide, value)),
                Err(OUT_OF_RANGE),
                "{ty} {value}"
            );
        }
    }

    #[test]
    fn refuses_data_that_multiplies_itself() {
        let word = |n: usize| format!("{n:064x}");
        let level = word(200) + &word(200 * 32).repeat(200);
        let digits = word(32) + &level + &level + &word(200) + &word(7).repeat(200);
        assert!(decode("uint8[][][]", &digits).unwrap_err().0.contains("repeat"));
    }

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]
        #[test]
        fn what_it_accepts_alloy_accepts(words in prop::collection::vec(prop::sample::select(vec![0u32, 1, 2, 32, 64, 96, 128]), 0..12)) {
            let digits: String = words.iter().map(|word| format!("{word:064x}")).collect();
            for ty in ["uint8[][]", "(bool,uint16[])", "(uint8,bool)[2]"] {
                if decode(ty, &digits).is_ok() {
                    prop_assert!(DynSolType::parse(ty).unwrap().abi_decode(&const_hex::decode(&digits).unwrap()).is_ok());
                }
            }
        }
    }
}
