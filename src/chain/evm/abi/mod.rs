//! Solidity's ABI: signatures, ABI files, and strict decoding into columns.

mod decode;
mod file;
mod signature;

use alloy_dyn_abi::{DynSolType, DynSolValue};
use alloy_primitives::{B256, keccak256};
use itertools::Itertools;

pub use self::{
    decode::{Reader, write_topic},
    file::AbiFile,
};
use crate::model::table::{Column, ColumnType};

/// Far above what a compiler emits, and far below what would exhaust the stack.
const MAX_NESTING: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Event,
    Function,
}

impl EntryKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Event => "event",
            Self::Function => "function",
        }
    }
}

/// An event or a function.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub inputs: Vec<Param>,
    pub outputs: Vec<Param>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Param {
    pub name: String,
    pub ty: Type,
    pub indexed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Address,
    Bool,
    Int {
        bits: usize,
        signed: bool,
    },
    FixedBytes(usize),
    /// An address and a selector.
    Function,
    Bytes,
    String,
    Array(Box<Type>, Option<usize>),
    Tuple(Vec<Param>),
}

impl Entry {
    /// The form that is hashed: `Transfer(address,address,uint256)`.
    pub fn canonical(&self) -> String {
        format!(
            "{}({})",
            self.name,
            self.inputs.iter().map(|param| param.ty.describe(false)).join(",")
        )
    }

    /// The form with names and `indexed`, which decides what the columns mean.
    pub fn declaration(&self) -> String {
        let returns = if self.outputs.is_empty() {
            String::new()
        } else {
            format!(" returns ({})", declare(&self.outputs))
        };
        format!("{}({}){returns}", self.name, declare(&self.inputs))
    }

    pub fn hash(&self) -> B256 {
        keccak256(self.canonical())
    }

    pub fn sighash(&self) -> String {
        const_hex::encode_prefixed(&self.hash()[..4])
    }

    /// The columns that hold addresses, if the inputs' columns start at `first`.
    pub fn address_columns(&self, first: usize) -> Vec<usize> {
        self.inputs
            .iter()
            .positions(|param| param.ty == Type::Address)
            .map(|at| first + at)
            .collect()
    }

    fn check(self, kind: EntryKind) -> Result<Self, String> {
        if kind == EntryKind::Event && self.inputs.iter().filter(|param| param.indexed).count() > 3
        {
            return Err(format!("`{}` has more than three indexed parameters", self.name));
        }
        Ok(self)
    }
}

fn declare(params: &[Param]) -> String {
    let one = |param: &Param| {
        let words =
            [&*param.ty.describe(true), if param.indexed { "indexed" } else { "" }, &param.name];
        words.iter().filter(|word| !word.is_empty()).join(" ")
    };
    params.iter().map(one).join(", ")
}

impl Param {
    /// Under the name that the contract chose.
    pub fn column(&self) -> Column {
        let ty = match self.ty {
            _ if self.indexed && !self.ty.is_word() => ColumnType::Hex,
            Type::Address | Type::FixedBytes(_) | Type::Function | Type::Bytes => ColumnType::Hex,
            Type::Bool => ColumnType::Bool,
            Type::Int { bits, signed } => ColumnType::for_integer(bits, signed),
            Type::String => ColumnType::Text,
            Type::Array(..) | Type::Tuple(_) => ColumnType::Json,
        };
        Column::required(&self.name, ty).unbounded(self.ty == Type::Bytes && !self.indexed)
    }

    /// The topic that an indexed parameter has for a value as the user wrote it.
    pub fn topic(&self, text: &str) -> Result<String, String> {
        let name = self.ty.describe(false);
        let text = match self.ty {
            Type::String => return Ok(keccak256(text).to_string()),
            Type::Array(..) | Type::Tuple(_) => {
                let hash = crate::chain::Format::Hex(32).normalize(text);
                return hash.map_err(|why| {
                    format!("an indexed {name} is filtered by its hash, and {why}")
                });
            }
            Type::Address => super::ADDRESS.normalize(text)?,
            _ => text.trim().replace('_', "").to_ascii_lowercase(),
        };
        let value = DynSolType::parse(&name).and_then(|ty| ty.coerce_str(&text));
        match value.map_err(|_| format!("`{text}` is not a value of type {name}"))? {
            DynSolValue::Bytes(bytes) => Ok(keccak256(bytes).to_string()),
            word => Ok(const_hex::encode_prefixed(word.abi_encode())),
        }
    }
}

impl Type {
    /// Reads a type as an ABI spells it: `uint256[2][]`, or `tuple[]` with its components.
    fn parse(text: &str, components: Vec<Param>) -> Result<Self, String> {
        let unknown = || {
            format!(
                "`{text}` is not a Solidity ABI type: write a struct as (…), an enum as uint8, a \
                 contract as address"
            )
        };
        let (root, mut suffixes) = text.split_at(text.find('[').unwrap_or(text.len()));
        let mut ty = match root {
            "tuple" if !components.is_empty() => Self::Tuple(components),
            "byte" => Self::FixedBytes(1),
            // alloy would take it for an enum.
            _ if root.contains('.') => return Err(unknown()),
            _ => match DynSolType::parse(root).map_err(|_| unknown())? {
                DynSolType::Address => Self::Address,
                DynSolType::Bool => Self::Bool,
                DynSolType::Int(bits) => Self::Int { bits, signed: true },
                DynSolType::Uint(bits) => Self::Int { bits, signed: false },
                DynSolType::FixedBytes(bytes) => Self::FixedBytes(bytes),
                DynSolType::Function => Self::Function,
                DynSolType::Bytes => Self::Bytes,
                DynSolType::String => Self::String,
                _ => return Err(unknown()),
            },
        };
        while !suffixes.is_empty() {
            let (size, rest) = suffixes
                .strip_prefix('[')
                .and_then(|rest| rest.split_once(']'))
                .ok_or_else(unknown)?;
            let size = match size {
                "" => None,
                _ => {
                    Some(size.parse::<std::num::NonZeroU32>().map_err(|_| unknown())?.get() as usize)
                }
            };
            (ty, suffixes) = (Self::Array(Box::new(ty), size), rest);
            ty.check_depth()?;
        }
        ty.check_depth().map(|()| ty)
    }

    fn check_depth(&self) -> Result<(), String> {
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

    fn describe(&self, with_names: bool) -> String {
        match self {
            Self::Address => "address".into(),
            Self::Bool => "bool".into(),
            Self::Int { bits, signed } => format!("{}int{bits}", if *signed { "" } else { "u" }),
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
    fn is_word(&self) -> bool {
        !matches!(self, Self::Bytes | Self::String | Self::Array(..) | Self::Tuple(_))
    }

    /// The words that a value takes where it stands, or `None` if it stands elsewhere, behind an
    /// offset.
    fn static_words(&self) -> Option<usize> {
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

fn too_deep() -> String {
    format!("a type is nested more than {MAX_NESTING} deep")
}
