//! A query as a Portal takes it: requests merged where that changes nothing, and split to fit its
//! limits.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::chain::{Condition, HEADER, Query, Request, Test};

const MAX_REQUESTS: usize = 100;
/// A body may have 256 KiB. The rest is for the fields and the range.
const MAX_REQUEST_BYTES: usize = 240 << 10;

/// One or more bodies, without their block range, whose answers add up to the query's.
pub fn bodies(query: &Query) -> Vec<Map<String, Value>> {
    let mut parts: Vec<(Vec<Request>, usize)> = vec![(vec![], 0)];
    for request in query
        .merged_requests()
        .into_iter()
        .flat_map(|request| split(query, request))
        .flat_map(|request| fitted(query, request))
    {
        let bytes = size(query, &request);
        match parts.last_mut() {
            Some((part, used))
                if part.len() < MAX_REQUESTS && *used + bytes <= MAX_REQUEST_BYTES =>
            {
                part.push(request);
                *used += bytes;
            }
            _ => parts.push((vec![request], bytes)),
        }
    }
    parts.iter().map(|(requests, _)| body(query, requests)).collect()
}

fn body(query: &Query, requests: &[Request]) -> Map<String, Value> {
    let dialect = query.dialect;
    let asked = |&kind: &usize| {
        kind == HEADER || requests.iter().any(|request| request.kinds(dialect).contains(&kind))
    };
    let fields = (0..dialect.kinds.len()).filter(asked).map(|at| {
        let kind = &dialect.kinds[at];
        let selected = query.fields[at]
            .iter()
            .map(|field| (kind.fields[field].selector().to_owned(), true.into()));
        (kind.selector.to_owned(), Value::Object(selected.collect()))
    });
    let mut body = Map::from_iter([
        ("type".into(), json!(dialect.name)),
        ("fields".into(), Value::Object(fields.collect())),
    ]);
    if !query.all_blocks.is_empty() {
        body.insert("includeAllBlocks".into(), true.into());
    }
    for (kind, requests) in requests
        .iter()
        .into_group_map_by(|request| request.kind)
        .into_iter()
        .sorted_by_key(|(kind, _)| *kind)
    {
        body.insert(
            dialect.kinds[kind].list.into(),
            requests.iter().map(|request| request.to_json(dialect)).collect(),
        );
    }
    body
}

/// Some filters take only a few values, or only alike ones.
fn split(query: &Query, request: Request) -> Vec<Request> {
    request.filters.iter().fold(vec![request.clone()], |requests, (&filter, condition)| {
        let (Test::Custom { split, .. }, Some(values)) =
            (query.dialect.kinds[request.kind].filters[filter].test, condition.values())
        else {
            return requests;
        };
        requests
            .iter()
            .cartesian_product(split(values))
            .map(|(request, values)| with_values(request, filter, &values))
            .collect()
    })
}

fn with_values(request: &Request, filter: usize, values: &[String]) -> Request {
    let mut request = request.clone();
    request.filters.insert(filter, Condition::OneOf(values.into()));
    request
}

/// Halves a request's longest list until each piece fits a body.
fn fitted(query: &Query, request: Request) -> Vec<Request> {
    let lists = request
        .filters
        .iter()
        .filter_map(|(&filter, condition)| Some((filter, condition.values()?)));
    match lists.max_by_key(|(_, values)| values.len()) {
        Some((filter, values)) if values.len() > 1 && size(query, &request) > MAX_REQUEST_BYTES => {
            values
                .chunks(values.len().div_ceil(2))
                .flat_map(|half| fitted(query, with_values(&request, filter, half)))
                .collect()
        }
        _ => vec![request],
    }
}

fn size(query: &Query, request: &Request) -> usize {
    Value::Object(request.to_json(query.dialect)).to_string().len() + 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chain::evm::{EVM, LOGS};

    fn query(requests: impl Iterator<Item = (Vec<usize>, usize)>) -> Query {
        let mut query = Query::new(&EVM);
        for (addresses, topic) in requests {
            let addresses = Condition::one_of(addresses.iter().map(|n| format!("0x{n:040x}")));
            let filters = [(0, addresses), (1, Condition::one_of([format!("0x{topic:064x}")]))];
            query.add(Request { kind: LOGS, filters: filters.into(), ..Request::default() });
        }
        query
    }

    #[test]
    fn the_events_of_one_contract_are_one_request() {
        let bodies = bodies(&query((0..200).map(|topic| (vec![1], topic))));
        assert_eq!(
            (bodies.len(), bodies[0]["logs"][0]["topic0"].as_array().unwrap().len()),
            (1, 200)
        );
    }

    #[test]
    fn a_large_query_is_split_and_loses_nothing() {
        let bodies =
            bodies(&query((0..250).map(|n| (vec![n], n)).chain([((1000..21_000).collect(), 999)])));
        let mut addresses = 0;
        for body in &bodies {
            let requests = body["logs"].as_array().unwrap();
            assert!(
                requests.len() <= 100 && serde_json::to_string(body).unwrap().len() < 256 << 10
            );
            addresses += requests
                .iter()
                .map(|request| request["address"].as_array().unwrap().len())
                .sum::<usize>();
        }
        assert_eq!(addresses, 20_250);
    }
}
