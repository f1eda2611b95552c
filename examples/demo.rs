//! A Portal outage, the failover, a reorg and the way back, on a simulated chain: `cargo run
//! --release --example demo`.

#[path = "../tests/sim/mod.rs"]
mod sim;

use std::{
    env, fs,
    process::{Command, ExitCode, Stdio},
    thread::sleep,
    time::Duration,
};

use anyhow::{Result, ensure};
use sim::{Chain, Fault, Server};

const BLOCK_TIME: Duration = Duration::from_millis(500);
/// So that the way back takes seconds, and not most of a minute.
const QUICK_POLICY: &str = "    policy: {cooldownMs: 3000, headTtlMs: 1000}\n";
const ROWS: &str = r#"select concat_ws('|', block_number, log_index, transaction_hash, "from", "to", value)
    from transfers order by block_number, log_index"#;

fn main() -> Result<ExitCode> {
    // With arguments, this program is squid.
    if env::args().len() > 1 {
        return Ok(squid::cli::main());
    }
    let (folder, program, chain) = (tempfile::tempdir()?, env::current_exe()?, Chain::new(1));
    let (portal, node) = (Server::portal(chain.mine(1000)), Server::node(&chain));
    fs::write(
        folder.path().join("squid.yaml"),
        [include_str!("../squid.example.yaml"), QUICK_POLICY].concat(),
    )?;
    let squid = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command.args(arguments).current_dir(&folder).env_clear();
        command.envs(env::vars().filter(|(name, _)| ["PATH", "HOME"].contains(&name.as_str())));
        command.envs([("PORTAL_URL", &*portal.url), ("RPC_URL", &node.url), ("FROM_BLOCK", "0")]);
        command
    };
    let scene = |story: &str, blocks: u32| {
        println!("\n>>> {story}\n");
        for _ in 0..blocks {
            chain.mine(1);
            sleep(BLOCK_TIME);
        }
    };

    // It ends when its input does, also if the demo is interrupted.
    let mut indexer = squid(&["process", "--supervised"]).stdin(Stdio::piped()).spawn()?;
    scene("squid indexes a simulated chain from a Portal, with a node as its standby.", 12);
    portal.fail(Fault::down());
    scene("The Portal goes down.", 6);
    chain.reorg(4);
    scene("The last four blocks are replaced, while squid is on the standby.", 4);
    portal.heal();
    scene("The Portal is back.", 16);

    let stored = String::from_utf8(
        squid(&["sql", "--csv", ROWS]).stderr(Stdio::inherit()).output()?.stdout,
    )?;
    drop(indexer.stdin.take());
    indexer.wait()?;
    ensure!(stored.lines().skip(1).eq(chain.transfers()), "the table differs from the chain");
    println!("\n>>> All {} transfers in Postgres equal the chain's.", chain.transfers().len());
    Ok(ExitCode::SUCCESS)
}
