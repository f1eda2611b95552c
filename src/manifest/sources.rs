//! A chain's `sources`.

use indexmap::IndexMap;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::{
    error::{Result, suggest},
    place::{OrAt, Place},
    root::Chain,
    spec::{SourceSpec, SourceType},
};
use crate::{
    chain::evm::node::{Checks, PRESETS, Preset},
    source::{Access, SourceSettings, http::Endpoint, rpc::RpcSettings},
};

const EVM_NODE_KEYS: [&str; 6] = ["network", "ws", "backfill", "capacity", "rpc", "method"];
const DEFAULT_CAPACITY: u8 = 10;

impl Chain<'_> {
    pub fn sources(&self) -> Result<Vec<SourceSettings>> {
        let list = self.place.key("sources");
        let mut sources: Vec<SourceSettings> = vec![];
        for (index, (spec, place)) in
            self.part(&["sources"])?.sources.into_iter().zip(list.items()).enumerate()
        {
            let source = self.source(spec, &place, index)?;
            if sources.iter().any(|other| other.name == source.name) {
                return Err(place
                    .key("name")
                    .error(format!("another source is named `{}`: rename one", source.name)));
            }
            sources.push(source);
        }
        if sources.is_empty() {
            return Err(
                list.error("the chain has no source: add one, like `- {type: portal, url: …}`")
            );
        }
        let reads = self.place.key("reads");
        if super::reads::need_a_node(&reads)
            && !sources.iter().any(|source| matches!(source.access, Access::EvmNode(_)))
        {
            return Err(reads.error("reads are calls to a node: add a source of `type: rpc`"));
        }
        Ok(sources)
    }

    fn source(&self, spec: SourceSpec, place: &Place<'_>, index: usize) -> Result<SourceSettings> {
        let word = match spec.kind {
            SourceType::Portal => "portal",
            SourceType::Rpc => "rpc",
            SourceType::Custom => "custom",
        };
        let name = spec.name.clone().unwrap_or_else(|| format!("{word}-{index}"));
        if !matches!((spec.kind, self.dialect.name), (SourceType::Rpc, "evm")) {
            place.forbid(&EVM_NODE_KEYS, "only an EVM source of `type: rpc` takes this")?;
        }
        let access = match (spec.kind, self.dialect.name) {
            (SourceType::Custom, _) => custom(spec.command, place)?,
            (SourceType::Portal, _) => Access::Portal(endpoint(&spec, place)?),
            (SourceType::Rpc, "evm") => Access::EvmNode(evm_node(spec, place, &name)?.into()),
            (SourceType::Rpc, "fuel") => Access::FuelNode(endpoint(&spec, place)?),
            (SourceType::Rpc, kind) => {
                return Err(place.key("type").error(format!(
                    "squid cannot read {kind} from a node: use `portal` or `custom`"
                )));
            }
        };
        Ok(SourceSettings { name, dialect: self.dialect, access })
    }
}

fn custom(command: Vec<String>, place: &Place<'_>) -> Result<Access> {
    place.forbid(&["url", "headers", "rateLimit"], "a custom source takes only a `command`")?;
    let Some((program, arguments)) = command.split_first() else {
        return Err(place
            .key("command")
            .error("a custom source needs a program: write `command: [program, argument]`"));
    };
    let folder = std::path::absolute(place.document.folder.join(".")).or_at(place)?;
    if program.contains(' ') && !folder.join(program).exists() {
        return Err(place
            .key("command")
            .error("no shell runs this: write it as a list, `[program, argument]`"));
    }
    let program = if program.contains('/') { folder.join(program) } else { program.into() };
    Ok(Access::Custom { program, arguments: arguments.to_vec(), folder })
}

fn endpoint(spec: &SourceSpec, place: &Place<'_>) -> Result<Endpoint> {
    place.forbid(&["command"], "only a source of `type: custom` takes this")?;
    if spec.rate_limit.is_some_and(|rate| rate < 0.01) {
        return Err(place
            .key("rateLimit")
            .error("this is too low to get anywhere: raise it, or remove it for no limit"));
    }
    Ok(Endpoint {
        url: url(spec.url.as_deref(), "http", &place.key("url"))?,
        headers: headers(&spec.headers, place)?,
        rate_limit: spec.rate_limit,
    })
}

pub(super) fn headers(given: &IndexMap<String, String>, owner: &Place<'_>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in given.iter().filter(|(_, value)| !value.trim().is_empty()) {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        let (name, mut value) = header
            .ok_or("a header cannot hold that: use plain ASCII on one line")
            .or_at(&owner.key("headers").key(name))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

/// The error never quotes the URL, which may hold a key.
pub(super) fn url(text: Option<&str>, scheme: &str, place: &Place<'_>) -> Result<Url> {
    let remedy = format!("write one that starts with {scheme}s:// or {scheme}://");
    match Url::parse(text.ok_or_else(|| place.error(format!("this needs a URL: {remedy}")))?) {
        Ok(url)
            if url.scheme().trim_end_matches('s') == scheme.trim_end_matches('s')
                && url.has_host() =>
        {
            Ok(url)
        }
        Ok(url) if url.scheme().starts_with("ws") => {
            Err(place.error(format!("a WebSocket URL goes under `ws`: here, {remedy}")))
        }
        _ => Err(place.error(format!("this is not a URL: {remedy}"))),
    }
}

fn evm_node(spec: SourceSpec, place: &Place<'_>, name: &str) -> Result<RpcSettings> {
    let chain_id = spec
        .network
        .as_deref()
        .map(|network| chain_id(network, &place.key("network")))
        .transpose()?;
    let assumed = chain_id.and_then(Preset::by_id).map_or(Checks::ALL, |preset| preset.checks);
    spec.rpc
        .check_frame_validation(spec.rpc.apply(assumed))
        .or_at(&place.key("rpc").key("callFrameValidation"))?;
    if spec.capacity == Some(0) {
        return Err(place.key("capacity").error("this cannot be 0: use 1 or more"));
    }
    Ok(RpcSettings {
        name: name.into(),
        endpoint: endpoint(&spec, place)?,
        ws: spec.ws.as_deref().map(|text| url(Some(text), "ws", &place.key("ws"))).transpose()?,
        chain_id,
        backfill: spec.backfill.unwrap_or_default(),
        capacity: spec.capacity.unwrap_or(DEFAULT_CAPACITY).into(),
        overrides: spec.rpc,
        methods: spec.method,
    })
}

fn chain_id(network: &str, place: &Place<'_>) -> Result<u64> {
    match Preset::by_slug(network) {
        Some(preset) => Ok(preset.chain_id),
        None if network.starts_with(|c: char| c.is_ascii_digit()) => place.read(),
        None => {
            let guess = suggest(network, PRESETS.iter().map(|preset| preset.slug));
            Err(place
                .error(format!("there is no preset `{network}`: give the chain's id, or {guess}")))
        }
    }
}
