//! Cuts a body into lines as it arrives.

use crate::source::{Failure, MAX_REPLY_BYTES};

/// What is left when the body ends is a line that was cut off, and is dropped with it.
#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
}

impl Lines {
    pub fn push(
        &mut self,
        mut chunk: &[u8],
        mut each: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            self.partial.extend_from_slice(&chunk[..end]);
            if !self.partial.trim_ascii().is_empty() {
                each(&self.partial)?;
            }
            self.partial.clear();
            chunk = &chunk[end + 1..];
        }
        if self.partial.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(too_long());
        }
        self.partial.extend_from_slice(chunk);
        Ok(())
    }

    pub fn rest(&self) -> &[u8] {
        &self.partial
    }
}

pub fn too_long() -> Failure {
    Failure::invalid(format!("a line is longer than {} MB", MAX_REPLY_BYTES >> 20))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]
        #[test]
        fn chunks_do_not_change_the_lines(text in "[ab\n]{0,60}", size in 1..9usize) {
            let (mut lines, mut seen) = (Lines::default(), vec![]);
            for chunk in text.as_bytes().chunks(size) {
                lines.push(chunk, |line| { seen.push(line.to_vec()); Ok(()) }).unwrap();
            }
            let (whole, rest) = text.rsplit_once('\n').unwrap_or(("", &text));
            prop_assert_eq!(seen, whole.split('\n').filter(|line| !line.is_empty()).map(str::as_bytes).collect::<Vec<_>>());
            prop_assert_eq!(lines.rest(), rest.as_bytes());
        }
    }
}
