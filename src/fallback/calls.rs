//! Contract calls, made by a node that the supervisor trusts and that has the very block.

use std::time::Duration;

use itertools::Itertools;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tracing::warn;

use crate::{
    source::{Failure, NamedSource, Reason, ViewCall},
    support::{reminder::Reminder, retry::Backoff},
};

/// After this many rounds of failures, an unfinalized block is taken to be orphaned.
const ROUNDS: u32 = 4;
const BETWEEN_ROUNDS: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(25) };

/// No node can make the calls of an unfinalized block.
pub struct Orphaned;

/// Why a source is benched, and until when.
pub type Benched = Option<(Failure, Instant)>;

pub struct Caller {
    sources: Vec<NamedSource>,
    benched: watch::Receiver<Vec<Benched>>,
    reminder: Reminder,
}

impl Caller {
    pub(super) fn new(sources: Vec<NamedSource>, benched: watch::Receiver<Vec<Benched>>) -> Self {
        Self { sources, benched, reminder: Reminder::default() }
    }

    /// What each call returns, or `None` for one that reverts. The calls are in the order of their
    /// blocks. `tell` hears why they wait, and when they no longer do.
    pub async fn call(
        &mut self,
        calls: &[ViewCall],
        tell: impl Fn(Option<String>),
    ) -> Result<Vec<Option<String>>, Orphaned> {
        let Some(last) = calls.last() else { return Ok(vec![]) };
        for round in (0..).take_while(|&round| last.is_final || round < ROUNDS) {
            let why = match self.ask_each(calls, last).await {
                Ok(results) => {
                    tell(None);
                    return Ok(results);
                }
                Err(why) => why,
            };
            if last.is_final || round + 1 == ROUNDS {
                self.reminder.is_due(()).then(|| warn!("{why}"));
                tell(Some(why));
            }
            sleep(BETWEEN_ROUNDS.pause(round)).await;
        }
        Err(Orphaned)
    }

    /// Healthy nodes come first. One that lags or cannot serve the query may still have the state.
    async fn ask_each(
        &self,
        calls: &[ViewCall],
        last: &ViewCall,
    ) -> Result<Vec<Option<String>>, String> {
        let in_force = |benched: &Benched| {
            benched.clone().filter(|(_, until)| Instant::now() < *until).map(|(cause, _)| cause)
        };
        let causes = self.benched.borrow().iter().map(in_force).collect_vec();
        let nodes = self.sources.iter().zip(causes).filter(|(named, _)| named.source.can_call());
        let mut reasons = vec![];
        for (named, cause) in nodes.sorted_by_key(|(_, cause)| cause.is_some()) {
            let failure = match cause
                .filter(|cause| matches!(cause.reason, Reason::Fork | Reason::Invalid))
            {
                Some(distrust) => distrust,
                None => match ask(named, calls, last).await {
                    Ok(results) => return Ok(results),
                    Err(failure) => failure,
                },
            };
            let (name, block) = (&named.name, calls[0].block.number);
            reasons.push(format!(
                "source {name} cannot make the reads of block {block}, which need its state: \
                 {failure}"
            ));
        }
        Err(reasons.join("; "))
    }
}

async fn ask(
    named: &NamedSource,
    calls: &[ViewCall],
    last: &ViewCall,
) -> Result<Vec<Option<String>>, Failure> {
    // An unfinalized block is named by its hash in the call itself.
    if last.is_final
        && named.source.hash_at(last.block.number).await?.as_ref() != Some(&last.block.hash)
    {
        return Err(Failure::new(Reason::Fork, format!("its chain lacks {}", last.block)));
    }
    named.source.call(calls).await
}
