//! `fetch`. Its URLs come from strangers' contracts.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use data_url::DataUrl;
use reqwest::{
    Client, Response,
    dns::{Addrs, Name, Resolve, Resolving},
    header::LOCATION,
    redirect,
};
use serde::Serialize;
use tracing::warn;
use url::{Host, Origin, Url};

use crate::{
    source::{
        Failure,
        http::{USER_AGENT, read_body, transport},
    },
    support::{
        json::{excerpt, storable_text},
        reminder::Reminder,
    },
};

const LARGEST_PAGE: usize = 1 << 20;
const DEADLINE: Duration = Duration::from_secs(10);
const MOST_REDIRECTS: usize = 5;
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

#[derive(Clone, Default)]
pub struct FetchSettings {
    pub origins: Vec<Origin>,
    /// Whether every public address is allowed too.
    pub is_open: bool,
    /// What `ipfs://` stands for. It ends in a slash.
    pub ipfs_gateway: Option<Url>,
}

pub struct Fetcher {
    settings: FetchSettings,
    /// For the origins that the user has named.
    trusting: Client,
    wary: Client,
    reminder: std::sync::Mutex<Reminder>,
}

/// A status of 0 means that there was no answer to give.
#[derive(Default, Serialize)]
pub struct Page {
    ok: bool,
    status: u16,
    text: String,
}

impl Page {
    pub fn to_json(&self) -> Arc<str> {
        serde_json::json!(self).to_string().into()
    }

    pub fn new(status: u16, body: &[u8]) -> Self {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        Self { ok: (200..300).contains(&status), status, text: storable_text(body).into() }
    }
}

impl Fetcher {
    pub fn new(settings: FetchSettings) -> Result<Self> {
        let client = || {
            Client::builder()
                .user_agent(USER_AGENT)
                .redirect(redirect::Policy::none())
                .timeout(DEADLINE)
        };
        // A proxy would resolve names itself.
        let wary = client().no_proxy().dns_resolver(PublicOnly).build()?;
        Ok(Self { settings, trusting: client().build()?, wary, reminder: Default::default() })
    }

    pub(super) async fn get(&self, url: &str) -> Page {
        // Contracts write `#` in JSON and SVG as it is.
        if let Ok(data) = DataUrl::process(&url.replace('#', "%23")) {
            return data.decode_to_vec().map(|(body, _)| Page::new(200, &body)).unwrap_or_default();
        }
        let Some(url) = self.address_of(url) else { return Page::default() };
        let mut pauses = PAUSES.into_iter();
        loop {
            let outcome = self.follow(url.clone()).await;
            let may_pass =
                outcome.as_ref().map_or(true, |page| page.status == 429 || page.status >= 500);
            match pauses.next().filter(|_| may_pass) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return outcome.unwrap_or_default(),
            }
        }
    }

    fn address_of(&self, text: &str) -> Option<Url> {
        let Some(path) = text.strip_prefix("ipfs://") else { return text.parse().ok() };
        let gateway = self.settings.ipfs_gateway.as_ref()?.as_str();
        let url: Url = format!("{gateway}{}", path.trim_start_matches("ipfs/")).parse().ok()?;
        url.as_str().starts_with(gateway).then_some(url)
    }

    async fn follow(&self, mut url: Url) -> Result<Page, Failure> {
        for _ in 0..=MOST_REDIRECTS {
            let Some(client) = self.client_for(&url) else {
                if self.reminder.lock().is_ok_and(|mut reminder| reminder.is_due(())) {
                    let origin = excerpt(&url.origin().ascii_serialization());
                    warn!(
                        "a handler's fetch from {origin} fails, because `fetch.allow` does not \
                         admit it"
                    );
                }
                break;
            };
            let response = client.get(url.clone()).send().await.map_err(transport)?;
            let next =
                response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            match next.and_then(|next| url.join(next.to_str().ok()?).ok()) {
                Some(next) => url = next,
                None => return read(response).await,
            }
        }
        Ok(Page::default())
    }

    fn client_for(&self, url: &Url) -> Option<&Client> {
        let FetchSettings { origins, is_open, ipfs_gateway } = &self.settings;
        let is_gateway =
            ipfs_gateway.iter().any(|gateway| url.as_str().starts_with(gateway.as_str()));
        if is_gateway || origins.contains(&url.origin()) {
            return Some(&self.trusting);
        }
        let may_be_public = match url.host()? {
            Host::Domain(_) => true,
            Host::Ipv4(address) => is_public(address.into()),
            Host::Ipv6(address) => is_public(address.into()),
        };
        (*is_open && may_be_public && ["http", "https"].contains(&url.scheme()))
            .then_some(&self.wary)
    }
}

async fn read(mut response: Response) -> Result<Page, Failure> {
    let mut body = vec![];
    let is_whole = read_body(&mut response, &mut body, LARGEST_PAGE).await?;
    Ok(if is_whole { Page::new(response.status().as_u16(), &body) } else { Page::default() })
}

/// Judges the very addresses that are connected to, so that a name cannot change in between.
struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str().to_owned(), 0)).await?;
            Ok(Box::new(found.filter(|found: &SocketAddr| is_public(found.ip()))) as Addrs)
        })
    }
}

/// By IANA's registries of special-purpose addresses.
fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_special = matches!(
                address.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(is_special
                || address.is_private()
                || address.is_loopback()
                || address.is_link_local()
                || address.is_documentation())
        }
        // Global unicast, without the ranges that carry an IPv4 address or are for documentation.
        IpAddr::V6(address) => match address.segments() {
            [0x2001, ..0x200 | 0xdb8, ..] | [0x2002 | 0x3fff, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_global_addresses_are_public() {
        let own = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 \
                   255.255.255.255 ::1 :: fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 \
                   2002:a00:1::";
        for (addresses, expected) in [(own, false), ("1.1.1.1 100.128.0.1 2606:4700::1", true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
