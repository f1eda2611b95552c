//! `squid migrate`.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{invocation::Invocation, output};
use crate::{
    manifest::Chain,
    sink::{Definition, Risk, Sink},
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
    /// Let handlers fetch the pages that failed once more, and rebuild the entities
    #[arg(long, conflicts_with = "dry_run")]
    refetch: bool,
}

pub async fn run(invocation: &Invocation<'_>, arguments: Arguments) -> Result<()> {
    let chains = migratable(invocation)?;
    if chains.is_empty() {
        return output::line("Nothing to do: files need no migration.");
    }
    super::handlers::prepare_rebuild(invocation)?;
    let (mut shown, mut lossy) = (vec![], false);
    for Migratable { chain: Chain { name, .. }, sink, definition } in &chains {
        let mut steps = sink.migration(definition).await?;
        // What chains share is made once.
        steps.retain(|step| step.sql.is_empty() || !shown.contains(step));
        output::line(
            format!("Chain {name}: {}", if steps.is_empty() { "nothing to change." } else { "" })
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
    for Migratable { sink, definition, .. } in &chains {
        sink.migrate(definition, if lossy { Risk::Lossy } else { Risk::Deliberate }).await?;
    }
    for Migratable { chain: Chain { name, .. }, sink, .. } in
        chains.iter().filter(|_| arguments.refetch)
    {
        output::line(format!(
            "Chain {name}: {} failed pages are fetched again.",
            sink.forget_failed_pages().await?
        ))?;
    }
    for chain in chains.iter().unique_by(|chain| &chain.definition.schema) {
        chain.sink.do_chores().await?;
    }
    if shown.is_empty() { Ok(()) } else { output::line("Done.") }
}

struct Migratable<'a> {
    chain: Chain<'a>,
    sink: Box<dyn Sink>,
    definition: Definition,
}

/// The chains whose sinks can migrate.
fn migratable<'a>(invocation: &'a Invocation<'_>) -> Result<Vec<Migratable<'a>>> {
    let mut found = vec![];
    for chain in invocation.chains()? {
        let (plan, sink) = (chain.plan()?, invocation.sink(&chain)?);
        if sink.abilities().gaps {
            found.push(Migratable { definition: chain.definition(&plan)?, chain, sink });
        }
    }
    check_together(found.iter().map(|it| (&it.chain, &it.definition)))?;
    Ok(found)
}

/// Chains that share a schema must agree on what is in it.
pub fn check_together<'a>(
    chains: impl Iterator<Item = (&'a Chain<'a>, &'a Definition)>,
) -> Result<()> {
    for [(other, theirs), (chain, definition)] in chains.array_combinations() {
        chain.check_sharing(definition, other.name, theirs)?;
        if let Some(name) = definition.rival_routine(theirs) {
            bail!(
                "the mappings of chains {} and {} define `{name}` differently in one schema: rename one",
                other.name,
                chain.name
            );
        }
    }
    Ok(())
}
