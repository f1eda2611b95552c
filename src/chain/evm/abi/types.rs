//! The types of parameters.

use std::borrow::Cow;

use alloy_dyn_abi::DynSolType;
use itertools::Itertools;

use super::{Param, declare};
use crate::model::table::ColumnType;

/// Far above what a compiler emits, and far below what would exhaust the stack.
pub(super) const MAX_NESTING: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Address,
    Bool,
    Int {
        bits: usize,
        signed: bool,
    },
    /// A whole number that stands for itself divided by ten to the power of `places`.
    Decimal {
        bits: usize,
        signed: bool,
        places: u8,
    },
    FixedBytes(usize),
    /// An address and a selector.
    Function,
    Bytes,
    String,
    Array(Box<Type>, Option<usize>),
    Tuple(Vec<Param>),
}

impl Type {
    /// A type that one word names, in Solidity or in Vyper.
    pub(super) fn elementary(word: &str) -> Option<Self> {
        let word = match word {
            "byte" => "bytes1",
            "decimal" => "fixed168x10",
            "fixed" => "fixed128x18",
            "ufixed" => "ufixed128x18",
            // alloy would take it for an enum.
            _ if word.contains('.') => return None,
            _ => word,
        };
        if let Some((sign @ ("" | "u"), size)) = word.split_once("fixed") {
            let (bits, places) = size.split_once('x')?;
            let Self::Int { bits, signed } = Self::elementary(&format!("{sign}int{bits}"))? else {
                return None;
            };
            return Some(Self::Decimal { bits, signed, places: places.parse().ok()? });
        }
        Some(match DynSolType::parse(word).ok()? {
            DynSolType::Address => Self::Address,
            DynSolType::Bool => Self::Bool,
            DynSolType::Int(bits) => Self::Int { bits, signed: true },
            DynSolType::Uint(bits) => Self::Int { bits, signed: false },
            DynSolType::FixedBytes(bytes) => Self::FixedBytes(bytes),
            DynSolType::Function => Self::Function,
            DynSolType::Bytes => Self::Bytes,
            DynSolType::String => Self::String,
            _ => return None,
        })
    }

    pub fn column_type(&self) -> ColumnType {
        match *self {
            Self::Address | Self::FixedBytes(_) | Self::Function | Self::Bytes => ColumnType::Hex,
            Self::Bool => ColumnType::Bool,
            Self::Int { bits, signed } | Self::Decimal { bits, signed, .. } => {
                ColumnType::for_integer(bits, signed)
            }
            Self::String => ColumnType::Text,
            Self::Array(..) | Self::Tuple(_) => ColumnType::Json,
        }
    }

    /// The keys that lead to each address in a value's JSON. Lists take no key.
    pub fn address_paths(&self) -> Vec<Vec<String>> {
        match self {
            Self::Address => vec![vec![]],
            Self::Array(inner, _) => inner.address_paths(),
            Self::Tuple(members) => (0..members.len())
                .flat_map(|at| {
                    let paths = members[at].ty.address_paths().into_iter();
                    paths.map(move |path| {
                        [vec![member_key(members, at).into_owned()], path].concat()
                    })
                })
                .collect(),
            _ => vec![],
        }
    }

    pub(super) fn check_depth(&self) -> Result<(), String> {
        fn depth(ty: &Type) -> usize {
            match ty {
                Type::Array(inner, _) => 1 + depth(inner),
                Type::Tuple(params) => {
                    1 + params.iter().map(|param| depth(&param.ty)).max().unwrap_or(0)
                }
                _ => 0,
            }
        }
        if depth(self) > MAX_NESTING { Err(too_deep()) } else { Ok(()) }
    }

    pub fn describe(&self, with_names: bool) -> String {
        match self {
            Self::Address => "address".into(),
            Self::Bool => "bool".into(),
            Self::Int { bits, signed } => format!("{}int{bits}", if *signed { "" } else { "u" }),
            Self::Decimal { bits, signed, places } => {
                format!("{}fixed{bits}x{places}", if *signed { "" } else { "u" })
            }
            Self::FixedBytes(bytes) => format!("bytes{bytes}"),
            Self::Function => "function".into(),
            Self::Bytes => "bytes".into(),
            Self::String => "string".into(),
            Self::Array(inner, size) => {
                format!("{}[{}]", inner.describe(with_names), size.iter().join(""))
            }
            Self::Tuple(params) if with_names => format!("({})", declare(params)),
            Self::Tuple(params) => {
                format!("({})", params.iter().map(|param| param.ty.describe(false)).join(","))
            }
        }
    }

    /// Whether a value is one word, and so stands in a topic as itself and not as a hash.
    pub fn is_word(&self) -> bool {
        !matches!(self, Self::Bytes | Self::String | Self::Array(..) | Self::Tuple(_))
    }

    /// The words that a value takes where it stands, or `None` if it stands elsewhere, behind an
    /// offset.
    pub(super) fn static_words(&self) -> Option<usize> {
        match self {
            Self::Bytes | Self::String | Self::Array(_, None) => None,
            Self::Array(inner, Some(size)) => Some(inner.static_words()?.saturating_mul(*size)),
            Self::Tuple(params) => params
                .iter()
                .try_fold(0usize, |sum, param| Some(sum.saturating_add(param.ty.static_words()?))),
            _ => Some(1),
        }
    }
}

/// A tuple member's key in JSON.
pub fn member_key(members: &[Param], at: usize) -> Cow<'_, str> {
    let name = &members[at].name;
    let is_unique = !name.is_empty() && members[..at].iter().all(|other| other.name != *name);
    if is_unique { name.into() } else { format!("arg{at}").into() }
}

pub(super) fn too_deep() -> String {
    format!("a type is nested more than {MAX_NESTING} deep")
}
