//! `squid init`.

mod events;
mod sources;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use url::Url;

use self::{events::Template, sources::Sources};
use super::{
    Options, block_number,
    invocation::Usage,
    output::{self, create},
};
use crate::{
    chain::evm::ADDRESS,
    manifest::{fixture_schema, json_schema},
    model::table::{MAX_NAME_BYTES, check_name, shorten, snake_case},
    support::yaml_text::scalar,
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  squid init --address 0x… --abi Pool.json --network base-mainnet --portal\n  squid init --template erc20 --address 0x… --rpc http://127.0.0.1:8545 --handlers"
)]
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
    /// The Portal's dataset, `anvil` or `hardhat`. By default the node's, or else ethereum-mainnet
    #[arg(long, value_name = "SLUG")]
    network: Option<String>,
    /// A node to read from. It tells the network, and the block that deployed the contract
    #[arg(long, value_name = "URL", value_parser = web_address)]
    rpc: Option<Url>,
    /// Ask a Portal for that block: this dataset, or the network's public one
    #[arg(long, value_name = "URL", value_parser = web_address)]
    portal: Option<Option<Url>>,
    /// The first block, or `latest`
    #[arg(long, value_name = "BLOCK", value_parser = start)]
    from: Option<String>,
    /// Also write a schema, handlers in TypeScript that fill it, and a fixture
    #[arg(long)]
    handlers: bool,
    /// Also write a schema, a mapping in SQL that fills it, and a fixture
    #[arg(long, conflicts_with = "handlers")]
    mappings: bool,
}

fn web_address(text: &str) -> Result<Url, &'static str> {
    let url =
        text.trim().parse::<Url>().ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or("write a URL that starts with https:// or http://")
}

fn start(text: &str) -> Result<String, String> {
    match text.trim().eq_ignore_ascii_case("latest") {
        true => Ok("latest".into()),
        false => block_number(text).map(|block| block.to_string()),
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: &Arguments, options: &Options) -> Result<()> {
    let path = &options.manifest;
    if path.exists() {
        bail!("{} exists, and is left as it is: name another file with --manifest", path.display());
    }
    let sources = Sources::choose(arguments).await?;
    let chain = chain_name(options.chain.as_deref(), &sources.network)?;
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let (entries, first_table) = match (&arguments.abi, arguments.template) {
        (Some(abi), _) => events::from_abi(abi, folder, arguments.address.is_some())?,
        (None, template) => template.context("add --abi or --template")?.entries(),
    };
    let (keys, files) = code(arguments, &first_table);
    if let Some((name, _)) = files.iter().find(|(name, _)| folder.join(name).exists()) {
        bail!(
            "{} exists, and is left as it is: move it, or start in another folder",
            folder.join(name).display()
        );
    }
    let from = match (&arguments.from, &arguments.address) {
        (Some(from), _) => from.clone(),
        (None, Some(address)) => sources.first_block(address, arguments).await?.to_string(),
        (None, None) => "0".into(),
    };
    let address = arguments.address.as_ref().map(|address| format!("address: {address}"));
    let address = address.unwrap_or("# address: 0x…   # without it, every contract".into());
    let manifest = format!(
        include_str!("squid.yaml.txt"),
        chain = scalar(&chain),
        sources = sources.write(folder)?,
        from = from,
        events =
            entries.iter().map(|entry| format!("      - {entry}\n        {address}")).join("\n"),
    );
    create(path, &(manifest + keys))?;
    files.iter().try_for_each(|(name, text)| create(&folder.join(name), text))?;
    let for_fixtures = files.first().map(|_| ("tests/fixture.schema.json", fixture_schema()));
    for (name, schema) in for_fixtures.into_iter().chain([("squid.schema.json", json_schema())]) {
        if !folder.join(name).exists() {
            create(&folder.join(name), &serde_json::to_string_pretty(&schema)?)?;
        }
    }
    let option = if path == Path::new("squid.yaml") {
        String::new()
    } else {
        format!(" --manifest {}", path.display())
    };
    let test = if files.is_empty() { String::new() } else { format!("\n  squid test{option}") };
    output::line(format!(
        "Wrote {}. Next:\n  squid dev{option}    # index, follow your edits, and serve GraphQL at http://127.0.0.1:4350/graphql\n  squid sql{option} 'select * from {first_table} limit 5'{test}",
        path.display()
    ))
}

/// The manifest's keys for a schema and the code that fills it, and their files.
fn code(arguments: &Arguments, table: &str) -> (&'static str, Vec<(&'static str, String)>) {
    let (keys, code) = match (arguments.handlers, arguments.mappings) {
        (true, _) => (
            "\n    handlers: handlers.ts\n\nentities: schema.graphql\n",
            ("handlers.ts", include_str!("handlers.ts.txt")),
        ),
        (_, true) => (
            "\n    mappings: [mappings/contracts.sql]\n\nentities: schema.graphql\n",
            ("mappings/contracts.sql", include_str!("contracts.sql.txt")),
        ),
        _ => return ("", vec![]),
    };
    let address = arguments.address.clone().unwrap_or_else(|| format!("0x{:040x}", 1));
    let files = [
        code,
        ("schema.graphql", include_str!("schema.graphql")),
        ("tests/contracts.yaml", include_str!("contracts.yaml.txt")),
    ];
    (
        keys,
        files
            .map(|(name, text)| (name, text.replace("ADDRESS", &address).replace("TABLE", table)))
            .into(),
    )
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
