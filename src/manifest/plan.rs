//! What a chain stores: its raw, decoded and read tables as one plan.

use std::sync::PoisonError;

use super::{
    decoded::Tables,
    error::{Result, loosely},
    evm, raw, reads,
    root::Chain,
    solana,
    values::within,
};
use crate::{
    chain::{Plan, evm::read::Read, misfits, misfits::MISFITS},
    model::BlockRange,
};

impl Chain<'_> {
    pub fn starts_at_latest(&self) -> bool {
        self.place.key("range").key("from").text().is_ok_and(|from| loosely(&from) == "latest")
    }

    /// Says which block `latest` stands for. Until then it is 0.
    pub fn start_at(&self, block: u64) {
        self.manifest
            .1
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(self.name.into(), block);
    }

    fn range(&self) -> Result<BlockRange> {
        let (place, starts) = (self.place.key("range"), self.manifest.1.lock());
        let latest = starts.unwrap_or_else(PoisonError::into_inner).get(self.name).copied();
        let keys: &[&str] = if self.starts_at_latest() { &["to"] } else { &["from", "to"] };
        within(place.read_part(keys, &[])?, latest.unwrap_or(0), &place)
    }

    pub fn plan(&self) -> Result<Plan> {
        let spec = self.part(&["finalizedOnly", "includeAllBlocks"])?;
        let chain_range = self.range()?;
        let start = chain_range.from;
        let mut tables = Tables::default();
        let all_blocks = spec.include_all_blocks.then_some(BlockRange { from: start, to: None });
        let raw = raw::read(self, start, all_blocks, &mut tables.all)?;
        match self.dialect.name {
            "evm" => evm::read(&self.place, &mut tables)?,
            "solana" => solana::read(&self.place, &mut tables)?,
            kind => self
                .place
                .forbid(&["events", "calls"], &format!("squid decodes nothing on {kind}"))?,
        }
        if self.dialect.name != "evm" {
            self.place.forbid(&["reads"], "only EVM chains have reads")?;
        }
        let (reads, places): (Vec<_>, Vec<_>) =
            reads::read(&self.place.key("reads"), &mut tables, start)?.into_iter().unzip();
        let decoded = tables.finish(self.dialect, start, &reads)?;
        let reads = reads::in_order(reads, &places, &decoded)?;
        if decoded.iter().any(|decoded| misfits::are_kept(self.dialect, decoded)) {
            tables.all.push(misfits::table());
        }
        tables.optional.push(MISFITS.into());
        let requests = raw.requests.iter().chain(decoded.iter().map(|decoded| &decoded.request));
        let ticks = reads.iter().flat_map(Read::intervals).map(|(_, occasion)| occasion.range);
        let Some(from) = requests
            .map(|request| request.range)
            .chain(all_blocks)
            .chain(ticks)
            .map(|range| range.from)
            .min()
        else {
            let list =
                self.dialect.lists().map(|(_, kind)| kind.list).collect::<Vec<_>>().join(", ");
            return Err(self
                .place
                .error(format!("the chain selects nothing: add `events`, or raw items ({list})")));
        };
        Ok(Plan {
            chain: self.name.into(),
            dialect: self.dialect,
            range: BlockRange { from: from.min(chain_range.last()), to: chain_range.to },
            finalized_only: spec.finalized_only || self.place.key("files").is_map(),
            tables: tables.all,
            abi_types: tables.abi_types,
            member_paths: tables.member_paths,
            optional_tables: tables.optional,
            raw,
            decoded,
            reads,
        })
    }
}
