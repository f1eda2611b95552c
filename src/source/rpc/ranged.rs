//! Reads finalized history with filtered `eth_getLogs`, and audits a sample of what the node says.

use std::{
    ops::RangeInclusive,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use async_trait::async_trait;
use itertools::Itertools;
use serde_json::json;

use super::{
    Rpc,
    answers::Json,
    audit::Audit,
    bodies::{Body, block_call, receipts_call},
    client::SendOptions,
    errors::{Action, RpcError},
    hex, invalid,
    limits::MAX_WHOLE_BLOCKS,
    logs::{Filters, gather},
    offload,
    schedule::Reader,
    skipped,
    verified::{Verified, expect_all},
};
use crate::{
    chain::{
        Block, Query,
        evm::{
            EVM, LOGS,
            node::{Family, Rules},
        },
    },
    source::{Failure, Reason},
};

/// What a reply may weigh before its range is split.
const MAX_PIECE_BYTES: usize = 12 << 20;

pub struct Ranged {
    rpc: Arc<Rpc>,
    query: Arc<Query>,
    verified: Verified,
    audit: Audit,
    filters: Filters,
    /// Whether logs are not enough, so that the blocks that have them are read whole.
    needs_whole_blocks: bool,
    needs_headers: bool,
}

impl Ranged {
    /// Not a query that wants more than the blocks with matching logs.
    pub fn can_read(query: &Query) -> bool {
        query.all_blocks.is_empty() && query.requests.iter().all(|request| request.kind == LOGS)
    }

    pub fn new(rpc: Arc<Rpc>, rules: Rules, query: Query) -> Self {
        // On these chains indexes are put right from the whole block.
        let renumbers = matches!(rules.family(), Family::Stable | Family::Cronos);
        let (verified, query) = (
            Verified::new(rpc.clone(), rules, query.clone(), SendOptions::history),
            Arc::new(query),
        );
        Self {
            needs_whole_blocks: renumbers
                || query.requests.iter().any(|request| !request.relations.is_empty()),
            needs_headers: !query
                .stored_header
                .without(EVM.header().named("number hash timestamp"))
                .is_empty(),
            filters: Filters::new(&query),
            audit: Audit::new(rpc.clone(), rules, query.clone(), verified.clone()),
            verified,
            query,
            rpc,
        }
    }

    /// `drawn` is a block that the audit wants from the same request.
    async fn read_with(
        &self,
        piece: RangeInclusive<u64>,
        drawn: Option<u64>,
    ) -> Result<Option<Vec<Block>>, Failure> {
        let (last, asked, most_addresses) =
            (*piece.end(), piece.end() - piece.start() + 1, self.rpc.limits.get().most_addresses);
        // The last header comes first: an older node answers a range past its head with what it
        // has.
        let mut calls =
            [vec![block_call(last, false)], self.filters.over_range(&piece, most_addresses)]
                .concat();
        let log_calls = calls.len();
        calls.extend(drawn.into_iter().flat_map(|at| [block_call(at, true), receipts_call(at)]));
        let options = SendOptions::history(*piece.start());
        let reply_limit = if asked > 1 { MAX_PIECE_BYTES } else { options.reply_limit };
        let mut answers =
            match self.rpc.client.send(&calls, SendOptions { reply_limit, ..options }).await {
                Err(failure) if failure.reason == Reason::Timeout && asked > 1 => {
                    self.rpc.limits.get().shrink(asked, None);
                    return Err(failure);
                }
                answers => answers?,
            };
        let drawn_body = match drawn.zip(answers.split_off(log_calls).into_iter().collect_array()) {
            // A proxy may refuse the whole batch for the sake of the audit's calls.
            Some((_, [Err(_), _] | [_, Err(_)])) if answers.iter().any(Result::is_err) => {
                return Box::pin(self.read_with(piece, None)).await;
            }
            Some((at, [block, receipts])) => {
                block.ok().and_then(|block| Body::plain(at, block, Some(receipts)))
            }
            None => None,
        };
        if let Some(around) = skipped::around(&self.rpc, last, &answers[0]).await? {
            return self.read_part(*piece.start()..=around.before.number).await;
        }
        let replies: Vec<Json> = match answers.split_off(1).into_iter().collect() {
            Ok(replies) => replies,
            Err(error) => return self.refused(piece, error, most_addresses).await,
        };
        let end = answers.swap_remove(0)?;
        let has_null = replies.iter().any(|reply| reply.get().is_none());
        if end.get().is_none() || (has_null && !self.says_null_for_none(last).await?) {
            return Err(Failure::lacks_block(last));
        }
        let (query, bytes, range) =
            (self.query.clone(), replies.iter().map(Json::len).sum::<usize>(), piece.clone());
        // Together, because the whole reply stays in memory for as long as either needs it.
        let (found, drawn_block) = tokio::join!(
            offload(move || gather(&query, &range, &replies, &end)),
            self.verified.try_block(drawn_body)
        );
        let found = found.map_err(invalid(*piece.start()))?;
        if found.may_be_cut() {
            self.rpc.limits.get().note_cap(asked, found.most_logs);
            return if asked > 1 { Ok(None) } else { self.verified.read(piece).await };
        }
        let matching = found
            .blocks
            .iter()
            .filter(|block| block.items(LOGS).len() > 0)
            .map(|block| block.id.number)
            .collect_vec();
        let needs_whole_blocks = || {
            self.needs_whole_blocks
                || found.is_misnumbered
                || self.rpc.counts_logs_per_transaction.load(Relaxed)
        };
        let whole_blocks = if needs_whole_blocks() { matching.len() } else { 0 };
        let weight = bytes as f64 / self.rpc.piece_bytes() as f64;
        self.rpc.limits.get().learn(asked, found.most_logs, weight, whole_blocks);
        if whole_blocks > 4 * MAX_WHOLE_BLOCKS {
            return Ok(None);
        }
        let mut blocks = found.blocks;
        self.audit
            .check(&piece, &blocks, whole_blocks > 0, drawn.map(|at| (at, drawn_block)))
            .await?;
        // The audit may have shown how the node counts.
        let needs_whole_blocks = needs_whole_blocks();
        let better = match () {
            () if needs_whole_blocks => self.verified.whole(&matching).await?.0,
            () if self.needs_headers || !found.has_timestamps => {
                let (headers, _) = self.verified.headers(&matching).await?;
                let headers = headers.into_iter().map(|header| header.block).collect_vec();
                expect_all(&matching, &headers).map(|()| headers)?
            }
            () => vec![],
        };
        for (block, mut better) in blocks.iter_mut().zip(better) {
            if block.id != better.id {
                return Err(invalid(block.id.number)("its logs belong to another block".into()));
            }
            if !needs_whole_blocks {
                better.merge(block);
            }
            *block = better;
        }
        Ok(Some(blocks))
    }

    /// What is left of a piece without the heights that the chain skipped at one of its ends.
    async fn read_part(&self, part: RangeInclusive<u64>) -> Result<Option<Vec<Block>>, Failure> {
        if part.is_empty() { Ok(Some(vec![])) } else { self.read(part).await }
    }

    /// Null is an empty list only from a node that says so of a filter that nothing matches. From
    /// any other it means that the logs are not there yet.
    async fn says_null_for_none(&self, number: u64) -> Result<bool, Failure> {
        let (at, nobody) = (hex(number), format!("0x{:040x}", 1));
        let filter = json!([{"fromBlock": at, "toBlock": at, "address": [nobody]}]);
        let reply =
            self.rpc.client.call("eth_getLogs", filter, SendOptions::history(number)).await??;
        Ok(reply.get().is_none())
    }

    /// What to do about a range that the node would not serve.
    async fn refused(
        &self,
        piece: RangeInclusive<u64>,
        error: RpcError,
        most_addresses: usize,
    ) -> Result<Option<Vec<Block>>, Failure> {
        if error.says("null") {
            let first = self.rpc.ask_header(&hex(*piece.start())).await?;
            if let Some(around) = skipped::around(&self.rpc, *piece.start(), &first).await? {
                return self.read_part(around.after..=*piece.end()).await;
            }
        }
        let asked = piece.end() - piece.start() + 1;
        let longest = self.filters.most_addresses().min(most_addresses);
        match error.action {
            Action::ShrinkBatch if longest > 1 && !error.says("response") => {
                self.rpc.limits.get().most_addresses = longest / 2;
            }
            Action::ShrinkRange | Action::ShrinkBatch | Action::Unknown if asked > 1 => {
                self.rpc.limits.get().shrink(asked, error.suggestion());
            }
            Action::Retry if asked > 1 && error.says("time") => {
                self.rpc.limits.get().shrink(asked, None);
            }
            // One block has more logs than the node gives in a reply.
            Action::ShrinkRange | Action::ShrinkBatch => return self.verified.read(piece).await,
            _ => return Err(error.into()),
        }
        Ok(None)
    }
}

#[async_trait]
impl Reader for Ranged {
    fn stride(&self) -> (u64, usize) {
        let limits = *self.rpc.limits.get();
        match () {
            () if self.filters.is_empty() => (u64::MAX, 1),
            () => (
                limits.window.min(limits.ceiling).max(1),
                if limits.tried { self.rpc.pieces_under_way() } else { 1 },
            ),
        }
    }

    async fn read(&self, piece: RangeInclusive<u64>) -> Result<Option<Vec<Block>>, Failure> {
        let drawn = self.audit.draw(&piece);
        self.read_with(piece, drawn).await
    }
}
