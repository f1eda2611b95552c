//! JSON-RPC over HTTP: calls go out in batches that fit the endpoint and its limiter.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use itertools::Itertools;
use prometheus::IntCounterVec;
use serde_json::{Value, json};

use super::{
    RpcSettings,
    answers::{Answer, Json, read_answers},
    errors::{Action, RpcError},
    offload,
};
use crate::source::{
    Failure, Latency, MAX_REPLY_BYTES, Outlook,
    http::{LARGE_REPLY, Poster, Reply, within},
    limiter::{Limiter, Turn, Urgency},
};

/// Most providers take this many. The rest say so.
const FIRST_BATCH_LIMIT: usize = 100;
const DEADLINE: Duration = Duration::from_secs(60);
const TRACE_DEADLINE: Duration = Duration::from_secs(600);
/// A poll gets this long, or more where the node usually takes more.
const POLL_DEADLINE: Duration = Duration::from_secs(3);
/// A reply smaller than this is parsed where it arrives.
const SMALL_REPLY: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Call {
    pub method: &'static str,
    pub params: Value,
}

#[derive(Clone, Copy, Debug)]
pub struct SendOptions {
    pub urgency: Urgency,
    pub reply_limit: usize,
}

impl SendOptions {
    pub const POLL: Self = Self { urgency: Urgency::Poll, reply_limit: LARGE_REPLY };

    pub fn tip(block: u64) -> Self {
        Self { urgency: Urgency::Tip(block), reply_limit: MAX_REPLY_BYTES }
    }

    pub fn history(block: u64) -> Self {
        Self { urgency: Urgency::History(block), reply_limit: MAX_REPLY_BYTES }
    }
}

pub struct Client {
    name: String,
    http: Poster,
    pub limiter: Limiter,
    /// Of polls.
    pub latency: Latency,
    batch_limit: AtomicUsize,
    counter: IntCounterVec,
}

/// The calls of one `send`, by their places.
struct Sending<'a, T> {
    calls: &'a [Call],
    answers: Vec<Option<T>>,
    digest: &'a (dyn Fn(Answer) -> T + Sync),
    unsent: BTreeSet<usize>,
    /// Those that have had their one repeat.
    repeated: BTreeSet<usize>,
    /// The most calls in a batch, where these calls' replies have been too large.
    most: usize,
}

