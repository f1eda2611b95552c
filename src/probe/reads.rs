//! Whether some node has the state that a plan's reads need.

use alloy_primitives::Address;
use futures_util::future::join_all;

use super::{ANSWER_TIME, Diagnosis, Problem};
use crate::{
    chain::Plan,
    model::BlockRef,
    source::{NamedSource, ViewCall, http::within},
};

/// A pruned node is no problem beside one that can answer.
pub async fn try_calls(plan: &Plan, sources: &[NamedSource], diagnoses: &mut [Diagnosis]) {
    if plan.reads.iter().all(|read| read.functions.is_empty()) {
        return;
    }
    let nodes = sources.iter().zip(diagnoses).filter(|(named, _)| named.source.can_call());
    let tries = nodes.filter_map(|(named, diagnosis)| {
        let number = plan.start_without_factories().min(diagnosis.head?);
        Some(async move {
            let (to, block) = (Address::ZERO.to_string(), BlockRef { number, hash: String::new() });
            let call = [ViewCall { to, data: "0x".into(), block, is_final: true }];
            (diagnosis, number, within(ANSWER_TIME, named.source.call(&call, 0)).await.err())
        })
    });
    let outcomes = join_all(tries).await;
    let none_can = outcomes.iter().all(|(.., failure)| failure.is_some());
    for (diagnosis, number, failure) in outcomes {
        let verdict = if failure.is_none() { "yes" } else { "no" };
        diagnosis.details.insert("makes reads at the start".into(), verdict.into());
        diagnosis.problems.extend(failure.filter(|_| none_can).map(|failure| Problem {
            during: format!("making a read at block {number}"),
            cause: failure.to_string(),
            remedy: "add an archive node of this chain to `sources`, or start later",
        }));
    }
}
