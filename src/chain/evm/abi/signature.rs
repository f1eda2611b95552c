//! Signatures as people copy them from Solidity source. alloy's parser refuses names inside a
//! tuple, which name the keys of its JSON here.

use std::{iter::Peekable, sync::LazyLock};

use regex::Regex;

use super::{Entry, EntryKind, MAX_NESTING, Param, Type, too_deep};

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[A-Za-z0-9_$]+|\[[0-9 ]*\]|\S").expect("a valid pattern"));

const LOCATIONS: [&str; 4] = ["memory", "calldata", "storage", "payable"];
const MODIFIERS: [&str; 8] =
    ["external", "public", "view", "pure", "payable", "nonpayable", "virtual", "override"];

impl Entry {
    pub fn parse(kind: EntryKind, text: &str) -> Result<Self, String> {
        let mut tokens = Tokens(
            TOKEN
                .find_iter(text)
                .map(|token| token.as_str())
                .collect::<Vec<_>>()
                .into_iter()
                .peekable(),
        );
        tokens.take(kind.word());
        let name = tokens.word().ok_or_else(|| tokens.unexpected("a name"))?.to_owned();
        let inputs = tokens.params(0)?;
        while MODIFIERS.iter().any(|modifier| tokens.take(modifier)) {}
        let returns = kind == EntryKind::Function
            && (tokens.take("returns") || tokens.0.peek() == Some(&"("));
        let outputs = if returns { tokens.params(0)? } else { vec![] };
        if tokens.take("anonymous") {
            return Err("an anonymous event has no topic to find it by: store its contract's raw \
                        `logs` instead"
                .into());
        }
        tokens.take(";");
        match tokens.0.peek() {
            None => Self { name, inputs, outputs }.check(kind),
            Some(_) => Err(tokens.unexpected("the end")),
        }
    }
}

struct Tokens<'a>(Peekable<std::vec::IntoIter<&'a str>>);

impl<'a> Tokens<'a> {
    fn take(&mut self, token: &str) -> bool {
        self.0.next_if_eq(&token).is_some()
    }

    fn word(&mut self) -> Option<&'a str> {
        self.0.next_if(|token| {
            token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '$')
        })
    }

    fn unexpected(&mut self, wanted: &str) -> String {
        let found = self.0.peek().map_or("the end".into(), |token| format!("`{token}`"));
        format!(
            "expected {wanted}, found {found}: write it as `Transfer(address indexed from, \
             address indexed to, uint256 value)`"
        )
    }

    fn params(&mut self, depth: usize) -> Result<Vec<Param>, String> {
        if depth > MAX_NESTING {
            return Err(too_deep());
        }
        if !self.take("(") {
            return Err(self.unexpected("`(`"));
        }
        let mut params = vec![];
        while !self.take(")") {
            if !params.is_empty() && !self.take(",") {
                return Err(self.unexpected("`,` or `)`"));
            }
            params.push(self.param(depth)?);
        }
        Ok(params)
    }

    fn param(&mut self, depth: usize) -> Result<Param, String> {
        let (mut ty, components) = match self.word() {
            Some("tuple") => ("tuple".to_owned(), self.params(depth + 1)?),
            Some(word) => (word.to_owned(), vec![]),
            None if self.0.peek() == Some(&"(") => ("tuple".to_owned(), self.params(depth + 1)?),
            None => return Err(self.unexpected("a type")),
        };
        self.take("payable");
        while let Some(suffix) = self.0.next_if(|token| token.starts_with('[')) {
            ty.push_str(&suffix.replace(' ', ""));
        }
        while LOCATIONS.iter().any(|location| self.take(location)) {}
        let indexed = self.take("indexed");
        Ok(Param {
            ty: Type::parse(&ty, components)?,
            indexed,
            name: self.word().unwrap_or_default().to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_solidity_source() {
        let text = "event Note(\n address payable indexed author, uint[] numbers,\n tuple(address \
                    owner, (bool) b)[2] detail);";
        let entry = Entry::parse(EntryKind::Event, text).unwrap();
        assert_eq!(entry.canonical(), "Note(address,uint256[],(address,(bool))[2])");
        assert_eq!(
            entry.declaration(),
            "Note(address indexed author, uint256[] numbers, (address owner, (bool) b)[2] detail)"
        );
        let function = Entry::parse(
            EntryKind::Function,
            "function symbol() external view returns (string memory)",
        )
        .unwrap();
        assert_eq!(
            (function.sighash().as_str(), &function.outputs[0].ty),
            ("0x95d89b41", &Type::String)
        );
    }

    #[test]
    fn says_what_is_wrong() {
        let deep = format!("E({}bool{})", "(".repeat(5000), ")".repeat(5000));
        for (text, cause) in [
            ("E(Order order)", "`Order` is not"),
            ("E(bool a b)", "found `b`"),
            ("E() anonymous", "anonymous"),
            (&deep, "nested"),
        ] {
            assert!(Entry::parse(EntryKind::Event, text).unwrap_err().contains(cause), "{cause}");
        }
    }

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]
        #[test]
        fn what_parses_prints_and_parses_again(text in r"E\(((\(|\)|,|\[\]|\[2\]|uint8|bytes| a| indexed|é))*\)") {
            if let Ok(entry) = Entry::parse(EntryKind::Event, &text) {
                prop_assert_eq!(Entry::parse(EntryKind::Event, &entry.declaration()), Ok(entry));
            }
        }
    }
}
