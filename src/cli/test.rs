//! `squid test`.

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Result, bail, ensure};

use super::{
    block_number, handlers,
    invocation::{Invocation, Usage},
    output,
};
use crate::{
    fixture::{Difference, Mismatch, Recording, Testbed},
    model::BlockRange,
    sink::{
        describe,
        postgres::{DatabaseSettings, Isolation, Scratch, Server},
    },
};

const MOST_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  squid test\n  squid test tests/burn.yaml\n  squid test --record 19_000_000..19_000_005"
)]
pub struct Arguments {
    /// The fixtures to run, in place of all in tests/
    #[arg(value_name = "FILE", conflicts_with = "record")]
    files: Vec<PathBuf>,
    /// Write a fixture from the stored rows of these blocks
    #[arg(long, value_name = "A..B", value_parser = block_range)]
    record: Option<BlockRange>,
    /// A Postgres on which to make the scratch database, in place of the embedded one
    #[arg(long, value_name = "URL")]
    server: Option<String>,
}

fn block_range(text: &str) -> Result<BlockRange, String> {
    let (from, to) = text.split_once("..").unwrap_or((text, text));
    let (from, to) = (block_number(from)?, block_number(to)?);
    (from <= to)
        .then_some(BlockRange { from, to: Some(to) })
        .ok_or("put the lower block first".into())
}

pub async fn run(
    invocation: &Invocation<'_>,
    Arguments { files, record, server }: Arguments,
) -> Result<()> {
    let manifest = &invocation.manifest;
    let files = if files.is_empty() { manifest.fixture_paths() } else { files };
    if files.is_empty() && record.is_none() {
        bail!(Usage(format!(
            "there is no fixture in {}: write one as docs/testing.md shows, or run `squid test --record A..B`",
            manifest.fixture_folder().display()
        )));
    }
    invocation.chains()?;
    handlers::declare(manifest)?;
    let server = match server {
        Some(url) => Server::external(&url),
        None => manifest.embedded().ok_or("SQUID_NO_EMBEDDED is set: add --server URL".into()),
    };
    let host = invocation
        .open(DatabaseSettings { server: server.map_err(Usage)?, isolation: Isolation::default() });
    let testbed =
        Testbed { setup: manifest.fixture_setup()?, scratch: Scratch::create(&host).await? };
    let outcome = match record {
        Some(range) => write_fixture(invocation, &testbed, range).await,
        None => run_all(invocation, &testbed, &files).await,
    };
    outcome.and(testbed.scratch.remove().await)
}

async fn run_all(invocation: &Invocation<'_>, testbed: &Testbed, files: &[PathBuf]) -> Result<()> {
    let (mut subjects, mut passed, mut failed) = (HashMap::new(), 0, 0);
    for path in files {
        let chain = invocation
            .manifest
            .load_fixture(path)
            .and_then(|file| Ok((file.chain(&invocation.manifest)?, file)));
        let verdict = match chain {
            Ok((chain, _))
                if invocation.options.chain.as_ref().is_some_and(|it| it != chain.name) =>
            {
                continue;
            }
            Ok((chain, file)) => {
                // A mistake in the project would fail every fixture.
                if !subjects.contains_key(chain.name) {
                    subjects.insert(chain.name, chain.subject()?);
                }
                let subject = &subjects[chain.name];
                async { testbed.check(subject, &file.read(subject)?).await }.await
            }
            Err(error) => Err(error.into()),
        };
        match verdict.map_or_else(|error| Some(describe(&error)), |mismatch| mismatch.map(table)) {
            None => {
                passed += 1;
                output::line(format!("ok    {}", path.display()))?;
            }
            Some(why) => {
                failed += 1;
                output::report(format!("FAIL  {}\n{why}\n", path.display()))?;
            }
        }
    }
    if failed > 0 {
        bail!("{failed} of {} fixtures failed", passed + failed);
    }
    ensure!(passed > 0, "no fixture is of that chain");
    output::line(format!("{passed} passed."))
}

fn table(Mismatch { sides, differences }: Mismatch) -> String {
    let header = ["entity", "id", "column"].into_iter().chain(sides).map(String::from);
    let hidden = differences.len().saturating_sub(MOST_SHOWN);
    let row = |Difference { table, id, column, values: [one, other] }| {
        vec![table, id, column, one, other]
    };
    let table = output::table(header, differences.into_iter().take(MOST_SHOWN).map(row));
    if hidden == 0 { table } else { format!("{table}\nand {hidden} more") }
}

async fn write_fixture(
    invocation: &Invocation<'_>,
    testbed: &Testbed,
    range: BlockRange,
) -> Result<()> {
    let (manifest, chain) = (&invocation.manifest, invocation.chain()?);
    let (subject, folder) = (chain.subject()?, manifest.fixture_folder());
    let name = format!("{}-{}-{}.yaml", chain.name.replace('/', "-"), range.from, range.last());
    let path = folder.join(name);
    let parse = |text: &str| Ok(manifest.parse_fixture(&path, text.into())?.read(&subject)?);
    let recording = Recording { subject: &subject, project: invocation.database()?, range };
    output::create(&path, &recording.write(testbed, parse).await?)?;
    output::line(format!(
        "Wrote {}. It expects what the code gives now, so read its `expect`.",
        path.display()
    ))
}
