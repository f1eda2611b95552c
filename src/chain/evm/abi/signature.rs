//! Signatures and types as compilers, libraries and subgraph manifests spell them. alloy's parser
//! refuses names inside a tuple, which name the keys of its JSON here.

use std::{collections::HashMap, iter::Peekable, num::NonZeroU32, sync::LazyLock};

use regex::Regex;

use super::{
    Entry, EntryKind, Param, Type,
    types::{MAX_NESTING, too_deep},
};

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"//[^\n]*|/\*(?s:.*?)\*/|[A-Za-z0-9_$][A-Za-z0-9_$.]*|\S").expect("a valid pattern")
});
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(struct|enum)\s+([A-Za-z0-9_$]+)\s*(\{[^}]*\})\s*;?").expect("a valid pattern")
});

/// A few structs that each hold the next twice can stand for billions of members.
const MAX_PARAMS: usize = 10_000;
const LOCATIONS: [&str; 4] = ["memory", "calldata", "storage", "payable"];
const VIEWS: [&str; 3] = ["view", "pure", "constant"];
const MODIFIERS: [&str; 6] = ["external", "public", "payable", "nonpayable", "virtual", "override"];

/// The types that signatures may use by name: each struct with its body, and each enum.
#[derive(Clone, Default)]
pub(super) struct Declared(HashMap<String, Option<String>>);

impl Declared {
    /// Takes in the declarations of a text, and returns the rest of it.
    pub(super) fn learn(&mut self, text: &str) -> String {
        for (_, [keyword, name, body]) in DECLARATION.captures_iter(text).map(|all| all.extract()) {
            self.0.insert(name.into(), (keyword == "struct").then(|| body.into()));
        }
        DECLARATION.replace_all(text, "").into_owned()
    }
}

impl Entry {
    /// The text may also declare the structs and enums that the signature uses.
    pub fn parse(kind: EntryKind, text: &str) -> Result<Self, String> {
        Self::parse_with(kind, text, &Declared::default())
    }

    pub(super) fn parse_with(
        kind: EntryKind,
        text: &str,
        known: &Declared,
    ) -> Result<Self, String> {
        let mut declared = known.clone();
        let text = declared.learn(text);
        let mut parser = Parser::new(&text, &declared);
        parser.take(kind.word());
        let name =
            parser.word().map(unqualified).ok_or_else(|| parser.unexpected("a name"))?.to_owned();
        let inputs = parser.params(0)?;
        let mut is_view = false;
        while let Some(word) =
            parser.tokens.next_if(|it| VIEWS.contains(it) || MODIFIERS.contains(it))
        {
            is_view |= VIEWS.contains(&word);
        }
        let returns = kind == EntryKind::Function
            && (parser.take("returns") || parser.tokens.peek() == Some(&"("));
        let outputs = if returns { parser.params(0)? } else { vec![] };
        let anonymous = kind == EntryKind::Event && parser.take("anonymous");
        // ethers writes a gas limit so.
        if parser.take("@") {
            parser.tokens.next();
        }
        parser.take(";");
        parser.end()?;
        Self { name, inputs, outputs, anonymous, is_view }.check(kind)
    }
}

impl Type {
    /// Reads a type of a JSON ABI: `uint256[2][]`, `(bool,bytes)`, or `tuple[]` with its
    /// components.
    pub(super) fn parse(text: &str, components: Vec<Param>) -> Result<Self, String> {
        let declared = Declared::default();
        let mut parser = Parser::new(text, &declared);
        let ty = match !components.is_empty() && parser.take("tuple") {
            true => parser.arrays_of(Self::Tuple(components)),
            false => parser.ty(0),
        };
        ty.and_then(|ty| parser.end().map(|()| ty))
            .map_err(|why| if why == too_deep() { why } else { unknown_type(text) })
    }
}

fn unknown_type(text: &str) -> String {
    format!(
        "`{text}` is not a Solidity ABI type: write a struct as (…), an enum as uint8, a contract \
         as address"
    )
}

type Tokens<'a> = Peekable<std::vec::IntoIter<&'a str>>;

