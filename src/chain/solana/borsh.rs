//! Borsh data as columns.

use std::fmt::Write;

use alloy_primitives::U256;

use crate::{
    chain::Misfit,
    model::table::{Column, ColumnType, RowWriter},
    support::json::{JSON_NUMBER_BITS, storable_text},
};

const MAX_DEPTH: usize = 64;
/// Values that take no bytes could otherwise go on for ever.
pub const MAX_JSON_BYTES: usize = 4 << 20;

const TOO_SHORT: Misfit = Misfit("its data is too short, so the IDL may be older than the program");
const NO_SUCH_VALUE: Misfit =
    Misfit("a value does not fit its type, so the IDL may be older than the program");

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Bool,
    Int {
        bits: usize,
        signed: bool,
    },
    Float {
        bytes: usize,
    },
    Bytes,
    String,
    PublicKey,
    Option {
        tag_bytes: usize,
        inner: Box<Type>,
    },
    /// With no length, the data gives one.
    List(Box<Type>, Option<usize>),
    Struct(Fields),
    Enum(Vec<(String, Fields)>),
    /// A place in the layout.
    Defined(usize),
}

pub type Fields = Vec<(String, Type)>;

/// The structs and enums that a definition uses.
#[derive(Clone, Debug, Default)]
pub struct Layout(pub Vec<Type>);

impl Type {
    pub fn column(&self, name: &str) -> Column {
        let ty = match self {
            Self::Option { inner, .. } => return Column { nullable: true, ..inner.column(name) },
            Self::Bool => ColumnType::Bool,
            Self::Int { bits, signed } => ColumnType::for_integer(*bits, *signed),
            Self::Float { .. } => ColumnType::Float,
            Self::Bytes => ColumnType::Hex,
            Self::String => ColumnType::Text,
            Self::PublicKey => ColumnType::Code,
            _ => ColumnType::Json,
        };
        Column::required(name, ty).unbounded(*self == Self::Bytes)
    }

    /// How many options and lists lie around the innermost type.
    pub fn nesting(&self) -> usize {
        match self {
            Self::Option { inner, .. } | Self::List(inner, _) => 1 + inner.nesting(),
            _ => 0,
        }
    }

    /// A form that changes whenever the same bytes would read otherwise.
    pub fn describe(&self) -> String {
        let fields = |fields: &Fields| {
            fields
                .iter()
                .map(|(name, ty)| format!("{name}: {}", ty.describe()))
                .collect::<Vec<_>>()
                .join(", ")
        };
        match self {
            Self::Bool => "bool".into(),
            Self::Int { bits, signed } => format!("{}{bits}", if *signed { 'i' } else { 'u' }),
            Self::Float { bytes } => format!("f{}", 8 * bytes),
            Self::Bytes => "bytes".into(),
            Self::String => "string".into(),
            Self::PublicKey => "pubkey".into(),
            Self::Option { tag_bytes, inner } => {
                format!("{}option<{}>", if *tag_bytes == 1 { "" } else { "c" }, inner.describe())
            }
            Self::List(inner, length) => {
                format!(
                    "[{}{}]",
                    inner.describe(),
                    length.map(|length| format!("; {length}")).unwrap_or_default()
                )
            }
            Self::Struct(own) => format!("{{{}}}", fields(own)),
            Self::Enum(variants) => variants
                .iter()
                .map(|(name, own)| format!("{name} {{{}}}", fields(own)))
                .collect::<Vec<_>>()
                .join(" | "),
            Self::Defined(place) => format!("#{place}"),
        }
    }
}

