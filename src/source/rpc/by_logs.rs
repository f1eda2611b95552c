//! Reads an announced block as its header and its matching logs, where no check needs more. On a
//! busy chain that is a small part of its transactions and receipts.

use std::sync::Arc;

use super::{
    Rpc,
    answers::Json,
    bodies::block_call,
    client::SendOptions,
    logs::{Filters, gather},
    offload,
};
use crate::{
    chain::{
        Block, Query,
        evm::{
            LOGS, node,
            node::{BloomFilter, Check, Checks, Family, Rules},
        },
    },
    model::BlockRef,
    support::json::Object,
};

/// The checks on logs that take all of a block's transactions or receipts.
const NEED_WHOLE_BLOCK: [Check; 4] =
    [Check::TxRoot, Check::ReceiptsRoot, Check::LogsBloom, Check::LogIndex];

pub struct ByLogs {
    rules: Rules,
    query: Query,
    filters: Filters,
    bloom: BloomFilter,
}

impl ByLogs {
    /// For a query of which no row comes of transactions. `None` if whole blocks are needed even
    /// so.
    pub fn new(rules: Rules, query: &Query) -> Option<Self> {
        // Elsewhere only the receipts may show all logs, or their right indexes.
        let is_plain = rules.preset.is_some()
            && matches!(rules.family(), Family::Ethereum | Family::Mainnet | Family::Development);
        let needs_whole = NEED_WHOLE_BLOCK.iter().any(|&check| rules.checks.has(check));
        let bloom = (is_plain && !needs_whole).then(|| BloomFilter::new(query))??;
        Some(Self { rules, query: query.clone(), filters: Filters::new(query), bloom })
    }

    /// `None` on any doubt or failure, which reading the block whole then settles.
    pub async fn read(self: Arc<Self>, rpc: &Rpc, id: &BlockRef) -> Option<Block> {
        let (number, most_addresses) = (id.number, rpc.limits.get().most_addresses);
        let logs = self.filters.in_block(&id.hash, most_addresses);
        let calls = [vec![block_call(number, false)], logs].concat();
        let replies = rpc.client.all(&calls, SendOptions::tip(number)).await.ok()?;
        let block = offload(move || self.build(number, &replies)).await?;
        (block.id == *id).then_some(block)
    }

    fn build(&self, number: u64, replies: &[Json]) -> Option<Block> {
        let (reply, logs) = replies.split_first()?;
        let header = Object::parse(reply.get()?).ok()?;
        node::verify_header(
            self.rules.family(),
            &header,
            self.rules.checks_at(number),
            Checks::NONE,
        )
        .ok()?;
        let mut found = gather(&self.query, &(number..=number), logs, reply).ok()?;
        let block = found.blocks.pop()?;
        // A node's index of logs may trail its blocks.
        let may_lack_logs = logs.iter().any(|reply| reply.get().is_none())
            || (block.items(LOGS).len() == 0 && self.bloom.may_match(&header));
        (!may_lack_logs && !found.is_misnumbered && !found.may_be_cut()).then_some(block)
    }
}
