//! Blocks that a reorg may undo. Their rows are never changed: the state names the eras that count,
//! and rows of any other stay unseen until their partition is dropped.

use anyhow::Result;
use itertools::Itertools;

use super::{
    client::{LONG, cell},
    ddl::{BLOCKS, ERA, FINAL, TIP, TIP_PARTITION, column_list, key_list},
    load::Load,
    native::Block,
    state::{Era, Pending, Span, Work},
    store::{Store, several_at_once},
    text::literal,
    types::{Scalar, Type},
};
use crate::{
    model::{
        BlockRef,
        table::{ColumnType, RowKind, Rows, Table},
    },
    sink::holdings::Holdings,
};

fn condition(eras: &[Era]) -> String {
    let each = eras.iter().map(|era| format!("({ERA} = {} and {})", era.id, era.span.sql()));
    each.chain(["0".into()]).join(" or ")
}

fn hashes(blocks: &[BlockRef]) -> Result<Block> {
    let (mut table, mut rows) = (Table::new(BLOCKS, RowKind::Raw, ""), Rows::default());
    table.push_key("hash", ColumnType::Code);
    for block in blocks {
        rows.push(&table, "", block.number, |row| {
            row.text(&block.hash);
            anyhow::Ok(())
        })?;
    }
    let mut block =
        Block::of(&table, &[Scalar::String, Scalar::UInt64, Scalar::String].map(Type::plain));
    block.push(&table, &rows).map(|()| block)
}

impl Store {
    /// `era` is absent where only the finalized mark has moved.
    pub async fn write_tip(&self, era: Option<Era>, mut load: Load) -> Result<()> {
        if let Some(era) = era {
            let blocks = load.tables.drain(..).chain([(BLOCKS.into(), hashes(&load.blocks)?)]);
            let tagged = blocks.map(|(name, block)| (name, block.with_constant(ERA, era.id)));
            self.insert(tagged.collect(), fastrand::u64(..)).await?;
        }
        self.commit(|state| {
            era.inspect(|&era| state.extend_tip(era));
            state.learn(load.identity.as_ref(), load.finalized.as_ref());
        })
        .await
    }

    /// The blocks of the tip's tables, in order.
    pub async fn branch(&self) -> Result<Vec<BlockRef>> {
        let (table, live) = (self.client().table(BLOCKS), condition(&self.journal.state().tip));
        let select = format!("select block_number, hash from {table} where {live} order by 1");
        let rows = self.client().rows(&select, LONG).await?;
        rows.iter().map(|row| Ok(BlockRef { number: cell(row, 0)?, hash: cell(row, 1)? })).collect()
    }

    /// The blocks of the tip's tables that have become final.
    pub fn unsettled(&self) -> Option<Span> {
        let state = self.journal.state();
        let span = Span { from: state.tip.first()?.span.from, last: state.height()? };
        span.within(Span { from: 0, last: state.finalized()?.number })
    }

    pub async fn settle(&self) -> Result<()> {
        match self.unsettled() {
            Some(span) => self.settle_span(span).await,
            None => Ok(()),
        }
    }

    /// For when a later block is final.
    pub async fn settle_all(&self) -> Result<()> {
        let tip = self.journal.state().tip;
        let Some((first, last)) = tip.first().zip(tip.last()) else { return Ok(()) };
        let head = self.branch().await?.pop();
        self.commit(|state| state.learn(None, head.as_ref())).await?;
        self.settle_span(Span { from: first.span.from, last: last.span.last }).await
    }

    async fn settle_span(&self, span: Span) -> Result<()> {
        while !self.journal.state().eras(span).is_empty() {
            self.copy(Pending { id: fastrand::u64(..), span, work: Work::Settle }, false).await?;
        }
        Ok(())
    }

    /// A table that has left the manifest may still have rows to settle, unless it was dropped.
    async fn with_tips(&self) -> Result<Vec<&Table>> {
        let Holdings { definition, retired_tables, .. } = &self.holdings;
        let mut tables = definition.tables.iter().collect_vec();
        if !retired_tables.is_empty() {
            let catalog = self.client().catalog().await?;
            let is_there = |table: &&Table| {
                [TIP, FINAL].iter().all(|it| catalog.contains_key(&format!("{it}{}", table.name)))
            };
            tables.extend(retired_tables.iter().filter(is_there));
        }
        Ok(tables)
    }

    /// Copies final rows to the final tables. See [`Store::write`].
    pub async fn copy(&self, write: Pending, is_repeat: bool) -> Result<()> {
        let (client, tables) = (self.client(), self.with_tips().await?);
        let (live, token) =
            (condition(&self.journal.state().eras(write.span)), write.id.to_string());
        let [from, into] = [TIP, FINAL]
            .map(|prefix| tables.iter().map(|it| format!("{prefix}{}", it.name)).collect_vec());
        let counts = self.counts(&from, &live).await?;
        let mut statements = vec![];
        for at in counts.iter().positions(|&rows| rows > 0) {
            let (columns, key) = (column_list(tables[at]), key_list(tables[at]));
            let [from, into] = [&from[at], &into[at]].map(|name| client.table(name));
            statements.push(format!(
                "insert into {into} ({columns}) select {columns} from {from} where {live} order \
                 by {key}"
            ));
        }
        if !is_repeat && !statements.is_empty() {
            self.commit(|state| state.begin(&write)).await?;
        }
        several_at_once(statements.iter().map(|sql| client.copy(sql, &token)).collect()).await?;
        if is_repeat && !self.holds(&write, into.into_iter().zip(counts).collect()).await? {
            return self.give_up_on(write).await;
        }
        self.commit(|state| state.end(&write)).await
    }

    /// The first partition of the tip's tables that is kept. One more than is needed stays, for
    /// queries that have just read an earlier state.
    pub fn oldest_partition(&self) -> u64 {
        (self.journal.state().settled() / TIP_PARTITION).saturating_sub(1)
    }

    pub async fn sweep(&self) -> Result<()> {
        let old = format!("block_number < {}", self.oldest_partition() * TIP_PARTITION);
        let tables = self.with_tips().await?.into_iter().map(|it| format!("{TIP}{}", it.name));
        for name in tables.chain([BLOCKS.into()]).collect_vec() {
            let table = self.client().table(&name);
            let select = format!("select distinct _partition_id from {table} where {old}");
            for row in self.client().rows(&select, LONG).await? {
                let id = literal(&cell::<String>(&row, 0)?);
                self.client().run(&format!("alter table {table} drop partition id {id}")).await?;
            }
        }
        Ok(())
    }
}
