//! One chain, ready to run with no further look at its files.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::future::{try_join, try_join_all};
use prometheus::Registry;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{handlers, invocation::Invocation};
use crate::{
    chain::Plan,
    fallback::Policy,
    handlers::FetchSettings,
    manifest::{Chain, Monitoring},
    model::BlockRange,
    pipeline::{Monitor, Pipeline},
    sink::{Definition, Mandate, Sink},
    source::{self, NamedSource, SourceSettings},
    stream::{Route, Sender, StreamMetrics},
    support::{metrics, progress::Meter},
};

/// For a message in flight, which is sent again if its answer is not awaited.
const MESSAGE_GRACE: Duration = Duration::from_millis(1500);

pub struct Indexer {
    pub plan: Arc<Plan>,
    pub definition: Arc<Definition>,
    pub sink: Box<dyn Sink>,
    pub starts_at_latest: bool,
    sources: Vec<SourceSettings>,
    policy: Policy,
    monitoring: Monitoring,
    fetch: Option<FetchSettings>,
    routes: Vec<Route>,
}

impl Indexer {
    /// Connects to nothing yet.
    pub fn new(invocation: &Invocation<'_>, chain: &Chain<'_>) -> Result<Self> {
        let (plan, sink, monitoring) =
            (chain.plan()?, invocation.sink(chain)?, chain.monitoring()?);
        let mut routes = vec![];
        for stream in chain.streams()? {
            if let Some(receiver) = stream.receiver()? {
                let (settings, schemas) = (stream.settings, stream.schemas);
                routes.push(Route {
                    settings,
                    receiver,
                    schemas,
                    database: invocation.database()?.clone(),
                });
            }
        }
        let (sources, policy) = (chain.sources()?, chain.policy()?);
        let fetch = chain.has_handlers().then(|| chain.fetch_settings()).transpose()?;
        if fetch.is_some() {
            handlers::declare(chain.manifest)?;
        }
        let definition = chain.definition(&plan)?.into();
        Ok(Self {
            plan: plan.into(),
            definition,
            sink,
            starts_at_latest: chain.starts_at_latest(),
            sources,
            policy,
            monitoring,
            fetch,
            routes,
        })
    }

    /// How long it may need after it is told to stop.
    pub fn grace(&self) -> Duration {
        if self.routes.is_empty() { self.sink.abilities().grace } else { MESSAGE_GRACE }
    }

    pub fn open_sources(&self, registry: &Registry) -> Result<Vec<NamedSource>> {
        Ok(source::open(self.sources.clone(), &metrics::rpc_calls(registry)?)?)
    }

    /// Returns when a bounded range is stored and delivered, or on `stop`.
    pub async fn run(
        &self,
        shard: Option<BlockRange>,
        meter: &mut Meter,
        stop: &CancellationToken,
    ) -> Result<Arc<Monitor>> {
        let registry = Registry::new();
        let (sources, stream_metrics) =
            (self.open_sources(&registry)?, StreamMetrics::new(&registry)?);
        if let Some(fetch) = &self.fetch {
            handlers::connect(&self.plan.chain, sources.clone(), fetch.clone())?;
        }
        let monitor = Arc::new(Monitor::new(registry, &self.monitoring.fallback_prefix)?);
        let mut _server = None;
        if let Some(address) = &self.monitoring.address {
            let server = axum::serve(address.bind("prometheus").await?, monitor.clone().routes());
            _server = Some(AbortOnDropHandle::new(tokio::spawn(server.into_future())));
        }
        // Each is a task of its own, so that none holds the writer or another back.
        let mut senders = vec![];
        for route in &self.routes {
            let sending = Sender::new(route.clone(), stream_metrics.clone())?
                .run(monitor.tidings(), stop.clone());
            senders.push(AbortOnDropHandle::new(tokio::spawn(sending)));
        }
        let (plan, definition) = (self.plan.clone(), self.definition.clone());
        let mandate = Mandate { plan, definition, shard, retries: monitor.retries.clone() };
        let pipeline = Pipeline { sources, policy: self.policy.clone(), monitor: monitor.clone() };
        let sending = async { Ok(try_join_all(senders).await?) };
        tokio::select! {
            outcome = try_join(pipeline.drive(&*self.sink, &mandate, stop), sending) => drop(outcome?),
            () = monitor.display(meter) => {}
        }
        Ok(monitor)
    }
}
