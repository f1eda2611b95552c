//! Where the answers to `read` and `fetch` come from, the first time.

use data_url::DataUrl;
use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::{Either, Itertools};

use super::{fetch::Fetcher, given::Given, knowledge::Question};
use crate::{
    fallback::{Basis, CALLS_IN_A_GROUP, Caller, GROUPS_AT_ONCE},
    model::BlockRef,
    source::ViewCall,
};

const PAGES_AT_ONCE: usize = 32;
const RECENT_BYTES: usize = 32 << 20;

pub struct Outside {
    /// Absent where no source is a node.
    pub caller: Option<Caller>,
    pub fetcher: Fetcher,
    /// Answers all but `data:` URLs, which hold their own page.
    pub given: Option<Arc<Given>>,
}

/// The stored branch.
pub struct Bearings {
    pub finalized: Option<BlockRef>,
    /// The hashes of the blocks above it.
    pub unfinalized: HashMap<u64, String>,
}

/// Pages that the store may have lost with a trial. They could differ if they were fetched again,
/// and trials compare runs.
#[derive(Default)]
pub struct RecentPages {
    by_url: HashMap<String, Arc<str>>,
    oldest_first: VecDeque<String>,
    bytes: usize,
}

impl RecentPages {
    fn keep(&mut self, url: &str, page: &Arc<str>) {
        if self.by_url.insert(url.into(), page.clone()).is_none() {
            self.oldest_first.push_back(url.into());
            self.bytes += 2 * url.len() + page.len();
        }
        while self.bytes > RECENT_BYTES
            && let Some(url) = self.oldest_first.pop_front()
        {
            self.bytes -= 2 * url.len() + self.by_url.remove(&url).map_or(0, |page| page.len());
        }
    }
}

type Answered = Vec<(Question, Option<Arc<str>>)>;

static BY_CHAIN: LazyLock<Mutex<HashMap<String, Arc<Outside>>>> = LazyLock::new(Mutex::default);

impl Outside {
    /// From now on this process can answer the chain's handlers.
    pub fn serve(self, chain: &str) {
        BY_CHAIN.lock().unwrap_or_else(PoisonError::into_inner).insert(chain.into(), self.into());
    }

    pub(super) fn of(chain: &str) -> Result<Arc<Self>> {
        let found = BY_CHAIN.lock().unwrap_or_else(PoisonError::into_inner).get(chain).cloned();
        found.with_context(|| {
            format!(
                "the handlers of chain {chain} need a `read` or `fetch` that is not stored: run \
                 `squid migrate` with a manifest that has that chain"
            )
        })
    }

    /// The questions are in order.
    pub(super) async fn ask(
        &self,
        mut questions: Vec<Question>,
        bearings: &Bearings,
        recent: &mut RecentPages,
    ) -> Result<Answered> {
        let mut answered = vec![];
        if let Some(given) = &self.given {
            let is_data =
                |it: &Question| matches!(it, Question::Page(url) if DataUrl::process(url).is_ok());
            let others = questions.extract_if(.., |question| !is_data(question));
            answered.extend(others.map(|question| (question.clone(), given.answer(&question))));
        }
        let (calls, urls): (Vec<_>, Vec<_>) =
            questions.into_iter().partition_map(|question| match question {
                Question::Read { block: number, to, data } => {
                    let hash = bearings.unfinalized.get(&number);
                    let block = BlockRef { number, hash: hash.cloned().unwrap_or_default() };
                    Either::Left(ViewCall { to, data, block, is_final: hash.is_none() })
                }
                Question::Page(url) => Either::Right(url),
            });
        let groups = calls.chunk_by(|one, next| one.is_final == next.is_final);
        let groups = groups.flat_map(|calls| calls.chunks(CALLS_IN_A_GROUP));
        let groups = groups.map(|calls| self.call(calls, bearings)).collect_vec();
        let reads = stream::iter(groups).buffer_unordered(GROUPS_AT_ONCE).try_concat();
        let pages = urls.into_iter().map(|url| self.fetch(url, recent)).collect_vec();
        let pages = stream::iter(pages).buffer_unordered(PAGES_AT_ONCE).collect::<Vec<_>>();
        let (reads, pages) = tokio::join!(reads, pages);
        pages.iter().for_each(|(url, page)| recent.keep(url, page));
        let pages = pages.into_iter().map(|(url, page)| (Question::Page(url), Some(page)));
        Ok(reads?.into_iter().chain(pages).chain(answered).collect())
    }

    async fn call(&self, calls: &[ViewCall], bearings: &Bearings) -> Result<Answered> {
        let caller = self
            .caller
            .as_ref()
            .context("a handler's `read` is a call to a node: add a source of `type: rpc`")?;
        let basis = Basis { block: bearings.finalized.clone(), is_final: calls[0].is_final };
        let results = caller.call(calls, &basis).await?;
        let question = |ViewCall { to, data, block, .. }: &ViewCall| Question::Read {
            block: block.number,
            to: to.clone(),
            data: data.clone(),
        };
        Ok(calls
            .iter()
            .map(question)
            .zip(results.into_iter().map(|result| result.map(Into::into)))
            .collect())
    }

    async fn fetch(&self, url: String, recent: &RecentPages) -> (String, Arc<str>) {
        let page = match recent.by_url.get(&url) {
            Some(page) => page.clone(),
            None => self.fetcher.get(&url).await.to_json(),
        };
        (url, page)
    }
}
