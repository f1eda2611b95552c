//! Subscriptions: a query that runs again when a writer commits, and is sent again when its answer
//! has changed.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, Result};
use async_graphql::{Data, Executor, Request, Response};
use futures_util::{StreamExt, stream::BoxStream};
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use super::{execute::Api, failed::Failed};
use crate::sink::{
    describe,
    postgres::{CHANGES, Database},
};

/// A backfill commits more often than anyone can use.
const REST: Duration = Duration::from_millis(20);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// A connection that only listens would not notice that it is cut off.
const CHECK_INTERVAL: Duration = Duration::from_secs(15);

/// Wakes the subscriptions, for ever.
pub async fn listen(api: &Api, database: &Database) {
    let mut warned = false;
    loop {
        let Err(error) = relay(api, database, &mut warned).await;
        match std::mem::replace(&mut warned, true) {
            false => warn!("cannot listen for commits, and will try again: {}", describe(&error)),
            true => debug!("cannot listen for commits: {}", describe(&error)),
        }
        sleep(RECONNECT_PAUSE).await;
    }
}

async fn relay(
    api: &Api,
    database: &Database,
    warned: &mut bool,
) -> Result<std::convert::Infallible> {
    api.is_down.store(true, Relaxed);
    // Also starts an embedded server that has died, perhaps on another port.
    let options = database.options().await?.application_name("squid serve");
    api.pool.set_connect_options(options.clone());
    let own = PgPoolOptions::new()
        .max_connections(1)
        .acquire_timeout(RECONNECT_PAUSE * 5)
        .connect_lazy_with(options);
    let mut listener = PgListener::connect_with(&own).await?;
    listener.eager_reconnect(false);
    api.is_down.store(false, Relaxed);
    let listening = listener.listen(CHANGES).await;
    // For the commits that were missed. A read replica refuses to listen, so there each try wakes
    // the subscriptions.
    api.changed.send_replace(());
    listening?;
    *warned = false;
    loop {
        match timeout(CHECK_INTERVAL, listener.try_recv()).await {
            Ok(received) => {
                received?.context("the connection was lost")?;
                api.changed.send_replace(());
            }
            Err(_) => {
                _ = timeout(CHECK_INTERVAL, sqlx::Executor::execute(&mut listener, "select"))
                    .await??;
            }
        }
    }
}

#[derive(Clone)]
pub struct Live(pub Arc<Api>);

fn response(outcome: Result<String, Failed>) -> Response {
    let data = outcome.and_then(|json| {
        serde_json::from_str::<async_graphql::Value>(&json)
            .map_err(|error| Failed::Running(error.to_string()))
    });
    data.map_or_else(|failed| Response::from_errors(failed.errors()), Response::new)
}

impl Executor for Live {
    async fn execute(&self, request: Request) -> Response {
        self.execute_stream(request, None).next().await.unwrap_or_default()
    }

    fn execute_stream(
        &self,
        request: Request,
        _: Option<Arc<Data>>,
    ) -> BoxStream<'static, Response> {
        let api = self.0.clone();
        // In a task of its own, so that a client that stops reading holds no connection.
        let run = |api: Arc<Api>, prepared: Arc<_>| {
            tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
                let _turn = api.refreshes.acquire().await;
                api.run(&prepared).await
            }))
        };
        Box::pin(async_stream::stream! {
            let Ok(_place) = api.subscriptions.clone().try_acquire_owned() else {
                let limit = api.limits.subscriptions;
                yield response(Err(Failed::invalid(format!("the server has its limit of {limit} subscriptions (api.limits.subscriptions)"))));
                return;
            };
            let prepared = match api.prepare(request).await {
                Ok(prepared) => Arc::new(prepared),
                Err(failed) => {
                    yield response(Err(failed));
                    return;
                }
            };
            let (mut changed, mut last) = (api.changed.subscribe(), None);
            while let Ok(outcome) = run(api.clone(), prepared.clone()).await {
                // Clients give a subscription up at its first error, so it waits out an outage in silence.
                if prepared.is_subscription() && matches!(outcome, Err(Failed::Unavailable)) {
                    sleep(RECONNECT_PAUSE).await;
                    continue;
                }
                let ends = !prepared.is_subscription() || outcome.is_err();
                let digest = outcome.as_ref().ok().map(alloy_primitives::keccak256);
                if last.replace(digest) != Some(digest) {
                    yield response(outcome);
                }
                if ends {
                    break;
                }
                sleep(REST).await;
                let _ = changed.changed().await;
            }
        })
    }
}
