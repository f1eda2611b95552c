//! Log blooms: building one, and asking one whether a block can match.

use alloy_primitives::{Bloom, BloomInput};

use super::{Family, Log, header::defers_receipts, rlp::decode};
use crate::{
    chain::{Query, evm::LOGS},
    support::json::Object,
};

pub fn of_logs<'a, 'b: 'a>(logs: impl IntoIterator<Item = &'a Log<'b>>) -> Result<Bloom, String> {
    let mut bloom = Bloom::ZERO;
    for term in logs.into_iter().flat_map(|log| std::iter::once(&log.address).chain(&log.topics)) {
        bloom.accrue(BloomInput::Raw(&decode(term)?));
    }
    Ok(bloom)
}

pub fn read(object: &Object<'_>) -> Result<Bloom, String> {
    object.need("logsBloom")?.parse().map_err(|_| "`logsBloom` is not a bloom".into())
}

/// The bytes of a bloom that one address or topic sets, and their bits.
type Term = Vec<(usize, u8)>;

/// For each request, for each of its filters, the terms of which one must be there.
pub struct BloomFilter(Vec<Vec<Vec<Term>>>);

impl BloomFilter {
    /// `None` for a query that can match more than logs.
    pub fn new(query: &Query) -> Option<Self> {
        let term = |value: &String| {
            let bloom = Bloom::from(BloomInput::Raw(&decode(value).unwrap_or_default()));
            bloom.0.into_iter().enumerate().filter(|&(_, bits)| bits != 0).collect()
        };
        let filters = |request: &crate::chain::Request| {
            let lists = request.filters.values().filter_map(|condition| condition.values());
            (request.kind == LOGS)
                .then(|| lists.map(|values| values.iter().map(term).collect()).collect())
        };
        query.requests.iter().map(filters).collect::<Option<_>>().map(Self)
    }

    pub fn may_match(&self, header: &Object<'_>) -> bool {
        // Only Avalanche's headers have the field that tells.
        if defers_receipts(Family::Avalanche, header) {
            return true;
        }
        let Ok(bloom) = read(header) else { return true };
        let has = |term: &Term| term.iter().all(|&(byte, bits)| bloom.0[byte] & bits == bits);
        bloom != Bloom::ZERO
            && self.0.iter().any(|filters| filters.iter().all(|terms| terms.iter().any(has)))
    }
}
