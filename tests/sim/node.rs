//! JSON-RPC, as far as squid uses it.

use std::sync::Arc;

use alloy_primitives::{Address, B256, Bytes};
use axum::{Json, Router, extract::State as Extract};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    Block, Call, ECHO, Fault, WITNESS,
    block::{GAS, cumulative_gas, hex},
    chain::State,
    server::Shared,
};

pub(super) fn routes() -> Router<Arc<Shared>> {
    Router::new().fallback(
        async |Extract(shared): Extract<Arc<Shared>>, Json(body): Json<Value>| {
            let (chain, fault) = (shared.chain(), shared.fault());
            let node = Node { state: &chain.0.borrow(), fault };
            let mut reply = String::new();
            match &body {
                _ if matches!(node.fault, Some(Fault::RefuseTogether(texts)) if texts.iter().all(|text| body.to_string().contains(text))) => {
                    let error = json!({"code": -32601, "message": "method not allowed"});
                    reply = json!({"jsonrpc": "2.0", "id": null, "error": error}).to_string();
                }
                // Replies may come in any order.
                Value::Array(calls) => {
                    for call in calls.iter().rev() {
                        reply.push(if reply.is_empty() { '[' } else { ',' });
                        node.answer(call, &mut reply);
                    }
                    reply.push(']');
                }
                call => node.answer(call, &mut reply),
            }
            if let Some(Fault::Rewrite(text, forgery)) = node.fault {
                reply.replace(text, forgery)
            } else {
                reply
            }
        },
    )
}

struct Node<'a> {
    state: &'a State,
    fault: Option<Fault>,
}