impl Client {
    pub fn new(settings: &RpcSettings, counter: IntCounterVec) -> Result<Self, Failure> {
        Ok(Self {
            name: settings.name.clone(),
            http: Poster::new(&settings.endpoint)?,
            limiter: Limiter::new(&settings.name, settings.capacity, settings.endpoint.rate_limit),
            latency: Latency::default(),
            batch_limit: FIRST_BATCH_LIMIT.into(),
            counter,
        })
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

    /// One answer for each call, in order. Each batch is cut when its turn comes.
    pub async fn send(&self, calls: &[Call], options: SendOptions) -> Result<Vec<Answer>, Failure> {
        self.send_digesting(calls, options, &|answer| answer).await
    }

    /// Keeps only what `digest` makes of each answer, so that a reply is freed once it has come.
    pub async fn send_digesting<T>(
        &self,
        calls: &[Call],
        options: SendOptions,
        digest: &(dyn Fn(Answer) -> T + Sync),
    ) -> Result<Vec<T>, Failure> {
        let (answers, unsent) = (calls.iter().map(|_| None).collect(), (0..calls.len()).collect());
        let mut sending =
            Sending { calls, answers, digest, unsent, repeated: BTreeSet::new(), most: usize::MAX };
        let mut in_flight = FuturesUnordered::new();
        loop {
            let wanted = sending.unsent.len().min(sending.most).min(self.batch_limit());
            tokio::select! {
                turn = self.limiter.admit(options.urgency, wanted), if wanted > 0 => {
                    let batch = (0..turn.calls).filter_map(|_| sending.unsent.pop_first()).collect_vec();
                    in_flight.push(async move {
                        let answers = self.post(&batch.iter().map(|&at| &calls[at]).collect_vec(), options).await;
                        (turn, batch, answers)
                    });
                }
                Some((turn, batch, answers)) = in_flight.next() => match answers {
                    Ok(answers) => self.sort_out(&mut sending, &turn, &batch, answers),
                    Err(failure) => sending.repeat_in_halves(&batch, failure)?,
                },
                else => return Ok(sending.answers.into_iter().flatten().collect()),
            }
        }
    }

    /// Keeps a batch's answers, and queues again the calls that a second try may mend.
    fn sort_out<T>(
        &self,
        sending: &mut Sending<'_, T>,
        turn: &Turn<'_>,
        batch: &[usize],
        answers: Vec<Answer>,
    ) {
        let errors = answers.iter().filter_map(|answer| answer.as_ref().err());
        let throttled = errors.filter(|error| error.action == Action::BackOff).collect_vec();
        let waits =
            throttled.first().is_some_and(|error| turn.refused(throttled.len(), &error.failure));
        if throttled.is_empty() {
            turn.passed();
        }
        for (&at, answer) in batch.iter().zip(answers) {
            let goes_again = answer.as_ref().is_err_and(|error| match error.action {
                _ if batch.len() > 1 && is_batch_too_large(error, &sending.calls[at]) => {
                    let half = batch.len().div_ceil(2);
                    sending.most = sending.most.min(half);
                    if !error.says("response") {
                        self.batch_limit.fetch_min(
                            if batch.len() <= 10 { batch.len() - 1 } else { half },
                            Relaxed,
                        );
                    }
                    true
                }
                Action::BackOff => waits,
                Action::Retry => error.retry_after.is_none() && sending.repeated.insert(at),
                _ => false,
            });
            sending.unsent.extend(goes_again.then_some(at));
            sending.answers[at] = Some((sending.digest)(answer));
        }
    }

    async fn post(&self, calls: &[&Call], options: SendOptions) -> Result<Vec<Answer>, Failure> {
        let mut requests = calls.iter().enumerate().map(|(id, call)| {
            self.counter.with_label_values(&[&self.name, call.method]).inc();
            json!({"jsonrpc": "2.0", "id": id, "method": call.method, "params": call.params})
        });
        // As text, which takes far less memory while the reply is awaited.
        let mut body = requests.join(",");
        if calls.len() != 1 {
            body = format!("[{body}]");
        }
        let methods = calls.iter().map(|call| call.method).collect_vec();
        let posted = self.http.post(body, options.reply_limit);
        let Reply { status, pause, body } = match options.urgency {
            Urgency::Poll => self.latency.within(POLL_DEADLINE, posted).await?,
            _ if methods.iter().any(|method| method.contains("trace")) => {
                within(TRACE_DEADLINE, posted).await?
            }
            _ => within(DEADLINE, posted).await?,
        };
        let status = status.as_u16();
        match body {
            None => {
                let words =
                    format!("the response is too big: over {} MB", options.reply_limit >> 20);
                // No sound request comes near these limits, so a smaller one would not help.
                if options.reply_limit >= LARGE_REPLY {
                    return Err(Failure::invalid(words).with_outlook(Outlook::Lasting));
                }
                Ok(methods
                    .iter()
                    .map(|method| Err(RpcError::new(method, 200, &json!(words), None)))
                    .collect())
            }
            Some(body) if body.len() < SMALL_REPLY => read_answers(&methods, status, pause, body),
            Some(body) => offload(move || read_answers(&methods, status, pause, body)).await,
        }
    }
}

impl<T> Sending<'_, T> {
    /// Some nodes refuse a large batch by hanging up.
    fn repeat_in_halves(&mut self, batch: &[usize], failure: Failure) -> Result<(), Failure> {
        if failure.outlook != Outlook::Passing || batch.iter().any(|at| self.repeated.contains(at))
        {
            return Err(failure);
        }
        self.most = self.most.min(batch.len().div_ceil(2));
        self.repeated.extend(batch);
        self.unsent.extend(batch);
        Ok(())
    }
}

fn is_batch_too_large(error: &RpcError, call: &Call) -> bool {
    match error.action {
        Action::ShrinkBatch => !error.says("addresses"),
        Action::ShrinkRange => error.says("response") && call.method != "eth_getLogs",
        _ => false,
    }
}
