//! Text that squid writes into a manifest or a fixture.

/// Reads back as the same text, with no variable expanded.
pub fn scalar(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_./-".contains(c);
    let starts_plainly = text.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_plainly && text.chars().all(is_plain) && !text.eq_ignore_ascii_case("null") {
        return text.into();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if (' '..='~').contains(&c) || c.is_alphanumeric() => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.replace("${", "$${").chars().map(escape).collect::<String>())
}
