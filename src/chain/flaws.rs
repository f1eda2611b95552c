//! Values that cannot be stored. They spoil a block only in an item that the query may select.

use std::collections::HashSet;

use super::{Block, HEADER, Query, Request};

#[derive(Clone, Debug)]
pub(super) struct Flaw {
    pub kind: usize,
    /// The item's place among those of its kind.
    pub at: usize,
    pub field: usize,
    pub why: String,
}

/// The first flaw that would reach a table, or hide an item from one.
pub(super) fn first_that_matters<'a>(
    flaws: &'a [Flaw],
    query: &Query,
    block: &Block,
) -> Option<&'a Flaw> {
    if flaws.is_empty() {
        return None;
    }
    let kinds = &query.dialect.kinds;
    let requests = || query.requests.iter().filter(|it| it.range.contains(block.id.number));
    let mut chosen: Vec<_> =
        (0..kinds.len()).map(|kind| vec![false; block.items(kind).len()]).collect();
    requests().for_each(|request| request.select(query.dialect, block, &mut chosen));
    let unreadable: HashSet<_> = flaws.iter().map(|it| (it.kind, it.at, it.field)).collect();
    flaws.iter().find(|&&Flaw { kind, at, field, .. }| {
        let is_unreadable = |field: &usize| unreadable.contains(&(kind, at, *field));
        // A filter on a value that could not be read might have passed.
        let might_match = |request: &Request| {
            let mut rest = request.clone();
            rest.filters.retain(|&at, _| !kinds[kind].filters[at].reads.iter().any(is_unreadable));
            rest.matches(&kinds[kind], block.item(kind, at))
        };
        kind == HEADER
            || kinds[kind].position().contains(field)
            || chosen[kind][at]
            || requests().filter(|request| request.kind == kind).any(might_match)
    })
}
