//! Just enough of Postgres's lexer to tell a user's code from its strings and comments.

use std::sync::LazyLock;

use regex::Regex;

use super::text_file::line_at;

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub at: usize,
    pub text: &'a str,
}

impl Token<'_> {
    pub fn is_comment(&self) -> bool {
        self.text.starts_with("--") || self.text.starts_with("/*")
    }
}

/// Block comments and dollar quotes match only by their openings: no pattern can find their ends.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s)--[^\n]*|/\*|[eE]'(?:\\.|''|[^'\\])*'|'(?:''|[^'])*'|"(?:""|[^"])*"|\$(?:[^\W\d]\w*)?\$|\$?\w[\w$]*|\S"#;
    Regex::new(pattern).expect("a valid pattern")
});

/// The error has a line and a reason.
pub fn tokens(text: &str) -> Result<Vec<Token<'_>>, (usize, String)> {
    let (mut tokens, mut end) = (vec![], 0);
    while let Some(found) = TOKEN.find_at(text, end) {
        let (opening, rest) = (found.as_str(), &text[found.end()..]);
        let more = match opening {
            "'" | "\"" => None,
            "/*" => comment_length(rest),
            tag if tag.len() > 1 && tag.starts_with('$') && tag.ends_with('$') => {
                rest.find(tag).map(|at| at + tag.len())
            }
            _ => Some(0),
        };
        end = found.end()
            + more.ok_or_else(|| {
                (line_at(text, found.start()), format!("this {opening} is never closed: close it"))
            })?;
        tokens.push(Token { at: found.start(), text: &text[found.start()..end] });
    }
    Ok(tokens)
}

/// Comments nest.
fn comment_length(rest: &str) -> Option<usize> {
    let (mut depth, mut at) = (1, 0);
    while depth > 0 {
        (depth, at) = match rest.as_bytes().get(at..at + 2)? {
            b"/*" => (depth + 1, at + 2),
            b"*/" => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    Some(at)
}
