//! `squid status`.

use anyhow::Result;
use itertools::Itertools;

use super::{
    invocation::Invocation,
    output::{self, or_dash},
    stream,
};
use crate::{sink::Status, stream::StreamStatus};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation<'_>, arguments: Arguments) -> Result<()> {
    let (mut statuses, mut streams, mut servers) = (vec![], vec![], vec![]);
    for chain in invocation.chains()? {
        let sink = invocation.sink(&chain)?;
        servers.extend(sink.server());
        statuses.push(sink.status(chain.plan().map(|plan| plan.range).map_err(Into::into)).await?);
        streams.push(stream::statuses(invocation, &chain).await?);
    }
    let database = (!servers.is_empty()).then(|| servers.iter().unique().join(", "));
    if arguments.json {
        let mut json = serde_json::json!({"database": database, "chains": statuses});
        for (at, streams) in streams.iter().enumerate() {
            json["chains"][at]["streams"] = serde_json::json!(streams);
        }
        return output::report(serde_json::to_string_pretty(&json)?);
    }
    database.iter().try_for_each(|database| output::line(format!("Database: {database}\n")))?;
    let header =
        ["chain", "where", "state", "block", "finalized", "head", "source"].map(String::from);
    let row = |status: &Status| {
        let numbers = [status.height, status.finalized_height, status.head].map(or_dash);
        [status.chain.clone(), status.location.clone(), status.state.into()]
            .into_iter()
            .chain(numbers)
            .chain([or_dash(status.source.as_ref())])
            .collect()
    };
    output::report(output::table(header, statuses.iter().map(row)))?;
    statuses.iter().zip(&streams).try_for_each(|(status, streams)| {
        let open =
            status.open_chunk_height.map(|open| format!("the open chunk reaches block {open}"));
        status
            .notes()
            .into_iter()
            .chain(open)
            .chain(streams.iter().map(describe_stream))
            .try_for_each(|note| output::report(format!("{}: {note}", status.chain)))
    })
}

fn describe_stream(StreamStatus { name, next_block, lag_blocks, error }: &StreamStatus) -> String {
    let place = match next_block.zip(*lag_blocks) {
        None => "has not started".into(),
        Some((next, 0)) => format!("waits for block {next}"),
        Some((next, lag)) => format!("is {lag} blocks behind, at block {next}"),
    };
    format!(
        "stream {name} {place}{}",
        error.as_ref().map_or(String::new(), |why| format!(", and fails: {why}"))
    )
}
