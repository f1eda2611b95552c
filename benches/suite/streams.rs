//! From stored rows to a webhook that only notes when they came.

use std::{
    sync::mpsc,
    thread::sleep,
    time::{Duration, Instant},
};

use axum::{Router, body::Bytes, extract::DefaultBodyLimit, routing::post};
use sqlx::postgres::PgListener;

use crate::{
    chains::{DENSE, PER_BLOCK, scaled},
    live,
    measure::{self, Backfill, median},
    sim::{Chain, RUNTIME, Server, serve},
    support::{Project, TRANSFERS, manifest},
};

/// A project with a stream, when each message has come, and the servers.
fn streamed(chain: &Chain) -> (Project, mpsc::Receiver<Instant>, impl Sized + use<>) {
    let (tell, arrivals) = mpsc::channel();
    let take = async move |_: Bytes| tell.send(Instant::now()).unwrap();
    let (url, hook) =
        serve(Router::new().route("/", post(take)).layer(DefaultBodyLimit::disable()));
    let secret = "A".repeat(32);
    let stream = format!(
        "streams: [{{name: hook, url: '{url}', tables: [transfers], from: 0, secret: {secret}}}]"
    );
    let (project, portal) = (Project::new(&manifest(&[TRANSFERS, &stream])), Server::portal(chain));
    project.set("PORTAL_URL", &portal.url);
    (project, arrivals, (hook, portal))
}

/// The dense chain is stored, and is sent again.
pub fn history() -> String {
    let (project, _arrivals, _servers) = streamed(&DENSE);
    project.index(&DENSE);
    let run = || {
        project.run("stream hook --from 0").succeeds();
        let run = measure::command(project.set("TO", DENSE.head().number), "process");
        Backfill { run, rows: DENSE.head().number * PER_BLOCK, floor: None }
    };
    median(run, |backfill| backfill.run.seconds).to_string()
}

/// From the commit's notification until the whole message is with the receiver.
pub fn tip() -> String {
    let chain = Chain::new(1);
    let (project, arrivals, _servers) = streamed(&chain);
    let (tell, commits) = mpsc::channel();
    let mut listener = RUNTIME.block_on(PgListener::connect(project.database_url())).unwrap();
    RUNTIME.block_on(listener.listen("squid")).unwrap();
    RUNTIME.spawn(async move {
        while listener.recv().await.is_ok() && tell.send(Instant::now()).is_ok() {}
    });
    let _squid = project.start("process");
    let delay = |_| {
        sleep(Duration::from_millis(200));
        commits.try_iter().for_each(drop);
        live::mine(&chain);
        let (committed, arrived) = (commits.recv().unwrap(), arrivals.recv().unwrap());
        arrived.saturating_duration_since(committed).as_secs_f64() * 1000.0
    };
    let delays: Vec<_> = (0..5 + scaled(60)).map(delay).skip(5).collect();
    measure::spread(&delays)
}
