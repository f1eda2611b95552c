//! Fetches traces and state diffs, for the blocks that need them.

use futures_util::future::try_join_all;
use itertools::Itertools;
use serde_json::{Value, json};
use tracing::warn;

use super::{
    Rpc,
    answers::Json,
    bodies::block_call,
    client::{Call, SendOptions},
    errors::{Action, RpcError},
    hex, invalid, offload,
};
use crate::{
    chain::{
        Block, Query,
        evm::{
            EVM, STATE_DIFFS, TRACES, node,
            node::{Rules, Sent},
        },
    },
    source::{Failure, Reason},
    support::json::Object,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    CallTracer,
    TraceBlock,
    PrestateTracer,
    Replay {
        with_traces: bool,
    },
    /// A replay is asked for by number and names no block, so the block is looked at once more
    /// after it.
    Header,
}

impl Method {
    /// Few nodes have both APIs, so the failure names the setting that picks the other.
    fn refused(self, error: RpcError) -> Failure {
        let other = match self {
            Self::CallTracer => "useTraceApi: true",
            Self::TraceBlock => "useTraceApi: false",
            Self::PrestateTracer => "useDebugApiForStateDiffs: false",
            Self::Replay { with_traces: false } => "useDebugApiForStateDiffs: true",
            Self::Replay { with_traces: true } => {
                "useTraceApi: false, useDebugApiForStateDiffs: true"
            }
            Self::Header => return error.into(),
        };
        match error.action {
            Action::Unsupported => Failure::from(error)
                .advised(&format!("If the node has the other API, set `method: {{{other}}}`")),
            _ => error.into(),
        }
    }
}

/// Returns the blocks with their traces and state diffs, and the bytes that those took.
pub async fn add(
    rpc: &Rpc,
    rules: &Rules,
    query: &Query,
    blocks: Vec<(Block, Vec<Sent>)>,
    options: SendOptions,
) -> Result<(Vec<Block>, usize), Failure> {
    let traced = blocks.into_iter().map(async |(block, sent)| {
        let methods = if sent.is_empty() || block.id.number == 0 {
            vec![]
        } else {
            methods(rpc, rules, query, &block)
        };
        if methods.is_empty() {
            return Ok((block, 0));
        }
        let calls: Vec<_> = methods.iter().map(|&method| call(rpc, method, &block)).collect();
        let answers = rpc.client.send(&calls, options).await?.into_iter().zip(&methods);
        let replies: Vec<_> = answers
            .map(|(answer, method)| answer.map_err(|error| method.refused(error)))
            .try_collect()?;
        let number = block.id.number;
        if replies.iter().any(|reply| reply.get().is_none()) {
            return Err(Failure::new(
                Reason::Stale,
                format!("it does not have the traces of block {number}"),
            ));
        }
        let (query, bytes) = (query.clone(), replies.iter().map(Json::len).sum::<usize>());
        let (name, validation) =
            (rpc.settings.name.clone(), rpc.settings.overrides.call_frame_validation);
        let built = offload(move || {
            let (fields, hash, mut out) = (&query.fields, block.id.hash.clone(), block.reopen());
            for (method, reply) in methods.into_iter().zip(replies.iter().filter_map(Json::get)) {
                match method {
                    Method::CallTracer => {
                        let doubt = node::add_call_frames(
                            &mut out,
                            fields[TRACES],
                            &sent,
                            reply,
                            validation,
                        )?;
                        doubt.inspect(|doubt| warn!("source {name}, block {number}: {doubt}"));
                    }
                    Method::TraceBlock => {
                        node::add_trace_block(&mut out, fields[TRACES], &hash, &sent, reply)?;
                    }
                    Method::PrestateTracer => node::add_prestate_diffs(&mut out, &sent, reply)?,
                    Method::Replay { with_traces } => {
                        if with_traces {
                            node::add_replayed_traces(&mut out, fields[TRACES], &sent, reply)?;
                        }
                        node::add_replayed_diffs(&mut out, &sent, reply)?;
                    }
                    Method::Header
                        if Object::parse(reply)?.need("hash")?.eq_ignore_ascii_case(&hash) => {}
                    Method::Header => return Err("it was replaced while it was traced".into()),
                }
            }
            out.finish_for(&query)
        });
        Ok((built.await.map_err(invalid(number))?, bytes))
    });
    let (blocks, bytes): (Vec<_>, Vec<_>) = try_join_all(traced).await?.into_iter().unzip();
    Ok((blocks, bytes.into_iter().sum()))
}

fn methods(rpc: &Rpc, rules: &Rules, query: &Query, block: &Block) -> Vec<Method> {
    // What only a relation brings is needed only where its request has a match.
    let needs = |kind| {
        query
            .requests
            .iter()
            .filter(|request| request.kinds(&EVM).any(|brought| brought == kind))
            .any(|request| {
                request.kind >= TRACES
                    || block
                        .items(request.kind)
                        .any(|item| request.matches(&EVM.kinds[request.kind], item))
            })
    };
    let chosen = &rpc.settings.methods;
    let trace_api =
        chosen.use_trace_api.unwrap_or(rules.preset.is_some_and(|preset| preset.trace_api));
    let debug_diffs = chosen
        .use_debug_api_for_state_diffs
        .unwrap_or(rules.preset.is_some_and(|preset| preset.debug_state_diffs));
    // The methods differ in details, so the choice goes by the query and not by the block.
    let replays = query.brings(STATE_DIFFS) && !debug_diffs;
    let (traces, diffs) = (needs(TRACES), needs(STATE_DIFFS));
    let replayed_traces = traces && trace_api && replays;
    let mut methods = vec![];
    methods.extend((traces && !replayed_traces).then_some(if trace_api {
        Method::TraceBlock
    } else {
        Method::CallTracer
    }));
    methods.extend((diffs && debug_diffs).then_some(Method::PrestateTracer));
    if replayed_traces || (diffs && replays) {
        methods.push(Method::Replay { with_traces: replayed_traces });
    }
    if (replays && (diffs || replayed_traces))
        || (chosen.use_debug_trace_block_by_number && !methods.is_empty())
    {
        methods.push(Method::Header);
    }
    methods
}

fn call(rpc: &Rpc, method: Method, block: &Block) -> Call {
    let (chosen, number) = (&rpc.settings.methods, hex(block.id.number));
    let debug = |tracer: &str, config: Value| {
        let mut options = json!({"tracer": tracer, "tracerConfig": config});
        if let Some(timeout) = &chosen.debug_trace_timeout {
            options["timeout"] = timeout.as_str().into();
        }
        match chosen.use_debug_trace_block_by_number {
            true => Call { method: "debug_traceBlockByNumber", params: json!([number, options]) },
            false => {
                Call { method: "debug_traceBlockByHash", params: json!([block.id.hash, options]) }
            }
        }
    };
    match method {
        Method::CallTracer => debug("callTracer", json!({"onlyTopCall": false})),
        // Alchemy wants `onlyTopCall` here too.
        Method::PrestateTracer => {
            debug("prestateTracer", json!({"onlyTopCall": false, "diffMode": true}))
        }
        Method::TraceBlock => Call { method: "trace_block", params: json!([number]) },
        Method::Replay { with_traces } => {
            let parts =
                if with_traces { json!(["trace", "stateDiff"]) } else { json!(["stateDiff"]) };
            Call { method: "trace_replayBlockTransactions", params: json!([number, parts]) }
        }
        Method::Header => block_call(block.id.number, false),
    }
}
