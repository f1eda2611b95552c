//! An error as one message for a person.

use itertools::Itertools;

use crate::sink::postgres::sql;

/// Its causes in order, without those that only repeat the one before.
pub fn describe(error: &anyhow::Error) -> String {
    let causes = error.chain().take_while_inclusive(|cause| !cause.is::<sqlx::Error>());
    let words =
        causes.map(|cause| cause.downcast_ref().map_or_else(|| cause.to_string(), sql::explain));
    words
        .coalesce(
            |outer, inner| if outer.contains(&inner) { Ok(outer) } else { Err((outer, inner)) },
        )
        .join(": ")
}
