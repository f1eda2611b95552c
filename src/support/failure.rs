//! An error as one message for a person.

use std::error::Error;

use itertools::Itertools;

/// Its causes in order, without those that only repeat the one before. A cause that `reword` knows
/// is the last.
pub fn describe(
    error: &anyhow::Error,
    reword: fn(&(dyn Error + 'static)) -> Option<String>,
) -> String {
    let causes = error.chain().take_while_inclusive(|&cause| reword(cause).is_none());
    let words = causes.map(|cause| reword(cause).unwrap_or_else(|| cause.to_string()));
    words
        .coalesce(
            |outer, inner| if outer.contains(&inner) { Ok(outer) } else { Err((outer, inner)) },
        )
        .join(": ")
}
