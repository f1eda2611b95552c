//! `${VAR}` and `${VAR:-default}`, from the environment and from `.env`.

use std::{collections::HashMap, path::Path};

use super::error::ManifestError;
use crate::support::text_file;

const MAX_NESTING: usize = 16;

#[derive(Default)]
pub struct Variables(pub(super) HashMap<String, String>);

impl Variables {
    /// The environment wins over the file.
    pub fn load(folder: &Path) -> Result<Self, ManifestError> {
        let (path, mut values) = (folder.join(".env"), HashMap::new());
        if path.is_file() {
            let text = text_file::read(&path).map_err(|why| ManifestError::about(&path, why))?;
            for pair in dotenvy::from_read_iter(text.as_bytes()) {
                // The library's message quotes the line, which may hold a key.
                values.extend([pair.map_err(|error| unreadable_line(&path, &text, &error))?]);
            }
        }
        let environment = std::env::vars_os()
            .map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        values.extend(environment.flatten());
        Ok(Self(values))
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn with_prefix(&self, prefix: &str) -> Vec<(String, String)> {
        self.0
            .iter()
            .filter(|(name, _)| name.starts_with(prefix))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    pub fn expand(&self, text: &str) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded += before;
                expanded += "${";
                rest = after;
                continue;
            }
            let end = closing_brace(after)?;
            let (name, default) = after[..end]
                .split_once(":-")
                .map_or((&after[..end], None), |(name, or)| (name, Some(or)));
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err("a variable is written `${NAME}` or `${NAME:-default}`, and a plain \
                            `${` as `$${`"
                    .into());
            }
            expanded += before;
            match (self.get(name), default) {
                (Some(value), _) => expanded += value,
                (None, Some(default)) => expanded += &self.expand(default)?,
                (None, None) if self.0.contains_key(name) => {}
                (None, None) => {
                    return Err(format!(
                        "the variable {name} is not set: set it, put it in `.env` beside the \
                         manifest, or write `${{{name}:-default}}`"
                    ));
                }
            }
            rest = &after[end + 1..];
        }
        Ok(expanded + rest)
    }
}

fn closing_brace(text: &str) -> Result<usize, String> {
    let mut depth = 0;
    for (at, brace) in text.match_indices(['{', '}']) {
        match brace {
            "{" if depth == MAX_NESTING => {
                return Err(format!("its variables are nested more than {MAX_NESTING} deep"));
            }
            "{" => depth += 1,
            _ if depth == 0 => return Ok(at),
            _ => depth -= 1,
        }
    }
    Err("a `${` is never closed: add the `}`".into())
}

fn unreadable_line(path: &Path, text: &str, error: &dotenvy::Error) -> ManifestError {
    let offset = if let dotenvy::Error::LineParse(line, _) = error {
        text.find(line.as_str())
    } else {
        None
    };
    let line = offset.map(|offset| text_file::line_at(text, offset));
    ManifestError::at(
        path,
        line,
        "this is not NAME=value: put a value that has spaces or `$` in single quotes",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_values_and_defaults_once() {
        let variables =
            Variables([("A", "${B}"), ("EMPTY", "")].map(|(k, v)| (k.into(), v.into())).into());
        let expanded = variables.expand("${A} ${B:-x} ${EMPTY:-${C:-y}} [${EMPTY}] $${A} $A");
        assert_eq!(expanded.unwrap(), "${B} x y [] ${A} $A");
        assert!(variables.expand("${B}").unwrap_err().contains("B is not set"));
        assert!(variables.expand("${A").unwrap_err().contains("never closed"));
    }
}
