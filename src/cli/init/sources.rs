//! The `sources` of a new manifest, and what they tell of the contract.

use std::{
    fs::File, io::Write, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc, time::Duration,
};

use anyhow::{Context, Result, bail};
use tracing::{info, warn};
use url::{Host, Url};

use super::Arguments;
use crate::{
    chain::{
        Query,
        evm::node::{PRESETS, Preset},
    },
    cli::invocation::{Usage, open_sources},
    manifest::{Manifest, suggest},
    probe::deployment::{self, Deployment},
    source::{Source, http::within, rpc::DEVELOPMENT_CHAINS},
    support::{text_file, yaml_text::scalar},
};

const LOCAL: &str = "local";
const LOCAL_NAMES: [&str; 4] = ["anvil", "hardhat", LOCAL, "localhost"];
const LOCAL_NODE: &str = "http://127.0.0.1:8545";
const ANSWER_TIME: Duration = Duration::from_secs(10);

pub struct Sources {
    /// A Portal's dataset, `local`, or `chain-<id>`.
    pub network: String,
    portal: Option<Url>,
    node: Option<Url>,
}

impl Sources {
    pub async fn choose(Arguments { network: named, rpc, portal, .. }: &Arguments) -> Result<Self> {
        let named = named.as_deref().map(network).transpose()?;
        let dataset = portal.iter().flatten().find_map(|url| {
            network(url.path().trim_end_matches('/').rsplit_once("/datasets/")?.1).ok()
        });
        let network = match rpc {
            Some(url) => network_of_node(url, named).await?,
            None => named.or(dataset).unwrap_or_else(|| "ethereum-mainnet".into()),
        };
        let node = rpc.clone().or_else(|| LOCAL_NODE.parse().ok().filter(|_| network == LOCAL));
        let public = public_portal(&network).parse()?;
        let portal = match portal {
            Some(url) => Some(url.clone().unwrap_or(public)),
            None => node.is_none().then_some(public),
        };
        Ok(Self { network, portal, node })
    }

    /// The list in the manifest.
    pub fn write(&self, folder: &Path) -> Result<String> {
        let mut lines = vec![];
        if let Some(url) = &self.portal {
            let has_key = url.as_str() != public_portal(&self.network) && !is_plainly_local(url);
            lines.push(format!(
                "- type: portal\n        url: {}",
                variable(folder, "PORTAL_URL", url, has_key)?
            ));
        }
        let preset = Preset::by_slug(&self.network).map(|preset| preset.slug);
        match &self.node {
            Some(url) => {
                let has_key = !is_plainly_local(url);
                lines.push(format!(
                    "- type: rpc\n        url: {}",
                    variable(folder, "RPC_URL", url, has_key)?
                ));
                lines.extend(preset.map(|slug| format!("  network: {slug}")));
            }
            None => {
                let network = preset.map(|slug| format!(", network: {slug}")).unwrap_or_default();
                lines.push(
                    "# A standby, used while the Portal is down. Put RPC_URL in .env.".into(),
                );
                lines.push(format!("# - {{type: rpc, url: \"${{RPC_URL}}\"{network}}}"));
            }
        }
        Ok(format!("      {}", lines.join("\n      ")))
    }

    /// A block that is not after the one that deployed the contract. Only a source that the command
    /// line names is asked.
    pub async fn first_block(&self, address: &str, asked: &Arguments) -> Result<u64> {
        let mut found = None;
        if let Some(url) = &asked.rpc {
            let (node, _) = open("rpc", url, "logs: [{}]")?;
            found = heeded("node", deployment::by_state(&*node, address).await);
        }
        if let Some(url) = self.portal.as_ref().filter(|_| asked.portal.is_some()) {
            let logs = format!("logs: [{{where: {{address: {address}}}}}]");
            // Not every dataset has traces, and the first log will do.
            for items in
                [format!("traces: [{{where: {{createResultAddress: {address}}}}}], {logs}"), logs]
            {
                if found.is_none() {
                    let (portal, query) = open("portal", url, &items)?;
                    found = heeded("Portal", deployment::by_scan(portal, query).await);
                }
            }
        }
        match found {
            Some(Deployment::At(block)) => {
                info!("the contract was deployed in block {block}");
                return Ok(block);
            }
            Some(Deployment::NotBefore(block)) => {
                info!(
                    "the search was cut short: the contract was not deployed before block {block}"
                );
                return Ok(block);
            }
            Some(Deployment::Never) => {
                warn!("there is no contract at {address} on {} yet", self.network);
            }
            None if self.network == LOCAL => {}
            None => warn!(
                "it starts at block 0: set `range.from`. An archive node under --rpc, or --portal, finds the contract's first block"
            ),
        }
        Ok(0)
    }
}

