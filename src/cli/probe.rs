//! `squid probe`.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{
    block_number,
    invocation::{Invocation, open_sources},
    output,
    output::or_dash,
};
use crate::{
    model::BlockRange,
    probe::{Diagnosis, Parity, Report, probe},
    source::rpc::Overrides,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  squid probe\n  squid probe --chain eth --blocks \
                        19_000_000..19_000_100 --json")]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The blocks on which to compare the sources, both inclusive
    #[arg(long, value_name = "A..B", value_parser = block_range)]
    blocks: Option<BlockRange>,
}

fn block_range(text: &str) -> Result<BlockRange, String> {
    let (from, to) = text.split_once("..").unwrap_or((text, text));
    let (from, to) = (block_number(from)?, block_number(to.trim_start_matches('='))?);
    if from <= to {
        Ok(BlockRange { from, to: Some(to) })
    } else {
        Err("write the lower block first".into())
    }
}

pub async fn run(invocation: &Invocation<'_>, arguments: Arguments) -> Result<()> {
    let mut chains = vec![];
    for chain in invocation.chains()? {
        chains.push((chain.plan()?, open_sources(&chain)?));
    }
    let reports = futures_util::future::join_all(
        chains.iter().map(|(plan, sources)| probe(plan, sources, arguments.blocks)),
    )
    .await;
    let failed = reports.iter().filter(|report| !report.ok).map(|report| &report.chain).join(", ");
    output::report(match arguments.json {
        true => serde_json::to_string_pretty(
            &serde_json::json!({"ok": failed.is_empty(), "chains": reports}),
        )?,
        false => reports.iter().map(render).join("\n\n"),
    })?;
    ensure!(
        failed.is_empty(),
        "not every source of {failed} can serve the manifest and agrees with the others"
    );
    Ok(())
}

fn render(Report { chain, sources, parity, .. }: &Report) -> String {
    fn yes(answer: Option<bool>) -> String {
        or_dash(answer.map(|yes| if yes { "yes" } else { "NO" }))
    }
    type Reading = fn(&Diagnosis) -> String;
    let fixed: [(&str, Reading); 8] = [
        ("reachable", |found| yes(Some(found.reachable))),
        ("latency", |found| or_dash(found.latency_ms.map(|ms| format!("{ms} ms")))),
        ("chain id", |found| or_dash(found.chain_id)),
        ("head", |found| or_dash(found.head)),
        ("finalized head", |found| or_dash(found.finalized_head)),
        ("lag", |found| or_dash(found.lag)),
        ("serves the start", |found| yes(found.serves_start)),
        ("serves the tip", |found| yes(found.serves_tip)),
    ];
    let mut rows = fixed
        .map(|(label, value)| {
            std::iter::once(label.into()).chain(sources.iter().map(value)).collect_vec()
        })
        .to_vec();
    for label in sources
        .iter()
        .flat_map(|found| found.details.keys())
        .unique()
        .filter(|label| ![Overrides::PROPOSED, Overrides::FORECAST].contains(&label.as_str()))
    {
        // A list takes a line for each item, so that the columns stay narrow.
        let values = sources
            .iter()
            .map(|found| {
                found
                    .details
                    .get(label)
                    .map_or(vec!["-"], |value| value.split_inclusive(", ").collect())
            })
            .collect_vec();
        for line in 0..values.iter().map(Vec::len).max().unwrap_or(0) {
            let cells =
                values.iter().map(|items| items.get(line).map_or("", |item| item.trim_end()));
            rows.push(
                std::iter::once(if line == 0 { label.as_str() } else { "" })
                    .chain(cells)
                    .map(String::from)
                    .collect(),
            );
        }
    }
    let table = output::table(
        std::iter::once(format!("chain {chain}"))
            .chain(sources.iter().map(|found| found.name.clone())),
        rows,
    );
    let problems = sources.iter().flat_map(|found| {
        found.problems.iter().map(|problem| {
            format!(
                "{} failed {}: {}\n  Remedy: {}.\n",
                found.name, problem.during, problem.cause, problem.remedy
            )
        })
    });
    // SourceStatus the table, whose borders would be copied too.
    let overrides = sources.iter().filter_map(|found| {
        let settings = found.details.get(Overrides::PROPOSED)?;
        Some(format!(
            "{} has no preset. To pin its checks, paste this into the source:\n  {settings}\n",
            found.name
        ))
    });
    let forecasts = sources.iter().filter_map(|found| {
        Some(format!("From {}, {}.\n", found.name, found.details.get(Overrides::FORECAST)?))
    });
    let misfits =
        parity.misfits.iter().map(|(table, count)| format!("{count} for {table}")).join(", ");
    let misfits = (!misfits.is_empty())
        .then(|| format!("Items that do not fit their ABI or IDL: {misfits}.\n"));
    format!(
        "{table}\n\n{}Parity: {}.",
        problems.chain(overrides).chain(forecasts).chain(misfits).format(""),
        verdict(parity)
    )
}

fn verdict(Parity { sample, compared, rows, difference, .. }: &Parity) -> String {
    let blocks =
        sample.iter().map(|range| [range.from, range.last()].iter().dedup().join("..")).join(", ");
    match (difference, compared.as_slice()) {
        (Some(difference), _) => format!("the sources DIFFER at {difference}"),
        (None, _) if sample.is_empty() || compared.is_empty() => {
            "no finalized block of the range could be compared".into()
        }
        (None, [only]) => {
            format!(
                "only {only} gave its {rows} rows of blocks {blocks}, so there is nothing to \
                 compare"
            )
        }
        (None, all) => format!("{} agree on {rows} rows of blocks {blocks}", all.join(" and ")),
    }
}
