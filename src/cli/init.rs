//! `squid init`.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde_json::json;
use tracing::warn;

use super::{Options, block_number, invocation::Usage, output};
use crate::{
    chain::evm::{
        ADDRESS,
        abi::{AbiFile, EntryKind},
        node::{PRESETS, Preset},
    },
    manifest::{json_schema, suggest},
    model::table::{MAX_NAME_BYTES, check_name, part_name, shorten, snake_case},
    support::text_file,
};

const SCHEMA_FILE: &str = "squid.schema.json";

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  squid init --address 0x… --abi Pool.json --network \
                        base-mainnet --from 12_000_000\n  squid init --template erc20 --address \
                        0x…")]
#[command(group = clap::ArgGroup::new("events").required(true))]
pub struct Arguments {
    /// The contract. Without it, every contract that emits the events
    #[arg(long, value_parser = |text: &str| ADDRESS.normalize(text).map(|_| text.trim().to_owned()))]
    address: Option<String>,
    /// The contract's ABI or build artifact: a table for each of its events
    #[arg(long, value_name = "FILE", group = "events")]
    abi: Option<PathBuf>,
    /// The events of a token standard
    #[arg(long, group = "events", ignore_case = true)]
    template: Option<Template>,
    /// The Portal's dataset
    #[arg(long, default_value = "ethereum-mainnet", value_name = "SLUG")]
    network: String,
    /// The first block, such as the one that deployed the contract
    #[arg(long, default_value = "0", value_name = "BLOCK", value_parser = block_number)]
    from: u64,
    /// Also write a schema, and handlers in TypeScript that fill it
    #[arg(long)]
    handlers: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Template {
    Erc20,
    Erc721,
}

impl Template {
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

pub fn run(arguments: &Arguments, options: &Options) -> Result<()> {
    let (path, network) = (&options.manifest, network(&arguments.network)?);
    if path.exists() {
        bail!("{} exists, and is left as it is: name another file with --manifest", path.display());
    }
    let chain = chain_name(options.chain.as_deref(), &network)?;
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let (entries, first_table) =
        match (&arguments.abi, arguments.template.map(Template::events).unwrap_or_default()) {
            (Some(abi), _) => from_abi(abi, folder, arguments.address.is_some())?,
            (None, events) => (
                events
                    .iter()
                    .map(|(table, event)| format!("table: {table}\n        signature: {event}"))
                    .collect(),
                events[0].0.into(),
            ),
        };
    let address = arguments
        .address
        .as_ref()
        .map_or("# address: 0x…   # without it, every contract".into(), |address| {
            format!("address: {address}")
        });
    let mut manifest = format!(
        include_str!("init.yaml"),
        schema_file = SCHEMA_FILE,
        chain = scalar(&chain),
        network = network,
        node_network = if Preset::by_slug(&network).is_some() {
            format!(", network: {network}")
        } else {
            String::new()
        },
        from = arguments.from,
        events =
            entries.iter().map(|entry| format!("      - {entry}\n        {address}")).join("\n"),
    );
    if arguments.handlers {
        create(&folder.join("schema.graphql"), include_str!("init.graphql"))?;
        create(
            &folder.join("handlers.ts"),
            &include_str!("init.ts.txt").replace("TABLE", &first_table),
        )?;
        manifest += "\n    handlers: handlers.ts\n\nentities: schema.graphql\n";
    }
    create(path, &manifest)?;
    if !folder.join(SCHEMA_FILE).exists() {
        create(&folder.join(SCHEMA_FILE), &serde_json::to_string_pretty(&json_schema())?)?;
    }
    let option = if path == Path::new("squid.yaml") {
        String::new()
    } else {
        format!(" --manifest {}", path.display())
    };
    output::line(format!(
        "Wrote {}. Next:\n  squid run{option}    # index, and serve GraphQL at http://127.0.0.1:4350/graphql\n  squid sql{option} 'select * from {first_table} limit 5'",
        path.display()
    ))
}

/// A chain's name also starts that of its state schema.
fn chain_name(given: Option<&str>, network: &str) -> Result<String, Usage> {
    const ENDING: &str = "_processor";
    let of_network = snake_case(network.trim_end_matches("-mainnet"));
    let name =
        given.map_or_else(|| shorten(of_network, MAX_NAME_BYTES - ENDING.len()), String::from);
    let schema = format!("{name}{ENDING}");
    check_name(&name).and_then(|()| check_name(&schema)).map_err(Usage)?;
    if schema.starts_with("pg_") {
        return Err(Usage(format!(
            "Postgres keeps names like `{schema}` for itself: choose another with --chain"
        )));
    }
    Ok(name)
}

/// The Portal has more datasets than there are presets, so any slug will do.
fn network(given: &str) -> Result<String> {
    let slug = given
        .parse()
        .ok()
        .and_then(Preset::by_id)
        .map_or_else(|| given.trim().to_ascii_lowercase(), |preset| preset.slug.into());
    if slug.contains('-') && slug.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Ok(slug);
    }
    let guess = suggest(&format!("{slug}-mainnet"), PRESETS.iter().map(|preset| preset.slug));
    Err(Usage(format!(
        "--network takes the name of a Portal dataset, and `{given}` is none: {guess}"
    ))
    .into())
}

/// The manifest's entry, and the name of its first table. An ABI from elsewhere is copied beside
/// the manifest.
fn from_abi(path: &Path, folder: &Path, names_contract: bool) -> Result<(Vec<String>, String)> {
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
        fs::create_dir_all(folder.join("abi"))?;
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

fn scalar(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "_./".contains(c))
        && !text.eq_ignore_ascii_case("null");
    if is_plain { text.into() } else { json!(text.replace("${", "$${")).to_string() }
}

fn create(path: &Path, text: &str) -> Result<()> {
    File::create_new(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot create {}", path.display()))
}