fn public_portal(network: &str) -> String {
    format!("https://portal.sqd.dev/datasets/{network}")
}

/// On this machine, and with no part that could be a key.
fn is_plainly_local(url: &Url) -> bool {
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    is_local && url.as_str() == format!("{}/", url.origin().ascii_serialization())
}

fn heeded<T>(whom: &str, answer: Result<T, impl std::fmt::Display>) -> Option<T> {
    answer
        .inspect_err(|why| warn!("the {whom} does not tell when the contract was deployed: {why}"))
        .ok()
}

/// A source, and the query for these raw items.
fn open(kind: &str, url: &Url, items: &str) -> Result<(Arc<dyn Source>, Arc<Query>)> {
    let source = format!("{{name: {kind}, type: {kind}, url: {}}}", scalar(url.as_str()));
    let text = format!("chains: {{new: {{sources: [{source}], {items}}}}}");
    let manifest = Manifest::parse(Path::new(&format!("--{kind}")), text)?;
    let chain = manifest.chain(None)?;
    Ok((open_sources(&chain)?.swap_remove(0).source, chain.plan()?.query().into()))
}

async fn network_of_node(url: &Url, named: Option<String>) -> Result<String> {
    let (node, _) = open("rpc", url, "logs: [{}]")?;
    let answer = within(ANSWER_TIME, node.network()).await;
    let id = answer
        .context("the node under --rpc does not answer: start it, or correct the URL")?
        .chain_id
        .unwrap_or(0);
    let known = if DEVELOPMENT_CHAINS.contains(&id) {
        Some(LOCAL)
    } else {
        Preset::by_id(id).map(|it| it.slug)
    };
    match (known, named) {
        (Some(known), Some(named)) if known != named => {
            bail!(Usage(format!("the node is on {known}, and not on {named}: leave --network out")))
        }
        (known, named) => {
            Ok(known.map(String::from).or(named).unwrap_or_else(|| format!("chain-{id}")))
        }
    }
}

/// A URL that may hold a key goes into `.env`, and that is kept out of git.
fn variable(folder: &Path, name: &str, url: &Url, has_key: bool) -> Result<String> {
    let sets_it = |line: &str| line.trim_start_matches("export ").starts_with(&format!("{name}="));
    let (env, plain) = (folder.join(".env"), url.as_str().trim_end_matches('/'));
    // A Foundry project may well have one, for another network.
    let is_taken =
        text_file::read(&env).unwrap_or_default().lines().any(|line| sets_it(line.trim()));
    match (has_key, is_taken) {
        (false, false) => return Ok(format!("${{{name}:-{plain}}}")),
        (false, true) => return Ok(plain.into()),
        (true, true) => {
            warn!(".env sets {name} already, and is left as it is: see that it is this URL");
        }
        (true, false) => {
            add_line(&env, &format!("{name}='{}'", url.as_str().replace('\'', "%27")))?;
        }
    }
    add_line(&folder.join(".gitignore"), ".env")?;
    Ok(format!("${{{name}}}"))
}

/// Unless it is there.
fn add_line(path: &Path, line: &str) -> Result<()> {
    let old = text_file::read(path).unwrap_or_default();
    if old.lines().any(|known| known.trim() == line) {
        return Ok(());
    }
    let line_break = if old.is_empty() || old.ends_with('\n') { "" } else { "\n" };
    let file = File::options().append(true).create(true).mode(0o600).open(path);
    let written = file.and_then(|mut file| writeln!(file, "{line_break}{line}"));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// The Portal has more datasets than there are presets, so any slug will do.
fn network(given: &str) -> Result<String> {
    let slug = given
        .parse()
        .ok()
        .and_then(Preset::by_id)
        .map_or_else(|| given.trim().to_ascii_lowercase(), |preset| preset.slug.into());
    if LOCAL_NAMES.contains(&slug.as_str())
        || slug.parse().is_ok_and(|id| DEVELOPMENT_CHAINS.contains(&id))
    {
        return Ok(LOCAL.into());
    }
    if slug.contains('-') && slug.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Ok(slug);
    }
    let guess = suggest(&format!("{slug}-mainnet"), PRESETS.iter().map(|preset| preset.slug));
    Err(Usage(format!(
        "--network takes the name of a Portal dataset, and `{given}` is none: {guess}"
    ))
    .into())
}
