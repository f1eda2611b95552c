//! Subscriptions: a query that runs again when a writer commits, and is sent again when its answer
//! has changed. Equal ones share a feed, and so one run.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use sha2::{Digest, Sha256};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Limits,
    execute::Api,
    failed::Failed,
    follow::{REST, RETRY_PAUSE},
    memory::{Held, Memory, Response},
    request::Request,
};

/// A response with data, or else a list of errors, which ends the subscription. Both are JSON.
pub type Update = Result<Bytes, Bytes>;

pub struct Feeds {
    /// By the hash of their request.
    open: Mutex<HashMap<[u8; 32], Weak<Feed>>>,
    places: Arc<Semaphore>,
    /// Subscriptions leave half of the connections to requests.
    pub turns: Semaphore,
    /// A feed keeps its answer for those who join, so it must not take the requests' memory.
    pub memory: Memory,
}

/// It runs in a task of its own, so that a client that stops reading holds no connection.
struct Feed {
    latest: watch::Receiver<Option<Update>>,
    task: AbortOnDropHandle<()>,
}

impl Feeds {
    pub fn new(limits: &Limits) -> Self {
        Self {
            open: Mutex::default(),
            places: Semaphore::new(limits.subscriptions as usize).into(),
            turns: Semaphore::new(limits.connections.div_ceil(2) as usize),
            memory: Memory::new(limits),
        }
    }
}

fn errors(failed: Failed) -> Bytes {
    failed.errors().to_string().into()
}

impl Api {
    pub fn open_subscriptions(&self) -> usize {
        self.limits.subscriptions as usize - self.feeds.places.available_permits()
    }

    pub fn subscription_place(&self) -> Result<OwnedSemaphorePermit, Failed> {
        self.feeds.places.clone().try_acquire_owned().map_err(|_| {
            let limit = self.limits.subscriptions;
            Failed::invalid(format!(
                "the server has its limit of {limit} subscriptions (api.limits.subscriptions)"
            ))
        })
    }

    /// The answers to a subscription, or the one to a query. Dropping the stream ends it.
    pub fn subscribe(
        self: Arc<Self>,
        request: Result<Request, Failed>,
    ) -> BoxStream<'static, Update> {
        let admitted = self.subscription_place().and_then(|place| {
            let request = request?;
            Ok((place, self.feeds.memory.hold_now(request.bytes())?, request))
        });
        Box::pin(async_stream::try_stream! {
            let (_place, held, request) = admitted.map_err(errors)?;
            let feed = self.feed(request, held).await.map_err(errors)?;
            let mut latest = feed.latest.clone();
            latest.mark_changed();
            while latest.changed().await.is_ok() {
                let update = latest.borrow_and_update().clone();
                if let Some(update) = update {
                    yield update?;
                }
            }
        })
    }

    async fn feed(self: Arc<Self>, mut request: Request, held: Held) -> Result<Arc<Feed>, Failed> {
        self.persisted.complete(&mut request)?;
        let repeats = self.compile(&self.editions.current(), &request).await?.is_subscription;
        let key = Sha256::digest(serde_json::json!(request.texts()).to_string()).into();
        let mut open = self.feeds.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(feed) =
            open.get(&key).and_then(Weak::upgrade).filter(|it| !it.task.is_finished())
        {
            return Ok(feed);
        }
        let ((sender, latest), api) = (watch::channel(None), self.clone());
        let task = tokio::spawn(async move {
            api.refresh(&request, repeats, sender).await;
            drop(held);
        });
        let feed = Arc::new(Feed { latest, task: AbortOnDropHandle::new(task) });
        if repeats {
            open.retain(|_, feed| feed.strong_count() > 0);
            open.insert(key, Arc::downgrade(&feed));
        }
        Ok(feed)
    }

    /// The request is compiled anew each time, so it follows migrations.
    async fn refresh(
        &self,
        request: &Request,
        repeats: bool,
        sender: watch::Sender<Option<Update>>,
    ) {
        let mut changed = self.changed.subscribe();
        loop {
            let mut response = Response::new(&self.feeds.memory);
            let turn = self.feeds.turns.acquire().await;
            changed.mark_unchanged();
            let outcome =
                self.answer(request, true, &mut response).await.map(|()| response.finish());
            drop(turn);
            // Clients give a subscription up at its first error, so it waits out an outage in
            // silence.
            if repeats && outcome.as_ref().is_err_and(Failed::may_pass) {
                sleep(RETRY_PAUSE).await;
                continue;
            }
            let (ends, update) = (!repeats || outcome.is_err(), Some(outcome.map_err(errors)));
            sender.send_if_modified(|latest| {
                let differs = *latest != update;
                if differs {
                    *latest = update;
                }
                differs
            });
            if ends {
                return;
            }
            sleep(REST).await;
            let _ = changed.changed().await;
        }
    }
}
