//! `squid migrate`.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{invocation::Invocation, output};
use crate::{
    manifest::Destination,
    sink::{
        Definition, postgres,
        postgres::{ChainSchemas, Risk},
    },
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

pub async fn run(invocation: &Invocation<'_>, arguments: Arguments) -> Result<()> {
    let chains = definitions(invocation)?;
    if chains.is_empty() {
        return output::line("Nothing to do: files need no migration.");
    }
    let database = invocation.database()?;
    let (mut connection, mut shown, mut lossy) = (database.connect().await?, vec![], false);
    for (schemas, definition) in &chains {
        let mut steps = postgres::steps(&mut connection, schemas, definition).await?;
        // What chains share is made once.
        steps.retain(|step| step.sql.is_empty() || !shown.contains(step));
        output::line(
            format!(
                "Chain {}: {}",
                schemas.chain,
                if steps.is_empty() { "nothing to change." } else { "" }
            )
            .trim_end(),
        )?;
        for step in &steps {
            output::line(format!(
                "  - {}{}",
                step.words,
                if step.risk == Risk::Lossy { " (LOSES DATA)" } else { "" }
            ))?;
            for sql in step.sql.iter().filter(|_| arguments.dry_run) {
                output::line(format!(
                    "{};",
                    sql.trim_end()
                        .trim_end_matches(';')
                        .lines()
                        .map(|line| format!("      {line}"))
                        .join("\n")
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
        bail!(
            "nothing was changed, because this would lose data: change the manifest back, or add \
             --allow-data-loss"
        );
    }
    for (schemas, definition) in &chains {
        postgres::migrate(
            &mut connection,
            schemas,
            definition,
            if lossy { Risk::Lossy } else { Risk::Deliberate },
        )
        .await?;
    }
    for schema in chains.iter().map(|(schemas, _)| &schemas.schema).unique() {
        postgres::rebuild_and_index(database, schema).await?;
    }
    match (shown.is_empty(), invocation.manifest.served(None)?.is_empty()) {
        (true, _) => Ok(()),
        (_, true) => output::line("Done."),
        _ => output::line("Done. A running API shows new tables and fields once it is restarted."),
    }
}

/// Of the chains that live in Postgres.
pub fn definitions(invocation: &Invocation<'_>) -> Result<Vec<(ChainSchemas, Definition)>> {
    let mut found: Vec<(ChainSchemas, Definition)> = vec![];
    for chain in invocation.chains()? {
        let plan = chain.plan()?;
        if let Destination::Postgres(schemas) = chain.destination()? {
            let definition = chain.definition(&plan, &schemas)?;
            chain.check_sharing(&definition, &found)?;
            if let Some((other, name)) = found
                .iter()
                .find_map(|(other, theirs)| Some((other, definition.rival_routine(theirs)?)))
            {
                bail!(
                    "the mappings of chains {} and {} define `{name}` differently in one schema: \
                     rename one",
                    other.chain,
                    schemas.chain
                );
            }
            found.push((schemas, definition));
        }
    }
    Ok(found)
}
