//! Whether the sources give the same rows for the same finalized blocks.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all};
use itertools::{EitherOrBoth, Itertools};
use serde::Serialize;
use serde_json::Value;

use super::{Diagnosis, fetch, stream};
use crate::{
    chain::{Block, Decoder, Plan, Query},
    model::{
        BlockRange, BlockRef,
        table::{Cell, ColumnType, Row, Rows, Table},
    },
    source::NamedSource,
    support::json::excerpt,
};

const LATEST_BLOCKS: u64 = 10;
const MATCHING_BLOCKS: usize = 5;
/// How far back, and for how long, to look for blocks with matches.
const SEARCH: [u64; 2] = [1000, 1_000_000];
const SEARCH_TIME: Duration = Duration::from_secs(4);
/// The sample is compared in pieces, so that its size does not matter to memory.
const PIECE: u64 = 50;

#[derive(Default, Serialize)]
pub struct Parity {
    pub sample: Vec<BlockRange>,
    /// The sources that delivered all of it.
    pub compared: Vec<String>,
    pub rows: usize,
    /// By table, the items that matched but could not be decoded.
    pub misfits: BTreeMap<String, usize>,
    pub difference: Option<String>,
}

struct Answer {
    blocks: Vec<BlockRef>,
    rows: Vec<Rows>,
    /// The table of each.
    misfits: Vec<usize>,
}

pub async fn compare(
    plan: &Plan,
    sources: &[NamedSource],
    diagnoses: &mut [Diagnosis],
    chosen: Option<BlockRange>,
) -> Parity {
    let mut plan = plan.clone();
    // Which contracts a factory has announced is not known here, so all count.
    let of_strangers = plan
        .decoded
        .iter_mut()
        .filter_map(|decoded| decoded.follow.take().map(|_| decoded.table))
        .collect_vec();
    let (query, plan) = (Arc::new(plan.query()), Arc::new(plan));
    let mut able: Vec<_> =
        sources.iter().zip(diagnoses).filter(|(_, found)| found.serves_tip == Some(true)).collect();
    let finalized = able.iter().filter_map(|(_, found)| found.finalized_head).min();
    let sample = match (
        chosen,
        finalized.and_then(|last| plan.range.intersect(BlockRange { from: 0, to: Some(last) })),
    ) {
        (Some(chosen), _) => vec![chosen],
        (None, Some(stored)) => choose(able[0].0, &plan, &query, stored).await,
        (None, None) => vec![],
    };
    let mut parity = Parity { sample: sample.clone(), ..Parity::default() };
    let pieces = |range: BlockRange| {
        (range.from..=range.last())
            .step_by(PIECE as usize)
            .map(move |from| BlockRange { from, to: Some(range.last().min(from + PIECE - 1)) })
    };
    for piece in sample.into_iter().flat_map(pieces) {
        let fetched =
            join_all(able.iter().map(|(named, found)| fetch(named, found.head, &query, piece)))
                .await;
        let (mut fetched, mut answers) = (fetched.into_iter(), vec![]);
        able.retain_mut(|(named, found)| {
            let blocks = fetched.next().and_then(|blocks| {
                found.note(format!("fetching blocks {} to {}", piece.from, piece.last()), blocks)
            });
            blocks
                .map(|blocks| answers.push((named.name.clone(), decode(&plan, &blocks))))
                .is_some()
        });
        let Some(((first, reference), others)) = answers.split_first() else { break };
        let fitting = plan.tables.iter().zip(&reference.rows).filter(|(it, _)| !it.holds_misfits());
        parity.rows += fitting.map(|(_, rows)| rows.len()).sum::<usize>();
        for &table in reference.misfits.iter().filter(|table| !of_strangers.contains(table)) {
            *parity.misfits.entry(plan.tables[table].name.clone()).or_default() += 1;
        }
        parity.difference = others
            .iter()
            .find_map(|(other, answer)| difference(&plan, [first, other], [reference, answer]));
        if parity.difference.is_some() {
            break;
        }
    }
    Parity { compared: able.iter().map(|(named, _)| named.name.clone()).collect(), ..parity }
}

