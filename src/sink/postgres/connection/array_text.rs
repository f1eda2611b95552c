//! An array as the text that Postgres reads.

use std::fmt::{Display, Write};

/// Each item so far, after a comma.
#[derive(Clone, Default)]
pub struct ArrayText(String);

impl ArrayText {
    pub fn push_null(&mut self) {
        self.push_plain("NULL");
    }

    /// For what needs no quotes, such as a number.
    pub fn push_plain(&mut self, item: impl Display) {
        let _ = write!(self.0, ",{item}");
    }

    pub fn push_text(&mut self, text: &str) {
        self.0 += ",\"";
        let mut start = 0;
        for at in memchr::memchr2_iter(b'"', b'\\', text.as_bytes()) {
            self.0.extend([&text[start..at], "\\"]);
            start = at;
        }
        self.0.extend([&text[start..], "\""]);
    }

    pub fn finish(self) -> String {
        format!("{{{}}}", self.0.get(1..).unwrap_or_default())
    }
}
