//! `squid status`.

use anyhow::Result;

use super::{
    invocation::Invocation,
    observer::{Observer, Status},
    output,
    output::or_dash,
};
use crate::manifest::Destination;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation<'_>, arguments: Arguments) -> Result<()> {
    let (mut observer, mut statuses, mut database) = (Observer::new(invocation), vec![], None);
    for chain in invocation.chains()? {
        if let Destination::Postgres(_) = chain.destination()? {
            database = Some(invocation.database()?.describe());
        }
        statuses.push(observer.look(&chain).await?);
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
