//! The command line. Each subcommand has a file: arguments in, report out.

mod child;
mod consent;
mod dev;
mod handlers;
mod indexer;
mod init;
mod invocation;
mod latest;
mod migrate;
mod output;
mod probe;
mod process;
mod rollback;
mod run;
mod serve;
mod sql;
mod status;
mod stream;
mod test;

use std::{io, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::{
    invocation::{Invocation, Usage},
    latest::Unstarted,
};
use crate::{
    manifest::{ManifestError, fixture_schema, json_schema},
    sink::describe,
    support::{logging, logging::LogFormat, tls},
};

const EXAMPLES: &str = "\
Examples:
  squid init --template erc20 --address 0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48
  squid dev
  squid sql 'select count(*) from transfers'
  squid process --manifest squid.yaml --chain eth

Exit codes: 2 for a wrong command line or manifest, 1 for any other failure.";

/// Indexes blockchains into Postgres, ClickHouse or files, from a YAML manifest.
#[derive(Parser)]
#[command(name = "squid", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
struct Options {
    /// The manifest
    #[arg(short, long, global = true, default_value = "squid.yaml", value_name = "FILE")]
    manifest: PathBuf,
    /// One chain of the manifest, in place of all
    #[arg(short, long, global = true, value_name = "NAME")]
    chain: Option<String>,
    /// How logs are written to stderr. RUST_LOG sets their level
    #[arg(long, global = true, default_value = "text", value_name = "FORMAT", ignore_case = true)]
    log_format: LogFormat,
    /// Started by `squid run`, and to end with it
    #[arg(long, global = true, hide = true)]
    supervised: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Write a working manifest for a contract
    Init(Box<init::Arguments>),
    /// Index one chain: resume, then follow the tip
    Process(process::Arguments),
    /// Index every chain and serve the API, each in a process of its own
    Run,
    /// As `run`, and migrate and rebuild whenever a file is saved
    Dev,
    /// Run the fixtures in tests/ against a scratch database
    Test(test::Arguments),
    /// Serve the GraphQL API
    Serve,
    /// Query the database
    Sql(sql::Arguments),
    /// Show each chain's position, and where the database is
    Status(status::Arguments),
    /// Diagnose every source, and compare their answers
    Probe(probe::Arguments),
    /// Show and apply what the manifest changes in the database
    Migrate(migrate::Arguments),
    /// Drop a chain's rows above a block, even a final one
    Rollback(rollback::Arguments),
    /// Move a stream's cursor, to send blocks again or to skip some
    Stream(stream::Arguments),
    /// Print the manifest's JSON Schema, for editors
    Schema {
        /// That of fixtures
        #[arg(long)]
        fixture: bool,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  squid completions bash > \
                            ~/.local/share/bash-completion/completions/squid")]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    let talkative = if matches!(command, Command::Test(_)) { "squid::handlers" } else { "squid" };
    logging::start(options.log_format, talkative);
    tls::install();
    let error = match execute(command, &options) {
        Ok(code) => return code,
        Err(error) if error.is::<output::Closed>() => return ExitCode::SUCCESS,
        Err(error) => error,
    };
    match options.log_format {
        LogFormat::Text => logging::print(&format!("error: {}\n", describe(&error))),
        LogFormat::Json => tracing::error!("{}", describe(&error)),
    }
    ExitCode::from(if error.is::<ManifestError>() || error.is::<Usage>() { 2 } else { 1 })
}

fn execute(command: Command, options: &Options) -> Result<ExitCode> {
    let done = match command {
        Command::Init(arguments) => init::run(&arguments, options),
        Command::Schema { fixture } => {
            let schema = if fixture { fixture_schema() } else { json_schema() };
            output::line(serde_json::to_string_pretty(&schema)?)
        }
        Command::Completions { shell } => {
            let mut script = vec![];
            clap_complete::generate(shell, &mut Cli::command(), "squid", &mut script);
            output::line(io::read_to_string(script.as_slice())?)
        }
        command => return Invocation::run(options, async |it| execute_on(it, command).await),
    };
    done.map(|()| ExitCode::SUCCESS)
}

/// The commands that read a manifest.
async fn execute_on(invocation: &Invocation<'_>, command: Command) -> Result<()> {
    match command {
        Command::Process(_) | Command::Run | Command::Migrate(_) | Command::Probe(_) => {
            latest::settle(invocation, Unstarted::AskForHead).await?;
        }
        // Without its sink or its plan, a status says as much as it can.
        Command::Status(_) => _ = latest::settle(invocation, Unstarted::Leave).await,
        _ => {}
    }
    match command {
        Command::Dev => dev::run(invocation).await,
        Command::Test(arguments) => test::run(invocation, arguments).await,
        Command::Process(arguments) => process::run(invocation, arguments).await,
        Command::Run => run::run(invocation).await,
        Command::Serve => serve::run(invocation).await,
        Command::Sql(arguments) => sql::run(invocation, arguments).await,
        Command::Status(arguments) => status::run(invocation, arguments).await,
        Command::Probe(arguments) => probe::run(invocation, arguments).await,
        Command::Migrate(arguments) => migrate::run(invocation, arguments).await,
        Command::Rollback(arguments) => rollback::run(invocation, arguments).await,
        Command::Stream(arguments) => stream::run(invocation, arguments).await,
        Command::Init(_) | Command::Schema { .. } | Command::Completions { .. } => {
            unreachable!("they have none")
        }
    }
}

/// A block number, as a manifest takes it.
fn block_number(text: &str) -> Result<u64, String> {
    crate::manifest::whole_number(text)
}
