//! Reads a factory's history in two passes: its announcements first, and then the events of just
//! those children. Without that, a common event is downloaded from every contract.

use std::{
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::StreamExt;
use tokio::time::Instant;

use crate::{
    chain::{Announcements, Block, Children, Plan},
    fallback::Opener,
    source::{BlockStream, Delivery, Filtering, Source, StreamError, StreamRange},
    support::steps::Steps,
};

const MOST_CHILDREN: usize = 1000;
/// With more, a busy block's bloom seems to hold one anyway.
const MOST_IN_A_BLOOM: usize = 50;
/// For fewer blocks, a second pass is not worth its round trips.
const SHORTEST_STRETCH: u64 = 200;
/// No row is stored while announcements are read.
const SCOUTING_TIME: Duration = Duration::from_secs(3);
/// Where each pass reads every header, the second one starts only once so many items have come.
const MANY_ITEMS: usize = 2000;

/// Has seen every block that any source has delivered. `None` once there are too many.
type Known = Arc<Mutex<Option<Children>>>;

pub(super) fn opener(plan: &Arc<Plan>, announcements: &Announcements) -> Opener {
    let Some(children) = Children::new(plan, announcements, MOST_CHILDREN) else {
        return Arc::new(|source, range| source.stream(range));
    };
    let known = Known::new(Some(children).into());
    Arc::new(move |source, range| {
        let filtering = source.filtering(&range.query);
        Scout { source, range, filtering, known: known.clone(), phase: Phase::Choosing, items: 0 }
            .into_stream()
    })
}

struct Scout {
    source: Arc<dyn Source>,
    /// What is still to be delivered.
    range: StreamRange,
    filtering: Filtering,
    known: Known,
    phase: Phase,
    /// How many the plain query has brought, less one for each block.
    items: usize,
}

enum Phase {
    Choosing,
    Scouting {
        stream: BlockStream,
        reached: Option<u64>,
        until: Instant,
    },
    Listing {
        stream: BlockStream,
        first: u64,
    },
    /// With `may_switch`, the query is only on trial.
    Plain {
        stream: BlockStream,
        may_switch: bool,
    },
    Done,
}

type Step = Result<(Option<Delivery>, Phase), StreamError>;

impl Steps for Scout {
    type Item = Delivery;
    type Error = StreamError;

    async fn next(&mut self) -> Result<Option<Delivery>, StreamError> {
        loop {
            let delivery;
            (delivery, self.phase) = match mem::replace(&mut self.phase, Phase::Done) {
                Phase::Choosing => self.choose().await?,
                Phase::Scouting { stream, reached, until } => {
                    self.scout(stream, reached, until).await?
                }
                Phase::Listing { stream, first } => self.read_listed(stream, first).await?,
                Phase::Plain { stream, may_switch } => self.read_plain(stream, may_switch).await?,
                Phase::Done => return Ok(None),
            };
            if delivery.is_some() {
                return Ok(delivery);
            }
        }
    }
}

impl Scout {
    fn known(&self) -> MutexGuard<'_, Option<Children>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn are_few(&self) -> bool {
        let most =
            if self.filtering == Filtering::Remote { MOST_CHILDREN } else { MOST_IN_A_BLOOM };
        self.filtering != Filtering::None
            && self.known().as_ref().is_some_and(|it| it.len() <= most)
    }

    /// Returns whether a child was new.
    fn note(&self, block: &Block) -> bool {
        self.known().as_mut().is_some_and(|children| children.note(block))
    }

    fn plain(&self, may_switch: bool) -> Phase {
        Phase::Plain { stream: self.source.clone().stream(self.range.clone()), may_switch }
    }

    async fn choose(&mut self) -> Step {
        if self.range.is_done() {
            return Ok((None, Phase::Done));
        } else if !self.are_few() {
            return Ok((None, self.plain(false)));
        } else if self.filtering == Filtering::ByBloom && self.items < MANY_ITEMS {
            return Ok((None, self.plain(true)));
        }
        let mark = self.source.finalized_head().await?.map_or(0, |mark| mark.number);
        let last = self.range.to.map_or(mark, |to| to.min(mark));
        let query = self.known().as_ref().map(|children| children.announcements(&self.range.query));
        let Some(query) =
            query.filter(|_| last.saturating_sub(self.range.from) >= SHORTEST_STRETCH)
        else {
            return Ok((None, self.plain(false)));
        };
        if query.requests.is_empty() {
            return Ok((None, self.listing(last)));
        }
        let (from, to) = (self.range.from, Some(last));
        let range =
            StreamRange { query: query.into(), from, parent_hash: None, to, finalized_only: true };
        let (stream, until) = (self.source.clone().stream(range), Instant::now() + SCOUTING_TIME);
        Ok((None, Phase::Scouting { stream, reached: None, until }))
    }

    async fn scout(
        &mut self,
        mut stream: BlockStream,
        mut reached: Option<u64>,
        until: Instant,
    ) -> Step {
        let delivery = stream.next().await.transpose()?;
        for block in delivery.iter().flat_map(|delivery| &delivery.blocks) {
            if self.note(block) && !self.are_few() {
                break;
            }
            reached = Some(block.id.number);
        }
        let is_due = Instant::now() > until && reached.is_some();
        let phase = match reached {
            _ if delivery.is_some() && self.are_few() && !is_due => {
                Phase::Scouting { stream, reached, until }
            }
            Some(last) => self.listing(last),
            None => self.plain(false),
        };
        // It shows that the source is alive.
        Ok((delivery.map(|_| Delivery::default()), phase))
    }

    fn listing(&self, last: u64) -> Phase {
        let query = self.known().as_ref().map(|children| children.listed(&self.range.query, last));
        let Some(query) = query else { return self.plain(false) };
        let range = StreamRange { query: query.into(), to: Some(last), ..self.range.clone() };
        Phase::Listing { stream: self.source.clone().stream(range), first: self.range.from }
    }

    async fn read_listed(&mut self, mut stream: BlockStream, first: u64) -> Step {
        let Some(delivery) = stream.next().await.transpose()? else {
            return Ok((
                None,
                if self.range.from > first { Phase::Choosing } else { self.plain(false) },
            ));
        };
        // A source that has missed a child in the first pass was not asked for its events.
        if delivery.blocks.iter().filter(|block| self.note(block)).count() > 0 {
            return Ok((None, Phase::Choosing));
        }
        Ok((Some(self.pass(delivery)), Phase::Listing { stream, first }))
    }

    async fn read_plain(&mut self, mut stream: BlockStream, may_switch: bool) -> Step {
        let Some(delivery) = stream.next().await.transpose()? else {
            return Ok((None, Phase::Done));
        };
        for block in &delivery.blocks {
            self.note(block);
            let items =
                self.range.query.requests.first().map_or(0, |it| block.items(it.kind).len());
            self.items = (self.items + items).saturating_sub(1);
        }
        self.known().take_if(|children| children.len() > MOST_CHILDREN);
        let switches = may_switch && self.items >= MANY_ITEMS;
        let phase = if switches { Phase::Choosing } else { Phase::Plain { stream, may_switch } };
        Ok((Some(self.pass(delivery)), phase))
    }

    fn pass(&mut self, delivery: Delivery) -> Delivery {
        delivery.blocks.last().inspect(|last| self.range.advance_past(&last.id));
        delivery
    }
}
