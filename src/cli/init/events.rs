//! The `events` of a new manifest.

use std::path::Path;

use anyhow::Result;
use tracing::warn;

use crate::{
    chain::evm::abi::{AbiFile, EntryKind},
    cli::{invocation::Usage, output::create},
    model::table::{part_name, snake_case},
    support::{text_file, yaml_text::scalar},
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Template {
    Erc20,
    Erc721,
}

impl Template {
    /// The manifest's entries, and the name of their first table.
    pub fn entries(self) -> (Vec<String>, String) {
        let entry = |(table, event): &(_, _)| format!("table: {table}\n        signature: {event}");
        (self.events().iter().map(entry).collect(), self.events()[0].0.into())
    }

    fn events(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Erc20 => &[
                ("transfers", "Transfer(address indexed from, address indexed to, uint256 value)"),
                (
                    "approvals",
                    "Approval(address indexed owner, address indexed spender, uint256 value)",
                ),
            ],
            Self::Erc721 => &[
                (
                    "transfers",
                    "Transfer(address indexed from, address indexed to, uint256 indexed tokenId)",
                ),
                (
                    "approvals",
                    "Approval(address indexed owner, address indexed approved, uint256 indexed \
                     tokenId)",
                ),
                (
                    "operator_approvals",
                    "ApprovalForAll(address indexed owner, address indexed operator, bool \
                     approved)",
                ),
            ],
        }
    }
}

/// The manifest's entry, and the name of its first table. An ABI from elsewhere is copied beside
/// the manifest.
pub fn from_abi(path: &Path, folder: &Path, names_contract: bool) -> Result<(Vec<String>, String)> {
    let unusable = |why| Usage(format!("{} {why}", path.display()));
    let text = text_file::read(path).map_err(unusable)?;
    let whole = AbiFile::parse(&text).map_err(unusable)?.whole(EntryKind::Event, names_contract);
    let Some((first, _)) = whole.tables.first() else {
        return Err(unusable(whole.why_empty(EntryKind::Event)).into());
    };
    whole.warnings.iter().for_each(|warning| warn!("{}: {warning}", path.display()));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let inside = path.canonicalize()?.strip_prefix(folder.canonicalize()?).map(Path::to_owned);
    let relative = inside.clone().unwrap_or_else(|_| Path::new("abi").join(&*name));
    if inside.is_err() && text_file::read(&folder.join(&relative)).as_ref() != Ok(&text) {
        create(&folder.join(&relative), &text)?;
    }
    let stem = snake_case(name.split('.').next().unwrap_or_default());
    let is_usable = stem.starts_with(|c: char| c.is_ascii_alphabetic())
        && stem.is_ascii()
        && stem.len() <= 20
        && !["abi", "squid", "batch", "null"].iter().any(|taken| stem.starts_with(taken));
    let table = if is_usable { stem } else { "contract".into() };
    let entry = format!(
        "table: {table}   # fills {table}_<event> for each event; add `event: Name` for just \
         one\n        abi: {}",
        scalar(&relative.to_string_lossy())
    );
    Ok((vec![entry], part_name(&table, first)))
}