/// The latest blocks of a range, and a few earlier ones that have matches.
async fn choose(
    source: &NamedSource,
    plan: &Arc<Plan>,
    query: &Arc<Query>,
    stored: BlockRange,
) -> Vec<BlockRange> {
    let back = |count: u64| (stored.last() + 1).saturating_sub(count).max(stored.from);
    let (latest, mut matching) = (back(LATEST_BLOCKS), vec![]);
    for from in SEARCH.map(back).into_iter().dedup().filter(|&from| from < latest) {
        let mut batches = stream(source, query, BlockRange { from, to: Some(latest - 1) });
        let search = async {
            while let Some(Ok(blocks)) =
                batches.next().await.filter(|_| matching.len() < MATCHING_BLOCKS)
            {
                let has_rows = |block: &&Block| {
                    decode(plan, std::slice::from_ref(block))
                        .rows
                        .iter()
                        .any(|rows| !rows.is_empty())
                };
                matching.extend(
                    blocks
                        .iter()
                        .filter(has_rows)
                        .take(MATCHING_BLOCKS - matching.len())
                        .map(|block| block.id.number),
                );
            }
        };
        if tokio::time::timeout(SEARCH_TIME, search).await.is_err() || !matching.is_empty() {
            break;
        }
    }
    let ranges = matching
        .into_iter()
        .map(|number| BlockRange { from: number, to: Some(number) })
        .chain([BlockRange { from: latest, ..stored }]);
    ranges
        .coalesce(|a, b| {
            if a.last() + 1 == b.from { Ok(BlockRange { to: b.to, ..a }) } else { Err((a, b)) }
        })
        .collect()
}

fn decode(plan: &Arc<Plan>, blocks: &[Block]) -> Answer {
    let (mut decoder, mut rows) =
        (Decoder::new(plan.clone(), Default::default()), vec![Rows::default(); plan.tables.len()]);
    let mut misfits = vec![];
    blocks
        .iter()
        .for_each(|block| decoder.decode(block, &mut rows, |table, _| misfits.push(table)));
    Answer { blocks: blocks.iter().map(|block| block.id.clone()).collect(), rows, misfits }
}

fn difference(
    plan: &Plan,
    [one, other]: [&String; 2],
    [ours, theirs]: [&Answer; 2],
) -> Option<String> {
    let same_number = ours.blocks.iter().filter_map(|block| {
        Some((block, theirs.blocks.iter().find(|their| their.number == block.number)?))
    });
    if let Some((ours, theirs)) = same_number.into_iter().find(|(ours, theirs)| ours != theirs) {
        return Some(format!(
            "block {}: {one} has {}, and {other} has {}, so they are on different chains",
            ours.number, ours.hash, theirs.hash
        ));
    }
    plan.tables.iter().zip(ours.rows.iter().zip(&theirs.rows)).find_map(
        |(table, (ours, theirs))| {
            // Sources need not agree on the order of a block's items.
            let sorted = |rows| {
                Rows::iter(rows).map(|row| (key(table, row), row)).sorted_by(|a, b| a.0.cmp(&b.0))
            };
            sorted(ours).merge_join_by(sorted(theirs), |a, b| a.0.cmp(&b.0)).find_map(|pair| {
                match pair {
                    EitherOrBoth::Left((key, _)) => Some(format!(
                        "{} ({}): {one} has this row, and {other} does not",
                        table.name, key.1
                    )),
                    EitherOrBoth::Right((key, _)) => Some(format!(
                        "{} ({}): {other} has this row, and {one} does not",
                        table.name, key.1
                    )),
                    EitherOrBoth::Both((key, ours), (_, theirs)) => {
                        let mut cells =
                            table.columns.iter().zip(ours.cells(table).zip(theirs.cells(table)));
                        let (column, (ours, theirs)) = cells
                            .find(|(column, (ours, theirs))| !is_same(column.ty, ours, theirs))?;
                        let [ours, theirs] = [ours, theirs].map(|cell| excerpt(&cell.to_string()));
                        Some(format!(
                            "{}.{} ({}): {one} has {ours}, and {other} has {theirs}",
                            table.name, column.name, key.1
                        ))
                    }
                }
            })
        },
    )
}

fn key(table: &Table, row: Row<'_>) -> (Option<u64>, String) {
    let cells = table
        .columns
        .iter()
        .zip(row.cells(table))
        .skip(1)
        .filter(|(column, _)| table.key.contains(&column.name));
    (row.block_number(), cells.map(|(column, cell)| format!("{} {cell}", column.name)).join(", "))
}

fn is_same(ty: ColumnType, ours: &Cell<'_>, theirs: &Cell<'_>) -> bool {
    let json = |cell: &Cell<'_>| serde_json::from_str::<Value>(&cell.to_string()).ok();
    ours == theirs || (ty == ColumnType::Json && json(ours) == json(theirs))
}
