//! `squid migrate`.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{output, session::Session};
use crate::{
    manifest::Destination,
    store::postgres::{self, Definition, Home, Risk},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  squid migrate --dry-run\n  squid migrate")]
pub struct Arguments {
    /// Show the plan and its SQL, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also take steps that delete stored rows
    #[arg(long)]
    allow_data_loss: bool,
}

pub async fn run(session: &Session<'_>, arguments: Arguments) -> Result<()> {
    let chains = definitions(session)?;
    if chains.is_empty() {
        return output::line("Nothing to do: files need no migration.");
    }
    let database = session.database()?;
    let (mut connection, mut shown, mut lossy) = (database.connect().await?, vec![], false);
    for (home, definition) in &chains {
        let mut steps = postgres::steps(&mut connection, home, definition).await?;
        // What chains share is made once.
        steps.retain(|step| step.sql.is_empty() || !shown.contains(step));
        output::line(
            format!("Chain {}: {}", home.chain, if steps.is_empty() { "nothing to change." } else { "" }).trim_end(),
        )?;
        for step in &steps {
            output::line(format!("  - {}{}", step.words, if step.risk == Risk::Lossy { " (LOSES DATA)" } else { "" }))?;
            for sql in step.sql.iter().filter(|_| arguments.dry_run) {
                output::line(format!(
                    "{};",
                    sql.trim_end().trim_end_matches(';').lines().map(|line| format!("      {line}")).join("\n")
                ))?;
            }
        }
        lossy |= steps.iter().any(|step| step.risk == Risk::Lossy);
        shown.extend(steps);
    }
    if arguments.dry_run {
        return Ok(());
    }
    if lossy && !arguments.allow_data_loss {
        bail!("nothing was changed, because this would lose data: change the manifest back, or add --allow-data-loss");
    }
    for (home, definition) in &chains {
        postgres::migrate(&mut connection, home, definition, if lossy { Risk::Lossy } else { Risk::Deliberate })
            .await?;
    }
    for schema in chains.iter().map(|(home, _)| &home.schema).unique() {
        postgres::settle(database, schema).await?;
    }
    match (shown.is_empty(), session.manifest.served(None)?.is_empty()) {
        (true, _) => Ok(()),
        (_, true) => output::line("Done."),
        _ => output::line("Done. A running API shows new tables and fields once it is restarted."),
    }
}

/// Of the chains that live in Postgres.
pub fn definitions(session: &Session<'_>) -> Result<Vec<(Home, Definition)>> {
    let mut found: Vec<(Home, Definition)> = vec![];
    for chain in session.chains()? {
        let plan = chain.plan()?;
        if let Destination::Postgres(home) = chain.destination()? {
            let definition = chain.definition(&plan, &home)?;
            chain.check_sharing(&definition, &found)?;
            if let Some((other, name)) =
                found.iter().find_map(|(other, theirs)| Some((other, definition.rival_routine(theirs)?)))
            {
                bail!(
                    "the mappings of chains {} and {} define `{name}` differently in one schema: rename one",
                    other.chain,
                    home.chain
                );
            }
            found.push((home, definition));
        }
    }
    Ok(found)
}
