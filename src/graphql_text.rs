//! A limit on GraphQL text from outside, which the parser would follow until its stack ran out.

use std::sync::LazyLock;

use regex::Regex;

const MAX_NESTING: usize = 64;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""""(?s:\\"""|.)*?"""|"(?:\\.|[^"\\\n])*"|#[^\r\n]*|[\[\]{}]"#).expect("a valid pattern")
});

pub fn check_nesting(text: &str) -> Result<(), String> {
    let mut depth = 0usize;
    for token in TOKEN.find_iter(text) {
        match token.as_str() {
            "[" | "{" if depth == MAX_NESTING => {
                return Err(format!("it is nested more than the limit of {MAX_NESTING} deep"));
            }
            "[" | "{" => depth += 1,
            "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}