impl Node<'_> {
    fn answer(&self, call: &Value, reply: &mut String) {
        let (key, value) =
            match self.result(call["method"].as_str().unwrap_or_default(), &call["params"]) {
                Ok(result) => ("result", result.unwrap_or_else(|| "null".into())),
                Err((code, message)) => {
                    ("error", json!({"code": code, "message": message}).to_string())
                }
            };
        reply.extend([
            r#"{"jsonrpc":"2.0","id":"#,
            &call["id"].to_string(),
            ",\"",
            key,
            "\":",
            &value,
            "}",
        ]);
    }

    fn result(&self, method: &str, params: &Value) -> Result<Option<String>, (i64, String)> {
        if let Some(Fault::Refuse(text)) = self.fault
            && format!("{method}{params}").contains(text)
        {
            return Err((-32601, "not available".into()));
        }
        // Each of the ways in which nodes tell of a height with no block.
        let height = number(&params[0]);
        if self.state.blocks.get(height as usize).is_some_and(|block| block.is_skipped) {
            match height % 3 {
                0 => return Err((12, "nobody mined in that epoch".into())),
                1 => return Ok(None),
                _ => {}
            }
        }
        let block = || self.block(&params[0]);
        let cached = |at: usize, render: fn(&Block) -> Value| {
            block()
                .map(|block| block.replies[at].get_or_init(|| render(&block).to_string()).clone())
        };
        Ok(match method {
            "eth_chainId" => Some(json!(hex(self.state.id)).to_string()),
            "eth_getBlockByNumber" if params[1] == true => cached(0, with_transactions),
            "eth_getBlockByNumber" => cached(1, Block::header),
            "eth_getBlockReceipts" => cached(2, receipts),
            "eth_getTransactionReceipt" => self.state.blocks.iter().find_map(|block| {
                let at =
                    block.transaction_hashes.iter().position(|&hash| hex(hash) == params[0])?;
                Some(receipts(block)[at].to_string())
            }),
            "debug_traceBlockByHash" | "debug_traceBlockByNumber" => {
                block().map(|block| frames(&block).to_string())
            }
            "eth_getLogs" => Some(self.logs(&params[0])?),
            // A contract is there from its first log on.
            "eth_getCode" => self.block(&params[1]).map(|block| {
                let earlier = self.state.blocks.iter().take_while(|it| it.number <= block.number);
                let has_code = earlier
                    .flat_map(|it| it.logs())
                    .any(|(_, log)| Some(log.address) == parse(&params[0]));
                json!(if has_code { "0xfe" } else { "0x" }).to_string()
            }),
            "eth_call" => Some(json!(hex(self.call(&params[0], &params[1])?)).to_string()),
            _ => {
                return Err((
                    -32601,
                    format!("the method {method} does not exist/is not available"),
                ));
            }
        })
    }

    fn call(&self, call: &Value, tag: &Value) -> Result<Bytes, (i64, String)> {
        let block = self
            .block(tag.get("blockHash").unwrap_or(tag))
            .ok_or((-32000, "header not found".into()))?;
        if self.fault == Some(Fault::Pruned)
            || matches!(self.fault, Some(Fault::PrunedBelow(first)) if block.number < first)
        {
            return Err((-32000, "missing trie node".into()));
        }
        let (to, data): (Address, Bytes) =
            parse(&call["to"]).zip(parse(&call["data"])).expect("a call");
        match to {
            ECHO => Ok(data.slice(4..)),
            WITNESS => Ok(block.hash.into()),
            _ => self
                .state
                .views
                .get(&(to, data.slice(..data.len().min(4))))
                .cloned()
                .ok_or((3, "execution reverted".into())),
        }
    }

    fn block(&self, tag: &Value) -> Option<Arc<Block>> {
        let blocks = &self.state.blocks;
        let found = match (tag.as_str()?, parse::<B256>(tag)) {
            ("latest", _) => blocks.last(),
            ("finalized", _) => blocks.get(self.state.finalized as usize),
            (_, Some(hash)) => blocks.iter().rfind(|block| block.hash == hash),
            _ => blocks.get(number(tag) as usize),
        };
        let found = blocks[..=found?.number as usize].iter().rfind(|block| !block.is_skipped);
        found.map(|block| self.tampered(block))
    }

    fn tampered(&self, block: &Arc<Block>) -> Arc<Block> {
        if !matches!(self.fault, Some(Fault::DropLog | Fault::ForgeLog)) {
            return block.clone();
        }
        let mut block = Block::clone(block);
        (block.replies, block.log_replies) = Default::default();
        if let Some((logs, mut log)) = block
            .transactions
            .last_mut()
            .and_then(|sent| sent.logs.pop().map(|log| (&mut sent.logs, log)))
        {
            log.data = B256::with_last_byte(1).into();
            logs.extend((self.fault == Some(Fault::ForgeLog)).then_some(log));
        }
        block.into()
    }

    fn logs(&self, filter: &Value) -> Result<String, (i64, String)> {
        let (from, to) = (number(&filter["fromBlock"]), number(&filter["toBlock"]));
        if let Some(Fault::RangeLimit(limit)) = self.fault
            && to - from >= limit
        {
            return Err((-32602, format!("query exceeds max block range {limit}")));
        }
        let addresses = choices::<Address>(&filter["address"]);
        let topics = [0, 1, 2, 3].map(|at| choices::<B256>(&filter["topics"][at]));
        let mut reply = String::from("[");
        for block in self
            .state
            .blocks
            .iter()
            .take(to as usize + 1)
            .skip(from as usize)
            .map(|block| self.tampered(block))
        {
            let texts = block
                .log_replies
                .get_or_init(|| logs(&block).map(|(_, log)| log.to_string()).collect());
            let lacks =
                matches!(self.fault, Some(Fault::IndexLacksLog(from)) if block.number >= from);
            for ((_, log), text) in block.logs().zip(texts).skip(lacks.into()) {
                let has_topic = |(at, wanted): (usize, &Vec<B256>)| {
                    wanted.is_empty()
                        || log.topics.get(at).is_some_and(|topic| wanted.contains(topic))
                };
                if (addresses.is_empty() || addresses.contains(&log.address))
                    && topics.iter().enumerate().all(has_topic)
                {
                    reply.extend([if reply.len() > 1 { "," } else { "" }, text]);
                }
            }
        }
        Ok(reply + "]")
    }
}