pub struct Reader<'a> {
    bytes: &'a [u8],
    layout: &'a Layout,
    /// Whether the data may end before a member of the struct that is being read.
    may_end: bool,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], layout: &'a Layout) -> Self {
        Self { bytes, layout, may_end: false }
    }

    /// Like [`Self::write`], but a value, or a struct's member, is null if the data has ended
    /// before it.
    pub fn write_if_any(&mut self, ty: &Type, row: &mut RowWriter<'_>) -> Result<(), Misfit> {
        let has_ended = self.bytes.is_empty();
        self.may_end = !has_ended && matches!(ty, Type::Defined(_));
        match self.write(ty, row) {
            Err(_) if has_ended => row.null(),
            outcome => outcome?,
        }
        Ok(())
    }

    /// Writes the next value as a column.
    pub fn write(&mut self, ty: &Type, row: &mut RowWriter<'_>) -> Result<(), Misfit> {
        match ty {
            Type::Option { tag_bytes, inner } if self.flag(*tag_bytes)? => {
                self.write(inner, row)?;
            }
            Type::Option { .. } => row.null(),
            Type::Bool => row.boolean(self.flag(1)?),
            &Type::Int { bits, signed } => {
                let (magnitude, negative) = self.int(bits, signed)?;
                row.number(ColumnType::for_integer(bits, signed), magnitude, negative);
            }
            Type::Float { bytes } => row.float(self.float(*bytes)?),
            Type::Bytes => row.hex(&const_hex::encode(self.sized()?)),
            Type::String => row.text(&storable_text(self.sized()?)),
            Type::PublicKey => row.text(&bs58::encode(self.take(32)?).into_string()),
            _ => {
                let mut json = String::new();
                self.json(ty, 0, &mut json)?;
                row.json(&json);
            }
        }
        Ok(())
    }

    fn json(&mut self, ty: &Type, depth: usize, out: &mut String) -> Result<(), Misfit> {
        if depth > MAX_DEPTH || out.len() > MAX_JSON_BYTES {
            return Err(Misfit("its values are too many, or nested too deeply"));
        }
        self.may_end &= matches!(ty, Type::Defined(_) | Type::Struct(_));
        let _ = match ty {
            Type::Option { tag_bytes, inner } if self.flag(*tag_bytes)? => {
                return self.json(inner, depth + 1, out);
            }
            Type::Defined(place) => return self.json(&self.layout.0[*place], depth + 1, out),
            Type::Struct(fields) => return self.object(fields, depth, out),
            Type::Option { .. } => out.write_str("null"),
            Type::Bool => write!(out, "{}", self.flag(1)?),
            &Type::Int { bits, signed } => {
                let ((magnitude, negative), quote) =
                    (self.int(bits, signed)?, if bits > JSON_NUMBER_BITS { "\"" } else { "" });
                write!(out, "{quote}{}{magnitude}{quote}", if negative { "-" } else { "" })
            }
            Type::Float { bytes } => write!(out, "{}", serde_json::json!(self.float(*bytes)?)),
            Type::Bytes => write!(out, "\"{}\"", const_hex::encode_prefixed(self.sized()?)),
            Type::String => write!(out, "{}", serde_json::json!(storable_text(self.sized()?))),
            Type::PublicKey => write!(out, "\"{}\"", bs58::encode(self.take(32)?).into_string()),
            Type::List(inner, length) => {
                out.push('[');
                for at in 0..length.map_or_else(|| self.length(4), Ok)? {
                    out.push_str(if at == 0 { "" } else { "," });
                    self.json(inner, depth + 1, out)?;
                }
                out.write_str("]")
            }
            Type::Enum(variants) => {
                let (name, fields) = variants.get(self.length(1)?).ok_or(NO_SUCH_VALUE)?;
                let _ = write!(out, "{{{}:", key(name));
                self.object(fields, depth, out)?;
                out.write_str("}")
            }
        };
        Ok(())
    }

    fn object(&mut self, fields: &Fields, depth: usize, out: &mut String) -> Result<(), Misfit> {
        let may_end = self.may_end;
        out.push('{');
        for (at, (name, ty)) in fields.iter().enumerate() {
            let _ = write!(out, "{}{}:", if at == 0 { "" } else { "," }, key(name));
            self.may_end = may_end;
            if may_end && self.bytes.is_empty() && !self.takes_no_bytes(ty) {
                out.push_str("null");
            } else {
                self.json(ty, depth + 1, out)?;
            }
        }
        out.push('}');
        Ok(())
    }

    fn takes_no_bytes(&self, ty: &Type) -> bool {
        Reader::new(&[], self.layout).json(ty, 0, &mut String::new()).is_ok()
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], Misfit> {
        self.bytes.split_off(..count).ok_or(TOO_SHORT)
    }

    fn length(&mut self, bytes: usize) -> Result<usize, Misfit> {
        Ok(self.take(bytes)?.iter().rfold(0, |length, &byte| length << 8 | usize::from(byte)))
    }

    fn sized(&mut self) -> Result<&'a [u8], Misfit> {
        let length = self.length(4)?;
        self.take(length)
    }

    fn flag(&mut self, bytes: usize) -> Result<bool, Misfit> {
        Some(self.length(bytes)?)
            .filter(|&flag| flag < 2)
            .map(|flag| flag == 1)
            .ok_or(NO_SUCH_VALUE)
    }

    fn int(&mut self, bits: usize, signed: bool) -> Result<(U256, bool), Misfit> {
        let value = U256::from_le_slice(self.take(bits / 8)?);
        let negative = signed && value.bit(bits - 1);
        Ok((
            if negative { value.wrapping_neg() & (U256::MAX >> (256 - bits)) } else { value },
            negative,
        ))
    }

    fn float(&mut self, bytes: usize) -> Result<f64, Misfit> {
        let bits = self.length(bytes)? as u64;
        let value =
            if bytes == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
        Some(value).filter(|value| value.is_finite()).ok_or(NO_SUCH_VALUE)
    }
}

fn key(name: &str) -> serde_json::Value {
    storable_text(name.as_bytes()).into()
}
