//! HTTP and WebSockets.

mod client;
mod graphiql;
mod http;
mod origins;
mod socket;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, sync::Semaphore, time::sleep};
use tracing::warn;

use self::client::Client;
pub use self::origins::Origins;
use super::execute::Api;

/// Of a request's line and headers. An address may have 64 kB.
const LONGEST_HEAD: usize = 96 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(500);

/// axum's own loop has no timeouts, and no limit on sockets.
pub async fn serve(listener: TcpListener, api: Arc<Api>, origins: Origins) -> Result<()> {
    let (places, patience) =
        (Arc::new(Semaphore::new(api.limits.clients as usize)), api.limits.client_time());
    let (service, mut builder) =
        (TowerToHyperService::new(http::routes(api, origins)?), http1::Builder::new());
    // With `writev`, a response is not copied, so its memory counts until it has been sent.
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_buf_size(LONGEST_HEAD)
        .writev(true);
    loop {
        let place = places.clone().acquire_owned().await?;
        match listener.accept().await {
            Ok((stream, _)) => {
                let client = TokioIo::new(Client::new(stream, place, patience));
                tokio::spawn(builder.serve_connection(client, service.clone()).with_upgrades());
            }
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                warn!(
                    "cannot accept a client: {error}: raise `ulimit -n`, or lower \
                     api.limits.clients"
                );
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