fn tokens(text: &str) -> Tokens<'_> {
    let all = TOKEN.find_iter(text).map(|token| token.as_str());
    let code = all.filter(|token| !token.starts_with("//") && !token.starts_with("/*"));
    code.collect::<Vec<_>>().into_iter().peekable()
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    declared: &'a Declared,
    params_read: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, declared: &'a Declared) -> Self {
        Self { tokens: tokens(text), declared, params_read: 0 }
    }

    fn take(&mut self, token: &str) -> bool {
        self.tokens.next_if_eq(&token).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.take(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    fn end(&mut self) -> Result<(), String> {
        if self.tokens.peek().is_none() { Ok(()) } else { Err(self.unexpected("the end")) }
    }

    fn word(&mut self) -> Option<&'a str> {
        self.tokens.next_if(|token| {
            token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '$')
        })
    }

    fn unexpected(&mut self, wanted: &str) -> String {
        let found = self.tokens.peek().map_or("the end".into(), |token| format!("`{token}`"));
        format!(
            "expected {wanted}, found {found}: write it as `Transfer(address indexed from, \
             address indexed to, uint256 value)`"
        )
    }

    fn params(&mut self, depth: usize) -> Result<Vec<Param>, String> {
        self.list(["(", ",", ")"], depth)
    }

    fn list(
        &mut self,
        [open, comma, close]: [&str; 3],
        depth: usize,
    ) -> Result<Vec<Param>, String> {
        self.expect(open)?;
        let mut params = vec![];
        while !self.take(close) {
            params.push(self.param(depth)?);
            if !self.take(comma) && self.tokens.peek() != Some(&close) {
                return Err(self.unexpected(&format!("`{comma}` or `{close}`")));
            }
        }
        Ok(params)
    }

    fn param(&mut self, depth: usize) -> Result<Param, String> {
        self.params_read += 1;
        if self.params_read > MAX_PARAMS {
            return Err(format!("it has more than {MAX_PARAMS} parameters and members"));
        }
        // A subgraph's manifest puts it before the type.
        let mut indexed = self.take("indexed");
        let ty = self.ty(depth)?;
        while LOCATIONS.iter().any(|location| self.take(location)) {}
        indexed |= self.take("indexed");
        Ok(Param { ty, indexed, name: self.word().unwrap_or_default().to_owned() })
    }

    fn ty(&mut self, depth: usize) -> Result<Type, String> {
        if depth > MAX_NESTING {
            return Err(too_deep());
        }
        let root = match self.word() {
            None if self.tokens.peek() != Some(&"(") => return Err(self.unexpected("a type")),
            None | Some("tuple") => tuple(self.params(depth + 1)?)?,
            Some(word @ ("String" | "Bytes" | "DynArray")) if self.take("[") => {
                self.bounded(word, depth)?
            }
            Some(word) => Type::elementary(word).map_or_else(|| self.named(word, depth), Ok)?,
        };
        self.take("payable");
        self.arrays_of(root)
    }

    /// Vyper's types with a greatest length, which is no part of the ABI.
    fn bounded(&mut self, word: &str, depth: usize) -> Result<Type, String> {
        let ty = match word {
            "String" => Type::String,
            "Bytes" => Type::Bytes,
            _ => {
                let item = self.ty(depth + 1)?;
                self.expect(",")?;
                Type::Array(item.into(), None)
            }
        };
        self.tokens.next();
        self.expect("]").map(|()| ty)
    }

    /// A struct or an enum.
    fn named(&mut self, word: &str, depth: usize) -> Result<Type, String> {
        let Some(body) =
            self.declared.0.get(unqualified(word)).ok_or_else(|| unknown_type(word))?
        else {
            return Ok(Type::Int { bits: 8, signed: false });
        };
        let outer = std::mem::replace(&mut self.tokens, tokens(body));
        let members = self.list(["{", ";", "}"], depth + 1);
        self.tokens = outer;
        tuple(members?)
    }

    fn arrays_of(&mut self, mut ty: Type) -> Result<Type, String> {
        ty.check_depth()?;
        while self.take("[") {
            let size = self.tokens.peek().and_then(|size| size.parse::<NonZeroU32>().ok());
            self.tokens.next_if(|_| size.is_some());
            self.expect("]")?;
            ty = Type::Array(ty.into(), size.map(|size| size.get() as usize));
            ty.check_depth()?;
        }
        Ok(ty)
    }
}

/// A name without that of its contract.
fn unqualified(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn tuple(members: Vec<Param>) -> Result<Type, String> {
    if members.is_empty() { Err(unknown_type("()")) } else { Ok(Type::Tuple(members)) }
}
