//! Solidity's ABI: signatures, ABI files, and decoding into columns.

mod artifact;
mod decode;
mod encode;
mod file;
mod signature;
#[cfg(test)]
mod tests;
mod types;
mod whole;

use alloy_dyn_abi::{DynSolType, DynSolValue};
use alloy_primitives::{B256, keccak256};
use itertools::Itertools;

pub use self::{
    decode::{Padding, Reader, write_topic},
    file::AbiFile,
    types::{Type, member_key},
};
use crate::{chain::AddressPlace, model::table::Column};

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
    /// An event whose logs do not start with its hash.
    pub anonymous: bool,
    /// A function that cannot change state.
    pub is_view: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Param {
    pub name: String,
    pub ty: Type,
    pub indexed: bool,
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
        let anonymous = if self.anonymous { " anonymous" } else { "" };
        format!("{}({}){returns}{anonymous}", self.name, declare(&self.inputs))
    }

    pub fn hash(&self) -> B256 {
        keccak256(self.canonical())
    }

    pub fn sighash(&self) -> String {
        const_hex::encode_prefixed(&self.hash()[..4])
    }

    /// Where the inputs hold addresses, if their columns start at `first`.
    pub fn address_places(&self, first: usize) -> impl Iterator<Item = AddressPlace> {
        let stored = self.inputs.iter().enumerate().filter(|(_, param)| !param.is_hashed());
        stored.flat_map(move |(at, param)| {
            param.ty.address_paths().into_iter().map(move |path| (first + at, path))
        })
    }

    /// How many topics the event's logs have.
    pub fn topic_count(&self) -> usize {
        usize::from(!self.anonymous) + self.inputs.iter().filter(|param| param.indexed).count()
    }

    /// How many words of data the event's logs have, unless that varies.
    pub fn data_words(&self) -> Option<usize> {
        let in_data = self.inputs.iter().filter(|param| !param.indexed).cloned();
        Type::Tuple(in_data.collect()).static_words()
    }

    /// Whether two events differ only in which of their inputs are the indexed ones.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        (&self.name, self.anonymous, self.topic_count())
            == (&other.name, other.anonymous, other.topic_count())
            && self.canonical() == other.canonical()
            && self.layout() != other.layout()
    }

    /// Which inputs are indexed, as a digit for each.
    fn layout(&self) -> String {
        self.inputs.iter().map(|param| u8::from(param.indexed)).join("")
    }

    /// Entries that agree on it are the same on chain, whatever they call their parameters.
    fn identity(&self) -> (String, String, bool) {
        (self.canonical(), self.layout(), self.anonymous)
    }

    fn check(self, kind: EntryKind) -> Result<Self, String> {
        if kind == EntryKind::Event && self.topic_count() > 4 {
            let most = if self.anonymous { "four" } else { "three" };
            return Err(format!("`{}` has more than {most} indexed parameters", self.name));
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
    /// Whether a log has only the hash of its value.
    fn is_hashed(&self) -> bool {
        self.indexed && !self.ty.is_word()
    }

    /// The type of what its column holds.
    pub fn stored_type(&self) -> Type {
        if self.is_hashed() { Type::FixedBytes(32) } else { self.ty.clone() }
    }

    /// Under the name that the contract chose.
    pub fn column(&self) -> Column {
        let ty = self.stored_type().column_type();
        Column::required(&self.name, ty).unbounded(self.ty == Type::Bytes && !self.indexed)
    }

    /// The topic that an indexed parameter has for a value as the user wrote it.
    pub fn topic(&self, text: &str) -> Result<String, String> {
        let name = match self.ty {
            Type::Decimal { bits, signed, .. } => Type::Int { bits, signed }.describe(false),
            _ => self.ty.describe(false),
        };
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
