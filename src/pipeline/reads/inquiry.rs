//! Finds a part's ticks, makes its calls and writes their rows.

use std::sync::Arc;

use futures_util::future::try_join_all;
use itertools::Itertools;
use tokio::sync::Semaphore;

use crate::{
    chain::{
        Plan,
        evm::read::{Question, Read, Stamp},
    },
    fallback::{CALLS_IN_A_GROUP, Caller, GROUPS_AT_ONCE, Orphaned},
    model::{BlockRef, table::Rows},
    pipeline::part::Part,
    source::ViewCall,
};

/// Shared by all reads of a feed.
pub struct Inquirer {
    pub plan: Arc<Plan>,
    pub caller: Caller,
    groups: Semaphore,
}

impl Inquirer {
    pub fn new(plan: Arc<Plan>, caller: Caller) -> Self {
        Self { plan, caller, groups: Semaphore::new(GROUPS_AT_ONCE) }
    }

    /// `questions` are those that other tables' rows ask.
    pub(super) async fn fill(
        &self,
        read: &Read,
        mut questions: Vec<Question>,
        part: &mut Part,
    ) -> Result<(), Orphaned> {
        questions.extend(self.ask_at_ticks(read, part).await?);
        questions.sort();
        questions.dedup();
        if !(read.is_once && part.basis.is_final) {
            let blocks = questions.iter().map(|question| question.block).dedup();
            let unknown = blocks.filter(|block| !part.stamps.contains_key(block)).collect_vec();
            self.look_up(&unknown, part).await?;
        }
        let groups = questions.chunks(CALLS_IN_A_GROUP.div_ceil(read.functions.len().max(1)));
        let answered =
            try_join_all(groups.map(|group| self.answer(read, group, part)).collect_vec());
        part.rows[read.table] = answered.await?.into_iter().collect();
        Ok(())
    }

    async fn ask_at_ticks(&self, read: &Read, part: &mut Part) -> Result<Vec<Question>, Orphaned> {
        let mut questions = vec![];
        for (interval, occasion) in read.intervals().collect_vec() {
            let Some(span) = part.span().and_then(|span| occasion.range.clip(span)) else {
                continue;
            };
            while let wanted @ [_, ..] = &interval.wanted(&span, &part.stamps)[..] {
                self.look_up(wanted, part).await?;
            }
            let ticks = interval.ticks(&span, &part.stamps).into_iter();
            questions
                .extend(ticks.filter_map(|(block, stamp)| occasion.question_at_tick(block, stamp)));
        }
        Ok(questions)
    }

    async fn look_up(&self, heights: &[u64], part: &mut Part) -> Result<(), Orphaned> {
        if !heights.is_empty() {
            let _turn = self.groups.acquire().await;
            let found = self.caller.stamps(heights, &part.basis).await?;
            part.stamps.extend(found);
        }
        Ok(())
    }

    async fn answer(
        &self,
        read: &Read,
        questions: &[Question],
        part: &Part,
    ) -> Result<Rows, Orphaned> {
        let _turn = self.groups.acquire().await;
        let stamp = |question: &Question| part.stamps.get(&question.block)?.as_ref();
        let selectors = read.functions.iter().map(|function| function.sighash()).collect_vec();
        let call = |(question, selector): (&Question, &String)| ViewCall {
            to: format!("{:#x}", question.address),
            data: format!("{selector}{}", const_hex::encode(&question.arguments)),
            block: BlockRef {
                number: question.block,
                hash: stamp(question).map(|Stamp { hash, .. }| hash.clone()).unwrap_or_default(),
            },
            is_final: part.basis.is_final,
        };
        let calls = questions.iter().cartesian_product(&selectors).map(call).collect_vec();
        let results = match read.result_bytes() {
            Some(bytes) => self.caller.call_keeping(&calls, bytes, &part.basis).await?,
            None => self.caller.call(&calls, &part.basis).await?,
        };
        let (table, mut rows) = (&self.plan.tables[read.table], Rows::default());
        for (at, question) in questions.iter().enumerate() {
            let results = &results[at * selectors.len()..][..selectors.len()];
            let time = stamp(question).map_or(0, |stamp| stamp.time);
            // Only an argument that is nested past the decoder's limit fails here.
            let _ = rows.push(table, &self.plan.chain, question.block, |row| {
                read.write(table, (question, time), results, row)
            });
        }
        Ok(rows)
    }
}
