//! JSON-RPC over HTTP: batches, their limits, and rate limits.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};
use prometheus::IntCounterVec;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};
use tracing::warn;

use super::{
    RpcSettings,
    errors::{Action, RpcError},
    offload,
    throttle::Throttle,
};
use crate::{
    source::{
        Failure, MAX_REPLY_BYTES, Outlook,
        http::{LARGE_REPLY, Poster, Reply, within},
    },
    support::{json::excerpt, reminder::Reminder},
};

/// Most providers take this many. The rest say so.
const FIRST_BATCH_LIMIT: usize = 100;
const DEADLINE: Duration = Duration::from_secs(60);
const TRACE_DEADLINE: Duration = Duration::from_secs(600);
/// How long history waits out a rate limit before it counts as a failure.
const LONGEST_THROTTLING: Duration = Duration::from_secs(60);
/// A longer Retry-After is an outage, not flow control.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A reply smaller than this is parsed where it arrives.
const SMALL_REPLY: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Call {
    pub method: &'static str,
    pub params: Value,
}

/// A call's result: a slice of the reply's text.
#[derive(Clone)]
pub struct Json {
    body: Arc<String>,
    span: Range<usize>,
}

impl Json {
    /// `None` for a null result.
    pub fn get(&self) -> Option<&str> {
        Some(&self.body[self.span.clone()]).filter(|text| !text.is_empty())
    }

    pub fn len(&self) -> usize {
        self.span.len()
    }
}

pub type Answer = Result<Json, RpcError>;

#[derive(Clone, Copy, Debug)]
pub struct SendOptions {
    /// Whether to wait out a rate limit. At the tip another source should take over instead.
    pub patient: bool,
    /// Whether it counts against `capacity`. A head poll does not queue behind data.
    pub queued: bool,
    pub reply_limit: usize,
}

impl SendOptions {
    pub const HISTORY: Self = Self { patient: true, queued: true, reply_limit: MAX_REPLY_BYTES };
    pub const TIP: Self = Self { patient: false, ..Self::HISTORY };
    pub const POLL: Self = Self { queued: false, reply_limit: LARGE_REPLY, ..Self::TIP };
}

pub struct Client {
    name: String,
    http: Poster,
    slots: Semaphore,
    batch_limit: AtomicUsize,
    throttle: Mutex<Throttle>,
    reminder: Mutex<Reminder>,
    counter: IntCounterVec,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(default)]
    id: Value,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<Value>,
}

impl Client {
    pub fn new(settings: &RpcSettings, counter: IntCounterVec) -> Result<Self, Failure> {
        Ok(Self {
            name: settings.name.clone(),
            http: Poster::new(&settings.endpoint)?,
            slots: Semaphore::new(settings.capacity),
            batch_limit: FIRST_BATCH_LIMIT.into(),
            throttle: Mutex::new(Throttle::new(settings.rate_limit)),
            reminder: Mutex::default(),
            counter,
        })
    }

    fn throttle(&self) -> MutexGuard<'_, Throttle> {
        self.throttle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a loop of polls, which do not wait by themselves.
    pub async fn await_turn(&self) {
        let turn = self.throttle().book(Instant::now(), 0);
        if turn > Instant::now() {
            sleep_until(turn).await;
        }
    }

    pub fn batch_limit(&self) -> usize {
        self.batch_limit.load(Relaxed)
    }

    pub async fn call(
        &self,
        method: &'static str,
        params: Value,
        options: SendOptions,
    ) -> Result<Answer, Failure> {
        Ok(self.send(&[Call { method, params }], options).await?.swap_remove(0))
    }

    /// The results of all calls, or the first error.
    pub async fn all(&self, calls: &[Call], options: SendOptions) -> Result<Vec<Json>, Failure> {
        self.send(calls, options).await?.into_iter().map(|answer| Ok(answer?)).collect()
    }

    /// One answer for each call, in order.
    pub async fn send(&self, calls: &[Call], options: SendOptions) -> Result<Vec<Answer>, Failure> {
        self.send_in_batches(calls, usize::MAX, options, Instant::now(), false).await
    }

