//! The manifest as a whole, and its chains.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use super::{
    error::{ManifestError, Result, suggest},
    place::{Document, OrAt, Place},
    spec::{ChainSpec, Root},
    variables::Variables,
    yaml,
};
use crate::{
    chain::{DIALECTS, Dialect},
    fallback::Policy,
    model::table::check_name,
    support::{listen::Address, text_file},
};

/// With the first block of each chain that starts at `latest`, once that is known.
pub struct Manifest(pub(super) Document, pub(super) Mutex<HashMap<String, u64>>);

/// One chain of a manifest.
#[derive(Clone)]
pub struct Chain<'a> {
    pub name: &'a str,
    pub dialect: &'static Dialect,
    pub manifest: &'a Manifest,
    pub(super) place: Place<'a>,
}

pub struct Monitoring {
    pub address: Option<Address>,
    pub fallback_prefix: String,
}

impl Manifest {
    pub fn load(file: &Path) -> Result<Self> {
        if !file.exists() {
            return Err(ManifestError::about(
                file,
                "does not exist: name a manifest with --manifest, or write one with `squid init`",
            ));
        }
        Self::parse(file, read(file)?)
    }

    /// As if `file` held this text.
    pub fn parse(file: &Path, text: String) -> Result<Self> {
        let folder = file.parent().unwrap_or(Path::new("")).to_owned();
        let manifest = Self(document(file, folder, text)?, Mutex::default());
        manifest.root().read_part::<Root>(&[], &[])?;
        Ok(manifest)
    }

    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// The files that have been read for it so far.
    pub fn files(&self) -> Vec<PathBuf> {
        self.0.named.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    pub(super) fn root(&self) -> Place<'_> {
        Place::root(&self.0)
    }

    /// The chain with this name, or else all of them.
    pub fn chains(&self, only: Option<&str>) -> Result<Vec<Chain<'_>>> {
        let all = self.root().key("chains");
        if all.keys().next().is_none() {
            return Err(all.error(
                "there is no chain: add one under its name, like `eth:` with its `sources` and \
                 `events`",
            ));
        }
        if let Some(name) = only.filter(|&name| !all.key(name).exists()) {
            return Err(
                all.error(format!("there is no chain `{name}`: {}", suggest(name, all.keys())))
            );
        }
        all.keys()
            .filter(|&name| only.is_none_or(|only| only == name))
            .map(|name| Chain::new(self, name, all.key(name)))
            .collect()
    }

    /// For a command that works on one chain.
    pub fn chain(&self, name: Option<&str>) -> Result<Chain<'_>> {
        let all = self.root().key("chains");
        let names: Vec<_> = all.keys().collect();
        if name.is_none() && names.len() > 1 {
            return Err(all.error(format!(
                "there are several chains: add --chain with one of {}",
                names.join(", ")
            )));
        }
        Ok(self.chains(name)?.swap_remove(0))
    }
}

impl<'a> Chain<'a> {
    fn new(manifest: &'a Manifest, name: &'a str, place: Place<'a>) -> Result<Self> {
        check_name(name).or_at(&place)?;
        let kind = place.key("kind");
        let wanted = kind.read::<Option<String>>()?.unwrap_or_else(|| "evm".into());
        let Some(dialect) =
            DIALECTS.iter().find(|dialect| dialect.name.eq_ignore_ascii_case(wanted.trim()))
        else {
            return Err(kind.error(format!(
                "there is no kind `{wanted}`: {}",
                suggest(&wanted, DIALECTS.iter().map(|d| d.name))
            )));
        };
        let chain = Self { name, dialect, manifest, place };
        chain.part(&[]).map(|_| chain)
    }

    pub(super) fn part(&self, keys: &[&str]) -> Result<ChainSpec> {
        self.place
            .read_part(keys, &self.dialect.lists().map(|(_, kind)| kind.list).collect::<Vec<_>>())
    }

    pub fn policy(&self) -> Result<Policy> {
        let policy = self.part(&["policy"])?.policy;
        match policy.zero_knob() {
            Some(knob) => {
                Err(self.place.key("policy").key(knob).error("this cannot be 0: use 1 or more"))
            }
            None => Ok(policy),
        }
    }

    pub fn monitoring(&self) -> Result<Monitoring> {
        let place = self.place.key("prometheus");
        let spec = self.part(&["prometheus"])?.prometheus.unwrap_or_default();
        let fallback_prefix = spec.fallback_prefix.unwrap_or_else(|| "sqd_fallback".into());
        if !fallback_prefix
            .chars()
            .enumerate()
            .all(|(at, c)| c.is_ascii_alphabetic() || c == '_' || (at > 0 && c.is_ascii_digit()))
        {
            return Err(place
                .key("fallbackPrefix")
                .error("this cannot start a metric's name: use letters and underscores"));
        }
        Ok(Monitoring {
            address: place.exists().then(|| Address::new(spec.host, spec.port.unwrap_or(3000))),
            fallback_prefix,
        })
    }
}

pub(super) fn read(file: &Path) -> Result<String> {
    text_file::read(file).map_err(|why| ManifestError::about(file, why))
}

/// `folder` is the manifest's.
pub(super) fn document(file: &Path, folder: PathBuf, text: String) -> Result<Document> {
    yaml::check_nesting(&text).map_err(|why| ManifestError::at(file, None, why))?;
    let root = yaml::parse(&text).map_err(|error| syntax_error(file, &text, &error))?;
    let (variables, named) = (Variables::load(&folder)?, Mutex::default());
    Ok(Document { variables, file: file.into(), folder, text, root, named })
}

fn syntax_error(file: &Path, text: &str, error: &yaml_serde::Error) -> ManifestError {
    let number = error.location().map(|location| location.line());
    let line =
        number.and_then(|number| text.lines().nth(number.saturating_sub(1))).unwrap_or_default();
    // The parser may notice a no-break space only some lines later.
    let no_break = text
        .find('\u{a0}')
        .map(|at| text_file::line_at(text, at))
        .filter(|&line| Some(line) <= number);
    let remedy = match no_break {
        _ if line.trim_start_matches(' ').starts_with('\t') => {
            " (indent with spaces, not tabs)".into()
        }
        _ if line.starts_with("```") => " (remove the ``` lines)".into(),
        Some(line) => format!(" (replace the no-break spaces on line {line} with plain ones)"),
        _ if line.contains("${") => {
            " (inside {…} or […], put a value that has `${…}` in quotes)".into()
        }
        _ => String::new(),
    };
    ManifestError::at(
        file,
        number,
        format!("{}{remedy}", crate::support::json::excerpt(&error.to_string())),
    )
}
