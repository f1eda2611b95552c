//! Listening ports.

use anyhow::{Context, Result};
use tokio::net::TcpListener;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Loopback, unless a host is given.
    pub fn new(host: Option<String>, port: u16) -> Self {
        Self { host: host.unwrap_or_else(|| "127.0.0.1".into()), port }
    }

    /// `setting` is the manifest's key for it.
    pub async fn bind(&self, setting: &str) -> Result<TcpListener> {
        let bound = TcpListener::bind((self.host.as_str(), self.port)).await;
        bound.with_context(|| {
            format!(
                "cannot listen on {}:{} (choose another `{setting}.port`, or correct its `host`)",
                self.host, self.port
            )
        })
    }
}
