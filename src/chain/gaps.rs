//! The plans that fill gaps. Items are fetched first, and reads are then made for the stored rows.

use itertools::Itertools;

use super::{
    Coverage, Decoded, Plan, Request, coverage::every_block, evm::read::Occasion, followers,
};
use crate::model::BlockRange;

/// The gaps that are filled next, together: either items, or reads whose own inputs are whole.
pub fn due_gaps(gaps: &[Coverage]) -> Vec<Coverage> {
    let (reads, items): (Vec<_>, Vec<_>) = gaps.iter().cloned().partition(Coverage::is_read);
    let waiting = followers(gaps, &reads, u64::MAX);
    let is_ready = |gap: &Coverage| waiting.iter().all(|other| other.table != gap.table);
    let items = items.into_iter().filter(is_ready).collect_vec();
    if !items.is_empty() {
        return items;
    }
    let has_inputs = |gap: &&Coverage| {
        let mut same_table = reads.iter().filter(|other| other.table == gap.table);
        same_table.all(|own| gaps.iter().all(|other| !own.follows(other)))
    };
    let ready = reads.iter().filter(has_inputs).cloned().collect_vec();
    // Gaps of an earlier manifest may wait for one another.
    if ready.is_empty() { gaps.to_vec() } else { ready }
}

/// The plan for only the due gaps, or `None` if the plan selects nothing of them. It has either
/// requests or reads.
pub fn plan_for_gaps(plan: &Plan, gaps: &[Coverage]) -> Option<Plan> {
    let of_table = |table: usize| {
        gaps.iter().filter(move |gap| gap.table.as_ref() == Some(&plan.tables[table].name))
    };
    let raw = |request: &Request| {
        let gaps = gaps.iter().filter(|gap| gap.table.is_none());
        gaps.filter_map(|gap| gap.narrow(plan, request)).collect_vec()
    };
    let mut part = Plan { finalized_only: true, decoded: vec![], ..plan.clone() };
    part.raw.requests = plan.raw.requests.iter().flat_map(raw).unique().collect();
    let all_blocks = plan.raw.all_blocks.iter().flat_map(|&range| raw(&every_block(range)));
    part.raw.all_blocks = all_blocks.map(|request| request.range).collect();
    for decoded in &plan.decoded {
        let own = of_table(decoded.table).filter_map(|gap| gap.narrow(plan, &decoded.request));
        part.decoded.extend(own.unique().map(|request| Decoded { request, ..decoded.clone() }));
    }
    for (read, whole) in part.reads.iter_mut().zip(&plan.reads) {
        read.occasions.clear();
        for (occasion, gap) in
            whole.occasions.iter().cartesian_product(of_table(read.table).collect_vec())
        {
            let own = Coverage::read(plan, whole, occasion);
            let is_same = (&own.factory, &own.filters) == (&gap.factory, &gap.filters);
            let range = occasion.range.intersect(gap.range).filter(|_| is_same);
            read.occasions.extend(range.map(|range| Occasion { range, ..occasion.clone() }));
        }
    }
    part.reads.retain(|read| !read.occasions.is_empty());
    let query = part.query();
    let mut ranges =
        query.requests.iter().map(|request| request.range).chain(query.all_blocks).collect_vec();
    if ranges.is_empty() {
        ranges.extend(part.reads.iter().flat_map(|read| &read.occasions).map(|it| it.range));
    } else {
        part.reads.clear();
    }
    part.range = BlockRange {
        from: ranges.iter().map(|range| range.from).min()?,
        to: ranges.iter().map(|range| range.last()).max(),
    };
    Some(part)
}
