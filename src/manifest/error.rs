//! A fault in a file that the user wrote.

use std::{fmt::Display, path::Path};

use itertools::Itertools;

pub type Result<T> = std::result::Result<T, ManifestError>;

/// Ends the program with exit code 2.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ManifestError {
    message: String,
    /// Whether the message names its file yet.
    pub(super) placed: bool,
}

impl ManifestError {
    pub fn at(file: &Path, line: Option<usize>, message: impl Display) -> Self {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        Self { message: format!("{}{line}: {message}", file.display()), placed: true }
    }

    /// `predicate` goes after the file's name: "is empty".
    pub fn about(file: &Path, predicate: impl Display) -> Self {
        Self { message: format!("{} {predicate}", file.display()), placed: true }
    }
}

impl serde::de::Error for ManifestError {
    fn custom<T: Display>(message: T) -> Self {
        Self { message: message.to_string(), placed: false }
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("`{key}` is missing: add it"))
    }
}

/// The end of a message about a wrong name: the one that was probably meant, or else all of them.
pub fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().unique().collect();
    let likeness =
        |name: &str| strsim::normalized_damerau_levenshtein(&loosely(name), &loosely(wrong));
    let best = known.iter().map(|&name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    match best {
        Some((likeness, name)) if likeness > 0.65 => format!("did you mean `{name}`?"),
        Some(_) => format!("use one of {}", known.join(", ")),
        None => "there are none to choose from".into(),
    }
}

/// A name without its letter case and word separators.
pub fn loosely(name: &str) -> String {
    name.chars()
        .filter(|c| !matches!(c, ' ' | '_' | '-'))
        .flat_map(char::to_lowercase)
        .take(200)
        .collect()
}
