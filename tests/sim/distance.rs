//! With `FAR=1`, every server answers 100 ms late and Postgres 5 ms late.

use std::{io, sync::LazyLock, time::Duration};

use axum::response::Response;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader, copy_buf},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};
use url::Url;

use super::RUNTIME;

const TO_SERVER: Duration = Duration::from_millis(100);
const TO_DATABASE: Duration = Duration::from_millis(5);

static IS_FAR: LazyLock<bool> = LazyLock::new(|| std::env::var_os("FAR").is_some());

pub(super) async fn delay(response: Response) -> Response {
    if *IS_FAR {
        sleep(TO_SERVER).await;
    }
    response
}

/// The URL under which squid reaches this Postgres.
pub fn to_database(server: &Url) -> Url {
    if *IS_FAR { relayed(server) } else { server.clone() }
}

/// The same Postgres, 5 ms away.
pub fn relayed(server: &Url) -> Url {
    let address = server.socket_addrs(|| None).expect("an address")[0];
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a free port");
    let mut url = server.clone();
    url.set_port(Some(listener.local_addr().expect("an address").port())).expect("a host");
    RUNTIME.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(async move { relay(client, TcpStream::connect(address).await?).await });
        }
    });
    url
}

async fn relay(client: TcpStream, server: TcpStream) -> io::Result<()> {
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.into_split(), server.into_split());
    let (sender, mut on_the_way) = mpsc::channel(256);
    tokio::spawn(async move {
        copy_buf(&mut BufReader::with_capacity(64 << 10, from_client), &mut to_server).await
    });
    tokio::spawn(async move {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = from_server.read(&mut buffer).await {
            let _ = sender.send((Instant::now() + TO_DATABASE, buffer[..count].to_vec())).await;
        }
    });
    while let Some((due, bytes)) = on_the_way.recv().await {
        sleep_until(due).await;
        to_client.write_all(&bytes).await?;
    }
    Ok(())
}
