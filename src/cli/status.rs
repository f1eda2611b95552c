//! `squid status`.

use anyhow::Result;

use super::{
    invocation::Invocation,
    output::{self, or_dash},
};
use crate::sink::Status;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation<'_>, arguments: Arguments) -> Result<()> {
    let (mut statuses, mut database) = (vec![], None);
    for chain in invocation.chains()? {
        let sink = invocation.sink(&chain)?;
        database = sink.server().or(database);
        statuses.push(sink.status(chain.plan().map(|plan| plan.range).map_err(Into::into)).await?);
    }
    if arguments.json {
        return output::report(serde_json::to_string_pretty(
            &serde_json::json!({"database": database, "chains": statuses}),
        )?);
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
    statuses.iter().try_for_each(|status| {
        let open =
            status.open_chunk_height.map(|open| format!("the open chunk reaches block {open}"));
        status
            .notes()
            .into_iter()
            .chain(open)
            .try_for_each(|note| output::report(format!("{}: {note}", status.chain)))
    })
}