fn parse<T: std::str::FromStr>(value: &Value) -> Option<T> {
    value.as_str()?.parse().ok()
}

fn number(value: &Value) -> u64 {
    parse::<alloy_primitives::U64>(value).map_or(u64::MAX, |number| number.to())
}

/// Empty where any value will do.
fn choices<T: std::str::FromStr>(value: &Value) -> Vec<T> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(parse)
        .collect()
}

fn with_transactions(block: &Block) -> Value {
    let transactions = block.transactions.iter().enumerate().map(|(at, sent)| {
        let mut shown = json!({
            "type": hex(block.kind(at)), "hash": hex(block.transaction_hashes[at]), "transactionIndex": hex(at), "from": hex(sent.from),
            "to": hex(sent.call.to), "input": hex(&sent.call.input), "nonce": hex(block.nonce(at)), "value": "0x0",
            "gas": hex(GAS), "gasPrice": "0x1", "v": "0x1b", "r": "0x0", "s": "0x0",
        });
        let signed = block.signed.get(at).and_then(|signed| signed.fields.as_object());
        signed.into_iter().flatten().for_each(|(name, value)| shown[name] = value.clone());
        shown
    });
    let mut header = block.header();
    header["transactions"] = transactions.collect();
    header
}

/// Each with the index of its transaction.
fn logs(block: &Block) -> impl Iterator<Item = (usize, Value)> {
    block.logs().enumerate().map(|(index, (at, log))| {
        let own = || block.logs().take(index).filter(|(other, _)| *other == at).count();
        let index = block.numbering.map_or(index, |numbering| numbering(index, own()));
        let log = json!({
            "address": hex(log.address), "topics": log.topics.iter().map(hex).collect_vec(), "data": hex(&log.data),
            "blockNumber": hex(block.number), "blockHash": hex(block.hash), "blockTimestamp": hex(block.timestamp()),
            "transactionHash": hex(block.transaction_hashes[at]), "transactionIndex": hex(at), "logIndex": hex(index),
            "removed": false,
        });
        (at, log)
    })
}

fn receipts(block: &Block) -> Value {
    let mut logs = logs(block).into_group_map();
    let receipts = block.transactions.iter().enumerate().map(|(at, sent)| {
        json!({
            "type": hex(block.kind(at)), "status": hex(u8::from(!sent.call.failed)), "transactionHash": hex(block.transaction_hashes[at]),
            "transactionIndex": hex(at), "blockHash": hex(block.hash), "blockNumber": hex(block.number), "gasUsed": hex(GAS),
            "cumulativeGasUsed": hex(cumulative_gas(at)), "effectiveGasPrice": "0x1", "contractAddress": null,
            "logsBloom": hex(sent.bloom()), "logs": logs.remove(&at).unwrap_or_default(),
        })
    });
    receipts.collect()
}

fn frames(block: &Block) -> Value {
    let frame = |from: Address, call: &Call| {
        let mut frame = json!({
            "type": "CALL", "from": hex(from), "to": hex(call.to), "input": hex(&call.input), "output": "0x", "value": "0x0",
            "gas": hex(GAS), "gasUsed": hex(GAS),
        });
        if call.failed {
            frame["error"] = "execution reverted".into();
        }
        frame
    };
    let traces = block.transactions.iter().zip(&block.transaction_hashes).map(|(sent, hash)| {
        let mut top = frame(sent.from, &sent.call);
        top["calls"] = sent.inner.iter().map(|call| frame(sent.call.to, call)).collect();
        json!({"txHash": hex(hash), "result": top})
    });
    traces.collect()
}
