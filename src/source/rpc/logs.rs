//! A query as `eth_getLogs` filters, and the replies as blocks.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use itertools::Itertools;
use serde_json::{Value, json};

use super::{answers::Json, client::Call, hex};
use crate::{
    chain::{
        Block, BlockBuilder, HEADER, Query,
        evm::{
            EVM, LOGS, node,
            node::{Log, quantity},
        },
    },
    support::{
        json,
        json::{Object, unquote},
    },
};

/// Result counts at which providers are known to stop without a word.
const ROUND_CAPS: [usize; 6] = [1000, 2000, 5000, 10_000, 20_000, 50_000];

struct Filter {
    topics: [Option<BTreeSet<String>>; 4],
    addresses: Option<BTreeSet<String>>,
}

pub struct Filters(Vec<Filter>);

impl Filters {
    pub fn new(query: &Query) -> Self {
        let of = |request: &crate::chain::Request| {
            let list = |name| {
                Some(
                    request
                        .filters
                        .get(&EVM.kinds[LOGS].filter(name))?
                        .values()?
                        .iter()
                        .cloned()
                        .collect(),
                )
            };
            Filter {
                addresses: list("address"),
                topics: ["topic0", "topic1", "topic2", "topic3"].map(list),
            }
        };
        Self(query.merged_requests().iter().map(of).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn most_addresses(&self) -> usize {
        self.0.iter().filter_map(|filter| Some(filter.addresses.as_ref()?.len())).max().unwrap_or(0)
    }

    pub fn over_range(&self, range: &RangeInclusive<u64>, most_addresses: usize) -> Vec<Call> {
        let blocks = json!({"fromBlock": hex(*range.start()), "toBlock": hex(*range.end())});
        self.calls(&blocks, most_addresses)
    }

    pub fn in_block(&self, hash: &str, most_addresses: usize) -> Vec<Call> {
        self.calls(&json!({"blockHash": hash}), most_addresses)
    }

    fn calls(&self, blocks: &Value, most_addresses: usize) -> Vec<Call> {
        let mut calls = vec![];
        for Filter { topics, addresses } in &self.0 {
            let used = topics.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            let lists: Vec<Value> = match addresses {
                Some(addresses) => addresses
                    .iter()
                    .chunks(most_addresses)
                    .into_iter()
                    .map(|chunk| json!(chunk.collect_vec()))
                    .collect(),
                None => vec![Value::Null],
            };
            for list in lists {
                let mut filter = blocks.clone();
                filter["topics"] = json!(topics[..used]);
                if !list.is_null() {
                    filter["address"] = list;
                }
                calls.push(Call { method: "eth_getLogs", params: json!([filter]) });
            }
        }
        calls
    }
}

pub struct Found {
    /// Those with logs, and the last of the range.
    pub blocks: Vec<Block>,
    /// In any one reply.
    pub most_logs: usize,
    pub has_timestamps: bool,
    /// Whether some block's indexes repeat or run against its transactions, and so are stand-ins.
    pub is_misnumbered: bool,
}

impl Found {
    pub fn may_be_cut(&self) -> bool {
        ROUND_CAPS.contains(&self.most_logs)
    }
}

/// `end` is the header of the range's last block.
pub fn gather(
    query: &Query,
    range: &RangeInclusive<u64>,
    replies: &[Json],
    end: &Json,
) -> Result<Found, String> {
    let (mut by_block, mut most_logs) = (BTreeMap::<u64, Vec<(u64, Log<'_>)>>::new(), 0);
    for reply in replies.iter().filter_map(Json::get) {
        let logs: Vec<Log<'_>> = json::parse(reply)?;
        most_logs = most_logs.max(logs.len());
        for log in logs.into_iter().filter(|log| log.removed != Some(true)) {
            by_block
                .entry(quantity(log.block_number)?)
                .or_default()
                .push((quantity(log.log_index)?, log));
        }
    }
    let end = Object::parse(end.get().unwrap_or_default())?;
    if by_block.keys().any(|number| !range.contains(number))
        || quantity(end.need("number")?)? != *range.end()
    {
        return Err("the node sent blocks that were not asked for".into());
    }
    by_block.entry(*range.end()).or_default();
    let [number_field, hash_field, time_field] =
        ["number", "hash", "timestamp"].map(|name| EVM.header().field(name));
    let mut wanted = query.fields.clone();
    wanted[HEADER] = Default::default();
    let mut found =
        Found { blocks: vec![], most_logs, has_timestamps: true, is_misnumbered: false };
    for (number, mut logs) in by_block {
        let transaction = |log: &Log<'_>| quantity(log.transaction_index).ok();
        logs.sort_by_key(|(index, log)| (*index, transaction(log)));
        logs.dedup_by(|(i, a), (j, b)| {
            (i, a.address, &a.topics, a.data, a.transaction_hash)
                == (j, b.address, &b.topics, b.data, b.transaction_hash)
        });
        let is_misnumbered =
            !logs.is_sorted_by(|(i, a), (j, b)| i < j && transaction(a) <= transaction(b));
        if is_misnumbered {
            found.is_misnumbered = true;
            logs.sort_by_key(|(_, log)| transaction(log));
        }
        let mut block = BlockBuilder::new(
            &EVM,
            logs.iter().map(|(_, log)| 130 + 66 * log.topics.len() + log.data.len()).sum::<usize>()
                + 200,
        );
        let hash = if number == *range.end() { end.plain("hash") } else { logs[0].1.block_hash };
        if logs.iter().any(|(_, log)| log.block_hash != hash) {
            return Err(format!("the logs of block {number} name different hashes"));
        }
        if number == *range.end() {
            node::write_header(&mut block, query, &end)?;
        } else {
            let timestamp = logs[0]
                .1
                .block_timestamp
                .map(|json| unquote(json.get()))
                .filter(|time| quantity(time).is_ok_and(|time| time > 0));
            found.has_timestamps &=
                timestamp.is_some() || !query.fields[HEADER].contains(time_field);
            let mut header = block.add(HEADER);
            for (field, value) in [
                (number_field, Some(logs[0].1.block_number)),
                (hash_field, hash),
                (time_field, timestamp),
            ] {
                value.map_or(Ok(()), |value| header.set(field, value))?;
            }
        }
        logs.iter().enumerate().try_for_each(|(place, (_, log))| {
            let stand_in = is_misnumbered.then(|| place.to_string());
            node::write_log(
                &mut block,
                log,
                stand_in.as_deref().unwrap_or(log.log_index),
                log.transaction_index,
                log.transaction_hash,
            )
        })?;
        found.blocks.push(block.finish(&wanted)?);
    }
    Ok(found)
}
