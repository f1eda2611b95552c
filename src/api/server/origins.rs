//! Which web pages may call the API.

use std::{net::IpAddr, time::Duration};

use axum::http::{HeaderMap, HeaderValue, Method, header};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use url::{Host, Url};

#[derive(Clone, PartialEq, Eq)]
pub enum Origins {
    Any,
    Loopback,
    Listed(Vec<HeaderValue>),
}

fn is_loopback(origin: &[u8]) -> bool {
    let url = str::from_utf8(origin).ok().and_then(|origin| Url::parse(origin).ok());
    match url.as_ref().and_then(Url::host) {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

impl Origins {
    /// What listens on loopback is not public, and any page that its user opens could reach it.
    pub fn default_at(address: IpAddr) -> Self {
        if address.to_canonical().is_loopback() { Self::Loopback } else { Self::Any }
    }

    pub(super) fn layer(&self) -> CorsLayer {
        let origins = match self {
            Self::Any => AllowOrigin::any(),
            Self::Loopback => AllowOrigin::predicate(|origin, _| is_loopback(origin.as_bytes())),
            Self::Listed(origins) => AllowOrigin::list(origins.clone()),
        };
        CorsLayer::new()
            .allow_origin(origins)
            .allow_methods([Method::GET, Method::POST])
            .allow_headers(AllowHeaders::mirror_request())
            .max_age(Duration::from_secs(3600))
    }

    /// What a browser leaves to the server: a WebSocket, and a page that has pointed its own name
    /// at loopback. Such a page's GET has no `Origin`.
    pub(super) fn admit(&self, method: &Method, headers: &HeaderMap) -> bool {
        let is_socket = headers.contains_key(header::UPGRADE);
        let host = || {
            [&b"//"[..], headers.get(header::HOST).map_or(&b"localhost"[..], |it| it.as_bytes())]
                .concat()
        };
        match (self, headers.get(header::ORIGIN)) {
            (Self::Loopback, Some(origin)) => is_loopback(origin.as_bytes()),
            (Self::Loopback, None) if method != Method::POST && !is_socket => {
                is_loopback(&[&b"http:"[..], &host()].concat())
            }
            (Self::Listed(origins), Some(origin)) if is_socket => {
                origins.contains(origin) || origin.as_bytes().ends_with(&host())
            }
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_address_admits_any_page() {
        let is_open = |address: &str| Origins::default_at(address.parse().unwrap()) == Origins::Any;
        assert_eq!(["0.0.0.0", "::", "127.0.0.1", "::1"].map(is_open), [true, true, false, false]);
    }
}