    fn send_in_batches<'a>(
        &'a self,
        calls: &'a [Call],
        most: usize,
        options: SendOptions,
        since: Instant,
        retried: bool,
    ) -> BoxFuture<'a, Result<Vec<Answer>, Failure>> {
        let size = most.min(self.batch_limit()).min(self.throttle().burst(Instant::now())).max(1);
        let batches =
            calls.chunks(size).map(move |batch| self.send_and_mend(batch, options, since, retried));
        try_join_all(batches).map(|answers| Ok(answers?.into_iter().flatten().collect())).boxed()
    }

    /// Sends one batch, then again those of its calls that a second try may mend.
    async fn send_and_mend(
        &self,
        calls: &[Call],
        options: SendOptions,
        since: Instant,
        retried: bool,
    ) -> Result<Vec<Answer>, Failure> {
        let half = calls.len().div_ceil(2);
        let mut answers = match self.post(calls, options).await {
            Ok(answers) => answers,
            // Some nodes refuse a large batch by hanging up.
            Err(failure) if failure.outlook == Outlook::Passing && !retried => {
                return self.send_in_batches(calls, half, options, since, true).await;
            }
            Err(failure) => return Err(failure),
        };
        let (mut again, mut most, mut spent) = (vec![], usize::MAX, retried);
        for (at, error) in
            answers.iter().enumerate().filter_map(|(at, answer)| Some((at, answer.as_ref().err()?)))
        {
            let too_large = error.action == Action::ShrinkBatch
                || (error.action == Action::ShrinkRange
                    && error.says("response")
                    && calls[at].method != "eth_getLogs");
            match error.action {
                _ if too_large && calls.len() > 1 && !error.says("addresses") => {
                    most = half;
                    if !error.says("response") {
                        self.batch_limit.fetch_min(
                            if calls.len() <= 10 { calls.len() - 1 } else { half },
                            Relaxed,
                        );
                    }
                }
                Action::BackOff => {
                    let short = error.retry_after.is_none_or(|pause| pause <= LONGEST_PAUSE);
                    self.throttle().complain(
                        Instant::now(),
                        error.retry_after.filter(|_| short && options.patient),
                    );
                    if !(options.patient && short && since.elapsed() < LONGEST_THROTTLING) {
                        continue;
                    }
                    self.warn_of_throttling(error);
                }
                Action::Retry if !retried && error.retry_after.is_none() => spent = true,
                _ => continue,
            }
            again.push(at);
        }
        let repeated: Vec<_> = again.iter().map(|&at| calls[at].clone()).collect();
        for (at, answer) in again
            .into_iter()
            .zip(self.send_in_batches(&repeated, most, options, since, spent).await?)
        {
            answers[at] = answer;
        }
        Ok(answers)
    }

    fn warn_of_throttling(&self, error: &RpcError) {
        if self.reminder.lock().unwrap_or_else(PoisonError::into_inner).is_due(()) {
            warn!(
                "source {} is rate limited, and is asked more slowly: {}",
                self.name,
                Failure::from(error.clone())
            );
        }
    }

    async fn post(&self, calls: &[Call], options: SendOptions) -> Result<Vec<Answer>, Failure> {
        let _slot = if options.queued { self.slots.acquire().await.ok() } else { None };
        let turn = self.throttle().book(Instant::now(), calls.len());
        if options.queued && turn > Instant::now() {
            sleep_until(turn).await;
        }
        let mut requests = calls.iter().enumerate().map(|(id, call)| {
            self.counter.with_label_values(&[&self.name, call.method]).inc();
            json!({"jsonrpc": "2.0", "id": id, "method": call.method, "params": call.params})
        });
        let body =
            if calls.len() == 1 { requests.next().unwrap_or_default() } else { requests.collect() };
        let deadline = if calls.iter().any(|call| call.method.contains("trace")) {
            TRACE_DEADLINE
        } else {
            DEADLINE
        };
        let Reply { status, pause, body } =
            within(deadline, self.http.post(&body, options.reply_limit)).await?;
        let status = status.as_u16();
        let methods: Vec<_> = calls.iter().map(|call| call.method).collect();
        match body {
            None => {
                let words =
                    format!("the response is too big: over {} MB", options.reply_limit >> 20);
                // No sound request comes near these limits, so a smaller one would not help.
                if options.reply_limit >= LARGE_REPLY {
                    return Err(Failure::invalid(words).with_outlook(Outlook::Lasting));
                }
                let error = json!(words);
                Ok(methods
                    .iter()
                    .map(|method| Err(RpcError::new(method, 200, &error, None)))
                    .collect())
            }
            Some(body) if body.len() < SMALL_REPLY => read_answers(&methods, status, pause, body),
            Some(body) => offload(move || read_answers(&methods, status, pause, body)).await,
        }
    }
}

/// Matches replies to calls by id. An error that answers no single call answers all that are left.
fn read_answers(
    methods: &[&str],
    status: u16,
    pause: Option<Duration>,
    body: Vec<u8>,
) -> Result<Vec<Answer>, Failure> {
    let body = Arc::new(
        String::from_utf8(body)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
    );
    let parsed: Result<Vec<Envelope<'_>>, _> = match body.trim_start().starts_with('[') {
        true => serde_json::from_str(&body),
        false => serde_json::from_str(&body).map(|one| vec![one]),
    };
    let envelopes = match parsed {
        Ok(envelopes) => envelopes,
        Err(_) if status != 200 => vec![],
        Err(_) => {
            return Err(Failure::invalid(format!(
                "the reply is not JSON-RPC: `{}`",
                excerpt(&body)
            )));
        }
    };
    let mut answers: Vec<Option<Answer>> = vec![None; methods.len()];
    let mut general = (status != 200).then(|| json!(excerpt(&body)));
    let is_lone = envelopes.len() == 1;
    for Envelope { id, result, error } in envelopes {
        let at = id
            .as_u64()
            .or_else(|| id.as_str()?.parse().ok())
            .map(|id| id as usize)
            .filter(|&id| id < methods.len());
        match (at, error) {
            (Some(at), Some(error)) if !is_lone => {
                answers[at] = Some(Err(RpcError::new(methods[at], status, &error, pause)));
            }
            (_, Some(error)) => general = Some(error),
            (Some(at), None) if status == 200 => {
                let text = result.map_or(&body[..0], RawValue::get);
                let start = text.as_ptr().addr() - body.as_ptr().addr();
                answers[at] =
                    Some(Ok(Json { body: body.clone(), span: start..start + text.len() }));
            }
            _ => {}
        }
    }
    let general = general.unwrap_or_else(|| {
        json!("the node was unable to complete the call: its reply leaves it out")
    });
    Ok(answers
        .into_iter()
        .zip(methods)
        .map(|(answer, method)| {
            answer.unwrap_or_else(|| Err(RpcError::new(method, status, &general, pause)))
        })
        .collect())
}
