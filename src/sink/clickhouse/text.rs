//! ClickHouse's text: names and strings in SQL, scripts, and tab-separated rows.

/// `None` for NULL.
pub type TextRow = Vec<Option<String>>;

pub fn ident(name: &str) -> String {
    quote(name, '`')
}

pub fn literal(text: &str) -> String {
    quote(text, '\'')
}

fn quote(text: &str, mark: char) -> String {
    format!("{mark}{}{mark}", text.replace('\\', r"\\").replace(mark, &format!("\\{mark}")))
}

/// One line of `TabSeparated`, without its end.
pub fn row(line: &[u8]) -> TextRow {
    line.split(|&byte| byte == b'\t').map(|cell| (cell != br"\N").then(|| unescape(cell))).collect()
}

fn unescape(cell: &[u8]) -> String {
    let (mut bytes, mut plain) = (cell.iter().copied(), vec![]);
    while let Some(byte) = bytes.next() {
        plain.push(match byte {
            b'\\' => match bytes.next().unwrap_or(byte) {
                b'b' => 8,
                b'f' => 12,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                b'0' => 0,
                itself => itself,
            },
            _ => byte,
        });
    }
    String::from_utf8_lossy(&plain).into()
}

/// The statements of a script, since a request takes only one.
pub fn statements(script: &str) -> Vec<&str> {
    let (bytes, mut found) = (script.as_bytes(), vec![]);
    let (mut at, mut start, mut has_code) = (0, 0, false);
    let past = |from: usize, end: &[u8]| {
        memchr::memmem::find(&bytes[from..], end).map_or(bytes.len(), |at| from + at + end.len())
    };
    while at < bytes.len() {
        at = match bytes[at..] {
            [b'-', b'-', ..] | [b'#', b' ' | b'!', ..] => past(at, b"\n"),
            [b'/', b'*', ..] => past(at + 2, b"*/"),
            [b';', ..] => {
                found.extend(has_code.then(|| script[start..at].trim()));
                (start, has_code) = (at + 1, false);
                start
            }
            [b'$', b'$', ..] => past(at + 2, b"$$"),
            [mark @ (b'\'' | b'"' | b'`'), ..] => past_quote(bytes, at + 1, mark),
            _ => {
                has_code |= !bytes[at].is_ascii_whitespace();
                at + 1
            }
        };
    }
    found.extend(has_code.then(|| script[start..].trim()));
    found
}

fn past_quote(bytes: &[u8], mut at: usize, mark: u8) -> usize {
    while bytes.get(at).is_some_and(|&byte| byte != mark) {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    at + 1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_semicolon_in_a_comment_ends_no_statement() {
        let script = "select 1 -- a; b\n; /* ; */ ;\nselect $$;$$; -- done";
        assert_eq!(statements(script), ["select 1 -- a; b", "select $$;$$"]);
    }

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]
        #[test]
        fn quoted_text_stays_one_token_and_reads_back(text in r#"[;'`"\\a/*$é -]{0,12}"#) {
            let (first, quoted) = (format!("select {}", ident(&text)), literal(&text));
            let second = format!("select {quoted}");
            let script = format!("{first};{second};");
            prop_assert_eq!(statements(&script), [&first, &second]);
            prop_assert_eq!(unescape(&quoted.as_bytes()[1..quoted.len() - 1]), text.clone());
            // A quote that is never closed runs to the end.
            prop_assert!(statements(&text).iter().all(|statement| text.contains(statement)));
        }
    }
}
