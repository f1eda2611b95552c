//! What must be done to GraphQL text from outside before the parser sees it.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

use super::nesting;

/// A float holds this many digits exactly.
const EXACT_DIGITS: usize = 15;
/// Starts a string that was written as a number. No other string may hold this character.
pub const NUMBER_MARK: char = '\0';

/// Strings, comments, brackets, names and numbers.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#""""(?s:\\"""|.)*?"""|"(?:\\.|[^"\\\n])*"|#[^\r\n]*|[\[\]{}]|[A-Za-z_][0-9A-Za-z_]*|-?[0-9][0-9.]*(?:[eE][+-]?[0-9]+)?"#;
    Regex::new(pattern).expect("a valid pattern")
});

/// The parser would follow brackets until its stack ran out.
pub fn check_nesting(text: &str) -> Result<(), String> {
    nesting::check(TOKEN.find_iter(text).map(|token| token.as_str()))
}

/// Turns each number that the parser would round into a marked string.
pub fn quote_long_numbers(text: &str) -> Cow<'_, str> {
    TOKEN.replace_all(text, |found: &Captures<'_>| {
        let token = &found[0];
        let is_long = token.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            && token.bytes().filter(u8::is_ascii_digit).count() > EXACT_DIGITS
            && token.parse::<i64>().is_err();
        if is_long { format!("\"\\u{:04x}{token}\"", NUMBER_MARK as u32) } else { token.into() }
    })
}
